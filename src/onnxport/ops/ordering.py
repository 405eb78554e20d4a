"""Sorting and searching. Equal elements keep their order, and NaN counts as the largest of all.

ONNX leaves open where NaN goes, and placing it takes more nodes. `assume_no_nan` spares them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, is_float
from onnxport.ops.classification import isnan
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    as_tensor,
    full_like,
    loop,
    minimum,
    op,
    unstack,
    vector,
    where,
)
from onnxport.tensor.arithmetic import promote


def argmax(
    x: Tensor, axis: int | None = None, *, keepdims: bool = False, assume_no_nan: bool = False
) -> Tensor:
    """The position of the first NaN, if there is one. So it is for `argmin` too."""
    return _position(op.ArgMax, x, axis, keepdims, assume_no_nan)


def argmin(
    x: Tensor, axis: int | None = None, *, keepdims: bool = False, assume_no_nan: bool = False
) -> Tensor:
    return _position(op.ArgMin, x, axis, keepdims, assume_no_nan)


def nanargmax(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """NaN never wins, and where all are NaN the first counts. So it is for `nanargmin` too."""
    return argmax(_for_nan(-math.inf, x), axis, keepdims=keepdims, assume_no_nan=True)


def nanargmin(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return argmin(_for_nan(math.inf, x), axis, keepdims=keepdims, assume_no_nan=True)


def _for_nan(value: float, x: Tensor) -> Tensor:
    return where(op.IsNaN(x), value, x) if is_float(x.dtype) else x


def _position(
    operator: Callable[..., Tensor], x: Tensor, axis: int | None, keepdims: bool, assume_no_nan: bool
) -> Tensor:
    if axis is None or x.dims == ():
        position = _position(operator, x.flatten(), 0, False, assume_no_nan)
        return position.reshape([1] * x.rank) if keepdims else position
    # onnxruntime does not count from the end where the tensor is empty.
    axis = axis if x.dims is None else x.axis(axis)
    position = operator(_comparable(x), axis=axis, keepdims=keepdims)
    if assume_no_nan or not is_float(x.dtype):
        return position
    first_nan = op.ArgMax(_comparable(isnan(x)), axis=axis, keepdims=keepdims)
    return where(isnan(x).any(axis, keepdims), first_nan, position)


def _comparable(x: Tensor) -> Tensor:
    return x.astype(INT32) if x.dtype == BOOL else x


def top_k(
    x: Tensor, k: Size, axis: int = -1, largest: bool = True, *, assume_no_nan: bool = False
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest, in order, and their positions."""
    if x.dims == ():
        return x, full_like(x, 0, INT64)

    def best(keys: Tensor) -> tuple[Tensor, ...]:
        return op.TopK(_comparable(keys), vector(k), axis=axis, largest=largest)

    if assume_no_nan or not is_float(x.dtype):
        values, positions = best(x)
        return values.astype(x.dtype), positions
    # NaN ties with infinity. The tie is broken by the order in which the two come to the sort.
    size, is_nan = vector(x.shape[axis]), isnan(x)
    order = op.TopK(_comparable(is_nan), size, axis=axis, largest=largest)[1]
    keys = op.GatherElements(where(is_nan, math.inf, x), order, axis=axis)
    positions = op.GatherElements(order, best(keys)[1], axis=axis)
    return op.GatherElements(x, positions, axis=axis), positions


def sort(
    x: Tensor, axis: int | None = -1, *, descending: bool = False, assume_no_nan: bool = False
) -> Tensor:
    return _sorted(x, axis, descending, assume_no_nan)[0]


def argsort(
    x: Tensor, axis: int | None = -1, *, descending: bool = False, assume_no_nan: bool = False
) -> Tensor:
    return _sorted(x, axis, descending, assume_no_nan)[1]


def _sorted(x: Tensor, axis: int | None, descending: bool, assume_no_nan: bool) -> tuple[Tensor, Tensor]:
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    return top_k(x, 1 if x.dims == () else x.shape[axis], axis, descending, assume_no_nan=assume_no_nan)


def searchsorted(ordered: Tensor, values: Tensor, side: str = "left") -> Tensor:
    """Where each value would go. If `ordered` has several rows, `values` has as many.

    A binary search, which needs no table of every value against every element.
    """
    ordered, values = promote(ordered, values)
    wanted = values.flatten() if ordered.rank == 1 else values
    count = ordered.shape[-1]
    if isinstance(count, int) and count == 0:
        return full_like(values, 0, INT64)

    def goes_before(element: Tensor) -> Tensor:
        if side == "left":
            return (element < wanted) | (isnan(wanted) & ~isnan(element))
        return (element <= wanted) | isnan(wanted)

    def halve(_: Tensor, found: Tensor, step: Tensor) -> Step:
        further = found + step
        last = op.GatherElements(ordered, minimum(further, count) - 1, axis=-1)
        found = where((further <= count) & goes_before(last), further, found)
        return Step([found, op.Div(step, 2)], proceed=step > 1)

    powers = 2 ** np.arange(62)
    first = where(powers <= as_tensor(count), powers, 0).max()
    return loop(halve, [full_like(wanted, 0, INT64), first], proceed=first > 0)[0].reshape(values.shape)


def last_of_the_mode(ordered: Tensor) -> Tensor:
    """Where in each sorted row the first of its longest runs ends, as a row of one."""
    lengths = searchsorted(ordered, ordered, "right") - searchsorted(ordered, ordered, "left")
    return op.ArgMax(lengths, axis=-1) + lengths.max(-1, keepdims=True) - 1


def bucketize(x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    """How many of a few float32 boundaries each element has reached, as int32."""
    wide = x if x.dtype == FLOAT64 else x.astype(FLOAT32)
    return (~(wide.unsqueeze(-1) < np.array(boundaries, wide.dtype))).astype(INT32).sum(-1)


def isin(x: Tensor, candidates: Tensor) -> Tensor:
    x, candidates = promote(x, candidates)
    return (x.unsqueeze(-1) == candidates.flatten()).any(-1)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the positions along it."""
    if x.dims == ():
        raise InvalidModelError("a scalar has no axes to give positions along")
    return tuple(unstack(op.NonZero(x.astype(BOOL)), count=x.rank))


class Distinct(NamedTuple):
    values: Tensor
    indices: Tensor  # where each value is first found
    inverse_indices: Tensor  # which of the values each element is
    counts: Tensor


def unique_all(x: Tensor) -> Distinct:
    """The distinct values, sorted. No NaN is equal to another."""
    flat = x.flatten()
    ordered, order = _sorted(flat, 0, False, False)
    positions = op.Range(0, flat.size, 1)
    is_first = (positions == 0) | (ordered != op.Gather(ordered, op.Max(positions - 1, 0)))
    (starts,) = nonzero(is_first)
    ends = op.Concat(starts, vector(flat.size), axis=0)[1:]
    groups = op.CumSum(is_first.astype(INT64), 0) - 1
    inverse = op.ScatterElements(groups, order, groups).reshape(x.shape)
    return Distinct(ordered[starts], order[starts], inverse, ends - starts)
