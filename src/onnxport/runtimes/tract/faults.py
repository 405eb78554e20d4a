"""What tract gets wrong only beside other nodes, or only on large numbers."""

from onnxport.graph.dtypes import is_integer
from onnxport.graph.families import RESHAPING, SHAPE_PRESERVING
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.narrow_integers import may_sum_large_integers
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = Faults()
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("If")
def _needs_to_choose_as_it_plans(node: Node) -> bool:
    """Even then, it takes the results of both branches to have one shape."""
    firsts, seconds = ([_fixed_sizes(y) for y in branch.outputs] for branch in node.subgraphs)
    return firsts != seconds or not follows_from_sizes(node[0])


def _fixed_sizes(x: Tensor) -> list[int | None] | None:
    return None if x.dims is None else [dim if isinstance(dim, int) else None for dim in x.dims]


@FAULTS.of("Range")
def _miscounts_sizes_in_strides(node: Node) -> bool:
    return is_integer(node.output.dtype) and not is_all(node[2], 1)


@FAULTS.of("Slice")
def _pulls_a_stride_over_a_reshape(node: Node) -> bool:
    is_strided = node.input(4) is not None and not is_all(node[4], 1)
    return (
        is_strided and producer(source_through(node[0], "Slice", *SHAPE_PRESERVING), *RESHAPING) is not None
    )


@FAULTS.workarounds.decomposes("Slice")
def of_a_copy(x: Tensor, *rest: Tensor | None, node: Node) -> tuple[Tensor, ...] | None:
    """It miscounts the positions that a backward slice would gather, but stops at this."""
    if not _pulls_a_stride_over_a_reshape(node) or node[4].known is None or (node[4].known > 0).any():
        return None
    return reapply(node, [op.Max(x, x), *rest])
