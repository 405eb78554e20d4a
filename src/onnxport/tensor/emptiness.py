"""Whether an axis can have no elements in a run that gets that far."""

from onnxport.graph.dims import Dim
from onnxport.graph.families import BROADCASTING
from onnxport.graph.shapes import reduced_axes
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import producer


def may_reduce_nothing(reduction: Node) -> bool:
    axes = None if reduction[0].dims is None else reduced_axes(reduction)
    return axes is None or any(may_be_empty(reduction[0], axis) for axis in axes)


def may_be_empty(x: Tensor, axis: int) -> bool:
    """Follows the size back to where it came from. A convolution never gives an image of no pixels."""
    assert x.dims is not None
    pending, seen = [(x, x.dims[axis])], set[tuple[int, Dim]]()
    while pending:
        value, size = pending.pop()
        if (id(value), size) in seen or (isinstance(size, int) and size) or _is_convolved(value, size):
            continue
        seen.add((id(value), size))
        if not (sources := _sources(value, size)):
            return True
        pending += sources
    return False


def _is_convolved(value: Tensor, size: Dim) -> bool:
    return value.dims is not None and size in value.dims[2:] and producer(value, "Conv") is not None


def _sources(value: Tensor, size: Dim) -> list[tuple[Tensor, Dim]]:
    """The operands' sizes of which one is zero if this one is. None are known for most new sizes."""
    if value.node is None or value.dims is None:
        return []
    shapes = [(x, x.dims) for x in value.node.dependencies if x.dims is not None]
    if heirs := [(x, size) for x, dims in shapes if size in dims]:
        return heirs[:1]
    if not producer(value, *BROADCASTING):
        return []
    from_end = value.rank - value.dims.index(size)
    return [(x, dims[-from_end]) for x, dims in shapes if len(dims) >= from_end]
