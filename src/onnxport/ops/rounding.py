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


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, op.Ceil(x), op.Floor(x)) if is_float(x.dtype) else x
