"""Element-wise arithmetic, comparisons and conversions of real numbers."""

import math
import operator
from collections.abc import Callable

import ml_dtypes
import numpy as np

from onnxport import ops
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.quantization import computed_type
from onnxport.formats.stablehlo.rules.table import (
    ELEMENTWISE,
    TAKING_COMPLEX,
    Number,
    binary,
    elementwise,
    require,
    rule_in,
    unary,
)
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, UINT8, DType, is_float, is_integer
from onnxport.ops import special
from onnxport.ops.classification import is_negative_nan
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, as_tensor, clip, op, where

_DIRECTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "GE": operator.ge,
    "GT": operator.gt,
    "LE": operator.le,
    "LT": operator.lt,
}


def divide(x: Tensor, y: Tensor) -> Tensor:
    """An integer over zero has every bit set, and the lowest over -1 wraps around."""
    if not is_integer(x.dtype) or _is_safe_divisor(y):
        return op.Div(x, y)
    quotient = op.Div(x, _safe_divisor(y))
    quotient = where(y == -1, 0 - x, quotient) if _is_signed(x.dtype) else quotient
    return where(y == 0, np.array(-1).astype(x.dtype), quotient)


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """An integer over zero leaves itself."""
    if not is_integer(x.dtype) or _is_safe_divisor(y):
        return ops.fmod(x, y)
    return where(y == 0, x, ops.fmod(x, _safe_divisor(y)))


def _is_signed(dtype: DType) -> bool:
    return not dtype.name.startswith("u")


def _is_safe_divisor(y: Tensor) -> bool:
    return y.known is not None and not {0, -1} & set(y.known.ravel().tolist())


def _safe_divisor(y: Tensor) -> Tensor:
    """With 1 for those on which a processor traps."""
    return where((y == 0) | (y == -1) if _is_signed(y.dtype) else y == 0, 1, y)


def maximum(x: Tensor, y: Tensor) -> Tensor:
    return x | y if x.dtype == BOOL else op.Max(x, y)


def minimum(x: Tensor, y: Tensor) -> Tensor:
    return x & y if x.dtype == BOOL else op.Min(x, y)


def clamp(low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    are_plain_bounds = all(bound.known is not None and bound.dims == () for bound in (low, high))
    if are_plain_bounds and x.dtype != BOOL and low.item() <= high.item():
        return clip(x, low, high)
    return minimum(maximum(x, low), high)


def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return op.Where(condition, x, y)


def _sign(x: Tensor) -> Tensor:
    """A zero and NaN stay as they are."""
    return where(abs(x) > 0, op.Sign(x), x) if is_float(x.dtype) else op.Sign(x)


def _round_away(x: Tensor) -> Tensor:
    """Adding a half first would round the float just below it up."""
    whole = ops.trunc(x)
    return where(abs(x - whole) >= 0.5, whole + op.Sign(x), whole)


def _cube_root(x: Tensor) -> Tensor:
    """In float64, where a third is near enough to a third."""
    return ops.copysign(abs(x.astype(FLOAT64)) ** (1 / 3), x.astype(FLOAT64)).astype(x.dtype)


def _widened(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a function of several steps, each of which would round a narrow float."""

    def apply(*operands: Tensor) -> Tensor:
        require(all(is_float(x.dtype) for x in operands), "it needs floats")
        return function(*(x if x.dtype == FLOAT64 else x.astype(FLOAT32) for x in operands)).astype(
            operands[0].dtype
        )

    return apply


_OF_FLOATS: dict[str, Callable[[Tensor], Tensor]] = {
    "cbrt": _cube_root,
    "ceil": op.Ceil,
    "cosine": op.Cos,
    "exponential": op.Exp,
    "exponential_minus_one": op.Expm1,
    "floor": op.Floor,
    "log": op.Log,
    "log_plus_one": op.Log1p,
    "logistic": op.Sigmoid,
    "round_nearest_afz": _widened(_round_away),
    "round_nearest_even": op.Round,
    "rsqrt": _widened(ops.rsqrt),
    "sine": op.Sin,
    "sqrt": op.Sqrt,
    "tan": op.Tan,
    "tanh": op.Tanh,
}
elementwise("stablehlo", {name: unary(function) for name, function in _OF_FLOATS.items()})
elementwise(
    "stablehlo",
    {
        "abs": unary(op.Abs),
        "add": binary(operator.add),
        "atan2": binary(_widened(ops.arctan2)),
        "clamp": clamp,
        "divide": divide,
        "is_finite": unary(ops.isfinite),
        "maximum": maximum,
        "minimum": minimum,
        "multiply": binary(operator.mul),
        "negate": unary(lambda x: -x if _is_signed(x.dtype) else 0 - x),
        "power": binary(op.Pow),
        "remainder": remainder,
        "select": select,
        "sign": _sign,
        "subtract": binary(op.Sub),
    },
)
elementwise(
    "chlo",
    {
        **{
            name: unary(getattr(op, name.title()))
            for name in "acos acosh asin asinh atan atanh cosh erf sinh tan".split()
        },
        "bessel_i1e": unary(_widened(lambda x: special.scaled_bessel(x, 1))),
        "digamma": unary(_widened(lambda x: where(x == 0, math.nan, special.digamma(x)))),
        "erf_inv": unary(_widened(special.erfinv)),
        "erfc": unary(_widened(special.erfc)),
        "is_inf": unary(ops.isinf),
        "is_neg_inf": unary(lambda x: x == -math.inf),
        "is_pos_inf": unary(lambda x: x == math.inf),
        "lgamma": unary(_widened(special.lgamma)),
        "polygamma": binary(_widened(special.polygamma)),
        "square": unary(ops.square),
        "zeta": binary(_widened(special.zeta)),
    },
)
# Older releases of JAX wrote these as custom calls.
elementwise("mhlo", {"erf": unary(op.Erf), "tan": unary(op.Tan)})


@rule_in(ELEMENTWISE, TAKING_COMPLEX, op="stablehlo.compare")
def compare(x: Number, y: Number, *, comparison_direction: str, compare_type: str = "NOTYPE") -> Tensor:
    """Complex numbers go by their real parts, and then by the others."""
    require(
        comparison_direction in _DIRECTIONS and x.dtype == y.dtype, "it is not a comparison of like values"
    )
    holds = _DIRECTIONS[comparison_direction]
    if isinstance(x, Complex) or isinstance(y, Complex):
        x, y = Complex.of(x), Complex.of(y)
        return where(x.real == y.real, holds(x.imag, y.imag), holds(x.real, y.real))
    if x.dtype == BOOL and comparison_direction not in ("EQ", "NE"):
        return holds(x.astype(UINT8), y.astype(UINT8))
    if compare_type == "TOTALORDER" and is_float(x.dtype):
        is_tie = (x == y) | op.IsNaN(x) | op.IsNaN(y)
        return where(is_tie, holds(_tie_breaker(x), _tie_breaker(y)), holds(x, y))
    return holds(x, y)


def _tie_breaker(x: Tensor) -> Tensor:
    """Puts -0 below 0, and NaN above all or, if its sign bit is set, below all."""
    place = where(op.IsNaN(x), as_tensor(2, INT32), (~ops.signbit(x)).astype(INT32))
    is_lowest = is_negative_nan(x)
    return place if is_lowest is None else where(is_lowest, -1, place)


@rule_in(ELEMENTWISE, TAKING_COMPLEX, op="stablehlo.convert")
def convert(x: Number, *, result: Shaped) -> Number:
    return converted(x, computed_type(result))


def converted(x: Number, dtype: DType) -> Number:
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return Complex.of(x).map(lambda x: x.astype(part))
    if isinstance(x, Complex):
        return converted(x.real, dtype)
    if is_float(x.dtype) and is_integer(dtype):
        return _saturated(x if x.dtype == FLOAT64 else x.astype(FLOAT32), dtype)
    if dtype.name.startswith("float8") and x.dtype != dtype:
        return op.Cast(x, to=dtype, saturate=False)
    return x.astype(dtype)


def _saturated(x: Tensor, dtype: DType) -> Tensor:
    """What is out of range becomes the nearest integer, and NaN zero. ONNX leaves both open."""
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    beyond = np.array(limits.max + 1, x.dtype)
    highest = np.floor(np.nextafter(beyond, np.zeros_like(beyond)))
    whole = where(op.IsNaN(x), 0, clip(x, float(limits.min), highest))
    whole = (ops.trunc(whole) if limits.bits < 8 else whole).astype(dtype)  # the narrowest casts round
    return whole if int(highest) == limits.max else where(x >= beyond, np.array(limits.max, dtype), whole)
