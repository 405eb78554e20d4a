"""The weights that `model.quantize` leaves."""

from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import BFLOAT16, FLOAT32, INT8, INT32, INT64, DType
from onnxport.tensor import Tensor, clip, maximum, op, stack, where

_EPSILON = 1e-7
_LARGEST_FLOAT8 = 448


def quantizes_inputs(config: Any, default: bool) -> bool:
    quantizer: Any = "default" if config is None else config["config"].get("activation_quantizer", "default")
    if quantizer in (None, "default"):
        return default and quantizer is not None
    settings = quantizer["config"]
    is_usual = list(settings.get("value_range", ())) == [-127, 127] and settings.get("epsilon") == _EPSILON
    if quantizer["class_name"] != "AbsMaxQuantizer" or not is_usual:
        raise UnsupportedError("it has a quantizer of its own for its inputs")
    return True


def steps_of(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row in whole steps up to its largest size, and how many steps make one."""
    scale = 127 / (abs(x).max(-1, keepdims=True) + _EPSILON)
    return clip(op.Round(x * scale), -127, 127), scale


def int8_product(x: Tensor, kernel: Tensor, kernel_scale: Tensor) -> Tensor:
    steps, scale = steps_of(x)
    return op.MatMulInteger(steps.astype(INT8), kernel).astype(x.dtype) / (scale * kernel_scale)


def from_int4(packed: Tensor, width: int, others: Sequence[Tensor], axis: int, dtype: DType) -> Tensor:
    """A scale divides each slice across `axis`. With zero points and groups, it multiplies each group."""
    bytes_ = packed.astype(INT32) % 256
    halves = stack([bytes_ % 16, bytes_ // 16], -1).flatten(1)[:, :width]
    codes, (scale, *grouping) = where(halves < 8, halves, halves - 16).astype(dtype), others
    if not grouping:
        return codes / scale.unsqueeze(axis)
    zero, groups = grouping[0].astype(dtype), grouping[1].astype(INT64)
    return (codes - op.Gather(zero, groups, axis=axis)) * op.Gather(scale, groups, axis=axis)


def through_float8(x: Tensor, scale: Tensor) -> Tensor:
    """The type has three bits after the point, and exponents from -6."""
    y = clip(x / scale, -_LARGEST_FLOAT8, _LARGEST_FLOAT8)
    step = 2.0 ** (op.Floor(ops.log2(maximum(abs(y), 2.0**-6))) - 3)
    return op.Round(y / step) * step * scale


def float8_bias(bias: Tensor) -> Tensor:
    return bias.astype(BFLOAT16).astype(FLOAT32) if bias.dtype == FLOAT32 else bias
