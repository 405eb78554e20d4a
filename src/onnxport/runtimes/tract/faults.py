"""What tract gets wrong only beside other nodes, or only on large numbers."""

import math
from collections.abc import Sequence

from onnxport.graph.dtypes import is_integer
from onnxport.graph.families import RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.narrow_integers import may_sum_large_integers
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.shared_faults import COMMON, NEGATIVE_POSITIONS
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor, arange, full_like, op, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = Faults(COMMON, NEGATIVE_POSITIONS)
ADAPTATIONS = [PACK_SEQUENCES, KEEP_WHOLE_FLOATS]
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
def _pulls_a_stride_too_far(node: Node) -> bool:
    is_strided = node.input(4) is not None and not is_all(node[4], 1)
    source = source_through(node[0], "Slice", *SHAPE_PRESERVING)
    return is_strided and producer(source, "Conv", *RESHAPING) is not None


@FAULTS.around(_pulls_a_stride_too_far)
def of_a_copy(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    """It miscounts the positions that a backward slice would gather, but stops at this."""
    is_backward = node[4].known is not None and (node[4].known < 0).all()
    return reapply(node, [_copy(x), *rest]) if is_backward else None


@FAULTS.of("Conv")
def _pulls_a_stride_over_a_new_axis(node: Node) -> bool:
    if producer(node[0], *RESHAPING) is None or node[0].dims is None:
        return False
    return any(
        size == 1 < stride for size, stride in zip(node[0].dims[2:], Window.of(node).strides, strict=True)
    )


@FAULTS.around(_pulls_a_stride_over_a_new_axis)
def convolving_a_copy(x: Tensor, *rest: Tensor, node: Node) -> Sequence[Tensor]:
    return reapply(node, [_copy(x), *rest])


def _copy(x: Tensor) -> Tensor:
    """Along the longest axis, since it drops a Gather of one row."""
    sizes = [dim if isinstance(dim, int) else 1 for dim in x.ranked_dims]
    axis = sizes.index(max(sizes))
    return op.Gather(x, arange(x.shape[axis]), axis=axis)


@FAULTS.of("Resize")
def _needs_sizes_as_it_plans(node: Node) -> bool:
    return not all(map(follows_from_sizes, node.dependencies[1:]))


@FAULTS.of("NonMaxSuppression")
def _needs_vectors(node: Node) -> bool:
    return any(x.dims == () for x in node.dependencies)


@FAULTS.around(_needs_vectors)
def with_vectors(boxes: Tensor, scores: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, [boxes, scores, *(None if x is None else x.reshape(1) for x in rest)])


@FAULTS.of("LSTM")
def _merges_equal_first_states(node: Node) -> bool:
    if node.input(5) is None or node.input(6) is None:
        return False
    h, c = node[5], node[6]
    return h is c or (h.is_constant and c.is_constant and bool((h.numpy() == c.numpy()).all()))


@FAULTS.around(_merges_equal_first_states)
def with_states_apart(*operands: Tensor | None, node: Node) -> Sequence[Tensor]:
    """It cannot tell that the condition, which needs the input, never holds."""
    never = (node[0][:1] > math.inf).astype(node[0].dtype).sum() > 0
    return reapply(node, [*operands[:6], where(never, 1, node[6]), *operands[7:]])


@FAULTS.of("Equal")
def _seeks_an_infinite_maximum(node: Node) -> bool:
    """Its maximum is never below the lowest finite float, so a wholly masked row would go unseen."""
    return producer(node[0], "ReduceMax") is not None and is_all(node[1], -math.inf)


@FAULTS.around(_seeks_an_infinite_maximum)
def with_nothing_above(largest: Tensor, lowest: Tensor) -> Tensor:
    reduction = largest.node
    assert reduction is not None
    above = (reduction[0] != -math.inf).astype(largest.dtype)
    return reapply(reduction, [above, *reduction.inputs[1:]])[0] < full_like(lowest, 1)
