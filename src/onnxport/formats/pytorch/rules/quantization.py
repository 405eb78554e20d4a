"""Quantization as PyTorch's own tools write it into a program, and the rounding that trains for it."""

import math

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.table import RULES, Scalar, cast, promoted, require, rule, wide, widened
from onnxport.graph.dtypes import FLOAT32, FLOAT64, UINT8, DType, is_float
from onnxport.tensor import Tensor, op

_LIBRARY = "quantized_decomposed"
_OF_THE_CODES = ["quant_min", "quant_max", "dtype", "output_dtype"]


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


def _in_groups(x: Tensor, *settings: Tensor) -> list[Tensor]:
    """A row for each scale."""
    return [x.reshape(settings[0].size, -1), *(each.reshape(-1, 1) for each in settings)]


@RULES.rule(f"{_LIBRARY}.quantize_per_token")
def quantize_rows(
    x: Tensor, scales: Tensor, zero_points: Tensor, *, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    """Unlike the others, it rounds only after it has added the zero point."""
    steps = ops.add(*promoted([ops.multiply(*promoted([x, 1 / scales])), zero_points]))
    return ops.clip(op.Round(steps), quant_min, quant_max).astype(dtype)


@RULES.rule(f"{_LIBRARY}.quantize_per_channel_group", ignore=["group_size"])
def quantize_groups(
    x: Tensor, scales: Tensor, zero_points: Tensor, *, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    rows = _in_groups(x, scales, zero_points)
    return quantize_rows(*rows, quant_min=quant_min, quant_max=quant_max, dtype=dtype).reshape(x.shape)


@RULES.rule(f"{_LIBRARY}.dequantize_per_token", ignore=_OF_THE_CODES)
def dequantize_rows(x: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> Tensor:
    steps = x if zero_points is None else ops.subtract(*promoted([x, zero_points]))
    return ops.multiply(*promoted([steps, scales]))


@RULES.rule(f"{_LIBRARY}.dequantize_per_channel_group", ignore=[*_OF_THE_CODES, "group_size"])
def dequantize_groups(x: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> Tensor:
    settings = [scales] if zero_points is None else [scales, zero_points]
    return dequantize_rows(*_in_groups(x, *settings)).reshape(x.shape)


def _range_with_zero(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of each row."""
    return ops.minimum(ops.amin(x, -1, True), 0), ops.maximum(ops.amax(x, -1, True), 0)


@RULES.rule(f"{_LIBRARY}.choose_qparams", ignore=["dtype"])
def choose_encoding(x: Tensor, *, quant_min: int, quant_max: int, eps: float) -> tuple[Tensor, Tensor]:
    """Dynamic quantization's scale and zero point."""
    low, high = _range_with_zero(x.reshape(-1))
    scale = ops.maximum(wide((high - low) / (quant_max - quant_min)), eps)
    return scale, ops.clip(quant_min - op.Round(wide(low) / scale), quant_min, quant_max)


@RULES.rule(f"{_LIBRARY}.choose_qparams_symmetric")
def choose_symmetric_encoding(
    x: Tensor, *, quant_min: int, quant_max: int, eps: float, dtype: DType
) -> tuple[Tensor, Tensor]:
    reach = ops.amax(abs(x).reshape(-1), 0, True)
    scale = ops.maximum(wide(reach / ((quant_max - quant_min) / 2)), eps)
    return scale, ops.full([1], 128 if dtype == UINT8 else 0)


@RULES.rule(f"{_LIBRARY}.choose_qparams_per_token_asymmetric", ignore=["dtype"])
def choose_row_encodings(x: Tensor) -> tuple[Tensor, Tensor]:
    low, high = _range_with_zero(x)
    scales = ops.maximum((high - low) / 255, float(np.finfo(FLOAT32).eps))
    below, above = low / scales, high / scales
    zero_points = ops.where((below - 128) + (above + 127) > 0, -128 - below, 127 - above)
    return scales, op.Round(ops.clip(zero_points, -128, 127))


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
