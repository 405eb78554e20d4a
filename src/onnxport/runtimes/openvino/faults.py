"""What OpenVINO gets wrong only beside other nodes."""

from collections.abc import Sequence

from onnxport.graph.dims import is_static
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

FAULTS = Faults()
_instead_of = FAULTS.workarounds.decomposes
_ARITHMETIC = ("Add", "Div", "Mul", "Sub")


@FAULTS.of("Loop")
def _cannot_start_from_nothing(node: Node) -> bool:
    return any(x is not None and x.dims is not None and 0 in x.dims for x in node.inputs)


@FAULTS.of(*_ARITHMETIC)
def _forgets_to_broadcast_a_size(node: Node) -> bool:
    """A lone size and a vector of one constant give it a scalar."""
    size, other = sorted(node.dependencies, key=lambda x: x.is_constant)
    return size.dims == () and other.dims == (1,) and follows_from_sizes(size)


@_instead_of(*_ARITHMETIC)
def of_vectors(*operands: Tensor, node: Node) -> Sequence[Tensor] | None:
    return reapply(node, [x.reshape(1) for x in operands]) if _forgets_to_broadcast_a_size(node) else None


@FAULTS.of("If", "Loop", "Reshape", "Squeeze")
def _must_know_every_rank(node: Node) -> bool:
    return any(y.dims is None for y in node.outputs)


@FAULTS.of("GRU", "LSTM", "RNN")
def _may_take_lengths_for_full(node: Node) -> bool:
    """It guesses so from the nodes that compute them."""
    return node.input(4) is not None and node[4].node is not None


@FAULTS.of("If")
def _reuses_the_memory_of_results(node: Node) -> bool:
    """Seen with images of dynamic sizes that are read again much later."""
    return any(y.dims is not None and y.rank > 3 and not is_static(y.dims) for y in node.outputs)
