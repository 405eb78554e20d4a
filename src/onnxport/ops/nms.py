"""Non-maximum suppression over [n, 4] boxes, each given by two opposite corners."""

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT64
from onnxport.tensor import (
    Operand,
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    concat,
    constant,
    loop,
    maximum,
    minimum,
    op,
    pad,
    vector,
    where,
)


def non_max_suppression(
    boxes: Tensor, scores: Tensor, limit: Size, iou_threshold: Operand, score_threshold: Operand | None = None
) -> Tensor:
    """The int64 indices of the kept boxes, best first. A score must be above its threshold."""
    return suppress_by_class(boxes, scores[None], limit, iou_threshold, score_threshold)[1]


def suppress_by_class(
    boxes: Tensor, scores: Tensor, limit: Size, iou_threshold: Operand, score_threshold: Operand | None = None
) -> tuple[Tensor, Tensor]:
    """For [classes, n] scores, the class and the box of each of the at most `limit` kept in each class."""
    thresholds = (
        None if threshold is None else as_tensor(threshold, FLOAT32).astype(FLOAT32).reshape(1)
        for threshold in (iou_threshold, score_threshold)
    )
    boxes, scores = boxes.astype(FLOAT32)[None], scores.astype(FLOAT32)[None]
    kept = op.NonMaxSuppression(boxes, scores, vector(limit), *thresholds).assume([None, 3])
    return kept[:, 1], kept[:, 2]


def soft_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Size,
    iou_threshold: Operand,
    score_threshold: Operand,
    sigma: Tensor,
) -> tuple[Tensor, Tensor]:
    """The kept indices and their scores, which each overlap scales by exp(-iou² / 2 sigma).

    A box that overlaps by more than `iou_threshold` is dropped, as is any whose score falls too low.
    """
    if sigma.is_constant and sigma.item() <= 0:
        kept = non_max_suppression(boxes, scores, limit, iou_threshold, score_threshold)
        return kept, op.Gather(scores, kept)
    rate = where(sigma > 0, -0.5 / sigma, 0)

    def any_left(remaining: Tensor) -> Tensor:
        return (remaining > score_threshold).astype(INT64).sum() > 0

    def keep_best(_: Tensor, remaining: Tensor, kept: Tensor, kept_scores: Tensor) -> Step:
        best = op.ArgMax(remaining)
        overlap = intersection_over_union(op.Gather(boxes, best), boxes)[0]
        dropped = (
            (overlap > iou_threshold) | (arange(remaining.shape[0]) == best) | ~(remaining > score_threshold)
        )
        decayed = where(dropped, -np.inf, remaining * op.Exp(rate * overlap * overlap))
        carried = [decayed, concat([kept, best]), concat([kept_scores, op.Gather(remaining, best)])]
        return Step(carried, proceed=any_left(decayed))

    initial = [scores, constant([], INT64), constant([], scores.dtype)]
    _, kept, kept_scores = loop(keep_best, initial, trips=limit, proceed=any_left(scores))
    return kept, kept_scores


def intersection_over_union(a: Tensor, b: Tensor) -> Tensor:
    """Of each box of `a` with each of `b`. A box without area overlaps nothing."""

    def corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
        return minimum(boxes[..., :2], boxes[..., 2:]), maximum(boxes[..., :2], boxes[..., 2:])

    (a_low, a_high), (b_low, b_high) = corners(a[:, None]), corners(b)
    shared = maximum(minimum(a_high, b_high) - maximum(a_low, b_low), 0).prod(-1)
    union = (a_high - a_low).prod(-1) + (b_high - b_low).prod(-1) - shared
    return where(shared > 0, shared / union, 0)


def pad_rows(x: Tensor, count: Size) -> Tensor:
    """`x` with rows of zeros added until it has `count`."""
    rest = [(0, 0)] * (x.rank - 1)
    if isinstance(count, int):  # in a way that shows any runtime how many there are
        return op.Gather(pad(x, [(0, count), *rest]), arange(count))
    return pad(x, [(0, count - x.shape[0]), *rest]).assume([None, *x.ranked_dims[1:]])
