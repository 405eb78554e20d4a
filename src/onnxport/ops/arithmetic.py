"""Element-wise arithmetic, right at NaN, the infinities and the ends of a type's range."""

import math
import operator
from collections.abc import Callable

import numpy as np

from onnxport.graph.dtypes import INT32, INT64, is_float
from onnxport.ops.classification import isinf, isnan, signbit
from onnxport.ops.elementary import as_float
from onnxport.tensor import Tensor, maximum, minimum, op, where
from onnxport.tensor.arithmetic import promote


def square(x: Tensor) -> Tensor:
    return x * x


def rsqrt(x: Tensor) -> Tensor:
    return op.Reciprocal(op.Sqrt(x))


def log2(x: Tensor) -> Tensor:
    return _logarithm(x, 2)


def log10(x: Tensor) -> Tensor:
    return _logarithm(x, 10)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """A power of the base gives its exponent exactly, since a Floor or a cast often follows."""
    x = as_float(x)
    y = op.Log(x) / math.log(base)
    whole = op.Round(y)
    return where(base**whole == x, whole, y)


def _dividing(function: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """The lowest integer over -1 wraps around, where the processor's division would end the process."""
    x, y = promote(x, y)
    is_of_sizes = any(operand.contents and None not in operand.contents for operand in (x, y))
    if x.dtype not in (INT32, INT64) or is_of_sizes or (y.is_constant and -1 not in y.numpy()):
        return function(x, y)
    sign = 1 - 2 * (y == -1).astype(y.dtype)
    return function(x * sign, y * sign)


def quotient(x: Tensor, y: Tensor) -> Tensor:
    """As in C: the quotient of two integers is an integer, rounded toward zero."""
    return _dividing(op.Div, x, y)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """The floor of the true quotient, not of the rounded one: 1.0 // 0.1 is 9."""
    return _dividing(operator.floordiv, x, y)


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """It has the sign of `y`."""
    return _dividing(operator.mod, x, y)


def fmod(x: Tensor, y: Tensor) -> Tensor:
    """It has the sign of `x`."""
    return _dividing(lambda a, b: op.Mod(a, b, fmod=1), x, y)


def left_shift(x: Tensor, distance: Tensor) -> Tensor:
    """A distance that is negative, or past the type's width, shifts every bit out."""
    return x << distance


def right_shift(x: Tensor, distance: Tensor) -> Tensor:
    """A negative number shifts in ones."""
    return x >> distance


def fmax(x: Tensor, y: Tensor) -> Tensor:
    """The maximum, where NaN counts as missing."""
    return where((x >= y) | isnan(y), x, y) if is_float(x.dtype) else maximum(x, y)


def fmin(x: Tensor, y: Tensor) -> Tensor:
    """The minimum, where NaN counts as missing."""
    return where((x <= y) | isnan(y), x, y) if is_float(x.dtype) else minimum(x, y)


def copysign(x: Tensor, y: Tensor) -> Tensor:
    return abs(x) * (1 - 2 * signbit(y).astype(x.dtype))


def nextafter(x: Tensor, toward: Tensor) -> Tensor:
    """Floats of one sign are in the order of their bits."""
    bits, target = (op.BitCast(value, to=f"int{8 * x.dtype.itemsize}") for value in (x, toward))
    is_outward = (toward > x) == (x > 0)
    from_zero = (target & np.iinfo(bits.dtype).min) + 1
    moved = where(x == 0, from_zero, bits + (2 * is_outward.astype(bits.dtype) - 1))
    chosen = where((x == toward) | isnan(toward), target, where(isnan(x), bits, moved))
    return op.BitCast(chosen, to=x.dtype)


def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return where(x == 0, at_zero, where(isnan(x), x, (x > 0).astype(x.dtype)))


def hypot(x: Tensor, y: Tensor) -> Tensor:
    """Through the ratio of the two, whose square neither overflows nor vanishes where theirs would."""
    larger, smaller = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = where(larger == 0, 0, smaller / larger)
    return where(isinf(x) | isinf(y), math.inf, larger * op.Sqrt(1 + ratio * ratio))


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    gap = where(x == y, 0, abs(x - y))  # two equal infinities have no difference
    return maximum(x, y) + op.Log1p(op.Exp(-gap))


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    slope = where(y == 0, 0, where(abs(y) == abs(x), 1, abs(y / x)))
    angle = op.Atan(where(isnan(x), x, slope))
    return copysign(where(signbit(x), math.pi - angle, angle), y)
