"""Exponential, circular and error functions, to the full precision of float64.

onnxruntime's Where keeps the sign of a zero only in its last operand, so that is where a zero goes.
"""

import math
from functools import cache

import numpy as np

from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, Array
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.retyping import precise
from onnxport.tensor import Tensor, constant, op, where

# Past this, x * x + 1 is x * x even in float64, yet x * x does not overflow float32.
_HUGE = 1e9

# pi / 2 as a sum. The first two have so few bits that their multiples are exact.
_QUARTER_TURN = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)


@decomposes("Log1p")
def log1p(x: Tensor) -> Tensor:
    # The rounding error of 1 + x cancels in log(u) / (u - 1).
    u = 1 + x
    return where(abs(u - 1) > 0, op.Log(u) * where(x > 1, 1, x / (u - 1)), x)


@decomposes("Expm1")
def expm1(x: Tensor) -> Tensor:
    # The rounding error of exp(x) cancels in (u - 1) / log(u).
    u = op.Exp(x)
    return where(abs(u - 1) > 0, (u - 1) * where(abs(x) < 1, x / op.Log(u), 1), x)


@decomposes("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + op.Exp(-x))


@decomposes("Tanh")
def tanh(x: Tensor) -> Tensor:
    grown = op.Expm1(-2 * abs(x))
    return op.Sign(x) * -grown / (grown + 2)


@decomposes("Tan")
def tan(x: Tensor) -> Tensor:
    if x.dtype != FLOAT64:
        return op.Sin(x) / op.Cos(x)
    # Near a pole, Cos has few digits left. The distance to the pole, taken in parts, has them all.
    quarters = op.Round(x * (2 / math.pi))
    rest = x - quarters * _QUARTER_TURN[0] - quarters * _QUARTER_TURN[1] - quarters * _QUARTER_TURN[2]
    is_near_a_pole = (abs(quarters) < 2**20) & (op.Floor(quarters / 2) * 2 != quarters)
    return where(is_near_a_pole, -op.Cos(rest) / op.Sin(rest), op.Sin(x) / op.Cos(x))


@decomposes("Atan")
def atan(x: Tensor) -> Tensor | None:
    """float32's answer, and the small angle that it is off by."""
    if x.dtype != FLOAT64:
        return None
    steep = abs(x) > 1
    slope = where(steep, 1 / x, x)
    guess = op.Atan(slope.astype(FLOAT32)).astype(FLOAT64)
    sin, cos = op.Sin(guess), op.Cos(guess)
    angle = guess - (sin - slope * cos) / (cos + slope * sin)
    return where(steep, op.Sign(x) * (math.pi / 2) - angle, angle)


@decomposes("Asin")
def asin(x: Tensor) -> Tensor:
    return 2 * op.Atan(x / (1 + op.Sqrt((1 - x) * (1 + x))))


@decomposes("Acos")
def acos(x: Tensor) -> Tensor:
    return 2 * op.Atan(op.Sqrt((1 - x) / (1 + x)))


@decomposes("Sinh")
def sinh(x: Tensor) -> Tensor:
    # Through exp(x / 2), which overflows only where the result does.
    return 2 * op.Tanh(x / 2) * _cosh_of_half(x) * _cosh_of_half(x)


@decomposes("Cosh")
def cosh(x: Tensor) -> Tensor:
    return 2 * _cosh_of_half(x) * _cosh_of_half(x) - 1


def _cosh_of_half(x: Tensor) -> Tensor:
    grown = op.Exp(abs(x) / 2)
    return (grown + 1 / grown) / 2


@decomposes("Asinh")
def asinh(x: Tensor) -> Tensor:
    size = abs(precise(x))
    moderate = op.Log1p(size + size * size / (1 + op.Sqrt(1 + size * size)))
    y = op.Sign(x) * where(size > _HUGE, op.Log(size) + math.log(2), moderate).astype(x.dtype)
    return where(size > 0, y, x)


@decomposes("Acosh")
def acosh(x: Tensor) -> Tensor:
    wide = precise(x)
    moderate = op.Log1p(wide - 1 + op.Sqrt(wide - 1) * op.Sqrt(wide + 1))
    return where(wide > _HUGE, op.Log(wide) + math.log(2), moderate).astype(x.dtype)


@decomposes("Atanh")
def atanh(x: Tensor) -> Tensor:
    return (op.Log1p(x) - op.Log1p(-x)) / 2


_ERF_SPACING, _ERF_LIMIT, _ERF_DEGREE = 1 / 8, 6.0, 11


@decomposes("Erf")
def erf(x: Tensor) -> Tensor:
    """Taylor's series about the nearest of some evenly spaced points. Past the last, erf is 1."""
    size = op.Min(abs(x), _ERF_LIMIT)
    point = op.Floor(size / _ERF_SPACING + 0.5)
    # NaN makes no index, but stays in the offset.
    index = op.Clip(point.astype(INT64), 0, round(_ERF_LIMIT / _ERF_SPACING))
    offset = size - point * _ERF_SPACING
    result, *lower = (op.Gather(constant(row, x.dtype), index) for row in _erf_coefficients()[::-1])
    for coefficient in lower:
        result = result * offset + coefficient
    return op.Sign(x) * result


@cache
def _erf_coefficients() -> Array:
    """A row for each power. The derivatives of erf are Hermite polynomials times a Gaussian."""
    points = np.arange(0, _ERF_LIMIT + _ERF_SPACING, _ERF_SPACING)
    rows = [np.array([math.erf(point) for point in points])]
    before, derivative = np.zeros_like(points), 2 / math.sqrt(math.pi) * np.exp(-(points**2))
    for order in range(1, _ERF_DEGREE + 1):
        rows.append(derivative / math.factorial(order))
        before, derivative = derivative, -2 * points * derivative - 2 * (order - 1) * before
    return np.array(rows)
