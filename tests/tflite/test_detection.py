import numpy as np
import pytest

from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.tflite import Net, answered, record


def boxes(count):
    corners = floats(count, 2, low=0, high=1)
    return np.concatenate([corners, corners + floats(count, 2, low=0.2, high=0.6)], 1)


@pytest.mark.parametrize("sigma", [0.0, 0.4])
@pytest.mark.parametrize("limit", [3, 40])
def test_non_max_suppression(limit, sigma):
    net = Net()
    operands = net.input(boxes(30)), net.input(floats(30, low=0, high=1)), limit, 0.4, 0.2
    net.emit("NON_MAX_SUPPRESSION_V4", *operands, to=["int32", "int32"])
    for softness in (sigma, net.input(np.float32(sigma))):
        net.emit("NON_MAX_SUPPRESSION_V5", *operands, softness, to=["int32", "float32", "int32"])
    net.check()


def test_an_overlap_at_the_threshold_suppresses():
    net = Net()
    halves = net.input(np.array([[0, 0, 2, 2], [0, 0, 1, 2]], "float32"))
    net.emit("NON_MAX_SUPPRESSION_V4", halves, [0.9, 0.8], 2, 0.5, 0.0, to=["int32", "int32"]).check()


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("threshold", [0.25, 0.96875, 2.0])
@pytest.mark.parametrize(("regular", "classes_per_box"), [(True, 1), (False, 1), (False, 2)])
def test_ssd_postprocessing(regular, classes_per_box, threshold, background):
    options = {
        "use_regular_nms": regular,
        "max_classes_per_detection": classes_per_box,
        "max_detections": 8,
        "detections_per_class": 3,
        "num_classes": 3,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.3,
    } | {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    scores = floats(1, 40, 3 + background, low=0, high=1)
    scores[0, 7, -1] = 0.96875
    net = Net()
    operands = net.input(floats(1, 40, 6)), net.input(scores), floats(40, 4, low=0.2, high=0.8)
    model = net.emit("TFLite_Detection_PostProcess", *operands, to=["float32"] * 4, custom=options).build()
    runs = record(model, [net.examples])
    variants = answered(model, edges.variants(net.examples, [False] * 2))
    for *rows, count in filter(None, [runs[0][1], *(variant.outputs for variant in variants)]):
        for x in rows:
            x[:, int(count[0]) * classes_per_box :] = 0  # LiteRT leaves these unwritten
    assert_converts(model, runs, edges=variants)
