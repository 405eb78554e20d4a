"""tract moves a stride up the graph, to compute less. Past some operators it then fails or miscounts."""

from collections.abc import Sequence

from onnxport.graph.families import BROADCASTING, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import back_from
from onnxport.tensor import Tensor, arange, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer

FAULTS = Faults()
_PASSED = BROADCASTING | SHAPE_PRESERVING | {"Concat", "Slice", "Transpose"}
_SPOILT = RESHAPING | {"Expand", "Softmax", "Tile"}


@FAULTS.of("Slice")
def _pulls_a_stride_too_far(node: Node) -> bool:
    is_strided = node.input(4) is not None and not is_all(node[4], 1)
    return is_strided and _reaches(node[0], "Conv", *_SPOILT)


@FAULTS.around(_pulls_a_stride_too_far)
def backwards_over_a_copy(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    """Any other slice becomes a Gather, but it would miscount the positions of a backward one."""
    is_backward = node[4].known is not None and (node[4].known < 0).all()
    return reapply(node, [_gathered(x), *rest]) if is_backward else None


@FAULTS.of("Conv")
def _strides_by_slicing(node: Node) -> bool:
    """It takes the stride out of a kernel that is one pixel wide."""
    window = Window.of(node)
    is_sliced = any(width == 1 < stride for width, stride in zip(window.kernel, window.strides, strict=True))
    return is_sliced and _reaches(node[0], *_SPOILT)


@FAULTS.around(_strides_by_slicing)
def convolving_a_copy(x: Tensor, *rest: Tensor, node: Node) -> Sequence[Tensor]:
    return reapply(node, [_gathered(x), *rest])


def _reaches(x: Tensor, *ops: str) -> bool:
    """Whether a stride on a value can be moved up to one of these operators."""
    sources = back_from([x], lambda value: producer(value, *_PASSED) is not None)
    return any(producer(value, *ops) for value in sources if value.known_rank == x.known_rank)


def _gathered(x: Tensor) -> Tensor:
    """A copy that no stride passes. It is along the longest axis, since tract drops a Gather of one row."""
    sizes = [dim if isinstance(dim, int) else 1 for dim in x.ranked_dims]
    axis = sizes.index(max(sizes))
    return op.Gather(x, arange(x.shape[axis]), axis=axis)
