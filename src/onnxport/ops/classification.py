"""What kind of number each element is."""

import math

import ml_dtypes

from onnxport.graph.dtypes import BOOL, is_float
from onnxport.tensor import Operand, Tensor, full_like, op, where


def isnan(x: Tensor) -> Tensor:
    return op.IsNaN(x) if is_float(x.dtype) else full_like(x, False, BOOL)


def isinf(x: Tensor) -> Tensor:
    return op.IsInf(x) if is_float(x.dtype) else full_like(x, False, BOOL)


def isfinite(x: Tensor) -> Tensor:
    return abs(x) < math.inf if is_float(x.dtype) else full_like(x, True, BOOL)


def signbit(x: Tensor) -> Tensor:
    """The reciprocal tells the two zeros apart. NaN counts as positive, as its sign differs between CPUs."""
    return (x < 0) | (1 / x < 0) if is_float(x.dtype) else x < 0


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
