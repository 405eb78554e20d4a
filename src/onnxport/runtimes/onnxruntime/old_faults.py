"""The faults of onnxruntime 1.16, beyond those that it still has."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT64, STRING, is_float, lowest
from onnxport.graph.shapes import reduced_axes
from onnxport.runtimes.onnxruntime import workarounds
from onnxport.tensor import Step, Tensor, as_tensor, concat, constant, loop, op, pad
from onnxport.tensor.emptiness import may_be_empty, may_reduce_nothing
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import inline, reapply
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = workarounds.FAULTS.copy()
_instead_of = FAULTS.workarounds.decomposes


@FAULTS.of("MatMul")
def _is_fused_into_a_float32_kernel(node: Node) -> bool:
    return node[0].dtype == FLOAT64 and any(producer(x, "Transpose") for x in node.dependencies)


@_instead_of("MatMul")
def of_negatives(a: Tensor, b: Tensor, *, node: Node) -> Tensor | None:
    return -a @ -b if _is_fused_into_a_float32_kernel(node) else None


@FAULTS.of("ReduceMax", "ReduceMin")
def _fails_on_no_truths(node: Node) -> bool:
    """Which `any` and `all` often meet."""
    is_of_truths = node[0].dtype != BOOL and source_through(node[0], "Cast").dtype == BOOL
    return is_of_truths and node[0].dims is not None and may_reduce_nothing(node)


@_instead_of("ReduceMax", "ReduceMin")
def with_one_more(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    if not _fails_on_no_truths(node) or (axes := reduced_axes(node)) is None:
        return None
    widths = [(0, int(axis in axes)) for axis in range(x.rank)]
    return reapply(node, [pad(x, widths, value=int(node.op == "ReduceMin")), *rest])


@FAULTS.of("Max", "Min")
def _loses_a_nan(node: Node) -> bool:
    """But not beside one number, so a Max with minus infinity can still serve as a barrier."""
    is_barrier = node.dependencies[-1].dims == () and is_all(node.dependencies[-1], -math.inf)
    return is_float(node[0].dtype) and not is_barrier


@FAULTS.of("AveragePool", "MaxPool")
def _takes_in_a_pad_of_zeros(node: Node) -> bool:
    """A pool's own padding is not zeros, and may not be as wide as its window."""
    padding = producer(source_through(node[0], "Cast"), "Pad")
    if padding is None or padding.attrs["mode"] != "constant":
        return False
    return padding.input(2) is None or is_all(padding[2], 0)


@_instead_of("AveragePool", "MaxPool")
def after_a_barrier(x: Tensor, *, node: Node) -> Sequence[Tensor] | None:
    return reapply(node, [op.Max(x, lowest(x.dtype))]) if _takes_in_a_pad_of_zeros(node) else None


@FAULTS.of("Sqrt")
def _passes_for_a_normalisation(node: Node) -> bool:
    """It fuses the root of a mean of powers plus epsilon, whatever the power and however many epsilons."""
    total = producer(node[0], "Add")
    for spread, epsilon in itertools.permutations(total.dependencies if total else (), 2):
        mean = producer(spread, "ReduceMean")
        if power := mean and producer(source_through(mean[0], "Cast"), "Pow"):
            return not (is_all(power[1], 2) and epsilon.known is not None and epsilon.known.size == 1)
    return False


@_instead_of("Sqrt")
def of_a_difference(x: Tensor, *, node: Node) -> Tensor | None:
    total = producer(x, "Add")
    return op.Sqrt(total[0] - -total[1]) if total and _passes_for_a_normalisation(node) else None


@FAULTS.of("TopK")
def _divides_by_no_rows(node: Node) -> bool:
    """That ends the process, as when a detector finds nothing."""
    return bool(_rows_that_may_lack(node))


def _rows_that_may_lack(top: Node) -> list[int]:
    x = top[0]
    across = (axis for axis in range(x.known_rank or 0) if axis != top.attrs["axis"])
    return [axis for axis in across if may_be_empty(x, axis) and not _is_lengthened(x, axis)]


def _is_lengthened(x: Tensor, axis: int) -> bool:
    padding = producer(x, "Pad")
    widths = None if padding is None or padding.input(3) is not None else padding[1].known
    return widths is not None and widths[axis] + widths[axis + x.rank] > 0


@_instead_of("TopK")
def with_spare_rows(x: Tensor, count: Tensor, *, node: Node) -> list[Tensor] | None:
    if not (axes := _rows_that_may_lack(node)):
        return None
    results = reapply(node, [pad(x, [(0, int(axis in axes)) for axis in range(x.rank)]), count])
    return [op.Slice(y, [0] * len(axes), [-1] * len(axes), axes) for y in results]


@FAULTS.of("Loop")
def _stacks_strings_as_bytes(node: Node) -> bool:
    """It frees each of them twice, which ends the process."""
    return any(y.dtype == STRING for y in node.outputs[len(node.inputs) - 2 :])


@_instead_of("Loop")
def with_strings_carried(
    trips: Tensor | None, proceed: Tensor, *carried: Tensor, body: Graph, node: Node
) -> list[Tensor] | None:
    """Each turn puts its strings on top of a pile, and hands that to the next."""
    if not _stacks_strings_as_bytes(node):
        return None
    count, stacked = len(carried), node.outputs[len(carried) :]
    no_turns = (
        [0, *(x if isinstance(x, int) else 0 for x in y.ranked_dims[1:])]
        for y in stacked
        if y.dtype == STRING
    )

    def turn(index: Tensor, *state: Tensor) -> Step:
        goes_on, *results = inline(body, [index, as_tensor(True), *state[:count]])
        strings = (y for y in results[count:] if y.dtype == STRING)
        piles = [
            concat([x.reshape([index, *y.shape]), y[None]])
            for x, y in zip(state[count:], strings, strict=True)
        ]
        return Step([*results[:count], *piles], [y for y in results[count:] if y.dtype != STRING], goes_on)

    starts = [*carried, *(constant(np.empty(shape, STRING)) for shape in no_turns)]
    results = loop(turn, starts, trips=trips, proceed=proceed)
    piles, numbers = iter(results[count : len(starts)]), iter(results[len(starts) :])
    return [*results[:count], *(next(piles if y.dtype == STRING else numbers) for y in stacked)]
