"""Convolutions that are strided earlier, or widened, give the same pixels."""

import numpy as np
import pytest

from onnxport import tensor as t
from onnxport.runtimes.onnxruntime import thin
from onnxport.tensor import op
from tests.kit.compare import op_counts
from tests.kit.data import floats, rng
from tests.kit.graphs import optimised, weights


def layer(x, channels, size=1, stride=1, pads=None):
    rank = x.rank - 2
    kernel = weights(channels, int(x.dims[1]), *[size] * rank)
    return op.Conv(x, kernel, weights(channels), strides=[stride] * rank, pads=pads or [size // 2] * 2 * rank)


def block(x):
    return op.Relu(x + layer(op.Relu(layer(op.Relu(layer(x, 2)), 2, 3)), 4))


def next_stage(x, shortcut_stride=2):
    return layer(op.Relu(layer(x, 2, stride=2)), 3), layer(x, 3, stride=shortcut_stride)


def windows(model):
    """The size and stride of each convolution."""
    sizes = {tensor.name: tensor.dims[-1] for tensor in model.graph.initializer if tensor.dims}
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    return [(sizes[n.input[1]], next(a.ints[0] for a in n.attribute if a.name == "strides")) for n in convs]


@pytest.mark.parametrize("shape", [(2, 4, 8, 7), (1, 4, 9), (1, 4, 3, 4, 5)])
@pytest.mark.parametrize("dims", ["fixed", "dynamic"])
def test_a_stage_ends_at_the_stride_of_the_next(shape, dims):
    sizes = shape if dims == "fixed" else [None, 4, *[None] * len(shape[2:])]
    model = optimised(lambda x: next_stage(block(x)), floats(*shape), dims=[sizes])
    assert [window for window in windows(model) if window != (1, 1)] == [(3, 2)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: next_stage(block(x), shortcut_stride=3),
        lambda x: (y := block(x), *next_stage(y)),
        lambda x: layer(block(x), 3, stride=2, pads=[1, 1, 0, 0]),
        lambda x: layer(block(x) * weights(8, 7), 3, stride=2),
        lambda x: layer((y := block(x)) * layer(op.GlobalAveragePool(y), 4), 3, stride=2),
        lambda x: layer(op.Softmax(block(x), axis=2), 3, stride=2),
    ],
)
def test_pixels_that_are_needed_are_still_computed(function):
    assert (3, 1) in windows(optimised(function, floats(2, 4, 8, 7)))


def test_a_pool_of_one_pixel_is_a_stride_and_infinities_pass_the_shortcut():
    def build(x, y):
        z = (layer(x, 4, 3) + y) * weights(4, 1, 1)
        return op.AveragePool(op.Tanh(z), kernel_shape=[1, 1], strides=[2, 2])

    y = floats(1, 4, 6, 6)
    y[0, :3, 2, 2] = np.inf, -np.inf, np.nan
    assert windows(optimised(build, floats(1, 4, 6, 6), y)) == [(3, 2)]


@pytest.mark.parametrize("seed", range(60))
def test_a_thin_convolution_is_widened(seed, monkeypatch):
    monkeypatch.setattr(thin, "_LEAST_WORK", 0)
    monkeypatch.setattr(thin, "_LEAST_SAVING", -1)
    random = rng(seed)
    long = [[True], [True, True], [False, True], [True, False], [False, True, False]][seed % 5]
    window = np.where(long, random.integers(6, 10, len(long)), random.integers(1, 3, len(long))).tolist()
    sizes = np.where(long, random.integers(12, 30, len(long)), window).tolist()
    pads = (random.integers(4, size=(2, len(long))) * long).ravel().tolist()
    strides, outputs = random.integers(1, 3, len(long)).tolist(), int(random.integers(1, 3))

    def build(x):
        bias = weights(outputs) if seed % 3 else None
        return op.Conv(x, weights(outputs, 16, *window), bias, pads=pads, strides=strides)

    model = optimised(build, floats(2, 16, *sizes), dims=[[None if seed % 2 else 2, 16, *sizes]])
    assert op_counts(model)["If"] == 1


@pytest.mark.parametrize(("outputs", "size", "widened"), [(3, 64, 1), (3, 8, 0), (32, 64, 0)])
def test_widening_must_pay(outputs, size, widened):
    model = optimised(lambda x: layer(x, outputs, 5), floats(1, 8, size, size))
    assert op_counts(model)["If"] == widened


ENLARGE = {
    "nearest": lambda x: op.Resize(x, None, [1.0, 1.0, 2.0, 2.0]),
    "linear": lambda x: op.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "to a size": lambda x: op.Resize(
        x,
        None,
        None,
        t.vector([x.shape[0], 6, 8, 10]),
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
}


def op_types(function, *arrays, dims=None):
    nodes = optimised(function, *arrays, dims=dims).graph.node
    return " ".join(node.op_type for node in nodes if node.op_type in ("Add", "Conv", "Resize"))


@pytest.mark.parametrize("way", ENLARGE)
@pytest.mark.parametrize("batch", [2, None])
def test_channels_are_mixed_before_an_image_is_enlarged(way, batch):
    x, dims = floats(2, 6, 4, 5), [[batch, 6, 4, 5]]
    assert op_types(lambda x: layer(ENLARGE[way](x), 3), x, dims=dims) == "Conv Resize"


@pytest.mark.parametrize("way", ENLARGE)
@pytest.mark.parametrize("order", [1, -1])
def test_a_pyramid_is_joined_after_its_convolution(way, order):
    def build(x, y):
        return layer(t.concat([ENLARGE[way](x), y][::order], 1), 3)

    assert op_types(build, floats(2, 6, 4, 5), floats(2, 2, 8, 10)) == "Conv Resize Conv Add"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: layer(ENLARGE["nearest"](x), 3, 3),
        lambda x: layer(ENLARGE["nearest"](x), 12),
        lambda x: layer(op.Resize(x, None, [1.0, 2.0, 2.0, 2.0]), 3),
        lambda x: layer(op.Resize(x, None, [1.0, 1.0, 0.5, 0.5]), 3),
        lambda x: (y := t.concat([ENLARGE["nearest"](x), np.ones((2, 1, 8, 10), "f")], 1), layer(y, 3)),
    ],
)
def test_a_resize_stays_first_where_the_other_order_is_wrong_or_no_gain(function):
    assert op_types(function, floats(2, 6, 4, 5)) == "Resize Conv"


@pytest.mark.parametrize(
    ("scales", "settings", "resizes"),
    [
        ([8, 8], {}, 3),
        ([4, 2], {}, 1),
        ([6, 6], {}, 1),
        ([4, 4], {"mode": "linear"}, 1),
        ([4, 4], {"nearest_mode": "round_prefer_floor"}, 1),
        ([4, 4], {"coordinate_transformation_mode": "half_pixel"}, 1),
    ],
)
def test_pixels_are_repeated_by_doubling(scales, settings, resizes):
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"} | settings
    model = optimised(
        lambda x: op.Resize(x, None, np.float32([1, 1, *scales]), **settings), floats(2, 3, 4, 5)
    )
    assert op_counts(model) == {"Resize": resizes}
