import numpy as np
import pytest

from tests.kit.data import floats
from tests.kit.paddle import LEGACY, RAW, TRANSLATED, UNBOUNDED, Sequence, check, paddle, raw

ops = paddle.vision.ops
DETECTIONS = "Out Index:int32 NmsRoisNum:int32"
NMS = {
    "score_threshold": 0.3,
    "nms_top_k": 20,
    "keep_top_k": 15,
    "nms_threshold": 0.4,
    "background_label": -1,
}


def boxes(*shape, least=8, most=16):
    corner = floats(*shape, 2, low=0, high=12)
    return np.concatenate([corner, corner + floats(*shape, 2, low=least, high=most)], -1)


def scores(*shape, high=1):
    return floats(*shape, low=0, high=high)


def batches():
    """Ordinary boxes, thin and inverted ones, and scores that are all too low."""
    odd = np.round(boxes(2, 24, least=-1, most=3) / 3)
    return [boxes(3, 24), scores(3, 3, 24)], [
        [odd, scores(2, 3, 24)],
        [boxes(1, 24), scores(1, 3, 24, high=0.1)],
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"normalized": False, "background_label": 1},
        {"nms_top_k": 12, "normalized": False},
        {"nms_top_k": -1, "keep_top_k": -1},
        {"nms_threshold": 0.8, "nms_eta": 0.8},
    ],
    ids=str,
)
def test_multiclass_nms(changes):
    first, others = batches()
    check(
        lambda b, s: raw("multiclass_nms3", {"BBoxes": b, "Scores": s}, DETECTIONS, **NMS | changes),
        *first,
        also=others,
        dialects=RAW,
    )


def test_multiclass_nms_with_boxes_for_each_class():
    def build(b, s, counts):
        return raw(
            "multiclass_nms3",
            {"BBoxes": b, "Scores": s, "RoisNum": counts},
            DETECTIONS,
            **NMS | {"keep_top_k": 7},
        )

    check(build, boxes(30, 3), scores(30, 3), np.array([12, 0, 18], "int32"), dialects=RAW)


def test_older_multiclass_nms():
    def build(b, s):
        inputs = {"BBoxes": b, "Scores": s}
        return [
            raw("multiclass_nms", inputs, **NMS),
            raw(
                "multiclass_nms", inputs, **NMS | {"normalized": False, "nms_threshold": 0.8, "nms_eta": 0.8}
            ),
            *raw("multiclass_nms2", inputs, "Out Index:int32", **NMS),
        ]

    check(
        build,
        boxes(1, 24),
        scores(1, 3, 24),
        also=[[boxes(1, 24), scores(1, 3, 24, high=0.1)]],
        dialects=LEGACY,
        skip=["empty"],
    )


@pytest.mark.parametrize("gaussian", [False, True])
def test_matrix_nms(gaussian):
    def build(b, s):
        return ops.matrix_nms(
            b, s, 0.3, 0.2, 12, 15, gaussian, 1.5, int(gaussian), not gaussian, return_index=True
        )

    first, others = batches()
    check(build, *first, also=others[1:])


def test_plain_nms():
    check(lambda b: ops.nms(b, 0.4), boxes(24), also=[[np.round(boxes(24, least=-2, most=4) / 3)]])


@pytest.mark.parametrize("reordered", [False, True])
def test_prior_box(reordered):
    def build(feature, image):
        steps = [5.0, 6.0] if reordered else [0.0, 0.0]
        return ops.prior_box(
            feature,
            image,
            [4.0, 8.0],
            [9.0, 12.0],
            [2.0, 1.0, 3.0],
            flip=True,
            clip=reordered,
            steps=steps,
            min_max_aspect_ratios_order=reordered,
        )

    check(build, floats(1, 1, 2, 3), floats(1, 1, 16, 20), also=[[floats(1, 1, 3, 2), floats(1, 1, 20, 13)]])


def test_other_anchors():
    variances = [0.1, 0.1, 0.2, 0.2]

    def dense(feature, image):
        sizes = {"fixed_sizes": [4.0, 8.0], "fixed_ratios": [1.0, 2.0], "densities": [3, 1]}
        return raw(
            "density_prior_box",
            {"Input": feature, "Image": image},
            "Boxes Variances",
            variances=variances,
            **sizes,
        )

    def anchors(feature):
        sizes = {"anchor_sizes": [32.0, 64.0], "aspect_ratios": [0.5, 1.0, 2.0], "stride": [8.0, 16.0]}
        return raw("anchor_generator", {"Input": feature}, "Anchors Variances", variances=variances, **sizes)

    check(dense, floats(1, 1, 2, 3), floats(1, 1, 16, 20), dialects=LEGACY)
    check(anchors, floats(1, 1, 2, 3), dialects=RAW)


@pytest.mark.parametrize("normalized", [False, True])
def test_box_coder(normalized):
    def build(priors, variances, targets, deltas):
        spreads = [variances, [0.1, 0.1, 0.2, 0.2]]
        encoded = [
            ops.box_coder(priors, spread, targets, "encode_center_size", normalized) for spread in spreads
        ]
        return encoded + [
            ops.box_coder(priors, spread, deltas, "decode_center_size", normalized, axis)
            for spread in spreads
            for axis in (0, 1)
        ]

    check(build, boxes(5), floats(5, 4, low=0.1, high=1), boxes(3), floats(5, 5, 4))


@pytest.mark.parametrize("iou_aware", [False, True])
def test_yolo_box(iou_aware):
    def build(x, size):
        return ops.yolo_box(
            x,
            size,
            [20, 26, 40, 30],
            2,
            0.3,
            16,
            not iou_aware,
            scale_x_y=1.05,
            iou_aware=iou_aware,
            iou_aware_factor=0.4,
        )

    channels, size = 16 if iou_aware else 14, np.array([[60, 80], [90, 50]], "int32")
    check(build, floats(2, channels, 3, 4), size, also=[[floats(1, channels, 2, 2), size[:1]]], atol=1e-4)


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(aligned):
    def build(x, rois, counts):
        pooled = ops.roi_pool(x, rois, counts, (2, 3), 0.4)
        return [pooled, *(ops.roi_align(x, rois, counts, (2, 3), 0.4, ratio, aligned) for ratio in (-1, 2))]

    check(
        build,
        floats(3, 2, 9, 10),
        boxes(5, least=0.5),
        np.array([2, 0, 3], "int32"),
        atol=1e-4,
        skip=[*UNBOUNDED, "empty", "-0"],  # of the boxes
    )

    def at_fixed_boxes(x):
        return build(x, paddle.assign(boxes(2, least=0.5)), paddle.assign(np.array([1, 1], "int32")))

    check(at_fixed_boxes, floats(2, 2, 9, 10), atol=1e-4, skip=["empty"])


@pytest.mark.parametrize("pixel_offset", [False, True])
def test_proposals(pixel_offset):
    def build(s, deltas, sizes, anchors):
        spread = paddle.full_like(anchors, 0.5)
        return ops.generate_proposals(
            s, deltas, sizes, anchors, spread, 20, 8, 0.5, 4.0, 1.0, pixel_offset, True
        )

    sizes = np.array([[20, 24], [2, 2], [30, 18]], "float32")
    check(build, scores(3, 3, 3, 4), floats(3, 12, 3, 4, low=-1, high=1), sizes, boxes(3, 4, 3), atol=1e-4)


def test_first_proposals():
    def build(s, deltas, info, anchors):
        inputs = {
            "Scores": s,
            "BboxDeltas": deltas,
            "ImInfo": info,
            "Anchors": anchors,
            "Variances": anchors / 20,
        }
        limits = {"pre_nms_topN": 20, "post_nms_topN": 8, "nms_thresh": 0.7, "min_size": 4.0, "eta": 0.9}
        return raw("generate_proposals", inputs, "RpnRois RpnRoiProbs", **limits)

    info = np.array([[20, 24, 2]], "float32")
    check(
        build,
        scores(1, 3, 3, 4),
        floats(1, 12, 3, 4, low=-1, high=1),
        info,
        boxes(3, 4, 3),
        dialects=LEGACY,
        atol=1e-4,
    )


@pytest.mark.parametrize("pixel_offset", [False, True])
def test_distributing_proposals(pixel_offset):
    def build(rois, counts):
        return ops.distribute_fpn_proposals(rois, 2, 5, 4, 20, pixel_offset, counts)

    check(build, boxes(12, least=1, most=30), np.array([5, 7], "int32"))


def test_box_clip():
    def build(b, info):
        return raw("box_clip", {"Input": b, "ImInfo": info}, "Output")

    inputs = Sequence(boxes(6) - 3), np.array([[30, 41, 2]], "float32")
    check(build, *inputs, dialects=LEGACY, warns="one at a time")
    check(build, *inputs, dialects=TRANSLATED)


def test_collecting_proposals():
    def build(a, b, s, counts):
        inputs = {
            "MultiLevelRois": [a, b],
            "MultiLevelScores": [s[:5], s[5:]],
            "MultiLevelRoIsNum": [counts, counts.flip(0)],
        }
        return raw("collect_fpn_proposals", inputs, "FpnRois RoisNum:int32", post_nms_topN=6)

    check(
        build,
        boxes(5),
        boxes(5) + 1,
        scores(10, 1),
        np.array([2, 3], "int32"),
        dialects=LEGACY,
        skip=["empty"],
    )
