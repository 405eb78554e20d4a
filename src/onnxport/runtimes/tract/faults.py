"""What tract gets wrong only beside other nodes, or only on large numbers."""

import math
from collections.abc import Sequence

from onnxport.graph.dtypes import is_integer
from onnxport.graph.families import BROADCASTING, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.narrow_numbers import may_sum_large_integers
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.shared_faults import COMMON, NEGATIVE_POSITIONS
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor, arange, op, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = Faults(COMMON, NEGATIVE_POSITIONS)
ADAPTATIONS = [PACK_SEQUENCES, KEEP_WHOLE_FLOATS]
# It moves a stride to before these, which they cannot bear.
_SPOILT_BY_STRIDES = RESHAPING | {"Expand", "Softmax", "Tile"}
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
    return is_strided and _is_made_by(node[0], "Conv", *_SPOILT_BY_STRIDES)


def _is_made_by(x: Tensor, *ops: str) -> bool:
    """Past all that it pulls a stride over."""
    return (
        producer(source_through(x, "Slice", "Transpose", *BROADCASTING, *SHAPE_PRESERVING), *ops) is not None
    )


@FAULTS.around(_pulls_a_stride_too_far)
def of_a_copy(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    """It miscounts the positions that a backward slice would gather, but stops at this."""
    is_backward = node[4].known is not None and (node[4].known < 0).all()
    return reapply(node, [_copy(x), *rest]) if is_backward else None


@FAULTS.of("Conv")
def _strides_by_slicing(node: Node) -> bool:
    """It takes the stride out of a kernel that is one pixel wide."""
    window = Window.of(node)
    is_sliced = any(width == 1 < stride for width, stride in zip(window.kernel, window.strides, strict=True))
    return is_sliced and _is_made_by(node[0], *_SPOILT_BY_STRIDES)


@FAULTS.around(_strides_by_slicing)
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
