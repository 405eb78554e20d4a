"""Every gradient rule, and many decompositions, against finite differences."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

from onnxport import op
from onnxport import tensor as t
from onnxport.autodiff import gradients
from onnxport.autodiff.table import RULES
from onnxport.tensor import builder
from tests.kit.compare import feeds, session
from tests.kit.data import floats, ints, rng
from tests.kit.graphs import evaluate, export, trace


def real(*shape, low=-2.0, high=2.0, seed=0):
    return floats(*shape, low=low, high=high, dtype="float64", seed=seed)


def distinct(*shape):
    """In float32, which some kernels need, with values that a step does not bring past each other."""
    return (rng(shape).permutation(np.prod(shape)).reshape(shape) / 16 - 2).astype("float32")


A, B, ROW, COLUMN = real(3, 4), real(3, 4, seed=1), real(4, seed=2), real(3, 1, seed=3)
SMALL, POSITIVE, CUBE = real(3, 4, low=-0.9, high=0.9), real(3, 4, low=1.1, high=3), real(2, 3, 4)
IMAGE, REPEATS = distinct(2, 4, 7, 6), ints(3, 4, high=3)
WITH_ZEROS = A * [[1, 1, 1, 1], [1, 0, 1, 1], [0, 1, 0, 1]]
CHANNELS = [real(3, seed=seed) for seed in range(3)]


def looped(x, w):
    def turn(index, state, count):
        return t.Step([op.Tanh(state * w + x[index]), count + 1], [state * state], count < 1)

    state, _, squares = t.loop(turn, [w, 0], trips=x.shape[0])
    return state + squares.sum(0)


def grown(x):
    """The carried tensor gets longer with each turn."""
    return t.loop(lambda i, line: t.Step([t.concat([op.Sin(line), x[i]])]), [x[0]], trips=x.shape[0])[0]


def listed(x):
    """Each turn reads the sequence that it appends to."""

    def turn(index, items):
        return t.Step([op.SequenceInsert(items, op.Tanh(op.SequenceAt(items, -1) * x[index]))])

    return op.ConcatFromSequence(t.loop(turn, [op.SequenceConstruct(x[0])], trips=3)[0], axis=0, new_axis=1)


def edited(x, y):
    items = op.SequenceInsert(op.SplitToSequence(x, [1, 3], axis=1), y, -1)
    return op.ConcatFromSequence(op.SequenceMap(op.SequenceErase(items, 0), body=op.Sin), axis=1)


def scanned(x, w):
    return op.Scan(
        w, x, body=lambda h, row: (op.Tanh(h * row), h), num_scan_inputs=1, scan_input_directions=[1]
    )[1]


def small(*shape, seed=0):
    return floats(*shape, low=-1, high=1, seed=seed)


def between_pixels(*shape):
    """Shifts that a step does not bring to a whole number, where interpolation has a kink."""
    return (ints(*shape, low=-3, high=3) + floats(*shape, low=0.2, high=0.3)).astype("float32")


def attend(q, k):
    return op.Attention(q, k, k * 2, is_causal=1)


def case(name, *arrays, constants=(), **attrs):
    return name, lambda *xs: op.call(name, *xs, *constants, **attrs), arrays


UNARY = """Abs Asinh Atan Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg
    Relu Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tanh ThresholdedRelu Softmax LogSoftmax Trilu
    Transpose LpNormalization Dropout"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
WINDOWS = [
    {},
    {"strides": [2, 3], "pads": [1, 0, 2, 1]},
    {"dilations": [2, 1], "strides": [1, 2]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [3, 1]},
]
RESIZES = [
    {"mode": "nearest"},
    {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "exclude_outside": 1},
]
CROP = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
HAS_KEYS = np.array([[True], [False], [True]])
BOXES = np.float32([[0.6, 1.2, 4.7, 6.1], [-2, -3, 3.2, 9], [2.2, 2.4, 2.6, 2.9]])
ROI_OPTIONS = [
    {},
    {"sampling_ratio": 2, "spatial_scale": 0.5, "coordinate_transformation_mode": "output_half_pixel"},
    {"mode": "max"},
]
CASES = [
    *(case(name, A) for name in UNARY.split()),
    *(case(name, SMALL) for name in "Acos Asin Atanh Tan".split()),
    *(case(name, POSITIVE) for name in "Acosh Log Log1p Reciprocal Sqrt".split()),
    *(case(name, COLUMN, ROW) for name in "Add Div Max Mean Min Mod Mul Sub Sum".split()),
    *(case(f"Reduce{name}", POSITIVE, constants=[[-1]], keepdims=0) for name in REDUCTIONS.split()),
    *(case(f"Reduce{name}", POSITIVE) for name in REDUCTIONS.split()),
    case("ReduceProd", WITH_ZEROS, constants=[[1]]),
    case("Max", A, B, ROW),
    case("Pow", POSITIVE, ROW),
    case("Pow", WITH_ZEROS, constants=[np.array([0, 1, 2, 3])]),
    case("PRelu", A, ROW),
    case("Clip", A, np.array(-0.5), np.array(1.0)),
    case("Cast", IMAGE, to="float64"),
    ("Identity", lambda x: builder.alias(x, t.Tensor) * x, [A]),
    ("Where", lambda a, b: t.where(B > 0, a, b), [COLUMN, ROW]),
    *(
        case("MatMul", real(*a), real(*b, seed=1))
        for a, b in [
            [(3, 4), (4, 2)],
            [(4,), (4,)],
            [(2, 3, 4), (4,)],
            [(4,), (2, 4, 3)],
            [(2, 1, 3, 4), (5, 4, 2)],
        ]
    ),
    case("Gemm", A, B, real(3), transB=1, alpha=0.5, beta=2.0),
    case("Einsum", CUBE, A, equation="bij,kj->bki"),
    case("CumSum", A, constants=[1], exclusive=1),
    case("CumProd", WITH_ZEROS, constants=[1], reverse=1),
    case("Reshape", A, constants=[[2, -1]]),
    case("Flatten", CUBE),
    case("Squeeze", COLUMN, constants=[[1]]),
    case("Unsqueeze", A, constants=[[0, -1]]),
    case("Transpose", CUBE, perm=[1, 2, 0]),
    case("Expand", COLUMN, constants=[[2, 1, 5]]),
    case("Tile", A, constants=[[2, 3]]),
    case("Concat", A, COLUMN, B, axis=-1),
    ("Split", lambda x: op.Split(x, [1, 2, 1], axis=1)[1], [A]),
    ("Slice", lambda x: x[1:, ::-2, -3:3], [CUBE]),
    ("Pad", lambda x, value: op.Pad(x, [1, -1, 0, 2], value), [A, np.array(0.5)]),
    *(case("Pad", A, constants=[[1, 2, 0, 2]], mode=mode) for mode in ("edge", "reflect", "wrap")),
    case("Gather", CUBE, constants=[[[0, -1], [2, 2]]], axis=1),
    case("Gather", A, constants=[-1]),
    case("GatherElements", A, constants=[REPEATS], axis=1),
    case("GatherND", CUBE, constants=[[[1], [1]]], batch_dims=1),
    case("Compress", A, constants=[[True, False, True]], axis=0),
    case("ReverseSequence", A, constants=[[1, 3, 2, 3]]),
    ("TopK", lambda x: op.TopK(x, [2])[0], [A]),
    ("ScatterND", lambda x, row: op.ScatterND(x, [[1]], row[None]), [A, ROW]),
    *(
        (
            "ScatterElements",
            partial(lambda how, x, y: op.ScatterElements(x, REPEATS, y, reduction=how), how),
            xs,
        )
        for how, xs in [("add", [A, B]), ("max", [A, B]), ("mean", [A, B]), ("mul", [B, WITH_ZEROS])]
    ),
    case("DepthToSpace", IMAGE, blocksize=2),
    *(case("Conv", IMAGE, distinct(6, 2, 3, 2), distinct(6), group=2, **window) for window in WINDOWS),
    case("Conv", distinct(2, 3, 9), distinct(2, 3, 4), strides=[2]),
    case("Conv", distinct(1, 2, 4, 4, 3), distinct(2, 1, 2, 3, 2), group=2),
    *(
        case("ConvTranspose", IMAGE, distinct(4, 3, 3, 2), distinct(6), group=2, **window)
        for window in WINDOWS
    ),
    case(
        "ConvTranspose", IMAGE, distinct(4, 1, 3, 3), strides=[2, 2], output_padding=[1, 0], pads=[1, 1, 0, 1]
    ),
    case("ConvTranspose", IMAGE, distinct(4, 1, 3, 3), strides=[2, 2], output_shape=[14, 11]),
    *(
        case(name, IMAGE, kernel_shape=[3, 2], **window)
        for window in WINDOWS
        for name in ("MaxPool", "AveragePool")
    ),
    case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    (
        "MaxUnpool",
        lambda x: op.MaxUnpool(*op.MaxPool(x, kernel_shape=[2, 2], outputs=2), kernel_shape=[2, 2]),
        [IMAGE],
    ),
    case("LpPool", IMAGE, kernel_shape=[2, 2]),
    *(case(name, IMAGE) for name in ("GlobalAveragePool", "GlobalMaxPool")),
    *(case("Resize", IMAGE, constants=[None, None, [2, 4, 4, 13]], **options) for options in RESIZES),
    *(case("Resize", IMAGE, constants=[None, [1.7, 0.6]], axes=[2, 3], **options) for options in RESIZES),
    case("Resize", IMAGE, constants=[[0.1, -0.2, 0.8, 0.9], None, [5, 5]], axes=[2, 3], **CROP),
    case(
        "Resize", IMAGE, constants=[None, None, [5, 9]], axes=[2, 3], keep_aspect_ratio_policy="not_smaller"
    ),
    ("Softmax", lambda x: t.where(HAS_KEYS, op.Softmax(x + np.where(HAS_KEYS, 0, -np.inf)), 0), [A]),
    case("BatchNormalization", CUBE, *CHANNELS, real(3, low=0.5)),
    case("InstanceNormalization", CUBE, *CHANNELS[:2]),
    case("LayerNormalization", CUBE, ROW, ROW / 2),
    case("RMSNormalization", CUBE, ROW),
    case("SoftmaxCrossEntropyLoss", A, constants=[[0, 3, 1]]),
    ("Attention", attend, [floats(1, 2, 3, 4, low=-1, high=1), floats(1, 2, 3, 4, low=-1, high=1, seed=1)]),
    ("LSTM", lambda *xs: op.LSTM(*xs, hidden_size=2)[0], [CUBE, real(1, 8, 4), real(1, 8, 2)]),
    *(
        ("If", lambda x, y: t.cond(x.sum() > 0, lambda: [x * y], lambda: [op.Exp(x)])[0], [x, B])
        for x in (A, -A)
    ),
    ("Loop", looped, [A, ROW]),
    ("Loop", grown, [A]),
    *((name, listed, [A]) for name in ("SequenceConstruct", "SequenceAt")),
    *((name, edited, [A, COLUMN]) for name in ("SequenceInsert", "SequenceErase")),
    ("SplitToSequence", lambda x: op.SequenceAt(op.SplitToSequence(x, keepdims=0), 1), [A]),
    ("ConcatFromSequence", edited, [A, B]),
    *(
        (name, lambda x: op.OptionalGetElement(op.Optional(x)) * x, [A])
        for name in ("Optional", "OptionalGetElement")
    ),
    ("Scan", scanned, [A, ROW]),
    case("Det", real(2, 3, 3)),
    case("Det", np.float64([[1, 2, 3], [2, 4, 6], [0, 1, 5]])),
    *(
        case("DFT", real(2, 6, parts), constants=[length], inverse=inverse, onesided=onesided)
        for parts, inverse, onesided in [(1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
        for length in (None, 11, *[5] * (not (inverse and onesided)))
    ),
    ("STFT", lambda x, window: op.STFT(x, 3, window), [real(2, 12, 1), ROW]),
    *(
        case(
            "GridSample",
            IMAGE[:, :2, :2, :2],
            between_pixels(2, 3, 2, 2),
            mode=mode,
            padding_mode=padding,
            align_corners=align,
        )
        for mode, align in [("nearest", 1), ("linear", 0), ("linear", 1), ("cubic", 0)]
        for padding in ("zeros", "border", "reflection")
    ),
    case("GridSample", small(1, 2, 2, 3, 2), floats(1, 2, 1, 2, 3, low=0.1, high=0.4)),
    *(
        case("RoiAlign", IMAGE, constants=[BOXES, [1, 0, 1]], output_height=2, output_width=3, **options)
        for options in ROI_OPTIONS
    ),
    case("MaxRoiPool", IMAGE, constants=[np.c_[np.float32([1, 0, 1]), BOXES]], pooled_shape=[2, 3]),
    case(
        "DeformConv",
        *(IMAGE, small(4, 2, 2, 2), between_pixels(2, 16, 4, 4), small(4), small(2, 8, 4, 4)),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 0],
    ),
    case("TensorScatter", small(2, 5, 3), small(2, 2, 3), constants=[[4, 1]], mode="circular"),
    case("AffineGrid", real(2, 2, 3), constants=[[2, 1, 3, 4]]),
    case("Col2Im", real(1, 4, 6), constants=[[3, 4], [2, 2]]),
    case("CenterCropPad", A, constants=[[2, 6]]),
    case("LogCumSumExp", A, axis=1),
    *(case(name, A, B) for name in ("GeGLU", "SwiGLU")),
    case("GroupNormalization", real(2, 4, 3), ROW, ROW / 2, num_groups=2, stash_type=11),
    case("LRN", small(1, 4, 2, 2), size=3),
    case("MeanVarianceNormalization", real(2, 2, 3, 2)),
    case("NegativeLogLikelihoodLoss", A, constants=[[0, 3, 1]]),
    case("RotaryEmbedding", small(1, 2, 3, 4), small(1, 3, 2), small(1, 3, 2, seed=1)),
    (
        "CausalConvWithState",
        lambda x: op.CausalConvWithState(x.reshape(2, 3, 5), small(3, 1, 2))[0],
        [small(2, 3, 5)],
    ),
    ("GRU", lambda *xs: op.GRU(*xs, hidden_size=2)[0], [CUBE, real(1, 6, 4), real(1, 6, 2)]),
]


@pytest.mark.filterwarnings("ignore:the opset is")
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("name", "function", "arrays"), CASES, ids=[name for name, *_ in CASES])
def test_against_finite_differences(name, function, arrays, dynamic):
    """Along random directions, for a random weighting of the result."""
    forward = session(export(trace(function, *arrays)))

    def value(*xs):
        return forward.run(None, feeds(forward, xs))[0]

    y = value(*arrays)
    weights = floats(*y.shape, dtype=y.dtype, seed=9)
    spy = {name: mock.Mock(wraps=RULES[name])} if name in RULES else {}
    with mock.patch.dict(RULES, spy):
        found = evaluate(
            lambda g, *xs: [*gradients([function(*xs)], [g], xs), g], weights, *arrays, dynamic=dynamic
        )
    assert all(rule.called for rule in spy.values())

    step, tolerance = (1e-6, 1e-6) if arrays[0].dtype == "float64" else (2**-6, 2e-3)
    for index, (x, gradient) in enumerate(zip(arrays, found, strict=False)):
        assert (gradient.dtype, gradient.shape) == (x.dtype, x.shape)
        for seed in range(3):
            direction = floats(*x.shape, low=-1, high=1, dtype=x.dtype, seed=seed + 20)
            ahead, behind = (
                value(*arrays[:index], x + sign * step * direction, *arrays[index + 1 :]) for sign in (1, -1)
            )
            measured = np.sum((ahead.astype("float64") - behind) * weights) / (2 * step)
            scale = float(np.linalg.norm(gradient)) + 1e-3
            assert np.sum(gradient * direction, dtype="float64") == pytest.approx(
                measured, abs=tolerance * scale
            )


def test_the_table_has_every_rule():
    assert set(RULES) <= {name for name, *_ in CASES}
