"""Elementwise arithmetic, comparison, logic and casts."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import BOOL, INT32, INT64, UINT8, DType, is_float
from onnxport.ops import bits, special
from onnxport.ops.arithmetic import quotient
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, clip, concat, constant, full, maximum, minimum, op, where
from onnxport.tensor.simplify import producer

_SAME_NAME = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Log Log1p Neg Pow Sigmoid Sign Sin Sinh
    Sqrt Sub Tan Tanh
"""


def _zero_where_zero(function: Callable[[Tensor, Tensor], Tensor], position: int) -> Callable[..., Tensor]:
    return lambda *operands: where(operands[position] == 0, 0, function(*operands))


def _shift(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, distance: function(x, clip(distance, 0, 8 * x.dtype.itemsize - 1))


same_as({name: getattr(op, name) for name in _SAME_NAME.split()})
same_as(
    {
        **dict.fromkeys(["Add", "AddV2"], operator.add),
        **dict.fromkeys(["Div", "RealDiv"], quotient),
        **dict.fromkeys(["Mod", "TruncateMod"], ops.fmod),
        **dict.fromkeys(
            ["Reciprocal", "Inv"], lambda x: op.Reciprocal(x) if is_float(x.dtype) else op.Div(1, x)
        ),
        **dict.fromkeys(["Round", "Rint"], ops.rint),
        **dict.fromkeys(["LogicalNot", "Invert"], operator.invert),
        **dict.fromkeys(["LogicalAnd", "BitwiseAnd"], operator.and_),
        **dict.fromkeys(["LogicalOr", "BitwiseOr"], operator.or_),
        "BitwiseXor": operator.xor,
        "LeftShift": _shift(ops.left_shift),
        "RightShift": _shift(ops.right_shift),
        "Mul": operator.mul,
        "FloorMod": ops.remainder,
        "Floor": ops.floor,
        "Maximum": maximum,
        "Minimum": minimum,
        "Less": operator.lt,
        "LessEqual": operator.le,
        "Greater": operator.gt,
        "GreaterEqual": operator.ge,
        "SelectV2": where,
        "Square": lambda x: x * x,
        "SquaredDifference": lambda x, y: (x - y) * (x - y),
        "Rsqrt": ops.rsqrt,
        "IsNan": op.IsNaN,
        "IsInf": op.IsInf,
        "IsFinite": ops.isfinite,
        "DivNoNan": _zero_where_zero(op.Div, 1),
        "MulNoNan": _zero_where_zero(op.Mul, 1),
        "Xdivy": _zero_where_zero(op.Div, 0),
        "Xlogy": _zero_where_zero(lambda x, y: x * op.Log(y), 0),
        "Xlog1py": _zero_where_zero(lambda x, y: x * op.Log1p(y), 0),
        "Atan2": ops.arctan2,
        "Erfinv": special.erfinv,
        "Ndtri": special.normal_quantile,
        "Lgamma": special.lgamma,
        "Digamma": special.digamma,
        "NextAfter": ops.nextafter,
        "Polygamma": lambda n, x: where((n == 0) & (x == 0), np.nan, special.polygamma(n, x)),
        "Igamma": special.lower_gamma,
        "BesselI0e": lambda x: special.scaled_bessel(x, 0),
        "BesselI1e": lambda x: special.scaled_bessel(x, 1),
        "BesselI0": lambda x: special.bessel(x, 0),
        "BesselI1": lambda x: special.bessel(x, 1),
    }
)


@rule("AddN", "AccumulateNV2", ignore=["shape"])
def add_n(terms: Any) -> Any:
    """The terms are tensors, or lists of them."""
    return functools.reduce(operator.add, terms)


@rule("FloorDiv")
def floor_div(x: Tensor, y: Tensor) -> Tensor:
    """Unlike Python's, it rounds the quotient first: 1.0 // 0.1 is 10."""
    return op.Floor(x / y) if is_float(x.dtype) else ops.floor_divide(x, y)


@rule("TruncateDiv")
def truncate_div(x: Tensor, y: Tensor) -> Tensor:
    return ops.trunc(quotient(x, y))


@rule("Igammac")
def upper_gamma(a: Tensor, x: Tensor) -> Tensor:
    return where(a > 0, where(x == np.inf, 0, special.upper_gamma(a, x)), np.nan)


@rule("Zeta")
def zeta(s: Tensor, q: Tensor) -> Tensor:
    is_pole = (s == np.inf) & (q <= 0) & (q == op.Floor(q))
    return where(s < 1, np.nan, where(is_pole, np.inf, special.zeta(s, q)))


@rule("Erfc")
def erfc(x: Tensor) -> Tensor:
    # tf.nn.gelu is x / 2 * erfc(-x / sqrt(2)), for which the tail's relative precision does not matter.
    scaling = producer(x, "Mul")
    if scaling and (negation := producer(scaling[0], "Neg")):
        factor = scaling[1].known
        if factor is not None and factor.shape == () and math.isclose(factor, math.sqrt(0.5), rel_tol=1e-3):
            return 1 + op.Erf(negation[0] * scaling[1])
    return special.erfc(x)


@rule("ClipByValue")
def clip_by_value(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Where the bounds cross, `low` wins. One that is NaN has no effect."""
    ordered = low.known is not None and high.known is not None and np.all(low.known <= high.known)
    if ordered:
        return clip(x, low, high)
    x = where(high < x, high, x)
    return where(x < low, low, x)


@rule("Equal")
def equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    try:
        return x == y
    except InvalidModelError:
        if incompatible_shape_error:
            raise
        return constant(np.False_)


@rule("NotEqual")
def not_equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    return ~equal(x, y, incompatible_shape_error=incompatible_shape_error)


@rule("ApproximateEqual")
def approximate_equal(x: Tensor, y: Tensor, *, tolerance: float) -> Tensor:
    return abs(x - y) < tolerance


@rule("Select")
def select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A vector chooses between whole rows."""
    if condition.dims is None or (condition.rank == 1 and a.dims is None and b.dims is None):
        missing = op.Size(op.Shape(a)) - op.Size(op.Shape(condition))
        return where(condition.reshape(concat([op.Shape(condition), full(missing, 1, INT64)])), a, b)
    if condition.rank == 1:
        condition = condition.unsqueeze(range(1, (b if a.dims is None else a).rank))
    return where(condition, a, b)


@rule("PopulationCount")
def population_count(x: Tensor) -> Tensor:
    digits = (x.unsqueeze(-1) >> np.arange(8 * x.dtype.itemsize, dtype=x.dtype)) & 1
    return digits.astype(INT32).sum(-1).astype(UINT8)


@rule("Cast")
def cast(x: Tensor | Complex, *, DstT: DType) -> Tensor | Complex:
    if DstT.kind == "c":
        part = np.finfo(DstT).dtype
        return x.map(lambda y: y.astype(part)) if isinstance(x, Complex) else Complex.of(x.astype(part))
    if isinstance(x, Complex):
        return (x.real != 0) | (x.imag != 0) if DstT == BOOL else x.real.astype(DstT)
    return x.astype(DstT)


@rule("Bitcast")
def bitcast(x: Tensor, *, type: DType) -> Tensor:
    return bits.bitcast(x, type)
