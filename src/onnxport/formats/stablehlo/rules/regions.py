"""The regions of scalars that reductions, scatters and sorts take, and what they turn out to compute."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from onnxport import ops
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.arithmetic import converted
from onnxport.formats.stablehlo.rules.movement import along
from onnxport.formats.stablehlo.rules.table import Number, Regions, require
from onnxport.graph.dtypes import BOOL, highest, lowest
from onnxport.graph.types import TensorType
from onnxport.ops.carried import flattened, rebuilt
from onnxport.tensor import Tensor, broadcast_to, builder, concat, op, parameter, while_loop
from onnxport.tensor.simplify import is_all, producer
from onnxport.translation.source import Body

Tensors = Sequence[Tensor]

# The ways to combine two elements that ONNX has a reduction for, by the names that ScatterND gives them.
_KINDS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Or": "max", "And": "min"}


def only(regions: Regions) -> Body:
    require(len(regions) == 1, f"it has {len(regions)} regions, not one")
    return regions[0]


@contextmanager
def tracing(like: Tensors) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """Two sets of scalars, in a graph of their own. Equal expressions of them are the very same tensor."""
    with builder.new_graph():
        firsts, seconds = ([parameter(TensorType(x.dtype, ())) for x in like] for _ in range(2))
        yield firsts, seconds


def with_shape_of(results: Tensors, like: Tensor) -> list[Tensor]:
    """A region's result that is made of constants alone is still a scalar."""
    return [x if x.rank == like.rank else broadcast_to(x, op.Shape(like)) for x in results]


class Reducer:
    """A region that combines two sets of elements into one. It takes a complex number as two tensors."""

    def __init__(self, body: Body, values: Sequence[Number], result_types: Sequence[Shaped]):
        require(0 < len(values) == len(result_types), "it must have a result for each input")
        self._body, self._types = body, result_types
        self._models = self._promoted(values)

    def _promoted(self, values: Sequence[Number]) -> list[Number]:
        """The region may compute in a wider type than the operands have."""
        require(len(values) == len(self._types), "its operands do not pair up")
        return [converted(x, type.dtype) for x, type in zip(values, self._types, strict=True)]

    def tensors(self, values: Sequence[Number]) -> list[Tensor]:
        return flattened(self._promoted(values))

    def values(self, tensors: Tensors) -> list[Number]:
        return rebuilt(self._models, tensors)

    def __call__(self, firsts: Tensors, seconds: Tensors) -> list[Tensor]:
        results = flattened(self._body(*self.values(firsts), *self.values(seconds)))
        require(
            [x.dtype for x in results] == [x.dtype for x in firsts], "its region does not give what it takes"
        )
        return with_shape_of(results, max(*firsts, *seconds, key=lambda x: x.rank))

    @cached_property
    def kinds(self) -> list[str]:
        """What it does with each pair, if that is one plain operator. "none" keeps the second."""
        with tracing(flattened(self._models)) as (firsts, seconds):
            kinds = list(map(_kind, self(firsts, seconds), firsts, seconds))
        return kinds if all(kinds) else []

    @property
    def is_plain(self) -> bool:
        return bool(self.kinds) and "none" not in self.kinds

    def are_neutral(self, initials: Tensors) -> bool:
        return self.is_plain and all(map(is_neutral, self.kinds, initials))

    def starting_from(self, initials: Tensors, xs: Tensors) -> list[Tensor]:
        return list(xs) if self.are_neutral(initials) else self(initials, xs)

    def over(self, xs: Tensors, axes: Sequence[int]) -> list[Tensor]:
        """Unless it is plain, the axes must have elements."""
        if self.is_plain:
            return [_REDUCTIONS[kind](x, axes) for kind, x in zip(self.kinds, xs, strict=True)]
        return self.over_rows([as_rows(x, axes) for x in xs])

    def over_rows(self, xs: Tensors) -> list[Tensor]:
        """Neighbours are combined until one row is left, which keeps their order as StableHLO asks."""

        def halve(*rows: Tensor) -> list[Tensor]:
            paired = rows[0].shape[0] // 2 * 2
            merged = self([x[:paired:2] for x in rows], [x[1:paired:2] for x in rows])
            return [concat([new, old[paired:]]) for new, old in zip(merged, rows, strict=True)]

        last = while_loop(lambda *rows: rows[0].shape[0] > 1, halve, xs)
        return [y.reshape(x.shape[1:]) for x, y in zip(xs, last, strict=True)]

    def running(self, xs: Tensors, axis: int, reverse: bool) -> list[Tensor]:
        """The reduction of each element with all those before it, or with all those after it."""
        if self.kinds and set(self.kinds) <= {"add", "mul"}:
            pairs = zip(self.kinds, xs, strict=True)
            return [
                (op.CumSum if kind == "add" else op.CumProd)(x, axis, reverse=reverse) for kind, x in pairs
            ]

        def reach_twice_as_far(reach: Tensor, *totals: Tensor) -> list[Tensor]:
            merged = self(
                *([along(x, axis, part) for x in totals] for part in (slice(-reach), slice(reach, None)))
            )
            kept = [along(x, axis, slice(-reach, None) if reverse else slice(reach)) for x in totals]
            joined = (
                concat([new, old] if reverse else [old, new], axis)
                for new, old in zip(merged, kept, strict=True)
            )
            return [reach * 2, *joined]

        _, *totals = while_loop(lambda reach, *_: reach < xs[0].shape[axis], reach_twice_as_far, [1, *xs])
        return [y.reshape(x.shape) for x, y in zip(xs, totals, strict=True)]


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "add": lambda x, axes: x.reduce("ReduceSum", axes),
    "mul": lambda x, axes: x.reduce("ReduceProd", axes),
    "max": ops.amax,
    "min": ops.amin,
}


def is_neutral(kind: str, initial: Tensor) -> bool:
    """Whether combining with it changes nothing."""
    if kind in ("add", "mul"):
        return is_all(initial, int(kind == "mul"))
    has_bounds = initial.dtype.itemsize > 1 or initial.dtype.kind in "biu"  # the narrowest types may not
    return has_bounds and is_all(initial, (lowest if kind == "max" else highest)(initial.dtype))


def _kind(result: Tensor, first: Tensor, second: Tensor) -> str:
    if result is second:
        return "none"
    node = producer(result, *_KINDS)
    return _KINDS[node.op] if node and {id(x) for x in node.inputs} == {id(first), id(second)} else ""


def as_rows(x: Tensor, axes: Sequence[int]) -> Tensor:
    """With these axes merged into the first."""
    others, shape = [axis for axis in range(x.rank) if axis not in axes], x.shape
    moved = x.transpose([*axes, *others]) if x.rank > 1 else x
    return moved.reshape([math.prod(shape[axis] for axis in axes), *(shape[axis] for axis in others)])


def predicate(body: Body, *operands: Number) -> Tensor:
    """What a comparing region says of whole tensors."""
    results = body(*operands)
    require(len(results) == 1 and results[0].dtype == BOOL, "its region does not give one truth value")
    return with_shape_of(results, flattened(operands)[0])[0]
