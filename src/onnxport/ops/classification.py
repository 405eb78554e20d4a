"""What kind of number each element is."""

import math

import ml_dtypes

from onnxport.base.diagnostics import accepts_differences, warn
from onnxport.graph.dtypes import BOOL, is_float
from onnxport.ops.foresight import may_hold_a_given_nan
from onnxport.tensor import Operand, Tensor, builder, full_like, op, where

_READING_SIGNS = "the sign of a NaN, which --no-strict leaves unread,"


def isnan(x: Tensor) -> Tensor:
    return op.IsNaN(x) if is_float(x.dtype) else full_like(x, False, BOOL)


def isinf(x: Tensor) -> Tensor:
    return op.IsInf(x) if is_float(x.dtype) else full_like(x, False, BOOL)


def isfinite(x: Tensor) -> Tensor:
    return abs(x) < math.inf if is_float(x.dtype) else full_like(x, True, BOOL)


def signbit(x: Tensor) -> Tensor:
    """The reciprocal tells the two zeros apart. NaN counts as positive, as its sign differs between CPUs."""
    return (x < 0) | (1 / x < 0) if is_float(x.dtype) else x < 0


def is_negative_nan(x: Tensor) -> Tensor | None:
    """Where a NaN has its sign bit set. None if no NaN here has a sign that is defined."""
    if not may_hold_a_given_nan(x):
        return None
    if accepts_differences():
        warn("the sign of a NaN is not read, and counts as positive")
        return None
    # A target that lacks the operator says what it was for.
    origin = builder.current_origin()
    with builder.originating(origin and origin._replace(op=f"{_READING_SIGNS} in {origin.op}")):
        bits = op.BitCast(x, to=f"int{8 * x.dtype.itemsize}")
    return op.IsNaN(x) & (bits < 0)


def full_signbit(x: Tensor) -> Tensor:
    """That of a NaN too, for the frameworks that define it."""
    is_marked = is_negative_nan(x)
    return signbit(x) if is_marked is None else signbit(x) | is_marked


def isclose(
    a: Tensor, b: Tensor, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Tensor:
    close = (a == b) | ((abs(a - b) <= abs(b) * rtol + atol) & isfinite(b))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if not is_float(x.dtype):
        return x
    largest = float(ml_dtypes.finfo(x.dtype).max)  # type: ignore[no-untyped-call]
    y = where(x == math.inf, largest if posinf is None else posinf, where(op.IsNaN(x), nan, x))
    return where(x == -math.inf, -largest if neginf is None else neginf, y)
