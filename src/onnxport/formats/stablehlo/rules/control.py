"""Branches and loops."""

import functools
from collections.abc import Callable, Mapping, Sequence

from onnxport.formats.stablehlo.rules.broadcasts import shape_of
from onnxport.formats.stablehlo.rules.regions import only, with_shape_of
from onnxport.formats.stablehlo.rules.table import TAKING_COMPLEX, Number, Regions, require, rule, rule_in
from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import INT64
from onnxport.ops.carried import flattened, rebuilt
from onnxport.ops.movement import broadcast_arrays
from onnxport.ops.slicing import dynamic_update_slice
from onnxport.tensor import Step, Tensor, cond, loop, maximum, scan, while_loop
from onnxport.tensor.sizes import as_size

_Branch = Callable[[], list[Number]]


def _branch(condition: Tensor, then: _Branch, otherwise: _Branch) -> list[Number]:
    traced: list[list[Number]] = []

    def trace(branch: _Branch) -> list[Tensor]:
        traced.append(results := branch())
        return flattened(results)

    tensors = cond(condition, lambda: trace(then), lambda: trace(otherwise))
    return rebuilt(traced[0], tensors)


@rule("stablehlo.if")
def if_else(condition: Tensor, *, regions: Regions) -> list[Number]:
    require(len(regions) == 2, "it needs two branches")
    return _branch(condition, *regions)


@rule("stablehlo.case")
def case(index: Tensor, *, regions: Regions) -> list[Number]:
    """An index out of range picks the last branch. They are halved, so that many nest only a few deep."""

    def among(first: int, end: int) -> list[Number]:
        if end - first == 1:
            return regions[first]()
        middle = (first + end) // 2
        is_early = index == first if middle - first == 1 else (index >= first) & (index < middle)
        return _branch(
            is_early, functools.partial(among, first, middle), functools.partial(among, middle, end)
        )

    return among(0, len(regions))


@rule_in(TAKING_COMPLEX, op="stablehlo.while")
def while_(
    *starts: Number, regions: Regions, counter: int | None = None, stacked: Mapping[int, bool] | None = None
) -> list[Number]:
    """With a `counter`, the first region gives its limit. `stacked` is true where rows come backwards."""
    test, body = regions
    if counter is None:

        def turn(*tensors: Tensor) -> list[Tensor]:
            return flattened(body(*rebuilt(starts, tensors)))

        return rebuilt(starts, while_loop(lambda *xs: test(*rebuilt(starts, xs))[0], turn, flattened(starts)))
    return _counted(starts, test(*starts)[0], body, counter, stacked or {})


def _counted(
    starts: Sequence[Number],
    limit: Tensor,
    body: Callable[..., list[Number]],
    counter: int,
    stacked: Mapping[int, bool],
) -> list[Number]:
    (first,) = flattened([starts[counter]])
    span = limit.astype(INT64) - first.astype(INT64)
    trips = as_size(span if span.contents and None not in span.contents else maximum(span, 0))
    carried = [k for k in range(len(starts)) if k != counter and k not in stacked]
    models, row_dims = [starts[k] for k in carried], list[Dims]()

    def variables(count: Tensor, tensors: Sequence[Tensor]) -> list[Number]:
        current = {counter: count, **dict(zip(carried, rebuilt(models, tensors), strict=True))}
        return [current.get(k, start) for k, start in enumerate(starts)]

    def turn(index: Tensor, *tensors: Tensor) -> Step:
        results = body(*variables(first + index.astype(first.dtype), tensors))
        rows = [row.squeeze(0) for row in flattened([results[k] for k in stacked])]
        row_dims[:] = [row.ranked_dims for row in rows]
        return Step(flattened([results[k] for k in carried]), rows)

    tensors = loop(turn, flattened(models), trips=trips)
    finals = variables(maximum(first, limit), tensors)
    stacks = iter(zip(tensors[len(flattened(models)) :], row_dims, strict=True))
    for k, is_backwards in stacked.items():
        parts = [_filled(buffer, *next(stacks), is_backwards) for buffer in flattened([starts[k]])]
        (finals[k],) = rebuilt([starts[k]], parts)
    return finals


def _filled(buffer: Tensor, rows: Tensor, row_dims: Dims, is_backwards: bool) -> Tensor:
    rows = rows[::-1] if is_backwards else rows
    if row_dims == buffer.ranked_dims[1:]:
        return rows.reshape(shape_of(buffer))
    return dynamic_update_slice(buffer, rows, [0] * buffer.rank)


@rule_in(TAKING_COMPLEX, op="stablehlo.map", ignore=["dimensions"])
def map_elements(*operands: Number, regions: Regions, one_by_one: bool = False) -> list[Number]:
    """`one_by_one` is for a region that cannot run on whole tensors."""
    body, xs, results = only(regions), flattened(operands), list[Number]()
    require(bool(xs), "it has no operands")
    if not one_by_one or all(x.dims == () for x in xs):
        results = body(*operands)
        return rebuilt(results, with_shape_of(flattened(results), xs[0]))

    def step(_: list[Tensor], elements: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results[:] = body(*rebuilt(operands, elements))
        return [], flattened(results)

    xs = broadcast_arrays(*xs)
    _, flat = scan(step, [], [x.flatten() for x in xs])
    return rebuilt(results, [y.reshape(xs[0].shape) for y in flat])


@rule("chlo.scan", ignore=["is_associative", "resultSegmentSizes", "scan_dim_size"])
def scan_along(
    *operands: Tensor,
    dimension: int,
    operandSegmentSizes: Sequence[int],
    is_reverse: bool = False,
    regions: Regions,
) -> list[Tensor]:
    """The operands are the inputs, then the first state. The results have the state last too."""
    count = next(iter(operandSegmentSizes), 0)
    require(0 < count <= len(operands), "it has nothing to scan")

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = only(regions)(*rows, *state)
        outputs = max(len(results) - len(state), 0)
        return results[outputs:], results[:outputs]

    last, ys = scan(
        step, operands[count:], [x.moveaxis(dimension, 0) for x in operands[:count]], reverse=is_reverse
    )
    return [*(y.moveaxis(0, dimension) for y in ys), *last]
