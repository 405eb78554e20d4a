"""Quantization where the target has no form for it, and products whose integer kernels would overflow.

Four-bit and blockwise weights have no decomposition: they would grow, so the opset is raised instead.
"""

import contextlib

import numpy as np

from onnxport.errors import OpsetError
from onnxport.graph.dtypes import FLOAT32, INT8, INT16, INT32, UINT8, UINT16
from onnxport.graph.nodes import Node
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.faults import saturates
from onnxport.tensor import Tensor, clip, constant, full_like, op
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

_WHOLE_BYTES = (INT8, UINT8, INT16, UINT16, INT32)


def _along(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    return parameter if parameter.dims == () else parameter.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis)))


@decomposes("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int, block_size: int, node: Node
) -> Tensor | None:
    if block_size or x.dtype not in _WHOLE_BYTES:
        return None
    steps = x.astype(FLOAT32)
    if x.is_constant and x.dtype in (INT8, UINT8) and scale.dims != ():
        # A Cast would be folded, and weights are to stay integers wherever the opset lets them.
        with contextlib.suppress(OpsetError):
            steps = op.DequantizeLinear(x, constant(1.0))
    if zero_point is not None:
        steps -= _along(zero_point.astype(FLOAT32), x, axis)
    return (steps * _along(scale.astype(FLOAT32), x, axis)).astype(node.output.dtype)


@decomposes("QuantizeLinear")
def quantize(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int, block_size: int, node: Node
) -> Tensor | None:
    dtype = node.output.dtype
    if block_size or dtype not in _WHOLE_BYTES:
        return None
    steps = op.Round(x.astype(FLOAT32) / _along(scale.astype(FLOAT32), x, axis))
    if zero_point is not None:
        steps += _along(zero_point.astype(FLOAT32), x, axis)
    return clip(steps, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)).astype(dtype)


@decomposes("Conv", "Gemm", "MatMul")
def with_unsigned_weights(*inputs: Tensor | None, node: Node) -> tuple[Tensor, ...] | None:
    """The same numbers as uint8, which onnxruntime widens before it multiplies."""
    signed = producer(node[1], "DequantizeLinear")
    if signed is None or not saturates(node):
        return None
    weights, scale, zero_point = signed[0], signed[1], signed.input(2)
    zero_point = _unsigned(full_like(scale, 0, INT8) if zero_point is None else zero_point)
    return reapply(
        node, [inputs[0], reapply(signed, [_unsigned(weights), scale, zero_point])[0], *inputs[2:]]
    )


def _unsigned(x: Tensor) -> Tensor:
    return (x.astype(INT32) + 128).astype(UINT8)
