"""Arithmetic, comparisons and logic."""

import math
from collections.abc import Callable

from onnxport import ops
from onnxport.formats.pytorch.rules.table import PROMOTED, Scalar, cast, is_number, promoted, rule, same_as
from onnxport.graph.dtypes import BOOL, DType, is_float
from onnxport.ops.arithmetic import quotient
from onnxport.ops.classification import full_signbit
from onnxport.tensor import Tensor, op, where


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    def euclid(a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(b == 0, a, b), ops.fmod(a, where(b == 0, 1, b))]

    return abs(ops.while_loop(lambda _, b: (b != 0).any(), euclid, ops.broadcast_arrays(abs(x), abs(y)))[0])


same_as(
    {
        "abs": ops.absolute,
        "neg": ops.negative,
        "sign": lambda x: x if x.dtype == BOOL else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
        "ceil": ops.ceil,
        "floor": ops.floor,
        "trunc": ops.trunc,
        "frac": lambda x: x - ops.trunc(x),
        "reciprocal": ops.reciprocal,
        "square": ops.square,
        "sqrt": ops.sqrt,
        "rsqrt": ops.rsqrt,
        "exp": ops.exp,
        "exp2": ops.exp2,
        "expm1": ops.expm1,
        "log": ops.log,
        "log2": ops.log2,
        "log10": ops.log10,
        "log1p": ops.log1p,
        "sin": ops.sin,
        "cos": ops.cos,
        "tan": ops.tan,
        "asin": ops.arcsin,
        "acos": ops.arccos,
        "atan": ops.arctan,
        "sinh": ops.sinh,
        "cosh": ops.cosh,
        "tanh": ops.tanh,
        "asinh": ops.arcsinh,
        "acosh": ops.arccosh,
        "atanh": ops.arctanh,
        "deg2rad": ops.deg2rad,
        "rad2deg": ops.rad2deg,
        "angle": lambda x: where(ops.isnan(x), x, (x < 0).astype(x.dtype) * math.pi),
        "mul": ops.multiply,
        "floor_divide": ops.floor_divide,
        "remainder": ops.remainder,
        "fmod": ops.fmod,
        "maximum": lambda x, y: x | y if x.dtype == BOOL else ops.maximum(x, y),
        "minimum": lambda x, y: x & y if x.dtype == BOOL else ops.minimum(x, y),
        "fmax": ops.fmax,
        "fmin": ops.fmin,
        "atan2": ops.arctan2,
        "hypot": ops.hypot,
        "copysign": lambda x, y: abs(x) * (1 - 2 * full_signbit(y).astype(x.dtype)),
        "nextafter": ops.nextafter,
        "heaviside": lambda x, at_zero: where(x == 0, at_zero, (x > 0).astype(x.dtype)),
        "ldexp": lambda x, exponent: x * ops.exp2(exponent),
        "logaddexp": ops.logaddexp,
        "logaddexp2": lambda x, y: ops.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
        "gcd": _gcd,
        "lcm": lambda x, y: abs(op.Div(x, ops.maximum(_gcd(x, y), 1)) * y),
        "bitwise_not": ops.invert,
        "bitwise_and": ops.bitwise_and,
        "bitwise_or": ops.bitwise_or,
        "bitwise_xor": ops.bitwise_xor,
        "bitwise_left_shift": ops.left_shift,
        "bitwise_right_shift": ops.right_shift,
    },
    PROMOTED,
)
same_as(
    {
        "logical_not": ops.logical_not,
        "logical_and": ops.logical_and,
        "logical_or": ops.logical_or,
        "logical_xor": ops.logical_xor,
        "isnan": ops.isnan,
        "isinf": ops.isinf,
        "isfinite": ops.isfinite,
        "isposinf": lambda x: ops.isinf(x) & (x > 0),
        "isneginf": lambda x: ops.isinf(x) & (x < 0),
        "isreal": lambda x: ops.ones_like(x, BOOL),
        "signbit": full_signbit,
    }
)


def _compared(compare: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Scalar, Scalar], Tensor]:
    return lambda x, y: compare(*promoted([x, y]))


same_as(
    {
        "eq": _compared(ops.equal),
        "ne": _compared(ops.not_equal),
        "lt": _compared(ops.less),
        "le": _compared(ops.less_equal),
        "gt": _compared(ops.greater),
        "ge": _compared(ops.greater_equal),
    }
)


def scaled(x: Tensor, factor: Scalar) -> Tensor:
    return x if is_number(factor, 1) else x * cast(factor, x.dtype)


@rule("add", PROMOTED)
def add(x: Tensor, other: Tensor, *, alpha: Scalar = 1) -> Tensor:
    return x + scaled(other, alpha)


@rule("sub", PROMOTED)
def sub(x: Tensor, other: Tensor, *, alpha: Scalar = 1) -> Tensor:
    return x - scaled(other, alpha)


@rule("rsub", PROMOTED)
def rsub(x: Tensor, other: Tensor, *, alpha: Scalar = 1) -> Tensor:
    return other - scaled(x, alpha)


@rule("div", PROMOTED)
def div(x: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return ops.floor_divide(x, other)
    return ops.trunc(quotient(x, other)) if rounding_mode == "trunc" else x / other


@rule("pow", PROMOTED)
def power(x: Tensor, exponent: Tensor) -> Tensor:
    if is_float(x.dtype):
        # PyTorch takes the root, which differs at -0 and -inf.
        is_root = exponent.dims == () and exponent.is_constant and abs(float(exponent)) == 0.5
        return (ops.sqrt if float(exponent) > 0 else ops.rsqrt)(x) if is_root else x**exponent
    return where((exponent < 0) & (abs(x) != 1), 0, x ** abs(exponent))


@rule("addcmul", PROMOTED)
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Scalar = 1) -> Tensor:
    return x + scaled(a, value) * b


@rule("addcdiv", PROMOTED)
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Scalar = 1) -> Tensor:
    return x + scaled(a, value) / b


@rule("lerp", PROMOTED)
def lerp(start: Tensor, end: Tensor, weight: Scalar) -> Tensor:
    """From the nearer end, so that both are exact."""
    share = cast(weight, start.dtype)
    is_near = abs(share) < 0.5
    return where(is_near, start, end) + where(is_near, share, share - 1) * (end - start)


@rule("clamp", PROMOTED)
def clamp(x: Tensor, min: Scalar | None = None, max: Scalar | None = None) -> Tensor:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else ops.maximum(x, cast(min, x.dtype))
        return x if max is None else ops.minimum(x, cast(max, x.dtype))
    # Clip's own bounds are finite.
    low, high = (-math.inf, math.inf) if is_float(x.dtype) else (None, None)
    bounds = (low if min is None else min, high if max is None else max)
    return ops.clip(x, *(None if bound is None else cast(bound, x.dtype) for bound in bounds))


@rule("clamp_max", PROMOTED)
def clamp_max(x: Tensor, max: Scalar) -> Tensor:
    return clamp(x, None, max)


@rule("round")
def round_to(x: Tensor, *, decimals: int = 0) -> Tensor:
    return ops.round(x, decimals)


@rule("nan_to_num")
def nan_to_num(
    x: Tensor, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    return ops.nan_to_num(x, nan, posinf, neginf)


@rule("isclose")
def isclose(
    x: Tensor, y: Tensor, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return ops.isclose(x, y, rtol, atol, equal_nan)


@rule("where")
def choose(condition: Tensor, x: Scalar, other: Scalar, *, dtype: DType) -> Tensor:
    return op.Where(condition.astype(BOOL), cast(x, dtype), cast(other, dtype))


@rule("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    return where(mask, cast(value, x.dtype), x)
