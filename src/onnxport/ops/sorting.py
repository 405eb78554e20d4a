"""Sorting. ONNX leaves open where NaN goes."""

import math

from onnxport.graph.dtypes import is_float
from onnxport.ops.classification import nan_to_num
from onnxport.tensor import Size, Tensor, op, vector, where


def nanargmax(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    """The position of the first largest element. NaN counts as the smallest."""
    return op.ArgMax(_for_nan(-math.inf, x), axis=axis, keepdims=keepdims)


def nanargmin(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    return op.ArgMin(_for_nan(math.inf, x), axis=axis, keepdims=keepdims)


def _for_nan(value: float, x: Tensor) -> Tensor:
    return where(op.IsNaN(x), value, x) if is_float(x.dtype) else x


def top_k(x: Tensor, k: Size, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest, in order, and their positions. NaN ranks above all."""
    keys = nan_to_num(x, nan=math.inf, neginf=-math.inf)
    values, indices = op.TopK(keys, vector(k), axis=axis, largest=largest)
    return values if keys is x else op.GatherElements(x, indices, axis=axis), indices
