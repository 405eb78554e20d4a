import itertools
import struct

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.tflite import REFERENCE, RELU6, SAME, VALID, XNNPACK, Net, slot

paddings = pytest.mark.parametrize("padding", [SAME, VALID])


def convolved(size, width, stride, padding, dilation=1):
    return -(-(size - (0 if padding == SAME else (width - 1) * dilation)) // stride)


@paddings
@pytest.mark.parametrize("dynamic", [(), (0, 1, 2)])
def test_convolutions_and_pools(padding, dynamic):
    net = Net()
    x = net.input(floats(2, 9, 8, 4), dynamic=dynamic)
    for (height, width), dilation in (((1, 1), 1), ((2, 3), 1), ((1, 1), 2), ((2, 1), 2)):
        steps = {"padding": padding, "strideH": height, "strideW": width, "fusedActivationFunction": RELU6}
        spread = steps | {"dilationHFactor": dilation, "dilationWFactor": 1}
        net.emit("CONV_2D", x, floats(5, 3, 2, 4), floats(5), Conv2D=spread)
        net.emit("CONV_2D", x, floats(6, 3, 2, 2), floats(6), Conv2D=spread)
        net.emit(
            "DEPTHWISE_CONV_2D",
            x,
            floats(1, 3, 2, 8),
            floats(8),
            DepthwiseConv2D=spread | {"depthMultiplier": 2},
        )
        for name in ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"):
            net.emit(name, x, Pool2D=steps | {"filterHeight": 3, "filterWidth": 2})
    net.check(*([[floats(1, 6, 7, 4)]] if dynamic else []), kernels=REFERENCE, atol=1e-4)


@paddings
def test_transposed_and_3d_convolutions(padding):
    net = Net()
    for size, stride, width in itertools.product((7, 8), (1, 2, 3), (2, 3)):
        small = convolved(size, width, stride, padding)
        steps = {"padding": padding, "strideH": stride, "strideW": stride}
        x, kernel = net.input(floats(2, small, small, 3)), floats(4, width, width, 3)
        bias = [floats(4)] if size == 8 else []
        net.emit("TRANSPOSE_CONV", [2, size, size, 4], kernel, x, *bias, to="float32", TransposeConv=steps)
    steps = {"padding": padding, "strideD": 2, "strideH": 1, "strideW": 3, "dilationHFactor": 2}
    y = net.op("CONV_3D", net.input(floats(1, 5, 6, 7, 2)), floats(2, 3, 3, 2, 4), floats(4), Conv3D=steps)
    shape = net.input(np.array([1, 5, 6, 7, 2], "int32"))
    small = net.input(floats(1, 3, 6, 3, 4) if padding == SAME else floats(1, 2, 2, 2, 4))
    net.out(y).emit(
        "CONV_3D_TRANSPOSE", shape, floats(2, 3, 3, 2, 4) / 9, small, floats(2), to="float32", Conv3D=steps
    )
    net.check(kernels=REFERENCE, atol=1e-4)


def test_products():
    net = Net()
    x, weights = net.input(floats(2, 3, 4), dynamic=[0]), floats(5, 4)
    for keep, bias in itertools.product((False, True), (None, floats(5))):
        net.emit("FULLY_CONNECTED", x, weights, bias, FullyConnected={"keepNumDims": keep})
    net.emit("FULLY_CONNECTED", x, floats(5, 12), floats(5), FullyConnected={})
    square = net.input(floats(3, 1, 4, 4))
    for left, right in itertools.product((False, True), repeat=2):
        net.emit("BATCH_MATMUL", square, floats(2, 4, 4), BatchMatMul={"adjX": left, "adjY": right})
    net.check()


def test_norms():
    net = Net()
    x = net.input(floats(1, 2, 3, 7) * np.array([0, 1e-8, 1], "float32")[:, None])
    net.emit("L2_NORMALIZATION", x, L2Norm={})
    for radius, alpha, beta in ((1, 0.3, 0.75), (9, 1.0, 0.5)):
        options = {"radius": radius, "bias": 2.0, "alpha": alpha, "beta": beta}
        net.emit("LOCAL_RESPONSE_NORMALIZATION", x, LocalResponseNormalization=options)
    net.check()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("mode", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_resizing(mode, dynamic):
    net = Net()
    x = net.input(floats(1, 6, 14, 2), dynamic=(0, 1, 2) if dynamic else ())
    for size in ((12, 42), (4, 9), (1, 46), (11, 1), (82, 21)):
        size = net.input(np.array(size, "int32")) if dynamic else size
        net.emit("RESIZE_BILINEAR", x, size, ResizeBilinear=mode)
        net.emit("RESIZE_NEAREST_NEIGHBOR", x, size, ResizeNearestNeighbor=mode)
    net.check(atol=1e-4)


def test_transposes_remain_only_at_the_ends():
    net, steps = Net(), {"strideH": 1, "strideW": 1, "fusedActivationFunction": RELU6}
    x = net.input(floats(1, 6, 6, 4))
    for seed in range(3):
        half = net.op("DEQUANTIZE", floats(4, 3, 3, 4, seed=seed, dtype="float16") / 8, to="float32")
        x = net.op("ADD", x, net.op("CONV_2D", x, half, floats(4), Conv2D=steps))
    assert op_counts(net.out(x).check(atol=1e-4).model) == {"Transpose": 2, "Conv": 3, "Clip": 3, "Add": 3}


@pytest.mark.parametrize(("padding", "width", "size"), [(1, 2, 6), (1, 3, 6), (1, 3, 5), (2, 3, 7)])
def test_mediapipe_transposed_convolution(padding, width, size):
    net, options = Net(), struct.pack("<3i", padding, 2, 2)
    operands = net.input(floats(1, 3, 3, 2)), floats(4, width, width, 2), floats(4)
    net.emit("Convolution2DTransposeBias", *operands, to=slot("float32", [1, size, size, 4]), custom=options)
    net.check(kernels=XNNPACK)


@pytest.mark.parametrize(("padding", "width"), [(1, 2), (2, 2), (1, 3)])
def test_mediapipe_unpooling(padding, width):
    net, options = Net(), struct.pack("<10i", padding, *[width] * 4, *[0] * 5)
    whole, pooled = (1, 6, 12, 3), (1, 6 // width, 12 // width, 3)
    results = [slot("float32", pooled), slot("float32", pooled)]
    values, places = net.op("MaxPoolingWithArgmax2D", net.input(floats(*whole)), to=results, custom=options)
    changed = net.op("NEG", values, to=slot("float32", pooled))
    valid = struct.pack("<i", 2) + options[4:]
    net.emit("MaxUnpooling2D", changed, places, to=slot("float32", whole), custom=valid)
    net.check(kernels=XNNPACK)
