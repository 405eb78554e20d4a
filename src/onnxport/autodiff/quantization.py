"""Straight through quantization: the integers count as the real numbers that they were rounded from.

The gradient of such *steps* is float32, and an operator on them is differentiated as it is on floats.
"""

from collections.abc import Container, Sequence

import ml_dtypes

from onnxport.autodiff.table import equivalent
from onnxport.graph.dtypes import FLOAT32, is_float, is_integer
from onnxport.lowering.decompositions.quantization import along
from onnxport.tensor import Tensor, op, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

_QUANTIZING = frozenset({"DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"})
_WIDENING = frozenset({"Cast", "ConvInteger", "MatMulInteger"})


def steps_of(node: Node, steps: Container[Tensor]) -> Sequence[Tensor]:
    """Those results of a node that are steps, given the tensors before it that are."""
    if node.op in _QUANTIZING:
        return node.outputs[:1]
    dtypes = {x.dtype for x in node.dependencies if x in steps}
    if dtypes and node.op in _WIDENING:
        return [y for y in node.outputs if is_integer(y.dtype)]
    return [y for y in node.outputs if y.dtype in dtypes and node.op not in ("Shape", "Size")]


def on_floats(node: Node) -> Sequence[Tensor]:
    """A node that moves, compares or adds steps. Some of its inputs are floats already."""
    dtype, inputs = node.output.dtype, node.inputs
    if node.op in ("Cast", "CastLike"):
        return [node[0].astype(dtype if is_float(dtype) else FLOAT32)]
    return reapply(node, [x.astype(FLOAT32) if x is not None and x.dtype == dtype else x for x in inputs])


def _saturated(steps: Tensor, like: Tensor) -> Tensor:
    """No gradient passes where the value is outside the type's range."""
    limits = (ml_dtypes.finfo if is_float(like.dtype) else ml_dtypes.iinfo)(like.dtype)
    return where((steps >= float(limits.min)) & (steps <= float(limits.max)), steps, 0)


def _less(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    x = x.astype(FLOAT32)
    return x if zero is None else x - along(zero, x, axis, block_size)


@equivalent("QuantizeLinear")
def quantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int, block_size: int, node: Node
) -> Tensor:
    steps = x.astype(FLOAT32) / along(scale, x, axis, block_size)
    return _saturated(steps if zero is None else steps + along(zero, x, axis, block_size), node.output)


@equivalent("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int, block_size: int, node: Node
) -> Tensor:
    return (_less(x, zero, axis, block_size) * along(scale, x, axis, block_size)).astype(node.output.dtype)


@equivalent("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor, *, node: Node) -> list[Tensor]:
    """The range holds every value, and counts as fixed."""
    return [x / node.outputs[1], *node.outputs[1:]]


def _by_rows(parameter: Tensor | None) -> Tensor:
    """A scale or zero point of a product's first operand, which may have one for each row."""
    floats = _by_columns(parameter)
    return floats[:, None] if floats.rank == 1 else floats


def _by_columns(parameter: Tensor | None) -> Tensor:
    return op.Cast(0 if parameter is None else parameter, to=FLOAT32)


@equivalent("MatMulInteger")
def integer_product(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return (a.astype(FLOAT32) - _by_rows(a_zero)) @ (b.astype(FLOAT32) - _by_columns(b_zero))


@equivalent("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, *, node: Node
) -> Tensor:
    return op.Conv(_less(x, x_zero, 1), _less(w, w_zero, 0), **node.attrs)


@equivalent("QLinearMatMul")
def quantized_product(*inputs: Tensor, node: Node) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    product = integer_product(a, b, a_zero, b_zero) * _by_rows(a_scale) * _by_columns(b_scale)
    return _saturated(product / _by_columns(scale) + _by_columns(zero), node.output)


@equivalent("QLinearConv")
def quantized_conv(*inputs: Tensor, node: Node) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    sums = integer_conv(x, w, x_zero, w_zero, node=node)
    sums = sums + along(bias[0], sums, 1) if bias else sums
    return _saturated(sums * along(x_scale * w_scale / scale, sums, 1) + along(zero, sums, 1), node.output)
