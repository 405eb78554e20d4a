"""Functions that ONNX has no operator for, to the precision of their element type."""

import math

import numpy as np

from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.ops.movement import broadcast_arrays
from onnxport.tensor import (
    Tensor,
    arange,
    as_tensor,
    full_like,
    maximum,
    minimum,
    op,
    stack,
    unstack,
    where,
    while_loop,
)

# B(2), B(4) and so on, for Stirling's series, which is accurate once its argument is past _SHIFT.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_SHIFT = 10
_LARGEST_SHAPE = 1e9  # past which the series of the incomplete gamma function takes too many terms


def erfc(x: Tensor) -> Tensor:
    """1 - erf(x) has no digits left in the tail, where Laplace's continued fraction takes over."""
    wide = x if x.dtype == FLOAT64 else x.astype(FLOAT32)
    far = fraction = maximum(wide, 1.5)
    for term in range(90 if x.dtype == FLOAT64 else 20, 0, -1):
        fraction = far + term / 2 / fraction
    tail = op.Exp(-far * far) / (fraction * math.sqrt(math.pi))
    return where(wide > 1.5, tail, 1 - op.Erf(wide)).astype(x.dtype)


def erfinv(x: Tensor) -> Tensor:
    wide = x.astype(FLOAT64)
    return (op.Sign(wide) * _inverse_erfc(1 - abs(wide), abs(wide))).astype(x.dtype)


def normal_quantile(p: Tensor) -> Tensor:
    wide = p.astype(FLOAT64)
    size = _inverse_erfc(2 * minimum(wide, 1 - wide), abs(2 * wide - 1))
    return (op.Sign(wide - 0.5) * math.sqrt(2) * size).astype(p.dtype)


def _inverse_erfc(tail: Tensor, rest: Tensor) -> Tensor:
    """The x for which erfc(x) = tail and erf(x) = rest: Winitzki's estimate, then Halley's steps."""
    logarithm = op.Log(tail * (2 - tail))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = op.Sqrt(maximum(op.Sqrt(middle * middle - logarithm / 0.147) - middle, 0))
    for _ in range(3):
        excess = where(tail < 0.5, tail - erfc(x), op.Erf(x) - rest)
        step = excess * op.Exp(x * x) * (math.sqrt(math.pi) / 2)
        x -= step / (1 + x * step)
    return where(tail == 0, np.inf, where(tail > 0, x, np.nan))


def lgamma(x: Tensor) -> Tensor:
    wide = x.astype(FLOAT64)
    start = where(wide > 0, wide, 1 - wide)
    z = start + _SHIFT
    series = _in_inverse_squares(z, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) * z
    y = (z - 0.5) * op.Log(z) - z + math.log(2 * math.pi) / 2 + series - op.Log(_run_up(start)).sum(-1)
    reflected = math.log(math.pi) - op.Log(abs(op.Sin(math.pi * (wide - op.Round(wide))))) - y
    is_pole = (wide <= 0) & (wide == op.Round(wide))
    return where(is_pole | op.IsInf(wide), np.inf, where(wide > 0, y, reflected)).astype(x.dtype)


def digamma(x: Tensor) -> Tensor:
    wide = x.astype(FLOAT64)
    start = where(wide > 0, wide, 1 - wide)
    z = start + _SHIFT
    series = _in_inverse_squares(z, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    y = op.Log(z) - 0.5 / z - series - (1 / _run_up(start)).sum(-1)
    angle = math.pi * (wide - op.Round(wide))
    reflected = where(angle == 0, np.nan, y - math.pi * op.Cos(angle) / op.Sin(angle))
    return where(wide > 0, y, where(wide == 0, -np.inf, reflected)).astype(x.dtype)


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's, the sum of (q + k) ** -s. Its terms below zero are the difference of two other such sums."""
    power, start = s.astype(FLOAT64), q.astype(FLOAT64)
    is_below, fraction = start < 0, start - op.Floor(start)
    starts = stack([where(is_below, fraction, start), 1 - fraction, 1 - minimum(start, 0)], -1)
    above, mirrored, beyond = unstack(_positive_zeta(power.unsqueeze(-1), starts), -1)
    y = where(is_below, above + (-1) ** power * (mirrored - beyond), above)
    is_pole = (start <= 0) & (start == op.Floor(start))
    y = where(is_pole, where(power % 2 == 0, np.inf, full_like(y, np.nan)), where(power < 1, np.nan, y))
    return where(power == 1, np.inf, y).astype(s.dtype)


def _positive_zeta(power: Tensor, start: Tensor) -> Tensor:
    """Its first terms, then the Euler-Maclaurin formula for the rest."""
    z = start + _SHIFT
    rest, factor = z / (power - 1) + 0.5, power / z
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rest += factor * (bernoulli / math.factorial(2 * k))
        factor *= (power + (2 * k - 1)) * (power + 2 * k) / (z * z)
    return (_run_up(start) ** -power.unsqueeze(-1)).sum(-1) + where(z**-power == 0, 0, z**-power * rest)


def polygamma(order: Tensor, x: Tensor) -> Tensor:
    n, wide = order.astype(FLOAT64), x.astype(FLOAT64)
    y = (2 * (n % 2) - 1) * op.Exp(lgamma(n + 1)) * zeta(n + 1, wide)
    return where((n < 0) | (n != op.Floor(n)), np.nan, where(n == 0, digamma(wide), y)).astype(x.dtype)


def _run_up(x: Tensor) -> Tensor:
    """x, x + 1 and so on up to the shifted argument, along a new last axis."""
    return x.unsqueeze(-1) + np.arange(_SHIFT, dtype=x.dtype)


def _in_inverse_squares(z: Tensor, coefficients: list[float]) -> Tensor:
    step = 1 / (z * z)
    total = step * coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = step * (total + coefficient)
    return total


def scaled_bessel(x: Tensor, order: int) -> Tensor:
    """exp(-|x|) I(x), as the integral of exp(|x| (cos t - 1)) cos(order t) / pi from 0 to pi.

    The midpoint rule converges geometrically on it. For a large x all but its start vanishes.
    """
    wide, points = x.astype(FLOAT64), 40
    size = abs(wide).unsqueeze(-1)
    end = minimum(12 / op.Sqrt(size), math.pi)
    t = (arange(points).astype(FLOAT64) + 0.5) * (end / points)
    values = op.Exp(-2 * (op.Sqrt(size) * op.Sin(t / 2)) ** 2) * op.Cos(order * t) * end
    y = where(op.IsInf(wide), 0, values.mean(-1) / math.pi)
    return (y * op.Sign(wide) if order % 2 else y).astype(x.dtype)


def bessel(x: Tensor, order: int) -> Tensor:
    """The modified one of the first kind."""
    half = op.Exp(abs(x) / 2)  # whose square may overflow where the result does not
    return scaled_bessel(x, order) * half * half


def lower_gamma(a: Tensor, x: Tensor) -> Tensor:
    """The regularised incomplete one, by its series. Far enough past `a` it is 1, and the series too long."""
    shape, point = broadcast_arrays(a.astype(FLOAT64), x.astype(FLOAT64))
    is_whole = point > shape + 10 * op.Sqrt(shape) + 40
    is_plain = (shape > 0) & (shape < _LARGEST_SHAPE) & (point > 0) & ~is_whole
    start, ratio = where(is_plain, shape, 1), where(is_plain, point, 0)

    def added(divisor: Tensor, term: Tensor, total: Tensor) -> list[Tensor]:
        return [divisor + 1, term * ratio / divisor, total + term * ratio / divisor]

    ones = full_like(start, 1)
    total = while_loop(lambda _, term, total: (term > total * 1e-17).any(), added, [start + 1, ones, ones])[2]
    y = total * op.Exp(shape * op.Log(point) - point - lgamma(start + 1))
    edges = where(is_whole, as_tensor(1, y), where((point > 0) & (point <= shape), as_tensor(0, y), np.nan))
    return where(is_plain, y, where(point == 0, 0, where(shape > 0, edges, np.nan))).astype(x.dtype)


def upper_gamma(a: Tensor, x: Tensor) -> Tensor:
    return (1 - lower_gamma(a.astype(FLOAT64), x.astype(FLOAT64))).astype(x.dtype)
