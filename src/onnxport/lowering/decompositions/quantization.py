"""Quantization where the target has no form for it.

Weights of under a byte have no decomposition: they would grow, so the opset is raised instead.
"""

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, UINT16, to_onnx
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import TensorType
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Tensor, arange, builder, clip, constant, op
from onnxport.tensor.nodes import Node

_WHOLE_BYTES = (INT8, UINT8, INT16, UINT16, INT32)


def along(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point as floats that broadcast against `x`."""
    parameter = parameter.astype(FLOAT32)
    if block_size:
        return op.Gather(parameter, arange(x.shape[axis]) // block_size, axis=axis)
    return parameter if parameter.dims == () else parameter.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis)))


def as_arithmetic(node: Node, steps: Tensor) -> Tensor:
    """A DequantizeLinear, given its integers as floats."""
    x, zero_point, placing = node[0], node.input(2), (node.attrs["axis"], node.attrs["block_size"])
    if zero_point is not None:
        steps -= along(zero_point, x, *placing)
    return (steps * along(node[1], x, *placing)).astype(node.output.dtype)


def widened_on_load(x: Tensor) -> Tensor:
    """A Cast that the runtime folds. Were it folded here, the file would grow."""
    attrs = {**schema_of("Cast").defaults, "to": to_onnx(FLOAT32)}
    return builder.declare("Cast", [x], attrs, [TensorType(FLOAT32, x.dims)])[0]


def widened_in_each_run(x: Tensor) -> Tensor:
    """Between quantized activations, a runtime may round weights that it can fold to one scale."""
    return op.DequantizeLinear(x, constant(1.0))


@decomposes("DequantizeLinear")
def dequantize_weights(x: Tensor, scale: Tensor, *_: Tensor | None, node: Node) -> Tensor | None:
    has_many_scales = x.is_constant and x.dtype in (INT8, UINT8) and scale.dims != ()
    return as_arithmetic(node, widened_in_each_run(x)) if has_many_scales else None


@decomposes("DequantizeLinear")
def dequantize(x: Tensor, *_: Tensor | None, node: Node) -> Tensor | None:
    if x.dtype not in _WHOLE_BYTES:
        return None
    return as_arithmetic(
        node, widened_on_load(x) if x.is_constant and x.dtype != INT32 else x.astype(FLOAT32)
    )


def whole_steps(node: Node) -> Tensor:
    """The result of a QuantizeLinear, as floats."""
    x, zero_point, placing = node[0], node.input(2), (node.attrs["axis"], node.attrs["block_size"])
    steps = op.Round(x.astype(FLOAT32) / along(node[1], x, *placing))
    if zero_point is not None:
        steps += along(zero_point, x, *placing)
    limits = np.iinfo(node.output.dtype)
    return clip(steps, int(limits.min), int(limits.max))


@decomposes("QuantizeLinear")
def quantize(*_: Tensor | None, node: Node) -> Tensor | None:
    return whole_steps(node).astype(node.output.dtype) if node.output.dtype in _WHOLE_BYTES else None
