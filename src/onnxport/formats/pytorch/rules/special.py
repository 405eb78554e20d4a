"""Special functions, and the classical orthogonal polynomials."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.table import PROMOTED, Scalar, cast, rule, same_as
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, DType
from onnxport.ops import special
from onnxport.tensor import Step, Tensor, loop, where

_ROOT_HALF = math.sqrt(0.5)
_LARGEST_POWER = 2.5e13  # the product of 23 such factors is still a float64
_FAR_TAIL = 25
_HIGHEST_HERMITE = {FLOAT32: 128, FLOAT64: 512}


def times_log(x: Tensor, y: Tensor, log: Callable[[Tensor], Tensor] = ops.log) -> Tensor:
    return where((x == 0) & ~ops.isnan(y), 0, x * log(y))


def _sine_ratio(x: Tensor) -> Tensor:
    return where(x == 0, 1, ops.sin(x) / x)


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    """Every pole is plus infinity. Where PyTorch's series multiplies an infinity by 0, it is NaN."""
    is_lost = (q == math.inf) | ((s > _LARGEST_POWER) & (q > 1))
    is_pole = (q <= 0) & (q == ops.floor(q))
    y = where(is_pole, math.inf, where(is_lost, math.nan, special.zeta(s, q)))
    return where(s == 1, math.inf, where(s < 1, math.nan, y))


def _trigamma(x: Tensor) -> Tensor:
    """Below a half it is reflected, with an angle that is rounded first. So it is finite at most poles."""
    is_low, wide = x < 0.5, x.astype(FLOAT64)
    y = special.zeta(cast(2, FLOAT64), where(is_low, 1 - wide, wide))
    return where(is_low, (math.pi / ops.sin((x * math.pi).astype(FLOAT64))) ** 2 - y, y)


def _scaled_erfc(x: Tensor) -> Tensor:
    """exp(x * x) * erfc(x). Before the second factor vanishes, its asymptotic series takes over."""
    wide = x.astype(FLOAT64)
    series = step = -0.5 / (wide * wide)
    for odd in range(13, 1, -2):
        series = step * (1 + odd * series)
    far = (1 + series) / (wide * math.sqrt(math.pi))
    return where(wide > _FAR_TAIL, far, ops.exp(wide * wide) * ops.erfc(wide))


def _log_ndtr(x: Tensor) -> Tensor:
    t = x.astype(FLOAT64) * _ROOT_HALF
    return where(x < -1, ops.log(_scaled_erfc(-t) / 2) - t * t, ops.log1p(-ops.erfc(t) / 2))


def _lower_gamma(a: Tensor, x: Tensor) -> Tensor:
    """At the edges of its domain it has its limits, where there is only one."""
    y = where(ops.isinf(x), 1, where(ops.isinf(a), 0, where(a == 0, 1, special.lower_gamma(a, x))))
    is_corner = (a == x) & ((a == 0) | ops.isinf(a))
    return where((a < 0) | (x < 0) | is_corner | (ops.isnan(x) & (a == 0)), math.nan, where(x == 0, 0, y))


same_as(
    {
        "erf": ops.erf,
        "erfc": ops.erfc,
        "erfinv": ops.erfinv,
        "lgamma": ops.lgamma,
        "digamma": lambda x: where(x == 0, -1 / x, ops.digamma(x)),
        "sinc": lambda x: _sine_ratio(x * math.pi),
        "xlogy": times_log,
        "special_xlog1py": lambda x, y: times_log(x, y, ops.log1p),
        "special_entr": lambda x: where(x < 0, -math.inf, -times_log(x, x)),
        "special_ndtr": lambda x: (1 + ops.erf(x * _ROOT_HALF)) / 2,
        "special_spherical_bessel_j0": lambda x: where(ops.isinf(x), 0, _sine_ratio(x)),
        "special_ndtri": special.normal_quantile,
        "igamma": _lower_gamma,
        "special_zeta": _zeta,
        "special_erfcx": _scaled_erfc,
        "special_log_ndtr": _log_ndtr,
        "i0": lambda x: special.bessel(x, 0),
        "special_i1": lambda x: special.bessel(x, 1),
        "special_i0e": lambda x: special.scaled_bessel(x, 0),
        "special_i1e": lambda x: special.scaled_bessel(x, 1),
    },
    PROMOTED,
)


@rule("logit", PROMOTED)
def logit(x: Tensor, *, eps: float | None = None) -> Tensor:
    if eps is not None and eps >= 0:
        x = where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))
    return ops.log(x / (1 - x))


@rule("mvlgamma", PROMOTED)
def mvlgamma(x: Tensor, *, p: int) -> Tensor:
    halves = ops.arange(p).astype(x.dtype) / 2
    return ops.lgamma(x.unsqueeze(-1) - halves).sum(-1) + p * (p - 1) * math.log(math.pi) / 4


@rule("polygamma")
def polygamma(self: Tensor, *, n: int, dtype: DType) -> Tensor:
    """The order comes first, so the operand comes by its name."""
    x = self.astype(dtype)
    if n < 2:
        return _trigamma(x) if n else where(x == 0, -1 / x, ops.digamma(x))
    y = ops.exp(cast(math.lgamma(n + 1), FLOAT64)) * _zeta(cast(n + 1, FLOAT64), x.astype(FLOAT64))
    return y if n % 2 else -y


def _polynomial(
    first: Callable[[Tensor], Tensor],
    following: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor],
    highest: Mapping[DType, int] | None = None,
) -> Callable[..., Tensor]:
    """`following(x, k, p, q)` is that of degree k + 1, from those of the degrees k - 1 and k.

    Past the `highest` degree for its type, it is NaN.
    """

    def polynomial(x: Scalar, n: Scalar, *, dtype: DType) -> Tensor:
        at, degree = ops.broadcast_arrays(cast(x, dtype).astype(FLOAT64), cast(n, dtype).astype(INT64))

        def overflowing(y: Tensor) -> Tensor:
            """Where PyTorch's narrower steps do, which later ones may turn to NaN."""
            return where(abs(y) > float(np.finfo(dtype).max), y * math.inf, y)

        def turn(index: Tensor, p: Tensor, q: Tensor) -> Step:
            further = overflowing(following(at, (index + 1).astype(FLOAT64), p, q))
            return Step([q, where(index + 1 < degree, further, q)])

        start = [ops.ones_like(at), overflowing(first(at))]
        _, last = loop(turn, start, trips=ops.maximum(degree.max(), 1) - 1)
        last = where(degree > highest[dtype], math.nan, last) if highest else last
        return where(degree < 0, 0, where(degree == 0, 1, last))

    return polynomial


def _chebyshev(slope: int, offset: int, is_shifted: bool) -> Callable[..., Tensor]:
    def mapped(x: Tensor) -> Tensor:
        return 2 * x - 1 if is_shifted else x

    return _polynomial(lambda x: slope * mapped(x) + offset, lambda x, k, p, q: 2 * mapped(x) * q - p)


for _kind, _first in {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}.items():
    rule(f"special_chebyshev_polynomial_{_kind}")(_chebyshev(*_first, is_shifted=False))
    rule(f"special_shifted_chebyshev_polynomial_{_kind}")(_chebyshev(*_first, is_shifted=True))
rule("special_hermite_polynomial_h")(
    _polynomial(lambda x: 2 * x, lambda x, k, p, q: 2 * (x * q - k * p), _HIGHEST_HERMITE)
)
rule("special_hermite_polynomial_he")(
    _polynomial(lambda x: x, lambda x, k, p, q: x * q - k * p, _HIGHEST_HERMITE)
)
rule("special_laguerre_polynomial_l")(
    _polynomial(lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * q - k * p) / (k + 1))
)
rule("special_legendre_polynomial_p")(
    _polynomial(lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * q - k * p) / (k + 1))
)
