"""Arithmetic, comparisons and logic, element by element."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from onnxport import ops
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.spellings import PIR, RULES, legacy_rule, rule, same_as
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, DType, highest, is_float, lowest
from onnxport.ops import special
from onnxport.tensor import Operand, Tensor, as_tensor, clip, cond, constant, maximum, minimum, op, where

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Tensor, Tensor], Tensor]


def scalar(value: Operand, dtype: DType) -> Tensor:
    """An attribute, or the tensor that stands for one, converted as a C++ cast would."""
    tensor = value if isinstance(value, Tensor) else constant(np.asarray(value))
    return tensor.astype(dtype).reshape(())


def _on_floats(function: Unary) -> Unary:
    return lambda x: function(x if is_float(x.dtype) else x.astype(FLOAT32))


_FLOAT_FUNCTIONS: dict[str, Unary] = {
    "acos": op.Acos,
    "acosh": op.Acosh,
    "asin": op.Asin,
    "asinh": op.Asinh,
    "atan": op.Atan,
    "atanh": op.Atanh,
    "cos": op.Cos,
    "cosh": op.Cosh,
    "erf": op.Erf,
    "exp": op.Exp,
    "expm1": op.Expm1,
    "log": op.Log,
    "log1p": op.Log1p,
    "log2": ops.log2,
    "log10": ops.log10,
    "reciprocal": op.Reciprocal,
    "rsqrt": ops.rsqrt,
    "sin": op.Sin,
    "sinh": op.Sinh,
    "sqrt": op.Sqrt,
    "tan": op.Tan,
}
same_as({name: _on_floats(function) for name, function in _FLOAT_FUNCTIONS.items()})
same_as(
    {
        "bitwise_not": operator.invert,
        "ceil": ops.ceil,
        "floor": ops.floor,
        "isfinite isfinite_v2": ops.isfinite,
        "isinf isinf_v2": ops.isinf,
        "isnan isnan_v2": ops.isnan,
        "logical_not": lambda x: ~x.astype(BOOL),
        "square": ops.square,
        "trunc": ops.trunc,
    }
)
same_as(
    {
        "bitwise_and": operator.and_,
        "bitwise_or": operator.or_,
        "bitwise_xor": operator.xor,
        "logical_and": ops.logical_and,
        "logical_or": ops.logical_or,
        "logical_xor": ops.logical_xor,
    },
    "X, Y",
)
same_as({"where": where}, "Condition, X, Y")
same_as({"add_n sum": lambda terms: functools.reduce(operator.add, terms)}, "X*")


def aligned(x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """`axis` is where the dimensions of the operand of lower rank start among the other's."""
    if axis == -1 or x.rank == y.rank:
        return x, y
    if x.rank < y.rank:
        return aligned(y, x, axis)[::-1]
    spare = x.rank - y.rank - axis if axis >= 0 else -axis - 1
    if spare < 0:  # Paddle 1 drops trailing ones that do not fit
        return x, y.squeeze(range(spare, 0))
    return x, y.unsqueeze(range(y.rank, y.rank + spare)) if spare else y


def _broadcasting(name: str, legacy: str, function: Binary) -> None:
    @rule(name, f"{legacy}(X, Y)")
    def binary(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        return function(*aligned(x, y, axis))


def _through_floats(function: Binary) -> Binary:
    """Paddle calls C's function, which rounds an integer to the float of its width."""

    def apply(x: Tensor, y: Tensor) -> Tensor:
        dtype = x.dtype if is_float(x.dtype) else FLOAT64 if x.dtype.itemsize == 8 else FLOAT32
        return function(x.astype(dtype), y.astype(dtype)).astype(x.dtype)

    return apply


_broadcasting("add", "elementwise_add", operator.add)
_broadcasting("subtract", "elementwise_sub", operator.sub)
_broadcasting("multiply", "elementwise_mul", operator.mul)
_broadcasting("divide", "elementwise_div", op.Div)
_broadcasting("elementwise_pow", "elementwise_pow", operator.pow)
_broadcasting("fmax", "elementwise_fmax", _through_floats(ops.fmax))
_broadcasting("fmin", "elementwise_fmin", _through_floats(ops.fmin))
_broadcasting("heaviside", "elementwise_heaviside", lambda x, y: where(x == 0, y, (x > 0).astype(x.dtype)))
_broadcasting("less_than", "less_than", operator.lt)
_broadcasting("less_equal", "less_equal", operator.le)
_broadcasting("greater_than", "greater_than", operator.gt)
_broadcasting("greater_equal", "greater_equal", operator.ge)


def _equal(x: Tensor, y: Tensor, release: Release) -> Tensor:
    is_lenient = x.dtype in (FLOAT32, FLOAT64) and release.is_before(
        (3, 1), "floats within 1e-8 ceased to be equal"
    )
    return (x == y) | (abs(x - y) < 1e-8) if is_lenient else x == y


def _floor_divide(x: Tensor, y: Tensor, release: Release) -> Tensor:
    floored, truncated = ops.floor_divide(x, y), op.Div(x, y)
    may_differ = floored is not truncated and not is_float(x.dtype)
    return (
        truncated if may_differ and release.is_before((2, 5), "floor_divide began to round down") else floored
    )


def _remainder(x: Tensor, y: Tensor, release: Release) -> Tensor:
    truncates = not is_float(x.dtype) and release.is_before((2, 0), "a remainder took the divisor's sign")
    return ops.fmod(x, y) if truncates else ops.remainder(x, y)


def _extremum(function: Binary, wins: Binary) -> Callable[[Tensor, Tensor, Release], Tensor]:
    def extremum(x: Tensor, y: Tensor, release: Release) -> Tensor:
        drops_nan = is_float(x.dtype) and release.is_before((3, 1), "a NaN in the first operand began to win")
        return where(wins(x, y), x, y) if drops_nan else function(x, y)

    return extremum


def _changed(name: str, legacy: str, function: Callable[[Tensor, Tensor, Release], Tensor]) -> None:
    @rule(name, f"{legacy}(X, Y)")
    def binary(x: Tensor, y: Tensor, *, axis: int = -1, release: Release) -> Tensor:
        a, b = aligned(x, y, axis)
        # Paddle puts the operand of higher rank first, which shows in whose NaN wins.
        is_swapped = name in ("maximum", "minimum") and x.dims and y.dims and x.rank < y.rank
        return function(b, a, release) if is_swapped else function(a, b, release)


_changed("equal", "equal", _equal)
_changed("not_equal", "not_equal", lambda x, y, release: ~_equal(x, y, release))
_changed("floor_divide", "elementwise_floordiv", _floor_divide)
_changed("remainder", "elementwise_mod", _remainder)
_changed("maximum", "elementwise_max", _extremum(maximum, operator.gt))
_changed("minimum", "elementwise_min", _extremum(minimum, operator.lt))


@rule("sign(X)")
def sign(x: Tensor, *, release: Release) -> Tensor:
    if is_float(x.dtype) and release.is_before((2, 1), "the sign of NaN became NaN"):
        return where(x != x, 0, op.Sign(x))
    return op.Sign(x)


@rule("round(X)")
def round_(x: Tensor, *, decimals: int = 0, release: Release) -> Tensor:
    if not is_float(x.dtype) and decimals >= 0:
        return x
    factor = 10.0 ** abs(decimals)
    scaled = x if decimals == 0 else x * factor if decimals > 0 else x / factor
    whole = op.Round(scaled)
    if release.is_before((3, 1), "round began to take halves to the even number"):
        whole = where(abs(scaled - whole) == 0.5, scaled + 0.5 * op.Sign(scaled), whole)
    return (whole if decimals == 0 else whole / factor if decimals > 0 else whole * factor).astype(x.dtype)


@rule("scale(X, scale=ScaleTensor, bias=BiasTensor)")
def scale(x: Tensor, scale: Operand = 1.0, *, bias: Operand = 0.0, bias_after_scale: bool = True) -> Tensor:
    factor, offset = scalar(scale, x.dtype), scalar(bias, x.dtype)
    if offset.is_constant and not offset:
        return x * factor
    return x * factor + offset if bias_after_scale else (x + offset) * factor


@rule("increment(X, value=step)")
def increment(x: Tensor, *, value: float = 1.0) -> Tensor:
    return x + scalar(value, x.dtype)


@rule("pow(X, y=FactorTensor|factor)")
def pow_(x: Tensor, *, y: Operand = 1.0) -> Tensor:
    return x ** scalar(y, x.dtype)


@rule("clip(X, min=Min, max=Max)")
def clip_(x: Tensor, min: Operand, max: Operand) -> Tensor:
    return clip(x, _bound(min, x.dtype), _bound(max, x.dtype))


def _bound(value: Operand, dtype: DType) -> Tensor:
    """A missing bound is saved as a huge float, which an integer cannot hold."""
    number = value.item() if isinstance(value, Tensor) and value.is_constant else value
    if isinstance(number, float) and not lowest(dtype) < number < highest(dtype):
        return as_tensor(lowest(dtype) if number < 0 else highest(dtype), dtype)
    return scalar(value, dtype)


@rule("cast(X, dtype=out_dtype)", ignore=["in_dtype"])
def cast(x: Tensor, *, dtype: TypeCode) -> Tensor:
    return x.astype(dtype_of(dtype))


same_as(
    {
        "digamma": special.digamma,
        "erfinv": lambda x: special.erfinv(clip(x, -1, 1)),  # past the ends it is infinite, not NaN
        "lgamma": special.lgamma,
    }
)


def _bessel(order: int) -> None:
    rule(f"i{order}(x) -> out")(lambda x: special.bessel(x, order))
    rule(f"i{order}e(x) -> out")(lambda x: special.scaled_bessel(x, order))


_bessel(0)
_bessel(1)


@rule("polygamma(x) -> out")
def polygamma(x: Tensor, *, n: int) -> Tensor:
    return where(x == np.inf, np.nan, special.polygamma(as_tensor(n, x), x))


@rule("gammaincc")
def gammaincc(a: Tensor, x: Tensor) -> Tensor:
    return where(
        (a <= 0) | (x <= 0), 1, where(ops.isinf(a) | ops.isinf(x), np.nan, special.upper_gamma(a, x))
    )


@rule("trunc_divide")
def trunc_divide(x: Tensor, y: Tensor) -> Tensor:
    return ops.trunc(op.Div(x, y))


@rule("bitwise_left_shift", ignore=["is_arithmetic"])
def left_shift(x: Tensor, count: Tensor) -> Tensor:
    return ops.left_shift(x, count)


@rule("bitwise_right_shift")
def right_shift(x: Tensor, count: Tensor, *, is_arithmetic: bool) -> Tensor:
    if is_arithmetic:
        return ops.right_shift(x, count)
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    return ops.right_shift(x.astype(unsigned), count.astype(unsigned)).astype(x.dtype)


@rule("copysign")
def copysign(x: Tensor, y: Tensor) -> Tensor:
    return ops.copysign(x, y)


@rule("atan2(X1, X2)")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        y, x = y.astype(FLOAT64), x.astype(FLOAT64)
    return ops.arctan2(y, x)


@rule("lerp(X, Y, Weight)")
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + weight * (y - x)


@rule("logit(X)")
def logit(x: Tensor, *, eps: float = 1e-6) -> Tensor:
    p = clip(x, eps, 1 - eps) if eps else x
    return op.Log(p / (1 - p))


@rule("isclose(Input, Other, rtol=Rtol, atol=Atol)")
def isclose(
    x: Tensor, y: Tensor, rtol: Operand = 1e-5, atol: Operand = 1e-8, *, equal_nan: bool = False
) -> Tensor:
    relative, absolute = (scalar(float(t) if isinstance(t, str) else t, x.dtype) for t in (rtol, atol))
    # Unlike in numpy, every number is close to an infinity.
    close = (x == y) | (abs(x - y) <= absolute + relative * abs(y))
    return close | (ops.isnan(x) & ops.isnan(y)) if equal_nan else close


@rule("allclose(Input, Other, rtol=Rtol, atol=Atol)")
def allclose(
    x: Tensor, y: Tensor, rtol: Operand = 1e-5, atol: Operand = 1e-8, *, equal_nan: bool = False
) -> Tensor:
    return isclose(x, y, rtol, atol, equal_nan=equal_nan).all()


@rule("equal_all(X, Y)")
def equal_all(x: Tensor, y: Tensor) -> Tensor:
    if x.rank != y.rank:
        return constant(False)
    (same,) = cond((op.Shape(x) == op.Shape(y)).all(), lambda: [(x == y).all()], lambda: [False])
    return same


@rule("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    return where(mask, value.astype(x.dtype), x)


@legacy_rule("minus(X, Y)")
def minus(x: Tensor, y: Tensor) -> Tensor:
    return x - y


RULES.same_as({f"{PIR}gammaln": special.lgamma, f"{PIR}rint": ops.rint, f"{PIR}nextafter": ops.nextafter})
