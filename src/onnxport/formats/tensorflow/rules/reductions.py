"""Reducing, accumulating, ranking and counting."""

import functools
from collections.abc import Callable

import numpy as np

from onnxport import ops
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import FLOAT64, INT32, INT64, DType, is_float
from onnxport.ops import segments
from onnxport.ops.ordering import bucketize
from onnxport.ops.run_time import along
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    as_tensor,
    clip,
    concat,
    constant,
    full_like,
    maximum,
    minimum,
    op,
    unstack,
    vector,
    where,
)


def _mean(x: Tensor, axes: Tensor, keep: bool) -> Tensor:
    if is_float(x.dtype):
        return x.mean(axes, keep)
    count = op.Gather(op.Shape(x), vector(axes)).prod()
    return op.Div(x.astype(INT64).sum(axes, keep), maximum(count, 1)).astype(x.dtype)


def _reducing(function: Callable[[Tensor, Tensor, bool], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
        if axes.known is not None and x.dims is not None:  # an axis may be named twice
            axes = vector(sorted(set(map(x.axis, axes.known.ravel().tolist()))))
        return x if axes.dims == (0,) and function is not _norm else function(x, axes, keep_dims)

    return reduce


def _norm(x: Tensor, axes: Tensor, keep: bool) -> Tensor:
    squares = (x * x).sum(axes, keep)
    return op.Sqrt(squares if is_float(x.dtype) else squares.astype(FLOAT64)).astype(x.dtype)


for _name in ("Sum", "Prod", "All", "Any"):
    rule(_name)(_reducing(getattr(Tensor, _name.lower())))
rule("Max")(_reducing(ops.amax))
rule("Min")(_reducing(ops.amin))
rule("Mean")(_reducing(_mean))
rule("EuclideanNorm")(_reducing(_norm))
same_as({"L2Loss": lambda x: (x * x).sum() / 2})


@rule("ArgMax")
def arg_max(x: Tensor, axis: Size, *, output_type: DType) -> list[Tensor]:
    return along(axis, x, lambda axis: [ops.nanargmax(x, axis).astype(output_type)])


@rule("ArgMin")
def arg_min(x: Tensor, axis: Size, *, output_type: DType) -> list[Tensor]:
    return along(axis, x, lambda axis: [ops.nanargmin(x, axis).astype(output_type)])


rule("Cumsum")(ops.cumsum)
rule("Cumprod")(ops.cumprod)


@rule("CumulativeLogsumexp")
def cumulative_logsumexp(x: Tensor, axis: int, *, exclusive: bool, reverse: bool) -> Tensor:
    return ops.logcumsumexp(x, axis, exclusive=exclusive, reverse=reverse)


@rule("TopKV2", ignore=["sorted"])
def top_k(x: Tensor, k: Size, *, index_type: DType) -> tuple[Tensor, Tensor]:
    values, indices = ops.top_k(x, k, assume_no_nan=True)
    return values, indices.astype(index_type)


@rule("ApproxTopK", ignore=["recall_target", "reduction_input_size_override"])
def approximate_top_k(
    x: Tensor, *, k: int, reduction_dimension: int, is_max_k: bool
) -> tuple[Tensor, Tensor]:
    values, indices = ops.top_k(x, k, reduction_dimension, is_max_k, assume_no_nan=True)
    return values, indices.astype(INT32)


@rule("NthElement")
def nth_element(x: Tensor, n: Size, *, reverse: bool) -> Tensor:
    return ops.top_k(x, n + 1, largest=reverse, assume_no_nan=True)[0][..., -1]


@rule("InTopK", "InTopKV2")
def in_top_k(predictions: Tensor, targets: Tensor, k: Size) -> Tensor:
    """Ties all count. A target that is out of range does not, nor does a row that is not finite."""
    classes, targets = predictions.shape[1], targets.astype(INT64)
    own = op.GatherElements(predictions, clip(targets, 0, classes - 1)[:, None], axis=1)
    sound = (targets >= 0) & (targets < classes) & (abs(predictions) < np.inf).all(1)
    return sound & ((predictions > own).sum(1) < k)


@rule("LowerBound")
def lower_bound(ordered: Tensor, values: Tensor, *, out_type: DType) -> Tensor:
    return ops.searchsorted(ordered, values, "left").astype(out_type)


@rule("UpperBound")
def upper_bound(ordered: Tensor, values: Tensor, *, out_type: DType) -> Tensor:
    return ops.searchsorted(ordered, values, "right").astype(out_type)


rule("Bucketize")(bucketize)


@rule("BoostedTreesBucketize")
def quantile_buckets(features: list[Tensor], boundaries: list[Tensor]) -> list[Tensor]:
    """As TensorFlow Transform uses it. The last bucket also takes what lies beyond its boundary."""
    pairs = zip(features, boundaries, strict=True)
    return [(ends[:-1] < x.reshape(-1, 1)).astype(INT32).sum(1) for x, ends in pairs]


def counted(
    values: Tensor, size: Size, weights: Tensor, binary: bool, rows: tuple[Tensor, Size] | None = None
) -> Tensor:
    """The total weight of each value below `size`. `rows` has each value's row, and the number of rows."""
    values = values.astype(INT64)
    row_ids, row_count = rows or (0, 1)
    bins = where(values < size, row_ids * size + values, -1).reshape(-1)
    # No weights at all stand for ones.
    ones = full_like(bins, 1, weights.dtype)
    each = ones if binary or weights.dims == (0,) else concat([weights.reshape(-1), ones])[: bins.shape[0]]
    totals = segments.unsorted_segment("sum", each, bins, row_count * size)
    totals = minimum(totals, 1) if binary else totals
    return totals if rows is None else totals.reshape(row_count, size)


@rule("Bincount")
def bincount(values: Tensor, size: Size, weights: Tensor) -> Tensor:
    return counted(values, size, weights, False)


@rule("DenseBincount")
def dense_bincount(values: Tensor, size: Size, weights: Tensor, *, binary_output: bool) -> Tensor:
    rows = (arange(values.shape[0])[:, None], values.shape[0]) if values.rank == 2 else None
    return counted(values, size, weights, binary_output, rows)


@rule("HistogramFixedWidth")
def histogram(values: Tensor, limits: Tensor, count: Size, *, dtype: DType) -> Tensor:
    low, high = unstack(limits, count=2)
    width = (high - low).astype(FLOAT64) / as_tensor(count).astype(FLOAT64)
    positions = (maximum(values, low) - low).astype(FLOAT64) / width
    return counted(minimum(positions, count - 1), count, constant([], dtype), False)


def _unsorted(kind: str) -> Callable[..., Tensor]:
    def reduce(data: Tensor, ids: Tensor, count: Size) -> Tensor:
        return segments.unsorted_segment(kind, data, ids, count)

    return reduce


for _kind in ("Sum", "Prod", "Max", "Min"):
    rule(f"UnsortedSegment{_kind}")(_unsorted(_kind.lower()))
same_as(
    {
        f"Segment{kind}": functools.partial(segments.segment, kind.lower())
        for kind in "Sum Prod Max Min Mean".split()
    }
)


def _of_gathered_rows(kind: str) -> Callable[..., Tensor]:
    def reduce(data: Tensor, indices: Tensor, ids: Tensor, count: Size | None = None) -> Tensor:
        def by_segment(how: str, rows: Tensor) -> Tensor:
            return (
                segments.segment(how, rows, ids)
                if count is None
                else segments.unsorted_segment(how, rows, ids, count)
            )

        rows = op.Gather(data, indices)
        if kind != "SqrtN":
            return by_segment(kind.lower(), rows)
        sizes = by_segment("sum", full_like(ids, 1, data.dtype)).unsqueeze(range(1, data.rank))
        return by_segment("sum", rows) / op.Sqrt(maximum(sizes, 1))

    return reduce


for _kind in ("Sum", "Mean", "SqrtN"):
    rule(f"SparseSegment{_kind}", f"SparseSegment{_kind}WithNumSegments")(_of_gathered_rows(_kind))
