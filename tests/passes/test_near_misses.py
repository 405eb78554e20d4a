"""Each rewrite fires on its pattern, and not once one condition is broken. The values stay either way.

A case is a function whose defaults make the pattern, and the keywords that break it, one at a time.
"""

# ruff: noqa: B008  # the defaults are constants

import math
from functools import partial

import numpy as np
import pytest

from onnxport import tensor as t
from onnxport.ops.blocks import batch_to_space, space_to_batch
from onnxport.ops.conv import conv
from onnxport.tensor import op
from tests.kit.compare import op_counts
from tests.kit.data import floats, ints
from tests.kit.graphs import weights as w
from tests.passes.kit import AWKWARD, assert_unchanged

IMAGE = floats(2, 4, 6, 6)
CASES = []


def case(*misses, hits=(), gone="", made="", inputs=(IMAGE,), **options):
    """The rewrite has fired if the operators `gone` are absent, or the operator `made` is there."""

    def register(function):
        for fires, variants in ((True, [{}, *hits]), (False, misses)):
            for keywords in variants:
                name = "-".join([function.__name__, "hit" if fires else "miss", *keywords])
                CASES.append(
                    pytest.param(partial(function, **keywords), fires, gone, made, inputs, options, id=name)
                )
        return function

    return register


def padded(x, widths=(0, 0, 1, 0, 0, 0, 0, 1), fill=None, mode="constant", axes=None):
    return op.Pad(x, list(widths), fill, axes, mode=mode)


BAD_PADS = [
    {"pad": {"mode": "edge"}},
    {"pad": {"fill": 1.0}},
    {"pad": {"widths": (1, 0, 1, 0, 0, 0, 0, 1)}},
    {"pad": {"widths": (0, 0, -1, 0, 0, 0, 0, 1)}},
    {"pad": {"widths": (1, 0, 0, 1), "axes": [3, 2]}},
]
GOOD_WINDOWS = [
    {"auto_pad": "VALID"},
    {"auto_pad": "SAME_UPPER"},
    {"auto_pad": "SAME_LOWER"},
    {"strides": [2, 3]},
]


@case(*BAD_PADS, hits=[*GOOD_WINDOWS, {"dilations": [2, 1]}, {"pads": [1, 2, 0, 1]}], gone="Pad")
def pad_conv(x, pad=(), **attrs):
    return op.Conv(padded(x, **dict(pad)), w(3, 4, 2, 3), **attrs)


@case({"strides": [2, 2]}, gone="Pad", dims=[[2, 4, None, None]])
def pad_same_conv_of_any_size(x, **attrs):
    return op.Conv(padded(x), w(3, 4, 3, 3), auto_pad="SAME_UPPER", **attrs)


BAD_POOLS = [{"ceil_mode": 1, "strides": [3, 3]}, {"dilations": [2, 2]}, {"pads": [2, 0, 0, 0]}]


@case(
    *BAD_PADS,
    *BAD_POOLS,
    {"pads": [1, 1, 1, 1]},
    hits=[{"auto_pad": "VALID"}, {"auto_pad": "SAME_LOWER", "count_include_pad": 1}],
    gone="Pad",
)
def pad_average_pool(x, pad=(), **attrs):
    return op.AveragePool(padded(x, **dict(pad)), kernel_shape=[3, 3], **attrs)


@case(
    *BAD_PADS,
    *BAD_POOLS,
    {"before": op.Tanh},
    {"before": lambda x: op.Clip(x, 0.0, -1.0)},
    hits=[*GOOD_WINDOWS, {"before": op.Tanh, "pad": {"fill": -np.inf}}],
    gone="Pad",
    awkward=AWKWARD[1:],  # whether onnxruntime's MaxPool sees a NaN depends on its place in the window
)
def pad_max_pool(x, pad=(), before=op.Relu, **attrs):
    return op.MaxPool(padded(before(x), **dict(pad)), kernel_shape=[3, 3], **attrs)


@case(
    {"index": np.s_[:, :, 2:]},
    {"index": np.s_[:, 1:]},
    {"index": np.s_[:, :, ::2]},
    {"strides": [2, 2]},
    {"shared": True},
    hits=[{"pads": None, "auto_pad": "SAME_UPPER"}, {"dilations": [2, 2]}],
    gone="Slice",
)
def conv_crop(x, index=np.s_[:, :, 1:, :-1], shared=False, pads=(1, 1, 1, 1), **attrs):
    y = op.Conv(x, w(3, 4, 3, 3), pads=pads, **attrs)
    return [y[index], y] if shared else y[index]


@case(
    {"axes": (1, 2)},
    {"axes": (3,)},
    {"shape": (2, 4, 2, 3, 3, 2), "axes": (2, 3, 4, 5)},
    {"dtype": "d"},
    hits=[{"axes": (-1, 2)}, {"shape": (2, 4, 2, 3, 6), "axes": (2, 3, 4)}],
    made="GlobalAveragePool",
)
def mean(x, axes=(2, 3), shape=IMAGE.shape, dtype="f"):
    return x.reshape(shape).astype(dtype).mean(axes)


@case({"before": op.Relu}, made="GlobalAveragePool", dims=[[None, 4, None, None]])
def mean_of_any_size(x, before=lambda x: op.Relu(op.Conv(x, w(3, 4, 3, 3)))):
    return before(x).mean((2, 3))


@case({"kernel_shape": [6, 5]}, {"pads": [0, 0, 1, 0]}, {"auto_pad": "SAME_UPPER"}, made="GlobalAveragePool")
def whole_window(x, kernel_shape=(6, 6), **attrs):
    return op.AveragePool(x, kernel_shape=kernel_shape, **attrs)


@case({"padding": "SAME"}, {"strides": 2}, {"back": [4, 1]}, gone="Reshape")
def dilation(x, back=(2, 2), padding="VALID", strides=1):
    none = t.constant([[0, 0], [0, 0]])
    y = conv(
        space_to_batch(x, [2, 2], none), w(3, 6, 2, 2), padding=padding, strides=strides, channels_last=True
    )
    return batch_to_space(y, list(back), none)


@case(
    {"scale": w(6)},
    {"scale": np.float32(np.inf)},
    {"scale": np.float32(1e30)},
    {"scale": w(3, 1, 1, 1, 1)},
    {"shared": True},
    {"dtype": "e"},
    {"kernel": np.ones((3, 4, 1, 1), "f"), "after": op.Floor},
    {"kernel": np.ones((3, 4, 1, 1), "f"), "bias": np.full(3, -1e3, "f")},
    hits=[{"after": op.Floor}, {"scale": np.float32(0)}, {"bias": w(3)}],
    gone="Mul",
)
def conv_scale(
    x, scale=w(3, 1, 1), kernel=w(3, 4, 1, 1), bias=None, shared=False, dtype="f", after=op.Identity
):
    y = op.Conv(x.astype(dtype), t.as_tensor(kernel).astype(dtype), bias)
    scaled = after(y * t.as_tensor(scale).astype(dtype))
    return [scaled, y] if shared else scaled


@case(
    {"scale": w(6)},
    {"scale": np.float32(0)},
    {"offset": 1e3},
    {"shared": True},
    {"auto_pad": "SAME_LOWER"},
    {"pads": [1, 0, 0, 0]},
    hits=[{"auto_pad": "VALID"}, {"dilations": [2, 2]}, {"scale": 0.3, "pads": [1, 0, 0, 0]}],
    gone="Mul BatchNormalization",
)
def scale_conv(x, scale=w(4, 1, 1), offset=0.5, shared=False, **attrs):
    scaled = x * scale + offset
    y = op.Conv(scaled, w(4, 2, 2, 2) / 8, group=2, **attrs)
    return [y, scaled] if shared else y


@case({"beta": 2.0}, {"scale": w(8, 1)}, hits=[{"alpha": 0.5}, {"transB": 1}], gone="Mul")
def gemm_scale(x, scale=w(36), **attrs):
    return op.Gemm(x.reshape(8, 36), w(36, 36), w(36), **attrs) * scale


@case(
    {"first": 1e3},
    {"after": op.Round},
    {"after": op.Log},
    {"after": lambda y: y.astype("f2").transpose(0, 1, 3, 2)[0] > 0},
    made="BatchNormalization",
)
def chain(x, first=0.5, after=op.Identity):
    return after((x + first) * w(4, 1, 1))


@case({"high": np.nan}, {"high": -1.0}, {"high": w(6)}, hits=[{"high": np.inf}], gone="Min")
def bounds(x, high=6.0):
    return op.Min(op.Relu(x), high)


@case({"slope": 1.5}, {"slope": -0.1}, {"slope": 0.0}, {"slope": abs(w(6))}, made="LeakyRelu")
def leaky_relu(x, slope=0.1):
    return op.Max(x, x * slope)


@case({"negated": abs}, {"weight": 2.0}, {"slope": w(3, 1, 1, 1, 1)}, made="PRelu")
def prelu(x, negated=op.Neg, weight=1.0, slope=w(6)):
    return op.Relu(x) * weight - slope * op.Relu(negated(x))


@case(
    {"low": -1.0}, {"divisor": 5.0}, {"after": op.Floor}, {"after": lambda y: 1 / (y - 1)}, made="HardSigmoid"
)
def hard_sigmoid(x, low=0.0, divisor=6.0, after=op.Identity):
    return after(op.Clip(x * 2 + 3, low, 6.0) / divisor)


@case(
    {"shifted": lambda x: x + 2},
    {"shifted": lambda x: x + 2**23 - (2**23 - 3)},
    {"shifted": lambda x: 2 * x - x + 3},
    {"gated": lambda x: x * x / x},
    {"gated": op.Tanh},
    made="HardSwish",
)
def hard_swish(x, shifted=lambda x: x + 3, gated=op.Identity):
    return gated(x) * op.Clip(shifted(x), 0.0, 6.0) / 6


@case({"one": 2.0}, {"root": 1.4}, {"half": 0.0}, {"root": np.full(6, 2**0.5, "f")}, made="Gelu")
def gelu(x, one=1.0, root=2**0.5, half=0.5):
    return half * x * (one + op.Erf(x / root))


@case({"axis": 2}, {"power": 4}, {"epsilon": abs(w(6))}, {"after": op.Round}, made="LayerNormalization")
def layer_norm(x, axis=-1, power=2, gamma=w(6), epsilon=1e-3, after=op.Identity):
    centred = x - x.mean(axis, keepdims=True)
    return after(centred / op.Sqrt((centred**power).mean(axis, keepdims=True) + epsilon) * gamma)


@case(
    {"axis": 2},
    {"scale": -1.0},
    {"scale": w(6)},
    {"bias": w(6)},
    {"bias": w(2, 1, 1, 6, 6), "axis": 3},
    made="Attention",
    opset=23,
)
def attention(x, axis=-1, scale=6**-0.5, bias=None):
    scores = x @ op.Tanh(x).mT * scale
    return op.Softmax(scores if bias is None else scores + bias, axis=axis) @ op.Sin(x)


@case({"rows": (-1, 12), "back": (2, 4, 3, 5)}, {"back": (4, 2, 6, 5)}, gone="Reshape")
def tensordot(x, rows=(-1, 6), back=(2, 4, 6, 5)):
    return (x.reshape(rows) @ w(rows[1], 5)).reshape(back)


@case(
    {"perm": (1, 0, 2, 3)}, {"width": 72}, {"transA": 1, "width": 144}, hits=[{"transB": 1}], gone="Transpose"
)
def flatten_dense(x, perm=(0, 2, 3, 1), width=144, **attrs):
    shape = (2, 5) if "transA" in attrs else (5, width) if "transB" in attrs else (width, 5)
    return op.Gemm(x.transpose(perm).reshape(-1, width), w(*shape), **attrs)


@case({"size": 3}, {"strides": [6, 6]}, {"outputs": 16}, made="Concat", inputs=[floats(1, 16, 6, 6)])
def side_by_side(x, size=1, outputs=32, **attrs):
    other = op.Conv(
        op.Tanh(x), w(outputs, 16, size, size), auto_pad="SAME_UPPER" if size > 1 else None, **attrs
    )
    return op.Conv(x, w(outputs, 16, 1, 1, seed=1), w(outputs)) + other


@case({"pads": [1, 1, 0, 0]}, {"size": 2}, {"shared": True}, made="AveragePool")
def late_stride(x, size=1, shared=False, **attrs):
    y = op.Relu(x + op.Conv(x, w(4, 4, 3, 3), auto_pad="SAME_LOWER"))
    z = op.Conv(y, w(3, 4, size, size), strides=[2, 2], **attrs)
    return [z, y] if shared else z


@case(
    {"dilations": [2, 2]},
    {"group": 2},
    {"outputs": 32},
    hits=[{"auto_pad": "VALID"}, {"auto_pad": "SAME_LOWER"}],
    made="If",
    inputs=[floats(1, 8, 48, 48)],
)
def thin_conv(x, outputs=2, group=1, **attrs):
    return op.Conv(x, w(outputs, 8 // group, 5, 5) / 4, group=group, **attrs)


def codes(*shape, dtype="int8"):
    return t.constant(ints(*shape, low=0, high=60, dtype=dtype))


@case(
    {"scales": (1,)},
    {"scales": (4,), "axis": 1},
    {"table": (8,), "scales": (2,), "block_size": 4},
    {"scales": (8, 2), "axis": 1, "block_size": 2},
    {"picked": 1},
    hits=[{"axis": -2}, {"table": (8,)}],
    gone="DequantizeLinear",
    inputs=[np.array([[3, 0], [-1, 2]])],
)
def embedding(indices, table=(8, 4), scales=(8,), picked=0, axis=0, **attrs):
    rows = op.DequantizeLinear(codes(*table), abs(w(*scales)), codes(*scales), axis=axis, **attrs)
    return op.Gather(rows, indices, axis=picked)


def requantized(x, scale=0.125, zero_point=np.int8(3)):
    return op.DequantizeLinear(
        op.QuantizeLinear(x, np.float32(scale), zero_point), np.float32(scale), zero_point
    )


@case({"bias_scale": 0.5}, {"bias_scale": np.arange(1, 6, dtype="f") / 512}, made="Gemm", awkward=AWKWARD[1:])
def integer_dense(x, bias_scale=1 / 512):
    weights = op.DequantizeLinear(codes(6, 5), np.float32(1 / 64), np.int8(0))
    bias = op.DequantizeLinear(codes(5, dtype="int32"), np.float32(bias_scale), axis=0)
    return requantized(requantized(x) @ weights + bias, 1 / 3)


@case({"bias_scale": 0.5}, gone="Sub", awkward=AWKWARD[1:])
def integer_conv(x, bias_scale=1 / 512):
    kernel = op.DequantizeLinear(codes(5, 4, 1, 1), np.float32(1 / 64), np.int8(0))
    bias = op.DequantizeLinear(codes(5, dtype="int32"), np.float32(bias_scale), axis=0)
    return requantized(op.Conv(requantized(x), kernel, bias), 1 / 3)


@case({"low": w(1).reshape(()) * np.nan}, hits=[{"low": -np.inf}], gone="Clip Max", awkward=AWKWARD[1:])
def clip_then_quantize(x, low=-100.0):
    return op.QuantizeLinear(op.Clip(x, low, 100.0).reshape(2, -1), np.float32(0.125), np.uint8(128))


@case(
    {"slopes": w(16)},
    {"slopes": np.full((8, 1, 1), np.inf, "f")},
    {"size": 8},
    {"after": op.Floor},
    hits=[{"slopes": np.zeros((1, 8, 1, 1), "f")}],
    gone="PRelu",
    inputs=[floats(2, 4, 16, 16)],
)
def prelu_of_an_image(x, slopes=w(8, 1, 1) * 4, size=16, after=op.Neg):
    return after(op.PRelu(op.Conv(x[..., :size], np.ones((8, 1, 1, 1), "f"), group=4), slopes))


@case(
    {"test": lambda x: x > 1},
    {"test": lambda x: -x > 0},
    {"slopes": np.float32(np.inf)},
    {"slopes": w(3, 1, 1, 1, 1)},
    hits=[{"test": lambda x: x >= 0}, {"slopes": np.float32(-1.5)}],
    gone="Where",
)
def chosen_slope(x, test=lambda x: x > 0, slopes=w(4, 1, 1)):
    return op.Where(test(x), x, x * slopes)


@pytest.mark.parametrize(("function", "fires", "gone", "made", "inputs", "options"), CASES)
def test_rewrite(function, fires, gone, made, inputs, options):
    counts = op_counts(assert_unchanged(function, *inputs, **options))
    assert (counts[made] > 0 if made else not any(counts[name] for name in gone.split())) == fires, counts


MAGIC = 1.5 * 2**23
WHOLE = np.arange(-3, 45, dtype="f").reshape(1, 1, 6, 8)
ONES = np.ones((1, 1, 7, 7), "f")


def in_a_loop(x):
    def turn(_, y):
        return t.Step([op.Clip(op.Floor(y) * 41 + x, 0.0, 41.0) / 41])

    return t.loop(turn, [x * 0], trips=2)[0] + 0.5


TRUE_ONLY_OF_REAL_NUMBERS = {
    "rounding by adding": (lambda x: x + MAGIC - MAGIC, IMAGE),
    "rounding to eighths": (lambda x: (x * 8 + MAGIC - MAGIC) / 8, IMAGE),
    "rounding at a small scale": (lambda x: (x * 2**-23 + 1.5 - 1.5) * 2**23, IMAGE),
    "rounding by a bias": (lambda x: op.Conv(x, w(1, 1, 1, 1)) + MAGIC - MAGIC, WHOLE),
    "rounding after a dense layer": (lambda x: x @ np.eye(6, dtype="f") + MAGIC - MAGIC, IMAGE),
    "rounding by two sums": (lambda x: op.Conv(x, w(1, 1, 1, 1)) + MAGIC + -MAGIC, WHOLE),
    "overflow": (lambda x: x * 1e18 * 1e-18, IMAGE * 1e21),
    "underflow": (lambda x: x * 1e-30 * 1e15 * 1e15 * 1e20, IMAGE * 1e-20),
    "the top of a ramp": (lambda x: op.Floor(op.Clip(x, 0.0, 41.0) / 41), WHOLE),
    "a step further on": (lambda x: (op.Clip(x, 0.0, 41.0) / 41).reshape(4, -1).max(1).astype("i"), WHOLE),
    "a step in the next turn": (in_a_loop, np.minimum(WHOLE, 41)),
    "a pole": (lambda x: op.Log(1 - op.Clip(x, 0.0, 41.0) / 41), WHOLE),
    "a ramp far from zero": (lambda x: op.Clip(x - 1e6, 0.0, 7.0) / 7, WHOLE + 1e6),
    "a far offset before a convolution": (lambda x: op.Conv(x - 1e6, w(2, 1, 2, 2)), WHOLE + 1e6),
    "a box mean": (lambda x: op.Conv(x, ONES) / 49 >= 1, ONES),
    "a box mean by a factor": (lambda x: op.Conv(x, ONES) * (1 / 49) >= 1, ONES),
    "a row mean": (lambda x: x @ np.ones((41, 1), "f") / 41 >= 1, np.ones((2, 41), "f")),
    "a row of shares": (lambda x: x / 41 @ np.ones((1, 2), "f") >= 1, np.full((2, 1), 41, "f")),
    "minus zero": (lambda x: 1 / (x + 0), IMAGE),
    "a minimum": (lambda x: op.Min(x, 6.0), IMAGE),
    "a maximum": (lambda x: op.Max(x, -1.0), IMAGE),
    "two convolutions": (lambda x: op.Conv(op.Conv(x, w(8, 4, 3, 3)), w(3, 8, 1, 1)), IMAGE),
    "a closed gate": (lambda x: x + x * op.Relu(-op.Abs(x[..., :1, :1])), IMAGE),
    "int8 weights": (
        lambda x: op.Gemm(x, op.DequantizeLinear(codes(64, 16), np.float32(0.01))),
        floats(3, 64),
    ),
    "a wider type and back": (lambda x: (x * 1e3).astype("e").astype("d").astype("f") / math.pi, IMAGE),
}


@pytest.mark.parametrize("name", TRUE_ONLY_OF_REAL_NUMBERS)
def test_floats_are_not_taken_for_real_numbers(name):
    function, x = TRUE_ONLY_OF_REAL_NUMBERS[name]
    casts_to_integers = name == "a step further on"  # which has no meaning for a NaN
    assert_unchanged(function, x, awkward=AWKWARD[casts_to_integers:])


@pytest.mark.parametrize("shape", [(0, 4, 6, 6), (2, 4, 0, 6)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mean((2, 3)),
        lambda x: op.Relu(x.transpose(0, 2, 3, 1) @ w(4, 3)).transpose(0, 3, 1, 2),
        lambda x: op.Softmax(x @ x.mT / 6**0.5) @ x,
        lambda x: op.Softmax(op.Tanh(x.sum(2, keepdims=True)) @ x.mT) @ x,
        lambda x: op.Einsum(x, x, equation="abcd,abce->abde"),
        layer_norm,
        hard_swish,
    ],
)
def test_a_tensor_may_be_empty(function, shape):
    assert_unchanged(function, floats(*shape), dims=[[None, 4, None, 6]], awkward=[])
