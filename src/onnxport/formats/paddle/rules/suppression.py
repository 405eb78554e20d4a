"""Non-maximum suppression, and the proposals that it picks."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeAlias

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.rules.boxes import area, clipped, decode, sides
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, DType
from onnxport.ops.nms import pad_rows
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    concat,
    cond,
    constant,
    full,
    full_like,
    loop,
    maximum,
    minimum,
    op,
    vector,
    where,
)

Overlap: TypeAlias = Callable[[Tensor, Tensor, int], Tensor]

_LARGEST_GROWTH = math.log(1000 / 16)  # of a proposal over its anchor
# Up to this many candidates get nodes of their own, and need no branch or loop, which a runtime may lack.
_MOST_WRITTEN_OUT = 16


class Candidates(NamedTuple):
    """Each class's boxes, best first, as [classes, n, ...]."""

    boxes: Tensor
    scores: Tensor
    indices: Tensor
    valid: Tensor


def _best(scores: Tensor, limit: int, count: Size | None = None) -> tuple[Tensor, Tensor]:
    """The first `count` along the last axis, sorted. A negative limit is none."""
    count = scores.shape[-1] if count is None else count
    values, indices = op.TopK(scores, vector(count if limit < 0 else minimum(count, limit)))
    return values, indices


def _are_few(count: Size) -> bool:
    return isinstance(count, int) and 0 < count <= _MOST_WRITTEN_OUT


def _candidates(boxes: Tensor, scores: Tensor, threshold: float, limit: int, background: int) -> Candidates:
    """`scores` is [classes, n], and `boxes` [n, 4] or [classes, n, 4]."""
    if isinstance(width := boxes.shape[-1], int) and width != 4:
        raise UnsupportedError("boxes must have 4 coordinates; polygons are not supported")
    eligible = (scores > threshold) & (arange(scores.shape[0]) != background).unsqueeze(1)
    count = scores.shape[1]
    are_few = _are_few(count if limit < 0 else minimum(count, limit))
    needed = count if are_few else minimum(maximum(eligible.sum(1).max(), 1), count)
    values, indices = _best(where(eligible, scores, -math.inf), limit, needed)
    chosen = boxes[indices] if boxes.rank == 2 else op.GatherND(boxes, indices.unsqueeze(2), batch_dims=1)
    return Candidates(chosen, values, indices, values > threshold)


def _overlap(a: Tensor, b: Tensor, margin: int) -> Tensor:
    """Intersection over union. Boxes that do not touch share nothing, whatever the margin."""
    apart = ((b[..., :2] > a[..., 2:]) | (b[..., 2:] < a[..., :2])).any(-1)
    shared = (minimum(a[..., 2:], b[..., 2:]) - maximum(a[..., :2], b[..., :2]) + margin).prod(-1)
    return where(apart, 0, shared / (area(a, margin) + area(b, margin) - shared))


def _plain_overlap(a: Tensor, b: Tensor, margin: int) -> Tensor:
    """That of `nms`, for which an area may be negative, and 0 / 0 suppresses nothing."""
    shared = minimum(a[..., 2:], b[..., 2:]) - maximum(a[..., :2], b[..., :2])
    common = where(shared > 0, shared, 0).prod(-1)
    ratio = common / (sides(a, margin).prod(-1) + sides(b, margin).prod(-1) - common)
    return where(op.IsNaN(ratio), 0, ratio)


def _greedy(
    candidates: Candidates, threshold: float, eta: float, margin: int, overlap: Overlap = _overlap
) -> Tensor:
    """Which candidates survive. Each that does multiplies a threshold above 0.5 by `eta`."""
    boxes, scores, _, valid = candidates

    def one_by_one() -> list[Tensor]:
        def consider(turn: Tensor, kept: Tensor, limits: Tensor) -> Step:
            clear = overlap(boxes[:, turn].unsqueeze(1), boxes, margin) <= limits
            keep = valid[:, turn].unsqueeze(1) & (clear | ~kept).all(1, keepdims=True)
            limits = where(keep & (limits > 0.5), limits * eta, limits) if eta < 1 else limits
            return Step([kept | (keep & (arange(scores.shape[1]) == turn)), limits])

        initial = [full_like(valid, False), full([scores.shape[0], 1], threshold, boxes.dtype)]
        return loop(consider, initial, trips=scores.shape[1])[:1]

    def written_out() -> Tensor:
        ranks = arange(scores.shape[1])
        is_clear = overlap(boxes.unsqueeze(1), boxes.unsqueeze(2), margin) <= threshold
        spared, kept = is_clear | (ranks <= ranks.unsqueeze(1)), valid
        for turn in range(int(scores.shape[1]) - 1):
            kept &= spared[:, turn] | ~kept[:, turn : turn + 1]
        return kept

    def natively() -> list[Tensor]:
        ranked = where(valid, (scores.shape[1] - arange(scores.shape[1])).astype(FLOAT32), 0).unsqueeze(1)
        rows = op.NonMaxSuppression(
            boxes + [0, 0, margin, margin], ranked, vector(scores.shape[1]), [threshold], [0.5]
        ).assume([None, 3])
        return [op.ScatterND(full_like(valid, False), rows[:, ::2], full(rows.shape[0], True))]

    is_adaptive = eta < 1 and threshold > 0.5
    if _are_few(scores.shape[1]) and not is_adaptive:
        return written_out()
    if boxes.dtype != FLOAT32 or not 0 < threshold <= 1 or is_adaptive:
        return one_by_one()[0]
    # ONNX's operator agrees unless a box has no finite area, or is so thin that the margin decides.
    thinnest = margin * (1 / threshold - 1) / 2
    is_ordinary = ((sides(boxes, 0) > thinnest).all(-1) & (area(boxes, margin) < math.inf) | ~valid).all()
    return cond(is_ordinary, natively, one_by_one)[0].assume(valid.ranked_dims)


def _for_each_image(
    count: Size, detect: Callable[[Size], list[Tensor]], columns: list[tuple[int, DType]]
) -> list[Tensor]:
    """The rows that `detect` gives for each image, joined, and then how many each image has."""

    def results(image: Size) -> list[Tensor]:
        rows = detect(image)
        return [*rows, vector(rows[0].shape[0]).astype(INT32)]

    if isinstance(count, int) and count == 1:
        return results(0)

    def append(image: Tensor, *found: Tensor) -> Step:
        return Step([concat(pair) for pair in zip(found, results(image), strict=True)])

    empty = [full([0, width], 0, dtype) for width, dtype in columns]
    return loop(append, [*empty, full([0], 0, INT32)], trips=count)


def _detections(candidates: Candidates, places: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of class, score and box for places among the flattened candidates, and the boxes' indices."""
    boxes, scores, indices, _ = candidates
    classes = op.Div(places, as_tensor(maximum(scores.shape[1], 1))).astype(scores.dtype)
    columns = [classes.unsqueeze(1), scores.flatten()[places].unsqueeze(1), boxes.flatten(0, 1)[places]]
    return concat(columns, 1), indices.flatten()[places]


def _ascending(keys: Tensor) -> Tensor:
    return op.TopK(keys, op.Shape(keys), largest=False)[1]


@legacy_rule("multiclass_nms2(BBoxes, Scores) -> Out, Index")
@rule("multiclass_nms3(BBoxes, Scores, RoisNum) -> Out, Index, NmsRoisNum")
def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, ...]:
    """Scores are [images, classes, boxes], or [boxes, classes] where each class has boxes of its own."""
    is_shared = scores.rank == 3
    if counts is None and not is_shared:
        notify("multiclass_nms takes all its boxes for those of one image")
    sizes = vector(scores.shape[0] if counts is None else counts)

    def detect(image: Size) -> list[Tensor]:
        if is_shared:
            first, own_boxes, own_scores = image * scores.shape[2], boxes[image], scores[image]
        else:
            first = sizes[:image].sum()
            own_boxes, own_scores = (x[first : first + sizes[image]].swapaxes(0, 1) for x in (boxes, scores))
        candidates = _candidates(own_boxes, own_scores, score_threshold, nms_top_k, background_label)
        kept = _greedy(candidates, nms_threshold, nms_eta, int(not normalized)).flatten()
        if keep_top_k > -1:
            _, best = _best(where(kept, candidates.scores.flatten(), -math.inf), keep_top_k)
            kept &= op.ScatterElements(full_like(kept, 0, FLOAT32), best, full_like(best, 1, FLOAT32)) > 0
        rows, indices = _detections(candidates, op.NonZero(kept)[0])
        indices += first
        if not is_shared:  # then each class's boxes keep their order, and are numbered across the classes
            classes = rows[:, 0].astype(INT64)
            order = _ascending(classes * scores.shape[0] + indices)
            rows, indices = rows[order], (indices * scores.shape[1] + classes)[order]
        return [rows, indices.astype(INT32).unsqueeze(1)]

    images = scores.shape[0] if is_shared else sizes.shape[0]
    return tuple(_for_each_image(images, detect, [(6, boxes.dtype), (1, INT32)]))


@legacy_rule("multiclass_nms(BBoxes, Scores)")
def multiclass_nms_v1(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> Tensor:
    """The first version gives [[-1]] when it finds nothing."""
    if scores.ranked_dims[0] != 1 and scores.rank == 3:
        notify("multiclass_nms joins the detections of a batch, which Paddle tells apart by their LoD")
    rows, *_ = multiclass_nms(
        boxes,
        scores,
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        normalized=normalized,
        nms_eta=nms_eta,
        background_label=background_label,
    )
    return cond(rows.shape[0] > 0, lambda: [rows], lambda: [constant([[-1]], rows.dtype)])[0]


@rule("matrix_nms(BBoxes, Scores) -> Out, Index, RoisNum")
def matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor, ...]:
    def detect(image: Size) -> list[Tensor]:
        candidates = _candidates(boxes[image], scores[image], score_threshold, nms_top_k, background_label)
        ranks = arange(candidates.scores.shape[1])
        is_better = ranks < ranks.unsqueeze(1)
        overlaps = _overlap(candidates.boxes.unsqueeze(2), candidates.boxes.unsqueeze(1), int(not normalized))
        # A box weakens those that it overlaps, but less so the more it is overlapped itself.
        own = where(is_better & (overlaps > 0), overlaps, 0).max(2).unsqueeze(1)
        if use_gaussian:
            decay = op.Exp((own * own - overlaps * overlaps) * gaussian_sigma)
        else:
            decay = (1 - overlaps) / (1 - own)
        decayed = candidates.scores * where(is_better & (decay < 1), decay, 1).min(2)
        places = op.NonZero((candidates.valid & (decayed > post_threshold)).flatten())[0]
        places = places[_best(decayed.flatten()[places], keep_top_k)[1]]
        rows, indices = _detections(candidates._replace(scores=decayed), places)
        return [rows, (indices + image * scores.shape[2]).astype(INT32).unsqueeze(1)]

    return tuple(_for_each_image(scores.shape[0], detect, [(6, boxes.dtype), (1, INT32)]))


def _surviving(
    boxes: Tensor, usable: Tensor, threshold: float, eta: float, margin: int, overlap: Overlap = _overlap
) -> Tensor:
    """The positions that suppression keeps among boxes that come best first."""
    ranks = arange(boxes.shape[0]).unsqueeze(0)
    candidates = Candidates(boxes.unsqueeze(0), ranks, ranks, usable.unsqueeze(0))
    return op.NonZero(_greedy(candidates, threshold, eta, margin, overlap)[0])[0]


@rule("nms(Boxes, threshold=iou_threshold) -> KeepBoxesIdxs")
def nms(boxes: Tensor, *, threshold: float = 1.0) -> Tensor:
    return _surviving(boxes, full(boxes.shape[0], True), threshold, 1, 0, _plain_overlap)


_LIMITS = "pre_nms_top_n=pre_nms_topN, post_nms_top_n=post_nms_topN"
_PROPOSALS = "RpnRois, RpnRoiProbs, RpnRoisNum"


@rule(
    "generate_proposals",
    f"generate_proposals(Scores, BboxDeltas, ImInfo, Anchors, Variances, {_LIMITS}) -> {_PROPOSALS}",
    f"generate_proposals_v2(Scores, BboxDeltas, ImShape, Anchors, Variances, {_LIMITS}) -> {_PROPOSALS}",
)
def generate_proposals(
    scores: Tensor,
    deltas: Tensor,
    image_sizes: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool = True,
    slots: Collection[str] = (),
) -> tuple[Tensor, ...]:
    margin = int(pixel_offset)

    def propose(image: Size) -> list[Tensor]:
        size = image_sizes[image]
        best, order = _best(
            scores[image].transpose(1, 2, 0).flatten(), pre_nms_top_n if pre_nms_top_n > 0 else -1
        )
        own_deltas, own_anchors, spread = (
            x.reshape(-1, 4)[order] for x in (deltas[image].transpose(1, 2, 0), anchors, variances)
        )
        moves = minimum(own_deltas * spread, [math.inf, math.inf, _LARGEST_GROWTH, _LARGEST_GROWTH])
        boxes = clipped(decode(own_anchors, moves, margin), size, margin)
        # The first version has the image's scale after its size, and measures boxes in the original.
        measured = sides(boxes, 0) / size[2] + 1 if "ImInfo" in slots else sides(boxes, margin)
        usable = (measured >= max(min_size, 1)).all(1)
        if pixel_offset:
            usable &= (boxes[:, :2] + sides(boxes, 1) / 2 <= size[[1, 0]]).all(1)
        if nms_thresh > 0:
            kept = _surviving(boxes, usable, nms_thresh, eta, margin)[
                : post_nms_top_n if post_nms_top_n > 0 else None
            ]
        else:
            kept = op.NonZero(usable)[0]
        # An image with no proposal gets one of zeros.
        return [pad_rows(x[kept], maximum(kept.shape[0], 1)) for x in (boxes, best.unsqueeze(1))]

    return tuple(_for_each_image(scores.shape[0], propose, [(4, scores.dtype), (1, scores.dtype)]))
