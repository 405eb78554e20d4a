"""Quantization, as QuantizeLinear and DequantizeLinear.

Paddle's is symmetric. Its scale is the largest magnitude, and it keeps the integers in float tensors.
"""

import math
from collections.abc import Sequence

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import FLOAT32, INT8
from onnxport.ops.rounding import round_half_away
from onnxport.tensor import Tensor, clip, full_like, op, where
from onnxport.tensor.surrogates import with_gradient_of

_TRAINING = ["moving_rate", "window_size", "InAccum", "InState", "Iter"]
_HALF_TO_EVEN = 0  # the `round_type` that also has a step more below zero than above


def _top(bits: int) -> int:
    return int(2 ** (bits - 1)) - 1


def _along(scale: Tensor, x: Tensor, axis: int) -> Tensor:
    """A scale that broadcasts against `x`. A negative axis means one scale for all."""
    return scale.reshape(()) if axis < 0 else scale.reshape(-1, *[1] * (x.rank - 1 - axis))


def _steps(scale: Tensor, top: float, axis: int) -> tuple[Tensor, Tensor]:
    step = scale.reshape(() if axis < 0 else -1) / top
    return step, full_like(step, 0, INT8)


def _quantize(x: Tensor, scale: Tensor, top: int, round_type: int, axis: int = -1) -> Tensor:
    divisor = where(scale <= 1e-30, scale + 1e-6, scale)
    if round_type != _HALF_TO_EVEN:
        x = clip(x, -_along(scale, x, axis), _along(scale, x, axis))
    is_int8 = top == 127 and x.dtype == FLOAT32
    if is_int8 and not x.is_constant:  # for the sake of integer kernels, though it rounds a half otherwise
        return op.QuantizeLinear(x, *_steps(divisor, top, axis), axis=max(axis, 0)).astype(x.dtype)
    rounded = op.Round if round_type == _HALF_TO_EVEN else round_half_away
    y = clip(rounded(top * (1 / _along(divisor, x, axis)) * x), -top - 1, top)
    return y.astype(INT8).astype(x.dtype) if is_int8 else y


def _as_int8(x: Tensor) -> Tensor | None:
    """The int8 tensor whose values `x` has, if it is known to have such."""
    if x.node is not None and x.node.op == "Cast" and (source := x.node.inputs[0]) is not None:
        return source if source.dtype == INT8 else None
    if x.dtype == INT8 or (x.is_constant and np.array_equal(np.clip(np.round(v := x.numpy()), -128, 127), v)):
        return x.astype(INT8)
    return None


def _dequantize(x: Tensor, scale: Tensor, top: float, axis: int = -1) -> Tensor:
    integers = _as_int8(x)
    if integers is None or scale.dtype != FLOAT32:
        return x.astype(scale.dtype) * (_along(scale, x, axis) / top)
    return op.DequantizeLinear(integers, *_steps(scale, top, axis), axis=max(axis, 0))


def _warn_of_training(is_test: bool) -> None:
    if not is_test:
        warn("a quantizer was saved in training mode, but can only be converted with its scale fixed")


@rule("quantize_linear(X, Scale, ZeroPoint) -> Y", ignore=[*_TRAINING, "qmin"])
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    *_unused: Tensor,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmax: int | None = None,
    round_type: int = 0,
    is_test: bool = True,
    only_observer: bool = False,
) -> Tensor:
    if only_observer:
        return x
    _warn_of_training(is_test)
    return _quantize(x, scale, qmax or _top(bit_length), round_type, quant_axis)


@rule("dequantize_linear(X, Scale, ZeroPoint) -> Y", ignore=[*_TRAINING, "qmin", "round_type"])
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    *_unused: Tensor,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmax: int | None = None,
    only_observer: bool = False,
) -> Tensor:
    return x if only_observer else _dequantize(x, scale, qmax or _top(bit_length), quant_axis)


def _fake_quantizers(suffix: str, dequantizes: bool) -> None:
    def simulate(
        x: Tensor, scale: Tensor, bits: int, round_type: int, axis: int = -1
    ) -> tuple[Tensor, Tensor]:
        y = _quantize(x, scale, _top(bits), round_type, axis)
        return with_gradient_of(_dequantize(y, scale, _top(bits), axis), x) if dequantizes else y, scale

    @rule(f"fake_{suffix}_abs_max(X) -> Out, OutScale")
    def by_largest(x: Tensor, *, bit_length: int = 8, round_type: int = 1) -> tuple[Tensor, Tensor]:
        return simulate(x, abs(x).max().unsqueeze(0), bit_length, round_type)

    @rule(f"fake_channel_wise_{suffix}_abs_max(X) -> Out, OutScale")
    def by_channel(
        x: Tensor,
        *,
        bit_length: int = 8,
        round_type: int = 1,
        quant_axis: int = 0,
        stored_scale: list[Tensor] | None = None,
    ) -> tuple[Tensor, Tensor]:
        if stored_scale:
            return simulate(x, stored_scale[0], bit_length, round_type, quant_axis)
        scale = abs(x).max([axis for axis in range(x.rank) if axis != quant_axis])
        return simulate(x, scale, bit_length, round_type, quant_axis)

    learnt = ["moving_average"] if dequantizes else ["moving_average", "range"]

    @rule(*(f"fake_{suffix}_{kind}_abs_max(X, InScale)" for kind in learnt), ignore=_TRAINING)
    def by_learnt_scale(
        x: Tensor,
        scale: Tensor,
        *_unused: Tensor,
        bit_length: int = 8,
        round_type: int = 1,
        is_test: bool = True,
    ) -> Tensor:
        _warn_of_training(is_test)
        return simulate(x, scale, bit_length, round_type)[0]


_fake_quantizers("quantize", dequantizes=False)
_fake_quantizers("quantize_dequantize", dequantizes=True)


@rule("fake_dequantize_max_abs(X, Scale)")
def fake_dequantize(x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    return _dequantize(x, scale, max_range)


@rule("fake_channel_wise_dequantize_max_abs(X, Scales*)")
def fake_channel_wise_dequantize(
    x: Tensor,
    scales: list[Tensor],
    *,
    quant_bits: Sequence[int] = (8,),
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Tensor:
    """With two scales, `x` is the product of quantized weights and a quantized input."""
    top = math.prod(map(_top, quant_bits[: len(scales)]))
    if len(scales) == 1:
        return _dequantize(x, scales[0], top, quant_axis)
    return _dequantize(x, scales[0] * scales[1], top, x_num_col_dims)


@rule("moving_average_abs_max_scale(X)", ignore=_TRAINING)
def observe_scale(x: Tensor, *_unused: Tensor) -> Tensor:
    return x
