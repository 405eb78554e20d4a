import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.tflite import Net, slot


def combining(name):
    net = Net()
    old, new = net.input(np.float32(0)), net.input(np.float32(0))
    return net.out(new) if name is None else net.emit(f"STABLEHLO_{name}", old, new)


def test_element_wise():
    net = Net()
    a, b, n = (
        net.input(floats(2, 3)),
        net.input(floats(2, 3, seed=1)),
        net.input(ints(2, 3, low=-99, dtype="int32")),
    )
    for name in ("ADD", "MAXIMUM", "MINIMUM", "MULTIPLY"):
        net.emit(f"STABLEHLO_{name}", a, b)
    net.emit("STABLEHLO_AND", n, net.input(ints(2, 3, high=99, dtype="int32"))).emit(
        "STABLEHLO_AND", net.input(bools(5)), net.input(bools(5, seed=1))
    )
    net.emit("STABLEHLO_SHIFT_LEFT", n, net.op("ABS", ints(2, 3, dtype="int32")))
    options = {"edgePaddingLow": [1, -1], "edgePaddingHigh": [0, 2], "interiorPadding": [0, 2]}
    net.emit("STABLEHLO_PAD", a, 9.0, StablehloPad=options).check()


@pytest.mark.parametrize(("code", "name"), list(enumerate(["ADD", "MULTIPLY", "MINIMUM", "MAXIMUM"], 1)))
def test_windows(code, name):
    net = Net()
    x, sizes = (
        net.input(floats(3, 7, 6)),
        {"windowDimensions": [1, 3, 2], "windowStrides": [2, 1, 2], "windowDilations": [1, 2, 1]},
    )
    net.emit("REDUCE_WINDOW", x, 0.5, *map(np.array, sizes.values()), ReduceWindow={"reduceFunction": code})
    options = sizes | {
        "baseDilations": [1, 1, 2],
        "padding": [0, 0, 2, 1, -1, 0],
        "bodySubgraphIndex": combining(name),
    }
    net.emit("STABLEHLO_REDUCE_WINDOW", x, 0.5, StablehloReduceWindow=options).check()


@pytest.mark.parametrize(
    ("indices", "offsets", "collapsed", "targets", "vector_dim", "sizes"),
    [
        ((2, 3, 2), [2, 3], [0], [1, 0], 2, [1, 2, 2]),
        ((2, 5), [0, 2], [2], [0, 2], 0, [2, 4, 1]),
        ((4, 1), [1, 2], [1], [1], 1, [3, 1, 2]),
        ((4, 3), [1], [0, 1], [0, 1, 2], 1, [1, 1, 1]),
    ],
)
def test_gather(indices, offsets, collapsed, targets, vector_dim, sizes):
    net = Net()
    options = {
        "offsetDims": offsets,
        "collapsedSliceDims": collapsed,
        "startIndexMap": targets,
        "indexVectorDim": vector_dim,
        "sliceSizes": sizes,
    }
    operands = net.input(floats(3, 4, 2)), net.input(ints(*indices, high=5))
    result = slot("float32", [1] * (len(indices) - 1 + len(offsets)))
    net.emit("STABLEHLO_GATHER", *operands, to=result, StablehloGather=options).check()


@pytest.mark.parametrize("name", [None, "ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"])
def test_scatter(name):
    net = Net()
    options = {
        "updateWindowDims": [2, 3],
        "insertedWindowDims": [0],
        "scatterDimsToOperandDims": [1, 0],
        "indexVectorDim": 2,
        "updateComputationSubgraphIndex": combining(name),
    }
    starts = np.array([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 2 if name else 9], [0, 9]]])
    operands = net.input(floats(3, 4, 2)), net.input(starts), net.input(floats(2, 3, 2, 2))
    net.emit("STABLEHLO_SCATTER", *operands, to=slot("float32", [3, 4, 2]), StablehloScatter=options).check()
