"""The largest and the smallest element along axes."""

import math

from onnxport.graph.dtypes import is_float
from onnxport.tensor import Tensor, op, where
from onnxport.tensor.core import Axes


def amax(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """NaN wins, which ONNX leaves open."""
    return _or_nan(x.max(axis, keepdims), x, axis, keepdims)


def amin(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _or_nan(x.min(axis, keepdims), x, axis, keepdims)


def _or_nan(extreme: Tensor, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if not is_float(x.dtype):
        return extreme
    # With no negative term, a sum is NaN only if a term is.
    return where(op.IsNaN(x.reduce("ReduceL1", axis, keepdims)), math.nan, extreme)
