"""The published restrictions of TensorRT that no trait can state."""

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, INT8
from onnxport.lowering.decompositions.quantization import as_arithmetic
from onnxport.lowering.engine import Faults
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node

FAULTS = Faults()
_LARGEST_K = 3839


@FAULTS.of("DequantizeLinear", "QuantizeLinear")
def is_not_symmetric(node: Node) -> bool:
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
