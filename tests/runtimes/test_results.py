"""What a runtime lacks or gets wrong comes out right in it, once it is converted for that runtime."""

import numpy as np
import pytest

import onnxport
from onnxport import ops
from onnxport.ops import nms
from onnxport.tensor import Step, cond, loop, op, pad, where
from tests.kit.data import floats, ints
from tests.kit.graphs import weights
from tests.runtimes.kit import GUESTS, assert_runs

IMAGE = floats(2, 4, 7, 8)
FREE = [[None, 4, None, None]]


def defaults_that_some_dont_know(x):
    small = np.full(4, 1e-4, np.float32)
    normal = op.BatchNormalization(x, weights(4), weights(4, seed=1), weights(4, seed=2), small)
    pooled = op.MaxPool(x, kernel_shape=[2, 2])
    return normal / 100, pooled / pooled.max(1, keepdims=True), op.Resize(x, None, [1.0, 1.0, 2.0, 2.0])


def windows_of_any_size(x):
    same = {"auto_pad": "SAME_UPPER", "strides": [2, 2]}
    return (
        op.Conv(x, weights(3, 4, 3, 3), weights(3), **same),
        op.ConvTranspose(x, weights(4, 3, 3, 3), **same),
        op.AveragePool(x, kernel_shape=[3, 3], **same),
        pad(op.Conv(x, weights(3, 4, 1, 1)), [(0, 0), (0, 0), (-1, 1), (0, 4 - x.shape[3])]),
    )


def pooling_and_back(x):
    pooled, places = op.MaxPool(op.Round(x), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    return op.MaxUnpool(pooled, places, [1, 2, 4, 6], kernel_shape=[2, 2], strides=[2, 2]), places


def large_and_undefined(x):
    logs = op.Log(x)
    return (
        op.Softplus(x * 60),
        op.LogSoftmax(x * 60),
        (x * 60).reduce("ReduceLogSumExp", 1),
        where(x > 0, logs, weights(5)),
        (logs == 0).astype("float32"),
    )


def an_inner_output(x):
    gate = op.Sigmoid(x)
    return gate, x * gate


def slices(x):
    return x[:, -100:100:2], x.reshape(x.shape[0], -1)[:, 1::3], x[::-1]


def recurrence(x):
    sizes = {"hidden_size": 3, "direction": "reverse"}
    y, h, c = op.LSTM(x, weights(1, 12, 4), weights(1, 12, 3), weights(1, 24), **sizes)
    return y, h, c, *op.GRU(x, weights(1, 9, 4), weights(1, 9, 3), weights(1, 18), **sizes)


def control_flow(x):
    (chosen,) = cond(x.sum() > 0, lambda: [op.Tanh(x)], lambda: [x * x])
    return loop(lambda turn, total: Step([total * 0.5 + x], [total + op.Gather(x, turn)]), [chosen], trips=3)


def quantized(dtype):
    def layer(codes):
        zero = np.array(3, dtype)
        kernel = op.DequantizeLinear(
            ints(3, 4, 1, 1, low=-9, dtype="int8"), floats(3, low=0.01, high=0.1), axis=0
        )
        y = op.QuantizeLinear(op.Conv(op.DequantizeLinear(codes, 0.5, zero), kernel), 0.11, zero)
        return op.QuantizeLinear(op.Tanh(op.DequantizeLinear(op.Flatten(y), 0.11, zero)), 0.0041, zero)

    return layer


def detections(boxes, scores):
    kept = nms.non_max_suppression(boxes, scores, 4, 0.5, 0.6)
    return nms.pad_rows(op.Gather(boxes, kept), 4)


def sizes_and_counts(x):
    return op.Shape(x), (x > 0).astype("int64"), ops.floor_divide(x.astype("int64"), 2)


CASES = {
    "defaults": (defaults_that_some_dont_know, [abs(IMAGE) + 1], FREE),
    "windows": (windows_of_any_size, [IMAGE], FREE),
    "unpooling": (pooling_and_back, [floats(1, 2, 4, 6)], None),
    "extremes": (large_and_undefined, [floats(3, 5)], None),
    "inner output": (an_inner_output, [floats(2, 3, 4, 4)], None),
    "slices": (slices, [floats(2, 5, 4)], [[None, None, 4]]),
    "recurrence": (recurrence, [floats(5, 2, 4)], None),
    "control flow": (control_flow, [floats(4)], None),
    "detections": (detections, [floats(6, 4, low=0), floats(6, low=0, high=1)], None),
    "integers": (sizes_and_counts, [floats(2, 5)], [[None, 5]]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("target", GUESTS)
def test_it_is_right_in_the_runtime(target, case):
    function, arrays, dims = CASES[case]
    assert_runs(target, function, *arrays, dims=dims)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("target", GUESTS)
def test_a_quantized_model_is_within_a_step(target, dtype):
    assert_runs(target, quantized(dtype), ints(1, 4, 3, 3, high=20, dtype=dtype), atol=1)


def test_any_and_all_of_nothing_in_an_old_onnxruntime():
    assert_runs(
        "onnxruntime==1.16", lambda x: [(x > 0).any(0), (x > 0).all(0)], floats(0, 3), dims=[[None, 3]]
    )


@pytest.mark.parametrize("count", [0, 3])
def test_a_loop_that_stacks_strings_in_an_old_onnxruntime(count):
    def stacked(words, x):
        def turn(index, total):
            return Step([total + x[index]], [x[index], words[index], total, words[0]])

        return loop(turn, [np.float32(0)], trips=x.shape[0])

    words = np.array([[letter * 40, letter] for letter in "abc"], object)
    assert_runs("onnxruntime==1.16", stacked, words, floats(count), dims=[[3, 2], [None]])


def test_maxima_keep_a_nan_in_an_old_onnxruntime():
    x, y = np.float32([np.nan, 1, 2] * 9), np.float32([1, np.nan, 3] * 9)
    assert_runs("onnxruntime==1.16", lambda x, y: [op.Max(x, y), op.Min(x, y), op.Max(x, 1.5)], x, y)


@pytest.mark.parametrize("rows", [0, 2])
def test_the_top_of_no_rows_in_an_old_onnxruntime(rows):
    assert_runs("onnxruntime==1.16", lambda x: op.TopK(x, [1]), floats(rows, 4), dims=[[None, 4]])


def test_float64_beside_a_transpose_in_an_old_onnxruntime():
    assert_runs("onnxruntime==1.16", lambda x: x @ x.mT, floats(2, 3, 4, dtype="float64"))


@pytest.mark.parametrize("target", ["opencv", "tract"])
def test_large_integers_keep_every_bit(target):
    assert_runs(target, lambda x: x.sum(0, keepdims=True), np.array([2**60 + 1, 3, -(2**55)]))


@pytest.mark.parametrize("target", ["mnn", "openvino"])
@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (lambda x: x * x, ints(3), "arithmetic on input 'x0' may overflow"),
        (lambda x: x + 2**40, ints(3), "a constant here needs more"),
        (lambda x: op.Div(x, 3), ints(3, dtype="int32"), "divides input 'x0' as floats"),
        (op.Exp, floats(3, dtype="float64"), "only approximated in float32"),
    ],
)
def test_what_would_lose_bits_is_refused(target, function, x, reason):
    with pytest.raises(onnxport.UnsupportedError, match=f"{reason}.*--no-strict"):
        assert_runs(target, function, x)
