"""Custom operators that LiteRT lacks. vision_answers.npz holds what their makers' kernels gave for these
nets: those of MediaPipe 0.10.14, and libcoral's decoder of poses.
"""

from array import array
from pathlib import Path

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.tflite import Net, slot

ANSWERS = Path(__file__).with_name("vision_answers.npz")
CROP = {
    "subset_idxs": array("i", [1, 2, 4, 7]),
    "left_rotation_idx": 4,
    "right_rotation_idx": 2,
    "scale_x": 1.5,
    "scale_y": 1.25,
}
SIZE = {"output_height": 6, "output_width": 5}


def face(crop, sampling):
    net = Net()
    landmarks, image = net.input(floats(1, 8, 3, low=0, high=9)), net.input(floats(1, 10, 12, 2))
    matrix = net.op(
        "Landmarks2TransformMatrix",
        landmarks,
        to=slot("float32", [1, 4, 4]),
        custom=CROP | SIZE | crop,
        version=2,
    )
    net.out(matrix)
    net.emit(
        "TransformTensorBilinear",
        image,
        matrix,
        to=slot("float32", [1, 6, 5, 2]),
        custom=SIZE | sampling,
        version=2,
    )
    for points in (landmarks, net.input(floats(1, 4, 2))):
        net.emit("TransformLandmarks", points, matrix, to=slot("float32", points.shape), custom={}, version=2)
    return net


def poses(limit, threshold, radius):
    net = Net()
    maps = [net.input(floats(1, 7, 9, depth) * scale) for depth, scale in ((17, 2), (34, 0.5), (64, 4))]
    options = {"max_detections": limit, "score_threshold": threshold, "stride": 8, "nms_radius": radius}
    return net.emit("PosenetDecoderOp", *maps, to=["float32"] * 4, custom=options)


NETS = {
    "face": face({}, {}),
    "turned face": face({"target_rotation_radians": 0.7}, {"mode": "bilinear"}),
    "few poses": poses(3, 0.2, 4.0),
    "overlapping poses": poses(30, 0.45, 12.0),
    "no good pose": poses(2, 0.95, 4.0),
    "no root": poses(2, 0.999, 4.0),
}


@pytest.mark.parametrize("name", NETS)
def test_net(name):
    net, answers = NETS[name], np.load(ANSWERS)
    outputs = [answers[f"{name} {k}"] for k in range(len(net.outputs))]
    assert_converts(net.build(), [(net.examples, outputs)], atol=1e-4)
