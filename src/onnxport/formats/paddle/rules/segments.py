"""Reductions over the rows that share an index, as in graph networks."""

from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, highest, lowest
from onnxport.ops.segments import equal_bins, segment, unsorted_segment
from onnxport.tensor import Size, Sizes, Tensor, concat, full_like, maximum, op, where


def _counts(ids: Tensor, length: Size) -> Tensor:
    return unsorted_segment("sum", full_like(ids, 1, INT64), ids, length)


def _reduced(kind: str, rows: Tensor, ids: Tensor, length: Size) -> Tensor:
    """A segment that has no row is 0."""
    if kind in ("SUM", "MEAN"):
        return unsorted_segment(kind.lower(), rows, ids, length)
    first = lowest(rows.dtype) if kind == "MAX" else highest(rows.dtype)
    extremes = unsorted_segment(kind.lower(), rows, ids, length, first)
    return where(_counts(ids, length).reshape([-1, *[1] * (rows.rank - 1)]) > 0, extremes, 0)


@rule("segment_pool(X, SegmentIds)")
def segment_pool(x: Tensor, ids: Tensor, *, pooltype: str = "SUM") -> Tensor:
    return segment(pooltype.lower(), x, ids)


@rule("send_u_recv", "graph_send_recv(X, Src_index, Dst_index, out_size=Out_size)")
def send_u_recv(
    x: Tensor, sources: Tensor, targets: Tensor, out_size: Sizes = (0,), *, reduce_op: str = "SUM"
) -> Tensor:
    (asked,) = out_size
    if isinstance(asked, int):
        length = asked if asked > 0 else x.shape[0]
    else:
        length = where(asked > 0, asked, x.shape[0])
    return _reduced(reduce_op, op.Gather(x, sources.flatten()), targets.flatten(), length)


@rule("bincount(X, Weights)")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: Size = 0) -> Tensor:
    length = maximum(concat([[-1], x.astype(INT64)]).max() + 1, minlength)
    if weights is None:
        return _counts(x, length)
    return unsorted_segment(
        "sum", weights.astype(FLOAT32 if weights.dtype == FLOAT32 else FLOAT64), x, length
    )


@rule("histogram(X, Weight)")
def histogram(
    x: Tensor, weights: Tensor | None = None, *, bins: int, min: float, max: float, density: bool = False
) -> Tensor:
    x = x.flatten()
    places, width = equal_bins(x, bins, None if min == max else (scalar(min, x.dtype), scalar(max, x.dtype)))
    if weights is None and not density:
        return _counts(places, bins)
    terms = full_like(x, 1, FLOAT32) if weights is None else weights.flatten().astype(FLOAT32)
    totals = unsorted_segment("sum", terms, places, bins)
    return totals / totals.sum() / width.astype(FLOAT32) if density else totals
