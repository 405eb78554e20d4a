"""Reductions over the rows that share a segment id. `kind` is "sum", "prod", "max", "min" or "mean"."""

from typing import Any

import ml_dtypes
import numpy as np

from onnxport.graph.dtypes import INT64, DType, highest, is_float, lowest
from onnxport.tensor import Size, Tensor, concat, full, full_like, maximum, op, where

_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def unsorted_segment(kind: str, data: Tensor, ids: Tensor, count: Size, initial: Any = None) -> Tensor:
    """`ids` has the leading axes of `data`. Rows with a negative id are dropped."""
    if kind == "mean":
        sizes = _sizes(ids, count, data.dtype, data.rank - ids.rank)
        return op.Div(unsorted_segment("sum", data, ids, count), maximum(sizes, 1))
    ids = ids.astype(INT64)
    # Dropped rows go to one more segment, which is then cut off.
    spare = 0 if ids.is_constant and ids.numpy().min(initial=0) >= 0 else 1
    initial = _identity(kind, data.dtype) if initial is None else initial
    start = full([count + spare, *data.shape[ids.rank :]], initial, data.dtype)
    targets = where(ids < 0, count, ids) if spare else ids
    reduced = op.ScatterND(start, targets.unsqueeze(-1), data, reduction=_REDUCTIONS[kind])
    return reduced[:count] if spare else reduced


def segment(kind: str, data: Tensor, ids: Tensor) -> Tensor:
    """For sorted ids, the last of which gives the number of segments. An empty maximum or minimum is 0."""
    count = concat([[-1], ids.astype(INT64)])[-1] + 1
    if kind not in ("max", "min"):
        return unsorted_segment(kind, data, ids, count)
    reduced = unsorted_segment(kind, data, ids, count, (lowest if kind == "max" else highest)(data.dtype))
    return where(_sizes(ids, count, INT64, data.rank - 1) > 0, reduced, 0)


def _sizes(ids: Tensor, count: Size, dtype: DType, trailing: int) -> Tensor:
    return unsorted_segment("sum", full_like(ids, 1, dtype), ids, count).reshape([-1, *[1] * trailing])


def _identity(kind: str, dtype: DType) -> Any:
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    limits = ml_dtypes.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)  # type: ignore[no-untyped-call]
    return limits.min if kind == "max" else limits.max


def equal_bins(x: Tensor, count: int, bounds: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
    """The bin of each element, which is -1 outside the bounds, and the width of a bin.

    Without bounds they are those of the data, which are moved apart if they are equal.
    """
    low, high = bounds or (x.min(), x.max())
    low, high = where(low == high, low - 1, low), where(low == high, high + 1, high)
    is_inside = (x >= low) & (x <= high)
    places = where(is_inside, op.Div((x - low) * count, high - low), -1).astype(INT64)
    return op.Min(places, count - 1), (high - low) / count
