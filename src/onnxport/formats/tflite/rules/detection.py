"""Non-maximum suppression, and the decoding of an SSD's boxes. Results are padded with zeros."""

import numpy as np

from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT32
from onnxport.ops import nms
from onnxport.ops.nms import pad_rows
from onnxport.tensor import Size, Tensor, as_tensor, concat, minimum, op, pad, stack, vector


@rule("NON_MAX_SUPPRESSION_V4")
def non_max_suppression_v4(
    boxes: Tensor, scores: Tensor, limit: Size, iou_threshold: Tensor, score_threshold: Tensor
) -> tuple[Tensor, Tensor]:
    indices, _, count = non_max_suppression_v5(
        boxes, scores, limit, iou_threshold, score_threshold, as_tensor(0.0)
    )
    return indices, count


@rule("NON_MAX_SUPPRESSION_V5")
def non_max_suppression_v5(
    boxes: Tensor, scores: Tensor, limit: Size, iou_threshold: Tensor, score_threshold: Tensor, sigma: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    # Unlike TensorFlow, LiteRT also drops a box whose overlap equals the threshold.
    iou_threshold = iou_threshold * np.nextafter(np.float32(1), np.float32(0))
    kept, kept_scores = nms.soft_non_max_suppression(
        boxes, scores, limit, iou_threshold, score_threshold, sigma
    )
    return pad_rows(kept.astype(INT32), limit), pad_rows(kept_scores, limit), op.Size(kept).astype(INT32)


@rule(
    "TFLite_Detection_PostProcess",
    ignore=["_output_quantized", "_output_types", "_support_output_type_float_in_quantized_op"],
)
def detection_postprocess(
    encodings: Tensor,
    scores: Tensor,
    anchors: Tensor,
    *,
    num_classes: int,
    max_detections: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    max_classes_per_detection: int = 1,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The boxes, classes, scores and number of the detections in a batch of one."""
    offsets = encodings.squeeze(0)
    centers = offsets[:, :2] / [y_scale, x_scale] * anchors[:, 2:] + anchors[:, :2]
    halves = op.Exp(offsets[:, 2:4] / [h_scale, w_scale]) * (0.5 * anchors[:, 2:])
    boxes = concat([centers - halves, centers + halves], 1)
    scores = scores.squeeze(0)[:, -num_classes:]  # a background class comes first
    # A score that equals the threshold counts.
    thresholds = nms_iou_threshold, np.nextafter(np.float32(nms_score_threshold), np.float32(-np.inf))

    if use_regular_nms:
        limit = min(detections_per_class, max_detections)
        classes, kept = nms.suppress_by_class(boxes, scores.T, limit, *thresholds)
        found = op.GatherND(scores, stack([kept, classes], 1))
        found, best = op.TopK(found, vector(minimum(found.size, max_detections)))
        kept, classes = kept[best], classes[best]
        rows = [boxes[kept], classes, found]
    else:
        kept = nms.non_max_suppression(boxes, scores.max(1), max_detections, *thresholds)
        found, classes = op.TopK(scores[kept], [min(max_classes_per_detection, num_classes)])
        repeated = op.Gather(boxes, op.Tile(kept[:, None], [1, found.shape[1]]))
        rows = [_one_row_a_class(x, max_classes_per_detection) for x in (repeated, classes, found)]
    length = max_detections * max_classes_per_detection
    boxes, classes, found = (pad_rows(x.astype(FLOAT32), length)[None] for x in rows)
    return boxes, classes, found, op.Shape(kept).astype(FLOAT32)


def _one_row_a_class(x: Tensor, classes: int) -> Tensor:
    return pad(x, [(0, 0), (0, classes - x.shape[1]), *[(0, 0)] * (x.rank - 2)]).flatten(0, 1)
