"""The faults of onnxruntime 1.16, beyond those that it still has."""

from collections.abc import Sequence

from onnxport.graph.dtypes import BOOL, FLOAT64
from onnxport.graph.shapes import reduced_axes
from onnxport.runtimes.onnxruntime import workarounds
from onnxport.tensor import Tensor, pad
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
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
