"""The published restrictions of TensorRT that no trait can state."""

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, INT8
from onnxport.lowering.decompositions.quantization import as_arithmetic
from onnxport.lowering.engine import Faults
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.shared_faults import COMMON
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node

FAULTS = Faults(COMMON)
_LARGEST_K = 3839


@FAULTS.of("DequantizeLinear", "QuantizeLinear")
def _is_not_symmetric(node: Node) -> bool:
    codes, zero_point = node.output if node.op == "QuantizeLinear" else node[0], node.input(2)
    is_shifted = zero_point is not None and (not zero_point.is_constant or bool(zero_point.numpy().any()))
    return codes.dtype != INT8 or is_shifted


@FAULTS.workarounds.decomposes("DequantizeLinear")
def as_float_weights(x: Tensor, *_: Tensor | None, node: Node) -> Tensor | None:
    """It casts no 8-bit constant, so the file grows."""
    return as_arithmetic(node, x.astype(FLOAT32)) if x.is_constant else None


@FAULTS.of("If")
def _needs_branches_of_one_rank(node: Node) -> bool:
    return any(y.dims is None for y in node.outputs)


@FAULTS.of("Loop")
def _needs_steady_shapes(node: Node) -> bool:
    starts, carried = node.inputs[2:], node.attrs["body"].inputs[2:]
    varies = any(start is not None and start.type != x.type for start, x in zip(starts, carried, strict=True))
    return varies or not all(y.dims and is_static(y.dims[:1]) for y in node.outputs[len(starts) :])


@FAULTS.of("TopK")
def _has_a_largest_k(node: Node) -> bool:
    return node[1].known is not None and node[1].item() > _LARGEST_K


def _whole_floats_unless_symmetric(model: Model) -> Model:
    coding = (node for node in model.graph.walk() if node.op in ("DequantizeLinear", "QuantizeLinear"))
    return KEEP_WHOLE_FLOATS.run(model) if any(map(_is_not_symmetric, coding)) else model


ADAPTATIONS = [PACK_SEQUENCES, KEEP_WHOLE_FLOATS._replace(run=_whole_floats_unless_symmetric)]
