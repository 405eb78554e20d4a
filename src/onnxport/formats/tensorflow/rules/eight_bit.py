"""TensorFlow 1's eight-bit kernels. Each tensor of integers travels with the range that it stands for."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from typing_extensions import Unpack

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.convolution import WindowAttributes, taps_of, window_of
from onnxport.formats.tensorflow.rules.quantization import along_axis
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT8, DType
from onnxport.ops.pool import max_pool
from onnxport.ops.rounding import round_half_away
from onnxport.ops.windows import from_channels_first, padded, per_axis, to_channels_first
from onnxport.tensor import (
    Sizes,
    Tensor,
    arange,
    as_tensor,
    clip,
    concat,
    cond,
    full_like,
    maximum,
    minimum,
    op,
    vector,
    where,
)

_LARGEST = float(np.finfo(FLOAT32).max)
_FRACTION_BITS = 16
_RESIZING_BITS = {UINT8: 7, INT32: 30}


class Range(NamedTuple):
    """What the lowest and the highest integer of a type stand for, before zero is made a step."""

    low: Tensor
    high: Tensor

    @staticmethod
    def of(low: Tensor, high: Tensor) -> "Range":
        return Range(low.reshape(()), high.reshape(()))

    def _width(self, dtype: DType) -> Tensor:
        """With one step more."""
        count = 2.0 ** np.iinfo(dtype).bits
        return (self.high - self.low).astype(FLOAT64) * (count / (count - 1))

    def unclamped(self, x: Tensor | float, dtype: DType, precision: DType = FLOAT64) -> Tensor:
        """The kernels that take one number at a time compute in float64, and the others in float32."""
        limits, low = np.iinfo(dtype), self.low.astype(precision)
        scale = (2.0**limits.bits / self._width(dtype)).astype(precision)
        steps = round_half_away(as_tensor(x).astype(precision) * scale) - (
            round_half_away(low * scale) - limits.min
        )
        return where(self.low == self.high, limits.min, steps).astype(FLOAT64)

    def quantized(self, x: Tensor | float, dtype: DType, precision: DType = FLOAT64) -> Tensor:
        limits = np.iinfo(dtype)
        return clip(self.unclamped(x, dtype, precision), limits.min, limits.max).astype(dtype)

    def real(self, q: Tensor, precision: DType = FLOAT64) -> Tensor:
        limits = np.iinfo(q.dtype)
        step = (self._width(q.dtype) / 2.0**limits.bits).astype(precision)
        start = round_half_away(self.low / step.astype(FLOAT32)) * step.astype(FLOAT32)
        if precision == FLOAT32:
            values = (start - float(limits.min) * step) + q.astype(FLOAT32) * step
        else:
            values = start.astype(FLOAT64) + (q.astype(FLOAT64) - limits.min) * step
        return where(self.low == self.high, self.low, values.astype(FLOAT32))

    def of_products(self, other: "Range") -> "Range":
        """As int32, of two bytes."""
        step = ((self.high - self.low) / 255) * ((other.high - other.low) / 255)
        return Range(step * -(2.0**31), step * 2.0**31)

    def of_sums(self, other: "Range", headroom: int) -> "Range":
        high = maximum(maximum(self.high, -self.low), maximum(other.high, -other.low)) * 2.0**headroom
        return Range(-high, high)


@rule("QuantizeV2")
def quantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Tensor]:
    """The range is widened to hold zero, and not to be too narrow."""
    limits, shape = np.iinfo(T), op.Shape(low) if axis != -1 else vector([])
    low, high = (along_axis(limit, x, axis) for limit in (low, high))
    least = maximum(maximum(abs(low), abs(high)), 1) * ensure_minimum_range
    low, high = minimum(low, 0), maximum(maximum(high, minimum(low, 0) + least), 0)
    if mode == "MIN_FIRST":
        steps = Range(low, high).unclamped(x, T, FLOAT32)
    elif mode == "MIN_COMBINED":
        scale = (float(limits.max - limits.min) / (high - low).astype(FLOAT64)).astype(FLOAT32)
        steps = round_half_away((clip(x, low, high) - low) * scale + limits.min)
    elif mode == "SCALED":
        first, last = float(limits.min + narrow_range), float(limits.max)
        scale = minimum(
            *(where(end * at > 0, end / at, _LARGEST) for end, at in ((first, low), (last, high)))
        )
        low, high = first / scale, last / scale
        steps = (op.Round if round_mode == "HALF_TO_EVEN" else round_half_away)(clip(x, low, high) * scale)
    else:
        raise UnsupportedError(f"the mode {mode!r} is not supported")
    return [
        clip(steps.astype(FLOAT64), limits.min, limits.max).astype(T),
        low.reshape(shape),
        high.reshape(shape),
    ]


@rule("RequantizationRange")
def used_range(q: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    least, most = map(Range.of(low, high).real, (q.min(), q.max()))
    return [where(least < 0, least, 0), most]


@rule("Requantize", ignore=["out_type"])
def requantize(q: Tensor, low: Tensor, high: Tensor, new_low: Tensor, new_high: Tensor) -> list[Tensor]:
    """From int32 to bytes, in fixed point."""
    old, new, one = Range.of(low, high), Range.of(new_low, new_high), 2.0**_FRACTION_BITS
    span = (new.high - new.low).astype(FLOAT64)

    def fixed(x: Tensor) -> Tensor:
        return where(span == 0, 0, x.astype(FLOAT64) * (255 * one) / span).astype(INT64)

    scaled = (q.astype(INT64) * fixed(old.high - old.low)) // 2**32
    steps = (scaled + fixed((old.low + old.high) / 2) - fixed(new.low) + int(one / 2)) // int(one)
    return [clip(steps, 0, 255).astype(UINT8), *new]


@rule("QuantizeDownAndShrinkRange", ignore=["out_type"])
def shrink(q: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    return requantize(q, low, high, *used_range(q, low, high))


def _product(times: Callable[..., Tensor], a: Tensor, b: Tensor, limits: Sequence[Tensor]) -> list[Tensor]:
    """`times` is one of ONNX's integer products, whose zero points must be bytes."""
    ranges = Range.of(*limits[:2]), Range.of(*limits[2:])
    offsets = [each.unclamped(0.0, UINT8).astype(INT32) for each in ranges]
    zeros = [clip(offset, 0, 255).astype(UINT8) for offset in offsets]
    a_excess, b_excess = (offset - zero.astype(INT32) for offset, zero in zip(offsets, zeros, strict=True))
    product = times(a, b, *zeros)

    def corrected() -> list[Tensor]:
        """For a range that does not hold zero."""
        a_ones, b_ones, none = full_like(a, 1), full_like(b, 1), as_tensor(0, UINT8)
        by_b = times(a_ones, b, none, zeros[1]) - b_excess * times(a_ones, b_ones, none, none)
        return [product - a_excess * by_b - b_excess * times(a, b_ones, zeros[0], none)]

    (y,) = cond((a_excess == 0) & (b_excess == 0), lambda: [product], corrected)
    return [y, *ranges[0].of_products(ranges[1])]


@rule("QuantizedConv2D", ignore=["out_type"])
def convolution(
    x: Tensor, kernel: Tensor, *limits: Tensor, **window: Unpack[WindowAttributes]
) -> list[Tensor]:
    options, kernel = window_of(**window), kernel.transpose(3, 2, 0, 1)

    def convolve(image: Tensor, weights: Tensor, *zeros: Tensor) -> Tensor:
        sizes, dilations = list(map(int, weights.shape[2:])), per_axis(options["dilations"], 2)
        image, attrs = padded(image, sizes, options["strides"], dilations, options["padding"], zeros[0])
        return op.ConvInteger(image, weights, *zeros, **attrs)

    y, *result_range = _product(convolve, to_channels_first(x, rank=4), kernel, limits)
    return [from_channels_first(y), *result_range]


@rule("QuantizedMatMul", ignore=["Toutput", "Tactivation"])
def matmul(a: Tensor, b: Tensor, *limits: Tensor, transpose_a: bool, transpose_b: bool) -> list[Tensor]:
    return _product(op.MatMulInteger, a.T if transpose_a else a, b.T if transpose_b else b, limits)


@rule("QuantizedMul", ignore=["Toutput"])
def multiply(a: Tensor, b: Tensor, *limits: Tensor) -> list[Tensor]:
    ranges = Range.of(*limits[:2]), Range.of(*limits[2:])
    terms = (
        q.astype(INT32) - r.unclamped(0.0, q.dtype).astype(INT32) for q, r in zip((a, b), ranges, strict=True)
    )
    return [operator.mul(*terms), *ranges[0].of_products(ranges[1])]


@rule("QuantizedBiasAdd", ignore=["out_type"])
def bias_add(x: Tensor, bias: Tensor, *limits: Tensor) -> list[Tensor]:
    ranges = Range.of(*limits[:2]), Range.of(*limits[2:])
    total = ranges[0].of_sums(ranges[1], 17)
    a, b = (
        total.quantized(r.real(q, FLOAT32), INT32, FLOAT32) for q, r in zip((x, bias), ranges, strict=True)
    )
    return [a + b + total.quantized(0.0, INT32), *total]


@rule("QuantizedAdd", ignore=["Toutput"])
def add(a: Tensor, b: Tensor, *limits: Tensor) -> list[Tensor]:
    """A scalar is rounded as it is. Any other operand is a whole number of its rounded step."""
    first, second = Range.of(*limits[:2]), Range.of(*limits[2:])
    total = first.of_sums(second, 14)

    def term(q: Tensor, own: Range, is_scalar: Tensor) -> Tensor:
        zero, one = (total.quantized(own.real(as_tensor(k, UINT8)), INT32) for k in (0, 1))
        return where(is_scalar, total.quantized(own.real(q), INT32), zero + q.astype(INT32) * (one - zero))

    a_is_scalar, b_is_scalar = (as_tensor(q.size) == 1 for q in (a, b))
    return [term(a, first, a_is_scalar) + term(b, second, b_is_scalar & ~a_is_scalar), *total]


@rule("QuantizedBatchNormWithGlobalNormalization", ignore=["out_type"])
def batch_norm(*operands: Tensor, variance_epsilon: float, scale_after_normalization: bool) -> list[Tensor]:
    """In fixed point, with a range of a million."""
    x, mean, variance, offset, factor = (
        Range.of(*operands[k + 1 : k + 3]).real(operands[k]) for k in range(0, 15, 3)
    )
    result = Range(as_tensor(-(2.0**20)), as_tensor(2.0**20))
    scale = 1 / op.Sqrt(variance + variance_epsilon) * (factor if scale_after_normalization else 1)
    x, scale, shift, one = (
        result.quantized(value, INT32) for value in (x, scale, offset - mean * scale, 1.0)
    )
    return [op.Div(x * scale, one) + shift, *result]


@rule("QuantizedRelu", ignore=["out_type"])
def relu(q: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    limits = Range.of(low, high)
    return [maximum(q, limits.quantized(0.0, q.dtype)), *limits]


@rule("QuantizedRelu6", ignore=["out_type"])
def relu6(q: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    limits = Range.of(low, high)
    return [minimum(relu(q, low, high)[0], limits.quantized(6.0, q.dtype)), *limits]


@rule("QuantizedMaxPool")
def max_pooling(
    q: Tensor, *limits: Tensor, ksize: Sequence[int], strides: Sequence[int], padding: str
) -> list[Tensor]:
    return [
        max_pool(q, ksize[1:3], strides=strides[1:3], padding=padding, channels_last=True),
        *Range.of(*limits),
    ]


@rule("QuantizedAvgPool")
def average_pooling(
    q: Tensor, *limits: Tensor, ksize: Sequence[int], strides: Sequence[int], padding: str
) -> list[Tensor]:
    """The mean is rounded down."""
    taps = taps_of(q.astype(INT32), ksize[1:3], strides[1:3], [1, 1], padding, -1)
    return [
        op.Div(maximum(taps, 0).sum(3), (taps >= 0).astype(INT32).sum(3)).astype(q.dtype),
        *Range.of(*limits),
    ]


@rule("QuantizedReshape")
def reshape(q: Tensor, shape: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    return [q.reshape(shape), *Range.of(low, high)]


@rule("QuantizedResizeBilinear")
def resize(
    q: Tensor, size: Sizes, low: Tensor, high: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> list[Tensor]:
    """In fixed point."""
    if q.dtype not in _RESIZING_BITS:
        raise UnsupportedError(f"images of {q.dtype} are not supported")
    one, x = 2 ** _RESIZING_BITS[q.dtype], q.assume([None] * 4).astype(INT64)

    def neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
        old, new, centre = x.shape[axis], size[axis - 1], 0.5 * half_pixel_centers
        spans = (
            as_tensor(maximum(n - align_corners, least)).astype(FLOAT32) for n, least in ((old, 0), (new, 1))
        )
        places = (arange(new).astype(FLOAT32) + centre) * operator.truediv(*spans) - centre
        before, after = (
            op.Gather(x, clip(side(places).astype(INT64), 0, old - 1), axis=axis)
            for side in (op.Floor, op.Ceil)
        )
        return before, after, ((places - op.Floor(places)) * one).astype(INT64).unsqueeze(range(1, 4 - axis))

    left, right, share = neighbours(x, 2)
    top, bottom, share = neighbours(left * one + (right - left) * share, 1)
    return [
        op.Div(top + op.Div(bottom - top, one) * share + one // 2, one).astype(q.dtype),
        *Range.of(low, high),
    ]


@rule("QuantizedConcat")
def concatenate(axis: int, values: list[Tensor], lows: list[Tensor], highs: list[Tensor]) -> list[Tensor]:
    ranges = list(map(Range.of, lows, highs))
    whole = Range(minimum(op.Min(*(each.low for each in ranges)), 0), op.Max(*(each.high for each in ranges)))
    if values[0].dtype.kind == "i":
        whole = whole.of_sums(whole, 0)
    parts = [
        where(
            (own.low == whole.low) & (own.high == whole.high),
            q,
            whole.quantized(own.real(q, FLOAT32), q.dtype, FLOAT32),
        )
        for q, own in zip(values, ranges, strict=True)
    ]
    return [concat(parts, axis), *whole]
