"""Pools, convolutions and grids where onnxruntime lacks the type, or disagrees with ONNX on a size."""

import numpy as np
import pytest

from onnxport.tensor import op
from tests.kit.compare import assert_same, run
from tests.kit.data import floats, ints, rng
from tests.kit.graphs import evaluate, export, trace


def pooled_by_hand(x, name, width, stride, before, after, count, counts_padding):
    """Along the last axis."""
    columns = []
    for start in range(-before, count * stride - before, stride):
        inside = x[..., max(start, 0) : start + width]
        covered = min(start + width, x.shape[-1] + after) - start if counts_padding else inside.shape[-1]
        columns.append(inside.max(-1) if name == "MaxPool" else inside.sum(-1) / covered)
    return np.stack(columns, -1)


POOLS = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "options"), POOLS)
@pytest.mark.parametrize(
    ("size", "width", "stride", "attrs", "before", "after", "count"),
    [
        (2, 3, 2, {}, 0, 0, 1),
        (2, 5, 3, {"pads": [1, 0]}, 1, 0, 1),
        (2, 3, 2, {"ceil_mode": 1}, 0, 0, 1),
        (3, 2, 2, {"ceil_mode": 1, "pads": [1, 1]}, 1, 1, 2),
        (6, 1, 4, {"ceil_mode": 1}, 0, 0, 2),
        (8, 1, 4, {"auto_pad": "SAME_UPPER"}, 0, 0, 2),
        (6, 2, 3, {"auto_pad": "SAME_LOWER"}, 0, 0, 2),
        (7, 2, 3, {"auto_pad": "SAME_LOWER"}, 1, 0, 3),
    ],
)
def test_windows_that_do_not_fit(
    size, width, stride, attrs, before, after, count, name, options, dtype, dynamic
):
    x = floats(2, 3, size, dtype=dtype)
    want = pooled_by_hand(x, name, width, stride, before, after, count, bool(options))
    for opset in (11, 18, 22):
        got = evaluate(
            lambda x: op.call(name, x, kernel_shape=[width], strides=[stride], **attrs, **options),
            x,
            dynamic=dynamic,
            opset=opset,
        )
        assert_same(got, want)


def drawn_convolution(name, seed):
    random = rng(name, seed)
    count, group = random.integers(1, 4), random.integers(1, 3)

    def draw(low, high, times=1):
        return random.integers(low, high + 1, count * times).tolist()

    attrs = {"group": group, "strides": draw(1, 2), "dilations": draw(1, 2), "pads": draw(0, 1, 2)}
    if seed % 3 == 0:
        attrs |= {"pads": None, "dilations": None, "auto_pad": ["SAME_UPPER", "SAME_LOWER"][seed % 2]}
    elif name == "ConvTranspose" and seed % 3 == 1:
        attrs["output_padding"] = [stride - 1 for stride in attrs["strides"]]
    channels = (3 * group, 2) if name == "Conv" else (2 * group, 3)
    return attrs, [(2, 2 * group, *draw(5, 6)), (*channels, *draw(2, 3)), (3 * group,)]


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("name", ["Conv", "ConvTranspose"])
def test_convolutions_keep_every_bit(name, seed):
    """Small integers are exact in float32. Convolution is linear, which gives the answer for large ones."""
    attrs, shapes = drawn_convolution(name, seed)
    x, kernel, bias = (ints(*shape, low=-9) for shape in shapes)

    def convolve(dtype, factor):
        arrays = [array.astype(dtype) for array in (x * factor, kernel, bias * factor)]
        return evaluate(lambda *xs: op.call(name, *xs, **attrs), *arrays, dynamic=seed % 2)

    small = convolve("float32", 1).astype("int64")
    for dtype, factor in [("float64", 2**38 + 1), ("int64", 2**55 + 1), ("int32", 2**25 + 1), ("int8", 1)]:
        assert_same(convolve(dtype, factor), (small * factor).astype(dtype), 0, 0)


@pytest.mark.parametrize("size", [5, 6, 7, 8])
def test_a_transposed_convolution_to_a_given_size(size):
    def convolve(dtype):
        x, kernel = ints(1, 2, 3, dtype=dtype), ints(2, 1, 3, dtype=dtype)
        return evaluate(lambda x: op.ConvTranspose(x, kernel, strides=[2], output_shape=[size]), x)

    assert_same(convolve("float64"), convolve("float32").astype("float64"))


@pytest.mark.parametrize("dynamic", [False, True])
def test_same_padding_with_dilation(dynamic):
    x, kernel = floats(1, 2, 7), floats(3, 2, 3)
    got = evaluate(lambda x: op.Conv(x, kernel, dilations=[2], auto_pad="SAME_UPPER"), x, dynamic=dynamic)
    assert_same(got, evaluate(lambda x: op.Conv(x, kernel, dilations=[2], pads=[2, 2]), x))


def test_columns_of_float64():
    def fold(x):
        return op.Col2Im(x, [4, 5], [2, 3], strides=[2, 1], pads=[1, 0, 1, 1], dilations=[1, 2])

    x, factor = ints(2, 12, 6, dtype="float32"), 2**40 + 1
    assert_same(
        evaluate(fold, x.astype("float64") * factor), evaluate(fold, x).astype("float64") * factor, 0, 0
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(0.7, 0.7), (0.7, 1.55), (0.9, 1)])
def test_a_scale_that_float32_and_float64_round_to_different_sizes(scales, mode):
    def resize(x):
        return op.Resize(x, None, [1.0, 1.0, *scales], mode=mode)

    x = floats(1, 2, 10, 10)
    model = export(trace(resize, x, dims=[[None, 2, 10, 10]]))
    assert_same(run(model, x)[0], evaluate(resize, x, dynamic=True))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(1, 2, 3, 4), (2, 1, 1, 3), (1, 1, 2, 3, 4)])
def test_an_affine_grid(size, align_corners):
    arrays = floats(size[0], len(size) - 2, len(size) - 1), np.array(size)
    dims = [[None, *arrays[0].shape[1:]], [len(size)]]
    model = trace(lambda *xs: op.AffineGrid(*xs, align_corners=align_corners), *arrays, dims=dims)
    assert_same(run(export(model, opset=13), *arrays)[0], run(export(model, opset=20), *arrays)[0])
