"""The rounding that quantization-aware training leaves in a float graph, and quantized constants."""

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, DType
from onnxport.ops.fake_quant import fake_quant, straight_through
from onnxport.tensor import Tensor, clip, maximum, minimum, op, where
from onnxport.tensor.surrogates import with_gradient_of


@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(x: Tensor, min: Tensor, max: Tensor, *, num_bits: int, narrow_range: bool) -> Tensor:
    y = fake_quant(x, min, max, num_bits, narrow_range)
    # A range that training never widened gives zeros.
    return where((min == 0) & (max == 0), 0, y) if min.dims == () else y


def along_axis(limit: Tensor, x: Tensor, axis: int) -> Tensor:
    return limit.reshape(()) if axis == -1 else limit.reshape(-1, *[1] * (x.rank - 1 - axis))


@rule("QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3")
def quantize_and_dequantize(
    x: Tensor,
    input_min: Tensor,
    input_max: Tensor,
    num_bits: int,
    *,
    signed_input: bool,
    range_given: bool,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    """Zero stays zero, and the scale is the largest at which both ends of the range fit."""
    if range_given:
        low, high = (along_axis(limit.astype(x.dtype), x, axis) for limit in (input_min, input_max))
    else:
        others = [other for other in range(x.rank) if other != axis]
        low, high = x.min(others, keepdims=True), x.max(others, keepdims=True)
    first = int(narrow_range) - 2 ** (num_bits - 1) if signed_input else 0
    last = 2 ** (num_bits - int(signed_input)) - 1
    largest = float(np.finfo(FLOAT32).max)
    by_low, by_high = (
        where(end * limit > 0, end / limit, largest) for end, limit in ((first, low), (last, high))
    )
    scale, step = minimum(by_low, by_high), where(by_low < by_high, low / first, high / last)
    ends = where(by_low < by_high, low, first * step), where(by_low < by_high, last * step, high)
    steps = (clip(x, *ends) if range_given else x) * scale
    return with_gradient_of(
        (op.Round(steps) if round_mode == "HALF_TO_EVEN" else op.Floor(steps + 0.5)) * step, x
    )


@rule("QuantizeAndDequantizeV4")
def quantize_and_dequantize_v4(
    x: Tensor,
    input_min: Tensor,
    input_max: Tensor,
    *,
    num_bits: int,
    signed_input: bool,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Tensor:
    """It differs only in its gradient, which heeds the range even where the value does not."""
    bounds = along_axis(input_min, x, axis), along_axis(input_max, x, axis)
    rounded = quantize_and_dequantize(
        x,
        input_min,
        input_max,
        num_bits,
        signed_input=signed_input,
        range_given=range_given,
        round_mode=round_mode,
        narrow_range=narrow_range,
        axis=axis,
    )
    return straight_through(rounded, x, bounds, bounds)


@rule("Dequantize")
def dequantize(
    q: Tensor, low: Tensor, high: Tensor, *, mode: str, narrow_range: bool, axis: int, dtype: DType
) -> Tensor:
    limits, values = np.iinfo(q.dtype), q.astype(FLOAT32)
    low, high = along_axis(low, q, axis), along_axis(high, q, axis)
    if mode == "SCALED":
        step = high / limits.max
        return (values * (maximum(step, low / (limits.min + narrow_range)) if limits.min else step)).astype(
            dtype
        )
    step = (high - low) / (limits.max - limits.min)
    if mode == "MIN_FIRST":
        low = where(step == 0, low, op.Sign(low) * op.Floor(abs(low) / step + 0.5) * step)
    elif mode != "MIN_COMBINED":
        raise UnsupportedError(f"the mode {mode!r} is not supported")
    return ((values - limits.min) * step + low).astype(dtype)
