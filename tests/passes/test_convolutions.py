"""Convolutions that are strided earlier, or widened, give the same pixels."""

import numpy as np
import pytest

from onnxport.passes import thin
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
    assert op_counts(model)["DepthToSpace"] == 1


@pytest.mark.parametrize(("outputs", "size", "widened"), [(3, 64, 1), (3, 8, 0), (32, 64, 0)])
def test_widening_must_pay(outputs, size, widened):
    model = optimised(lambda x: layer(x, outputs, 5), floats(1, 8, size, size))
    assert op_counts(model)["DepthToSpace"] == widened
