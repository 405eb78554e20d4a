"""Choosing among overlapping boxes, and among a sequence's labels."""

import numpy as np

from onnxport.formats.tensorflow.rules.sparse import sparse_of
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT32, INT64
from onnxport.ops.beams import NO_LABEL, ctc_beam_search
from onnxport.ops.nms import non_max_suppression, pad_rows, soft_non_max_suppression
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    clip,
    concat,
    constant,
    loop,
    minimum,
    op,
    pad,
    scan,
    unstack,
    vector,
    where,
)


@rule("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4")
def suppress(
    boxes: Tensor,
    scores: Tensor,
    limit: Size,
    iou_threshold: Tensor,
    score_threshold: Tensor | None = None,
    *,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    least = np.finfo(FLOAT32).min if score_threshold is None else score_threshold
    kept = non_max_suppression(boxes, scores, limit, iou_threshold, least)
    return _with_count([kept.astype(INT32)], limit if pad_to_max_output_size else None)


@rule("NonMaxSuppressionV5")
def suppress_softly(
    boxes: Tensor,
    scores: Tensor,
    limit: Size,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    sigma: Tensor,
    *,
    pad_to_max_output_size: bool,
) -> list[Tensor]:
    """With a sigma, no overlap is large enough to drop a box outright."""
    iou_threshold = where(sigma > 0, 1, iou_threshold)
    kept, kept_scores = soft_non_max_suppression(boxes, scores, limit, iou_threshold, score_threshold, sigma)
    return _with_count([kept.astype(INT32), kept_scores], limit if pad_to_max_output_size else None)


def _with_count(columns: list[Tensor], rows: Size | None) -> list[Tensor]:
    return [
        *(x if rows is None else pad_rows(x, rows) for x in columns),
        as_tensor(columns[0].shape[0]).astype(INT32),
    ]


@rule("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(
    overlaps: Tensor, scores: Tensor, limit: Size, overlap_threshold: Tensor, score_threshold: Tensor
) -> Tensor:
    def keep_best(_: Tensor, open_: Tensor, kept: Tensor) -> Step:
        best = op.ArgMax(where(open_, scores, -np.inf))
        open_ &= (op.Gather(overlaps, best, axis=1).squeeze(1) <= overlap_threshold) & (
            arange(scores.shape[0]) != best
        )
        return Step([open_, concat([kept, best])], proceed=open_.sum() > 0)

    candidates = scores > score_threshold
    return loop(keep_best, [candidates, constant([], INT64)], trips=limit, proceed=candidates.sum() > 0)[
        1
    ].astype(INT32)


@rule("CombinedNonMaxSuppression")
def suppress_in_each_class(
    boxes: Tensor,
    scores: Tensor,
    class_limit: Size,
    total_limit: Size,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Tensor]:
    """`boxes` are [batch, n, 1 or classes, 4], and `scores` [batch, n, classes]."""
    rows = minimum(total_limit, class_limit * scores.shape[2]) if pad_per_class else total_limit
    settings = vector(class_limit), iou_threshold.reshape(1), score_threshold.reshape(1)

    def one_image(_: list[Tensor], image: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        own_scores = image[1].T
        own_boxes = broadcast_to(image[0].swapaxes(0, 1), [*own_scores.shape, 4])
        # Each class is a batch of its own, since it may have its own boxes.
        kept = op.NonMaxSuppression(own_boxes, own_scores[:, None], *settings).assume([None, 3])[:, ::2]
        best_scores, order = op.TopK(op.GatherND(own_scores, kept), vector(minimum(kept.shape[0], rows)))
        kept = op.Gather(kept, order)
        best_boxes = op.GatherND(own_boxes, kept)
        columns = [
            clip(best_boxes, 0, 1) if clip_boxes else best_boxes,
            best_scores,
            kept[:, 0].astype(FLOAT32),
        ]
        return [], _with_count(columns, rows)

    images = [boxes.assume([None, None, None, 4]), scores.assume([None] * 3)]
    results, batch = scan(one_image, [], images)[1], scores.shape[0]
    # A scan over no image cannot tell the sizes of its rows.
    shapes = [batch, rows, 4], [batch, rows], [batch, rows], [batch]
    return [y.reshape(shape) for y, shape in zip(results, shapes, strict=True)]


@rule("CTCBeamSearchDecoder")
def ctc_beam_decode(
    logits: Tensor, lengths: Tensor, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> list[Tensor]:
    steps, batch, _ = logits.assume([None] * 3).shape

    def one_sequence(_: list[Tensor], own: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        beams = ctc_beam_search(own[0], own[1], beam_width)
        return [], [beams.labels[:top_paths], beams.total[:top_paths]]

    labels, scores = scan(one_sequence, [], [logits.swapaxes(0, 1), lengths])[1]
    paths = []
    for path in unstack(labels.reshape(batch, top_paths, steps + 1).astype(INT64), 1):
        repeats = path == pad(path, [(0, 0), (1, 0)], value=NO_LABEL)[:, :-1]
        paths.append(sparse_of(path, (path != NO_LABEL) & ~(repeats & merge_repeated)))
    return [*(part for parts in zip(*paths, strict=True) for part in parts), scores.reshape(batch, top_paths)]


@rule("CTCGreedyDecoder")
def ctc_greedy_decode(
    logits: Tensor, lengths: Tensor, *, merge_repeated: bool, blank_index: int
) -> list[Tensor]:
    labels = op.ArgMax(logits, axis=2, keepdims=False).T
    within = arange(logits.shape[0]) < lengths.astype(INT64)[:, None]
    kept = within & (labels != (blank_index if blank_index >= 0 else logits.shape[2] + blank_index))
    if merge_repeated:
        kept &= labels != pad(labels, [(0, 0), (1, 0)], value=-1)[:, :-1]
    return [*sparse_of(labels, kept), -where(within, logits.max(2).T, 0).sum(1, keepdims=True)]
