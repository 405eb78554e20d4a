"""Each pass leaves the nodes that it should, and the same values."""

import math

import pytest

from onnxport import tensor as t
from onnxport.ops.blocks import batch_to_space, space_to_batch
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.pool import average_pool, max_pool
from onnxport.ops.resize import resize
from onnxport.tensor import op
from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.graphs import export, optimised, trace
from tests.kit.graphs import weights as w


def nhwc_conv(x, channels, size=3, **options):
    return conv(
        x, w(channels, int(x.shape[-1]), size, size), channels_last=True, **{"padding": "SAME"} | options
    )


def batch_norm(x):
    count = int(x.shape[1])
    return op.BatchNormalization(x, w(count), w(count, seed=1), w(count, seed=2), abs(w(count, seed=3)) + 0.5)


def squeeze_excite(x):
    x = op.Relu(nhwc_conv(x, 8) + w(8))
    gate = nhwc_conv(op.Relu(nhwc_conv(x.mean((1, 2)).reshape(-1, 1, 1, 8), 2, 1)), 8, 1)
    return nhwc_conv(x * op.Sigmoid(gate), 4).mean((1, 2))


def mixed_layout(x):
    x = nhwc_conv(x, 4)
    wide = t.concat([x, op.PRelu(x, w(4)), t.pad(x[..., 1:], [(0, 0), (0, 0), (0, 0), (1, 1)])], -1)
    return nhwc_conv(resize(wide - wide.max(-1, keepdims=True), [12, 12], channels_last=True), 2)


def dilated(x):
    phases = space_to_batch(x, [2, 2], t.constant([[2, 2], [2, 2]]))
    return batch_to_space(nhwc_conv(phases, 4, padding="VALID"), [2, 2], t.constant([[0, 0], [0, 1]]))


def conv1d(x):
    return op.Relu(nhwc_conv(x.unsqueeze(1), 4).squeeze(1) + w(4))


def keras_layer_norm(x):
    mean = x.mean(-1, keepdims=True)
    inverse = op.Reciprocal(op.Sqrt(((x - mean) * (x - mean)).mean(-1, keepdims=True) + 1e-3)) * w(4)
    return x * inverse + (-mean * inverse + w(4, seed=1))


def shifted_layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    drift = centred.mean(-1, keepdims=True)
    variance = op.Max((centred * centred).mean(-1, keepdims=True) - drift * drift, 0)
    return centred * (op.Reciprocal(op.Sqrt(variance + 1e-12)) * w(4)) + w(4, seed=1)


def moments_layer_norm(x):
    mean = x.mean(-1, keepdims=True)
    return (x - mean) / op.Sqrt(op.Relu((x**2).mean(-1, keepdims=True) - mean**2) + 1e-3)


def plain_layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / op.Sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * w(4) + w(4, seed=1)


def padded(x):
    return t.pad(x, [(0, 0), (0, 0), (1, 0), (0, 1)])


def tanh_gelu(x):
    return 0.5 * x * (1 + op.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


PATTERNS = {
    "batch norm": (lambda x: batch_norm(conv(x, w(4, 6, 3, 3))) * 2 - w(4, 1, 1), "Conv"),
    "grouped transpose": (lambda x: batch_norm(conv_transpose(x, w(6, 2, 2, 2), groups=3)), "ConvTranspose"),
    "input scale": (lambda x: conv((x - 2) / 3, w(4, 3, 3, 3), groups=2), "Conv"),
    "input scale, padded": (lambda x: conv(x * 3 + 2, w(4, 6, 3, 3), padding="SAME"), "Add Conv"),
    "scale and shift": (lambda x: x * w(6, 1, 1) + w(6, 1, 1, seed=1), "BatchNormalization"),
    "before a step": (lambda x: op.Floor(x * w(6, 1, 1) + 0.5), "Mul Add Floor"),
    "shared result": (lambda x: (y := conv(x, w(4, 6, 1, 1))) * (y + 1), "Conv Add Mul"),
    "dense": (lambda x: (x.flatten(1) @ w(144, 5) + w(5)) * 3, "Flatten Gemm"),
    "heads": (
        lambda x: (op.Einsum(x[0], w(4, 2, 3), equation="abc,cde->abde") + w(2, 3)) * 0.3,
        "Gather MatMul Add Reshape",
    ),
    "pad": (lambda x: conv(padded(x), w(4, 6, 3, 3)), "Conv"),
    "pad, average": (lambda x: average_pool(padded(x), [2, 2]), "AveragePool"),
    "pad, max": (lambda x: max_pool(padded(op.Relu(x)), [2, 2]), "Relu MaxPool"),
    "pad, max of negatives": (lambda x: max_pool(padded(x), [2, 2]), "Pad MaxPool"),
    "relu6": (lambda x: op.Min(op.Max(x, 0), 6), "Clip"),
    "leaky": (lambda x: op.Max(x * 0.1, x), "LeakyRelu"),
    "prelu": (lambda x: op.Relu(x) + -w(4) * op.Relu(-x), "PRelu"),
    "hard sigmoid": (lambda x: op.Clip(x + 3, 0, 6) * (1 / 6), "HardSigmoid"),
    "hard swish": (lambda x: x * op.Clip(x + 3, 0, 6) / 6, "HardSwish"),
    "hard swish, gated": (lambda x: x * (op.Clip(x + 3, 0, 6) / 6), "HardSwish"),
    "not hard swish": (lambda x: x * op.Clip(x + 2, 0, 6) / 6, "Add Clip Mul Div"),
    "gelu": (lambda x: x * (1 + op.Erf(x / math.sqrt(2))) * 0.5, "Gelu"),
    "gelu from erfc": (lambda x: 0.5 * x * (1 - op.Erf(-x * math.sqrt(0.5))), "Gelu"),
    "tanh gelu": (tanh_gelu, "Gelu"),
    "layer norm": (plain_layer_norm, "LayerNormalization"),
    "keras layer norm": (keras_layer_norm, "LayerNormalization"),
    "shifted layer norm": (shifted_layer_norm, "LayerNormalization"),
    "layer norm from moments": (moments_layer_norm, "LayerNormalization"),
    "tensordot": (lambda x: (x.reshape(-1, 4) @ w(4, 5)).reshape(2, 6, 6, 5) + w(5), "MatMul Add"),
    "reshapes": (lambda x: x.reshape(2, 1, 144).squeeze(1).unsqueeze([2, 3]), "Reshape"),
    "conv1d": (
        lambda x: conv1d(conv1d(x[0])),
        "Gather Unsqueeze Transpose Conv Relu Conv Relu Squeeze Transpose",
    ),
    "dilation": (dilated, "Transpose Conv Transpose"),
    "two convs": (lambda x: conv(conv(x, w(8, 6, 3, 3), w(8)), w(3, 8, 1, 1), w(3)), "Conv Conv"),
    "projected shortcut": (
        lambda x: (
            conv(y := op.Relu(conv(x, w(16, 6, 3, 3))), w(32, 16, 1, 1), w(32))
            + conv(op.Tanh(y), w(32, 16, 1, 1, seed=1), w(32, seed=1))
        ),
        "Conv Relu Tanh Concat Conv",
    ),
    "shift before padding": (
        lambda x: conv(op.HardSwish(conv(x, w(4, 6, 1, 1))) * 1.5 + 0.25, w(4, 1, 3, 3), padding="SAME"),
        "Conv HardSwish BatchNormalization Conv",
    ),
    "gated residual": (lambda x: x + x * x.mean((2, 3), keepdims=True), "GlobalAveragePool Mul Add"),
    "flatten, dense": (lambda x: nhwc_conv(x, 3).flatten(1) @ w(108, 5), "Transpose Conv Flatten MatMul"),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_pattern(name):
    function, expected = PATTERNS[name]
    assert [node.op_type for node in optimised(function, floats(2, 6, 6, 4)).graph.node] == expected.split()


@pytest.mark.parametrize(("function", "transposes"), [(squeeze_excite, 1), (mixed_layout, 2)])
def test_transposes_stay_at_the_edges(function, transposes):
    assert op_counts(optimised(function, floats(2, 6, 6, 4)))["Transpose"] == transposes


def test_equal_weights_are_stored_once():
    model = optimised(lambda x: op.Relu(x @ w(70, 70)) @ w(70, 70) @ w(70, 70, seed=1), floats(2, 70))
    assert len(model.graph.initializer) == 2


def test_what_a_loop_or_branch_computes_in_vain_is_dropped():
    def build(x):
        y, _ = t.cond(x.sum() > 0, lambda: [x + 1, op.Sin(x)], lambda: [x - 1, op.Cos(x)])
        return t.while_loop(lambda i, a, b: i < 3, lambda i, a, b: [i + 1, a * y, op.Tanh(b) + a], [0, x, x])[
            1
        ]

    assert set(op_counts(optimised(build, floats(3)))).isdisjoint({"Sin", "Cos", "Tanh"})


def test_a_value_that_is_read_for_its_batch_size_is_still_fused_and_computed_once():
    def build(x):
        y = conv(x, w(4, 6, 1, 1))
        return batch_norm(y), t.arange(y.shape[0]), t.full([op.Relu(x).shape[0], 2], 1.0)

    counts = op_counts(export(trace(build, floats(2, 6, 6, 4), dims=[[None, 6, None, None]]), optimize=True))
    assert [counts[name] for name in ("Conv", "BatchNormalization", "Shape", "Relu")] == [1, 0, 1, 0]


def test_a_transpose_that_moves_no_element_is_a_reshape():
    assert op_counts(optimised(lambda x: x.transpose(0, 3, 1, 2), floats(2, 4, 5, 1))) == {"Reshape": 1}
