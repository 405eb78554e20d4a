"""Sorting, and finding the largest, the distinct and the non-zero."""

import math
from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.rules.axes import along
from onnxport.formats.paddle.spellings import legacy_rule, rule, same_as
from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, INT64, is_float
from onnxport.ops.ordering import last_of_the_mode
from onnxport.tensor import Size, Tensor, concat, maximum, minimum, op, vector, where


def _position_of(name: str, legacy: str, find: Callable[[Tensor, int, bool], Tensor]) -> None:
    @rule(name, f"{legacy}(X)")
    def position(
        x: Tensor, axis: Size = -1, *, keepdim: bool = False, flatten: bool = False, dtype: TypeCode = -1
    ) -> Tensor:
        if flatten or x.dims == ():
            index = find(x.flatten(), 0, False).reshape([1] * x.rank if keepdim else [])
        else:
            (index,) = along(axis, x, lambda a: [find(x, a, keepdim)])
        return index.astype(dtype_of(dtype, INT64))


_position_of("argmax", "arg_max", ops.nanargmax)
_position_of("argmin", "arg_min", ops.nanargmin)

same_as({"nonzero where_index": lambda x: op.NonZero(x).T}, "Condition")


@legacy_rule("top_k(X, k=K) -> Out, Indices")
@rule("topk", "top_k_v2(X, k=K) -> Out, Indices", ignore=["sorted"])
def topk(x: Tensor, k: Size = 1, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    return ops.top_k(x, k, axis, largest)


@rule("argsort(X) -> Out, Indices", ignore=["stable"])
def argsort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return topk(x, 1 if x.dims == () else x.shape[axis], axis=axis, largest=descending)


@rule("kthvalue(X) -> Out, Indices")
def kthvalue(x: Tensor, *, k: int = 1, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    smallest = topk(x, k, axis=axis, largest=False)
    return tuple(op.Gather(y, [k - 1] if keepdim else k - 1, axis=axis) if x.rank else y for y in smallest)


@rule("mode(X) -> Out, Indices")
def mode(x: Tensor, *, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    """The smallest of the commonest values, and its last position."""
    rows = x.moveaxis(axis, -1)
    ordered, order = ops.top_k(rows, rows.shape[-1], -1, False)
    last = last_of_the_mode(ordered)
    found = (op.GatherElements(y, last, axis=-1).moveaxis(-1, axis) for y in (ordered, order))
    return tuple(y if keepdim else y.squeeze(axis) for y in found)


@rule("unique(X) -> Out, Indices, Index, Counts", ignore=["return_index", "return_inverse", "return_counts"])
def unique(
    x: Tensor, *, axis: Sequence[int] = (), dtype: TypeCode = "int64", is_sorted: bool = False
) -> tuple[Tensor, ...]:
    values, *positions = op.Unique(
        x if axis else x.flatten(), axis=axis[0] if axis else None, sorted=is_sorted
    )
    return values, *(indices.astype(dtype_of(dtype)) for indices in positions)


@rule("searchsorted(SortedSequence, Values)")
def searchsorted(ordered: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """NaN and either infinity go after everything."""
    places = ops.searchsorted(ordered, values, "right" if right else "left")
    return where(ops.isfinite(values), places, ordered.shape[-1]).astype(INT32 if out_int32 else INT64)


@rule("unique_consecutive(X) -> Out, Index, Counts", ignore=["return_inverse", "return_counts"])
def unique_consecutive(x: Tensor, *, axis: Sequence[int] = (), dtype: TypeCode) -> tuple[Tensor, ...]:
    rows = x.moveaxis(axis[0], 0) if axis else x.flatten()
    differs = (rows[1:] != rows[:-1]).any(range(1, rows.rank))
    is_first = concat([ops.ones([minimum(rows.shape[0], 1)], BOOL), differs])
    starts = op.NonZero(is_first)[0]
    counts = ops.diff(concat([starts, vector(rows.shape[0])]))
    values = op.Gather(rows, starts).moveaxis(0, axis[0] if axis else 0)
    return values, *(y.astype(dtype_of(dtype)) for y in (ops.cumsum(is_first) - 1, counts))


def _median(name: str, *spellings: str) -> None:
    @rule(name, *spellings)
    def median(
        x: Tensor, *, axis: Sequence[int] = (), keepdim: bool = True, mode: str = "avg"
    ) -> tuple[Tensor, Tensor]:
        axes = sorted(map(x.axis, axis)) or list(range(x.rank))
        rows = ops.moveaxis(x, axes, range(-len(axes), 0)).flatten(-len(axes)) if axes else x.flatten()
        rows = rows if is_float(x.dtype) else rows.astype(FLOAT32)
        padded = ops.pad(rows, [*[(0, 0)] * (rows.rank - 1), (0, 1)], value=math.nan)  # for an empty row
        ordered, order = ops.top_k(padded, padded.shape[-1], -1, False)
        numbers = (~ops.isnan(rows)).sum(-1, keepdims=True)
        middle = concat([maximum(numbers - 1, 0) // 2, numbers // 2], -1)
        if name == "median":  # the first NaN wins
            middle = where(numbers < rows.shape[-1], numbers, middle)
        pair, places = (op.GatherElements(y, middle, axis=-1) for y in (ordered, order))
        is_one = middle[..., 0] == middle[..., 1]
        y = pair[..., 0] if mode == "min" else where(is_one, pair[..., 0], (pair[..., 0] + pair[..., 1]) / 2)
        places = places[..., 0] if mode == "min" else places
        return (y.unsqueeze(axes), places.unsqueeze(axes)) if keepdim and axes else (y, places)


_median("median")
_median("nanmedian", "nanmedian(X) -> Out, MedianIndex")
