"""Quantization as PyTorch's own tools write it into a program, and the rounding that trains for it."""

import math

from onnxport import ops
from onnxport.formats.pytorch.rules.table import RULES, Scalar, cast, require, rule, wide, widened
from onnxport.graph.dtypes import FLOAT32, FLOAT64, DType, is_float
from onnxport.tensor import Tensor, op

_LIBRARY = "quantized_decomposed"


def _along(axis: int, x: Tensor, values: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis)))


def _steps(x: Tensor, inverse: Tensor, zero_point: Scalar, low: Scalar, high: Scalar) -> Tensor:
    """It multiplies where QuantizeLinear divides, which near a tie gives another step."""
    steps = op.Round(x * inverse.astype(x.dtype)) + cast(zero_point, x.dtype)
    return ops.clip(steps, cast(low, x.dtype), cast(high, x.dtype))


def _inverse(scale: Scalar) -> Tensor:
    return 1 / cast(scale, FLOAT64)


@RULES.rule(f"{_LIBRARY}.quantize_per_tensor")
def quantize(
    x: Tensor, scale: Scalar, zero_point: Scalar, quant_min: Scalar, quant_max: Scalar, *, dtype: DType
) -> Tensor:
    return _steps(wide(x), _inverse(scale), zero_point, quant_min, quant_max).astype(dtype)


@RULES.rule(f"{_LIBRARY}.quantize_per_channel")
def quantize_channels(
    x: Tensor, scales: Tensor, zero_points: Tensor, *, axis: int, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    x = wide(x).astype(FLOAT64 if scales.dtype == FLOAT64 else FLOAT32)
    steps = _steps(x, _along(axis, x, 1 / scales), _along(axis, x, zero_points), quant_min, quant_max)
    return steps.astype(dtype)


@RULES.rule(f"{_LIBRARY}.dequantize_per_tensor", ignore=["quant_min", "quant_max", "dtype"])
def dequantize(
    x: Tensor, scale: Scalar, zero_point: Scalar, *bounds: Tensor, out_dtype: DType | None = None
) -> Tensor:
    dtype = FLOAT32 if out_dtype is None else out_dtype
    return wide(x.astype(dtype) - cast(zero_point, dtype)) * cast(scale, widened(dtype))


@RULES.rule(f"{_LIBRARY}.dequantize_per_channel", ignore=["quant_min", "quant_max", "dtype", "out_dtype"])
def dequantize_channels(x: Tensor, scales: Tensor, zero_points: Tensor | None = None, *, axis: int) -> Tensor:
    steps = x.astype(scales.dtype)
    steps = steps if zero_points is None else steps - _along(axis, x, zero_points).astype(scales.dtype)
    return steps * _along(axis, x, scales)


@rule("fake_quantize_per_tensor_affine")
def fake_quantize(x: Tensor, scale: Scalar, zero_point: Scalar, *, quant_min: int, quant_max: int) -> Tensor:
    x, step = wide(x), cast(scale, FLOAT32)
    steps = _steps(ops.where(ops.isnan(x), -math.inf, x), 1 / step, zero_point, quant_min, quant_max)
    return (steps - cast(zero_point, x.dtype)) * step.astype(x.dtype)


@rule("fake_quantize_per_channel_affine")
def fake_quantize_channels(
    x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    require(not is_float(zero_point.dtype), "with a zero point that is a float")
    steps, zeros = _along(axis, x, scale), _along(axis, x, zero_point)
    return fake_quantize(x, steps, zeros, quant_min=quant_min, quant_max=quant_max)
