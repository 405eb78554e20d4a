"""What a runtime lacks or gets wrong comes out right in it, once it is converted for that runtime."""

import numpy as np
import pytest

import onnxport
from onnxport import ops
from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.ops import nms
from onnxport.runtimes.session import Session
from onnxport.tensor import Step, as_tensor, concat, cond, constant, loop, op, pad, vector, where
from tests.kit.compare import assert_same
from tests.kit.data import floats, ints
from tests.kit.graphs import trace, weights
from tests.runtimes.kit import GUESTS, assert_runs, assert_runs_each, installed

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


def sequences(x):
    def grow(turn, items):
        return Step([op.SequenceInsert(items, x[: turn + 1] * 2)])

    (items,) = loop(grow, [op.SequenceEmpty(dtype=x.dtype)], trips=x.shape[0])
    items = op.SequenceErase(op.SequenceInsert(items, -x, 1), 0)
    rows = op.SplitToSequence(x, axis=1, keepdims=0)
    stacked = op.ConcatFromSequence(op.SequenceErase(rows), axis=1, new_axis=1)
    return op.ConcatFromSequence(items, axis=0), op.SequenceAt(items, -2), op.SequenceLength(items), stacked


def growing_from_nothing(x):
    def turn(index, rows, first, second):
        return Step([concat([rows, op.Gather(x, index)[None]]), op.Tanh(first + second), first * second])

    return loop(turn, [np.zeros((0, 3), np.float32), x, x], trips=(x[:, 0] > -9).sum())


def lengths(x, counts):
    layer = {"hidden_size": 3, "linear_before_reset": 1}
    return op.GRU(x, weights(1, 9, 4), weights(1, 9, 3), weights(1, 18), counts, **layer)


def ties(x):
    boxes = np.float32([0, 0, 1, 1]) + np.arange(40, dtype=np.float32)[:, None] / 5
    rounded = op.Round(x)
    kept = nms.non_max_suppression(constant(boxes), abs(rounded[0]) + 1, 40, 0.5, 0.1)
    return *op.TopK(rounded, [25], axis=1), op.TopK(rounded, [40], axis=1, largest=0)[1], kept


def nothing_found(x):
    found = op.Gather(x, op.NonZero(x[:, 0] > 99)[0])
    kept = nms.non_max_suppression(concat([found, found], 1)[:, :4], found[:, 0], 3, 0.5, -1.0)
    _, rows = loop(lambda _, y: Step([y * 2], [y]), [x], trips=found.shape[0])
    return (
        concat([rows, x[None]]),
        kept.sum(),
        found.sum(0),
        concat([op.Softmax(found).max(1), x[0]]),
        (found > 0).any(0),
    )


def small_integers(x):
    wrapped = (x * 100).astype("int32").astype("int8")
    return (wrapped * np.int8([3, -7, 100])).astype("int32"), (wrapped.astype("uint8") + 200).astype("int32")


def spellings(x):
    same = {"auto_pad": "SAME_UPPER", "strides": [3, 3]}
    return (
        *op.Split(x, num_outputs=2),
        op.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1], 1.5, mode="edge"),
        op.Pad(x, [1, 0, 1, 0, 1, 0, 2, 0], mode="reflect"),
        op.HardSigmoid(x, alpha=1 / 6, beta=0.0),
        op.ConvTranspose(x, weights(4, 2, 2, 3), **same),
        op.Conv(x[None], weights(3, 2, 2, 2, 2)),
        op.Conv(x[:, :, 0], weights(4, 2, 3), group=2, pads=[1, 0], strides=[2]),
        op.AveragePool(x, kernel_shape=[2, 2], strides=[4, 4], ceil_mode=1),
        op.PRelu(x, weights(8)),
        op.Gelu(x) * x[::-1],
        op.ScatterND(x, [[-1]], x[:1] * 2),
        op.IsNaN(op.Log(x).sum()),
        x.astype("bool"),
    )


def beside_other_nodes(x):
    rows, signal = x.reshape(-1, 1, 8), x[:, :, 0, :3]
    layer = op.Conv(x, weights(3, 4, 1, 1))
    return (
        rows,
        op.Relu(rows),
        op.MaxPool(x, kernel_shape=[2, 2]).transpose(0, 2, 3, 1) - weights(2, 1, 6, 7, 4),
        x / as_tensor(x.shape[0]).astype("float32"),
        op.Round(layer).astype("int32") % np.int32([2, 7, 3]).reshape(3, 1, 1),
        np.ones((1, 1, 1), np.float32) - op.MaxPool(signal, kernel_shape=[1]),
        op.Conv(signal * np.float32([1, 2, 3]), weights(4, 4, 3)),
        op.Div((x * 9).astype("int32").min(3), 7),
        op.Conv(op.Softmax(signal, axis=1).mT, weights(2, 3, 1), strides=[2]),
        pad(x[None], [(0, 0), *[(1, 1)] * 3, (0, 0)], value=-1.5),
        op.Conv(x[:, :, None], weights(2, 4, 1, 3, 3), strides=[2, 2, 2]),
    )


def near_misses_of_fusions(x):
    def normalized(axes):
        return x / op.Sqrt((x * x).mean(axes, keepdims=True) + 0.1)

    curve = 0.3 * (op.Tanh(0.7 * (x + 0.2 * x**3)) + 2)
    thin, flat = op.Conv(x, weights(1, 4, 1, 1)), op.Conv(x, weights(3, 4, 7, 8))
    rows = concat([x[:, :, 0, 0], x.reshape(-1, 4)])
    return normalized(3) * 0.5, normalized([2, 3]) * weights(4, 1, 1), x[::-1] * curve, thin + flat, rows[::3]


def pooled_signals(x):
    scales = [abs(np.asarray(weights(4, seed=seed))) for seed in range(4)]
    lone = x[:1].reshape(1, -1) @ weights(12, 1)
    return (
        op.BatchNormalization(op.Tanh(x.max(2)), *scales),
        weights(4, 1) - x.mean(0),
        op.GlobalMaxPool(-x) * weights(4, 1),
        op.Gemm(lone, weights(1, 5), weights(5)),
    )


def signals_and_volumes(x):
    signal, volume = x[:, :, 0], x[None].transpose(0, 2, 1, 3, 4)
    spread = op.ConvTranspose(signal, weights(4, 1, 2), group=4, strides=[2])
    return (
        op.InstanceNormalization(op.PRelu(spread, weights(4, 1)), weights(4), weights(4, seed=1)),
        op.ConvTranspose(volume, weights(4, 2, 2, 2, 2), weights(2), strides=[2, 2, 2]),
        op.Resize(signal, None, [1.0, 1.0, 2.0]),
        op.Resize(volume, None, None, [1, 4, 4, 14, 16], mode="linear"),
        op.Relu(op.Conv(x, weights(8, 4, 1, 1))) + weights(8),
        pad(x, [(1, 1), (0, 0), (1, 0), (1, 1)], value=1.5),
        op.PRelu(x @ weights(8, 3), weights(4, 1, 1)),
        op.Resize(op.Tanh(signal), None, [1.0, 1.0, 2.0], mode="linear"),
        op.BatchNormalization(weights(1, 4, 1, 1) * op.GlobalAveragePool(x), *[np.float32([1, 2, 3, 4])] * 4),
    )


def last_bits(x):
    return op.Floor(x / 41), (x + 1e6 - 1000040) / 7, x / 7 + 12582912 - 12582912


def positions(x, place):
    inside = op.Clip(place, 0, 2).astype("int64")
    return (
        op.Gather(x, inside),
        op.Trilu(x.mT, inside - 3),
        op.ScatterND(x, inside.reshape(1), -x[0]),
        op.ScatterND(x, concat([inside[None], [0]]).reshape(1, 2, 1), -x[None, :2]),
        op.Pad(x, [0, 0, 1, 0, 0, 1], x[0, 0, :1]),
        op.GatherElements(x, op.Expand(inside, [2, 2, 3]), axis=2),
        op.GatherElements(concat([x, -x])[: x.shape[0]], (x > 0).astype("int64"), axis=2),
    )


CASES = {
    "fusions": (near_misses_of_fusions, [IMAGE], None),
    "signals": (pooled_signals, [floats(2, 4, 3)], None),
    "volumes": (signals_and_volumes, [IMAGE], None),
    "last bits": (last_bits, [np.float32([41, 82, 40.5, 47])], None),
    "positions": (positions, [floats(3, 4, 5), np.array(5, "int32")], None),
    "neighbours": (beside_other_nodes, [IMAGE], [[None, 4, 7, 8]]),
    "spellings": (spellings, [IMAGE], None),
    "ties": (ties, [floats(2, 40)], None),
    "small integers": (small_integers, [floats(2, 3)], None),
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


SIZED_IN_THE_RUN = {
    "sequences": (sequences, [floats(3, 4)], [[None, 4]]),
    "growing": (growing_from_nothing, [floats(4, 3)], None),
    "lengths": (lengths, [floats(5, 3, 4), np.int32([2, 0, 4])], [[None, None, 4], [None]]),
    "nothing found": (nothing_found, [floats(4, 3)], None),
}


@pytest.mark.parametrize("case", SIZED_IN_THE_RUN)
@pytest.mark.parametrize("target", ["mnn", "opencv", "openvino"])
def test_sizes_that_only_a_run_can_tell(target, case):
    function, arrays, dims = SIZED_IN_THE_RUN[case]
    assert_runs(target, function, *arrays, dims=dims)


def carrying_one_into_another(x, count):
    shifted = loop(lambda _, y, z: Step([op.Tanh(y) + z, y.reshape(z.shape)]), [x * 2, x], trips=count)
    return *shifted, *loop(lambda _, y, z: Step([op.Tanh(y), op.Sin(y)]), [x * 3, x], trips=count)


def two_loops_from_one_start(x, _):
    def summed(sign):
        return loop(lambda index, y: Step([op.Tanh(y + op.Gather(x, index) * sign)]), [x], trips=x.shape[0])

    return *summed(1), *summed(-1)


def branching_in_a_loop(x, count):
    outer = op.Cos(x)

    def turn(index, y):
        (chosen,) = cond(index < 5, lambda: [op.Softmax(y + outer, axis=1)], lambda: [-y])
        return Step([op.Tanh(chosen) + op.Sin(x) * op.Exp(-abs(y))])

    return loop(turn, [x], trips=count)


def layers_in_subgraphs(x, count):
    (chosen,) = cond(count > 1, lambda: [op.Conv(x, weights(2, 2, 1))], lambda: [x * 2])
    (looped,) = loop(lambda _, y: Step([op.Conv(y, weights(2, 2, 1))]), [x], trips=count)
    return chosen.mean([1, 2]), looped


def around_a_branch(x, count):
    widths = vector([count * 0, 0, count, 0, 0, 0]).astype("int64")
    (chosen,) = cond(count > 1, lambda: [x + x[:, :, :count].sum(2, keepdims=True)], lambda: [x * x])
    mixed = op.Conv(chosen + x[:1], weights(2, 2, 3), pads=[1, 1])
    return op.Pad(chosen, widths), mixed + op.Gather(x, [0, 1, 1], axis=1).mean(1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        carrying_one_into_another,
        two_loops_from_one_start,
        branching_in_a_loop,
        layers_in_subgraphs,
        around_a_branch,
    ],
)
@pytest.mark.parametrize("target", ["mnn", "opencv", "openvino"])
def test_control_flow_is_right_in_one_run_after_another(target, function):
    runs = [[floats(batch, 2, 4), np.array(count, "int32")] for batch, count in [(5, 3), (7, 0), (4, 2)]]
    assert_runs_each(target, function, runs, dims=[[None, 2, 4], []])


@pytest.mark.parametrize("target", ["mnn", "openvino"])
def test_float64_runs_in_float32_once_that_is_accepted(target):
    with collecting(Diagnostics(strict=False)):
        assert_runs(target, lambda x: op.Gelu(x @ x.T), floats(2, 3, dtype="float64"))


def test_opencv_suppresses_boxes_of_negative_scores():
    boxes, scores = floats(6, 4, low=0), floats(6)
    assert_runs("opencv", lambda *found: nms.non_max_suppression(*found, 6, 0.5, -9.0), boxes, scores)


def test_opencv_broadcasts_a_float64_constant():
    assert_runs("opencv", lambda x: x * floats(4, 1, dtype="float64"), floats(3, 4, 7, dtype="float64"))


@pytest.mark.parametrize("overlap", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("target", GUESTS)
def test_an_overlap_must_be_above_its_threshold(target, overlap):
    boxes, scores = (
        np.float32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6], [0, 0, 2, 2]]),
        np.float32([4, 3, 2, 1]),
    )
    assert_runs(target, lambda *found: nms.non_max_suppression(*found, 4, overlap, 0.5), boxes, scores)


def test_opset_11_carries_a_sequence_round_a_loop_as_tensors():
    model, feeds = trace(sequences, floats(3, 4), dims=[[None, 4]]), {"x0": floats(3, 4)}
    for pair in zip(Session(model, 11).run(feeds), Session(model).run(feeds), strict=True):
        assert_same(*pair)


def test_mnn_repeats_a_stack_of_matrices_for_each_new_batch():
    runs = [[floats(batch, 2, 6, 5)] for batch in (2, 1, 3)]
    assert_runs_each("mnn", lambda x: [weights(2, 3, 6) @ x], runs, dims=[[None, 2, 6, 5]])


def test_mnn_convolves_to_all_its_digits():
    assert_runs("mnn", lambda x: op.Conv(x, weights(32, 32, 3, 3)), abs(floats(1, 32, 50, 50)), atol=2e-3)


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0]], ids=str)
def test_mnn_convolves_in_two_halves(width, pads):
    def function(x):
        image = op.Conv(x, weights(6, 2, width, width), weights(6), pads=pads, group=2)
        return image, op.Conv(x[None], weights(3, 2, 2, width, width), pads=[0, *pads[:2], 0, *pads[2:]])

    assert_runs("mnn", function, IMAGE, dims=[[2, 4, None, None]])


def test_mnn_casts_an_outer_float_in_a_loop():
    def function(x):
        return loop(
            lambda _, y: Step([y + (x * y).astype("int32").astype("float32")]), [x], trips=(x > 0).sum()
        )

    assert_runs("mnn", function, np.float32([0.7, 1.6]))


@pytest.mark.parametrize("name", ["Conv", "ConvTranspose"])
def test_mnn_convolves_an_outer_sound_in_a_branch(name):
    def function(x):
        def convolved():
            return [getattr(op, name)(x[:, None], weights(1, 1, 3), pads=[1, 1])]

        return cond(x.sum() > 0, convolved, lambda: [x[:, None]])

    assert_runs("mnn", function, abs(floats(2, 9)), dims=[[None, None]])


@pytest.mark.parametrize("pick", [lambda row: row[[2, 0, 1]], lambda row: row[::-1]])
def test_mnn_indexes_a_row_of_an_outer_matrix_in_a_loop(pick):
    def function(x):
        return loop(lambda t, y: Step([y / pick(x[t])]), [x[0]], trips=(x[0] > 0).sum())

    assert_runs("mnn", function, abs(floats(4, 3)) + 1, dims=[[None, None]])


def test_tract_keeps_equal_first_states_apart():
    assert_runs(
        "tract", lambda x: op.LSTM(x, weights(1, 12, 4), weights(1, 12, 3), hidden_size=3), floats(5, 2, 4)
    )


@pytest.mark.parametrize("target", ["openvino", "tract"])
def test_a_wholly_masked_row_is_seen(target):
    assert_runs(target, lambda x: x.max(1) == -np.inf, np.float32([[-np.inf, -np.inf], [-np.inf, 1]]))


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


def test_activations_keep_nan_and_infinity_in_an_old_onnxruntime():
    x = np.float32([np.nan, np.inf, 1, -2] * 9)
    assert_runs("onnxruntime==1.16", lambda x: [op.PRelu(x, np.float32([2])), op.Erf(x), op.Gelu(x)], x)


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


@pytest.mark.parametrize(
    "function",
    [
        op.Squeeze,
        lambda x: op.Reshape(x, op.Compress(op.Shape(x), (op.Shape(x) != 1) | [False, False, True])),
    ],
)
def test_openvino_fails_in_a_run_that_would_change_a_rank(function):
    with collecting(Diagnostics(strict=True)) as said:
        assert_runs("openvino", function, floats(2, 1, 3), dims=[[None, 1, None]])
        for shape in [(1, 1, 3), (1, 1, 0)]:
            with pytest.raises(onnxport.UsageError, match="fails on these inputs"):
                assert_runs("openvino", function, floats(*shape), dims=[[None, 1, None]])
    assert ["fixed rank" in message for message in said.messages] == [True]


def test_openvino_keeps_a_dynamic_axis_once_that_is_accepted():
    with collecting(Diagnostics(strict=False)):
        session = Session(
            trace(op.Squeeze, floats(2, 1, 3), dims=[[None, 1, 3]]), runtime=installed("openvino")
        )
    assert session.run({"x0": floats(1, 1, 3)})[0].shape == (1, 3)
