"""The faults of onnxruntime 1.16, beyond those that it still has."""

from collections.abc import Sequence

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT64, STRING
from onnxport.graph.shapes import reduced_axes
from onnxport.runtimes.onnxruntime import workarounds
from onnxport.tensor import Step, Tensor, as_tensor, concat, constant, loop, pad
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import inline, reapply
from onnxport.tensor.simplify import producer, source_through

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
