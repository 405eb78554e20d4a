"""Rounding to whole numbers. An integer is one already."""

from onnxport.graph.dtypes import is_float
from onnxport.tensor import Tensor, op, where


def floor(x: Tensor) -> Tensor:
    return op.Floor(x) if is_float(x.dtype) else x


def ceil(x: Tensor) -> Tensor:
    return op.Ceil(x) if is_float(x.dtype) else x


def rint(x: Tensor) -> Tensor:
    """Halves go to the even number."""
    return op.Round(x) if is_float(x.dtype) else x


def round(x: Tensor, decimals: int = 0) -> Tensor:
    """To this many places after the point, or before it if they are negative."""
    if decimals == 0 or (decimals > 0 and not is_float(x.dtype)):
        return rint(x)
    factor = 10.0 ** abs(decimals)
    rounded = op.Round(x * factor) / factor if decimals > 0 else op.Round(x / factor) * factor
    return rounded.astype(x.dtype)


def round_half_away(x: Tensor) -> Tensor:
    """As in C. Adding a half first would round the float just below it up."""
    whole = trunc(x)
    return where(abs(x - whole) >= 0.5, whole + op.Sign(x), whole)


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, op.Ceil(x), op.Floor(x)) if is_float(x.dtype) else x
