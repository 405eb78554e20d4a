"""Reductions and running totals. As in numpy, an `axis` of None is every axis, and () is none."""

import math
from collections.abc import Callable

from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, UINT64, DTypeLike, is_float, is_integer
from onnxport.ops.extremes import amax, amin
from onnxport.tensor import Size, Tensor, as_tensor, op, pad, vector, where
from onnxport.tensor.core import Axes


def for_totals(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """numpy adds and multiplies integers up in 64 bits, unless it is given a type."""
    if dtype is None and (x.dtype == BOOL or is_integer(x.dtype)):
        dtype = UINT64 if x.dtype.kind == "u" else INT64
    return x if dtype is None else x.astype(dtype)


def sum(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Integers keep their type, where numpy widens them to 64 bits."""
    return x.sum(axis, keepdims)


def prod(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.prod(axis, keepdims)


def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.mean(axis, keepdims)


def any(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.any(axis, keepdims)


def all(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.all(axis, keepdims)


def count_nonzero(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.astype(BOOL).sum(axis, keepdims)


def nansum(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return (where(op.IsNaN(x), 0, x) if is_float(x.dtype) else x).sum(axis, keepdims)


def logsumexp(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return x.reduce("ReduceLogSumExp", axis, keepdims)


def var(x: Tensor, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The sum of squared deviations is divided by their number less `ddof`."""
    x = x.astype(FLOAT64) if x.dtype == BOOL or is_integer(x.dtype) else x
    deviations = x - x.mean(axis, keepdims=True)
    squares = deviations * deviations
    if not ddof:
        return squares.mean(axis, keepdims)
    count = op.CastLike(_count(x, axis), x)
    return squares.sum(axis, keepdims) / op.Relu(count - ddof)


def std(x: Tensor, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    return op.Sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


def _count(x: Tensor, axis: Axes) -> Size:
    return x.size if axis is None else op.Gather(op.Shape(x), vector(axis)).prod()


def vector_norm(x: Tensor, axis: Axes = None, *, ord: float = 2, keepdims: bool = False) -> Tensor:
    if ord == 0:
        return count_nonzero(x, axis, keepdims=keepdims).astype(x.dtype)
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(abs(x), axis, keepdims=keepdims)
    if ord in (1, 2):
        return x.reduce("ReduceL1" if ord == 1 else "ReduceL2", axis, keepdims)
    return (abs(x) ** float(ord)).sum(axis, keepdims) ** (1 / ord)


def cumsum(x: Tensor, axis: Size | None = None, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """With `exclusive`, each total leaves its own element out."""
    return _running(op.CumSum, x, axis, exclusive, reverse)


def cumprod(x: Tensor, axis: Size | None = None, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _running(op.CumProd, x, axis, exclusive, reverse)


def logcumsumexp(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    rows = x.moveaxis(axis, -1)[..., :: -1 if reverse else 1]
    totals = op.LogCumSumExp(rows, axis=-1)
    if exclusive:
        totals = pad(totals, [*[(0, 0)] * (x.rank - 1), (1, -1)], value=-math.inf)
    return totals[..., :: -1 if reverse else 1].moveaxis(-1, axis)


def _running(
    operator: Callable[..., Tensor], x: Tensor, axis: Size | None, exclusive: bool, reverse: bool
) -> Tensor:
    x = x.astype(INT64) if x.dtype == BOOL else x
    x, axis = (x.flatten(), 0) if axis is None or x.dims == () else (x, axis)
    return operator(x, as_tensor(axis).astype(INT64), exclusive=exclusive, reverse=reverse)


def diff(x: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    """Of booleans, whether neighbours differ."""
    leading = (slice(None),) * x.axis(axis)
    for _ in range(n):
        later, earlier = x[(*leading, slice(1, None))], x[(*leading, slice(-1))]
        x = later ^ earlier if x.dtype == BOOL else later - earlier
    return x
