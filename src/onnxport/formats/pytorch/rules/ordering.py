"""Extremes with their positions, sorting and searching."""

import math
import operator
from collections.abc import Callable

from onnxport import ops
from onnxport.formats.pytorch.rules.table import ALONG, Scalar, cast, promoted, require, rule
from onnxport.graph.dtypes import BOOL, INT64, UINT8
from onnxport.ops.ordering import last_of_the_mode
from onnxport.ops.segments import equal_bins, unsorted_segment
from onnxport.tensor import Size, Tensor, op, vector, where


def _ordered(x: Tensor) -> Tensor:
    return x.astype(UINT8) if x.dtype == BOOL else x


def _register_extreme(name: str, value: Callable[..., Tensor], position: Callable[..., Tensor]) -> None:
    @rule(name, ALONG)
    def extreme(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        return value(_ordered(x), dim, keepdim), place(x, dim=dim, keepdim=keepdim)

    @rule(f"arg{name}", ALONG)
    def place(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return position(_ordered(x), dim, keepdims=keepdim)


_register_extreme("max", ops.amax, ops.argmax)
_register_extreme("min", ops.amin, ops.argmin)


@rule("sort", ALONG, ignore="stable")
def sort(x: Tensor, *, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return ops.top_k(_ordered(x), x.shape[dim], dim, descending)


@rule("argsort", ALONG, ignore="stable")
def argsort(x: Tensor, *, dim: int = -1, descending: bool = False) -> Tensor:
    return sort(x, dim=dim, descending=descending)[1]


@rule("msort", ALONG)
def msort(x: Tensor) -> Tensor:
    return sort(x, dim=0)[0]


@rule("topk", ALONG, ignore="sorted")
def topk(x: Tensor, *, k: Size, dim: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    return ops.top_k(x, k, dim, largest)


def _ranked(x: Tensor, rank: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    """The element at a place in the sorted order, and its position."""
    picked = [ops.take_along_axis(each, rank, dim) for each in sort(x, dim=dim)]
    return picked if keepdim else [each.squeeze(dim) for each in picked]


@rule("kthvalue", ALONG)
def kthvalue(x: Tensor, *, k: Size, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    return _ranked(x, ops.full([1] * x.rank, k - 1), dim, keepdim)


def _median(skips_nan: bool) -> Callable[..., list[Tensor]]:
    def median(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> list[Tensor]:
        """The lower of two. NaN sorts last, so the first of them comes right after the numbers."""
        x, dim = (x.reshape(-1), 0) if dim is None else (x, dim)
        count = (~ops.isnan(x)).sum(dim, keepdims=True)
        middle = ops.maximum(count - 1, 0) // 2
        return _ranked(x, middle if skips_nan else where(count < x.shape[dim], count, middle), dim, keepdim)

    return median


rule("median", ALONG)(_median(skips_nan=False))
rule("nanmedian", ALONG)(_median(skips_nan=True))


def _quantile(skips_nan: bool) -> Callable[..., Tensor]:
    def quantile(
        x: Tensor, q: Scalar, *, dim: int | None = None, keepdim: bool = False, interpolation: str = "linear"
    ) -> Tensor:
        shares, axes = cast(q, x.dtype), range(x.rank) if dim is None or not x.rank else [x.axis(dim)]
        rows = ops.sort(x.reshape(-1) if dim is None or not x.rank else x.moveaxis(dim, -1))
        count = (~ops.isnan(rows)).sum(-1, keepdims=True)
        ranks = shares.reshape(-1) * ops.maximum(count - 1, 0).astype(x.dtype)
        rounding = {"lower": ops.floor, "higher": ops.ceil, "nearest": ops.rint}.get(interpolation)
        ranks = rounding(ranks) if rounding else ranks
        low, high = (ops.take_along_axis(rows, end(ranks).astype(INT64)) for end in (ops.floor, ops.ceil))
        weight = 0.5 if interpolation == "midpoint" else ranks - ops.floor(ranks)
        y = low if rounding else low + (high - low) * weight
        y = y if skips_nan else where(count < rows.shape[-1], math.nan, y)
        y = y.moveaxis(-1, 0)
        y = y.unsqueeze([axis + 1 for axis in axes]) if keepdim and axes else y
        return y if shares.rank else y.squeeze(0)

    return quantile


rule("quantile")(_quantile(skips_nan=False))
rule("nanquantile")(_quantile(skips_nan=True))


@rule("searchsorted", ignore="out_int32")
def searchsorted(
    ordered: Tensor, values: Scalar, *, right: bool = False, side: str = "left", sorter: Tensor | None = None
) -> Tensor:
    ordered = ordered if sorter is None else ops.take_along_axis(ordered, sorter)
    ordered, wanted = promoted([ordered, values])
    return ops.searchsorted(ordered, wanted, "right" if right else side)


@rule("bucketize", ignore="out_int32")
def bucketize(x: Scalar, boundaries: Tensor, *, right: bool = False) -> Tensor:
    return searchsorted(boundaries, x, right=right)


@rule("isin", ignore="assume_unique")
def isin(
    elements: Scalar, test_elements: Scalar | None = None, *, test_element: Scalar = 0, invert: bool = False
) -> Tensor:
    found = ops.isin(*promoted([elements, test_element if test_elements is None else test_elements]))
    return ~found if invert else found


@rule("_unique2 _unique", ignore="sorted return_inverse return_counts")
def unique(x: Tensor, *, result_types: list[object]) -> list[Tensor]:
    found = ops.unique_all(x)
    return _asked_for([found.values, found.inverse_indices, found.counts], result_types)


@rule("unique_dim", ignore="sorted return_inverse return_counts")
def unique_slices(x: Tensor, *, dim: int) -> list[Tensor]:
    """On a CPU it gives every result, whether or not it was asked for."""
    values, _, inverse, counts = op.Unique(x, axis=dim)
    return [values, inverse, counts]


@rule("mode", ALONG)
def mode(x: Tensor, *, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    """The smallest of the most frequent values, and its last position."""
    place = last_of_the_mode(sort(x.moveaxis(dim, -1))[0])
    return _ranked(x, place.moveaxis(-1, dim), dim, keepdim)


@rule("unique_consecutive", ignore="return_inverse return_counts")
def unique_consecutive(x: Tensor, *, dim: int | None = None, result_types: list[object]) -> list[Tensor]:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    rows = x.reshape(-1) if dim is None else x.moveaxis(dim, 0)
    places = ops.arange(rows.shape[0])
    changes = rows != op.Gather(rows, ops.maximum(places - 1, 0))
    is_first = (places == 0) | (changes.flatten(1).any(1) if rows.rank > 1 else changes)
    (starts,) = ops.nonzero(is_first)
    runs, ends = ops.cumsum(is_first.astype(INT64), 0) - 1, ops.concat([starts, vector(rows.shape[0])])[1:]
    values = op.Gather(rows, starts)
    found = [values, runs.reshape(x.shape)] if dim is None else [values.moveaxis(0, dim), runs]
    return _asked_for([*found, ends - starts], result_types)


def _asked_for(results: list[Tensor], result_types: list[object]) -> list[Tensor]:
    """A result that was not asked for is empty."""
    pairs = zip(results, result_types, strict=False)
    return [ops.zeros(0, INT64) if getattr(type, "dims", None) == (0,) else y for y, type in pairs]


def _running(beats: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., list[Tensor]]:
    def running(x: Tensor, *, dim: int) -> list[Tensor]:
        """Each turn doubles the stretch that is looked back on. NaN wins, and of equals the last."""
        rows = _ordered(x).moveaxis(dim, -1)
        places = ops.arange(rows.shape[-1])

        def turn(reach: Tensor, best: Tensor, at: Tensor) -> list[Tensor]:
            earlier, there = (op.Gather(each, ops.maximum(places - reach, 0), axis=-1) for each in (best, at))
            stays = ops.isnan(best) | beats(best, earlier)
            return [2 * reach, where(stays, best, earlier), where(stays, at, there)]

        start = [ops.asarray(1), rows, ops.broadcast_to(places, rows.shape)]
        _, *results = ops.while_loop(lambda reach, *_: reach < rows.shape[-1], turn, start)
        return [y.moveaxis(-1, dim) for y in results]

    return running


rule("cummax", ALONG)(_running(operator.ge))
rule("cummin", ALONG)(_running(operator.le))


@rule("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, *, minlength: Size = 0) -> Tensor:
    added = ops.ones_like(x, INT64) if weights is None else weights
    length = ops.maximum(ops.concat([x.astype(INT64) + 1, [0]]).max(), minlength)
    return op.ScatterElements(ops.zeros([length], added.dtype), x.astype(INT64), added, reduction="add")


@rule("histc")
def histc(x: Tensor, *, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Equal bounds stand for those of the data."""
    require(min <= max, "with bounds that cross")
    x = x.reshape(-1)
    places, _ = equal_bins(x, bins, None if min == max else (cast(min, x.dtype), cast(max, x.dtype)))
    return unsorted_segment("sum", ops.ones_like(x), places, bins)
