"""The rarer settings and arguments of layers and operations."""

import numpy as np
import pytest

from onnxport import UnsupportedError
from tests.kit.data import bools, floats, ints
from tests.kit.keras import both, check, check_layers, grid, tf

X = floats(2, 3, 4)
EXTENSIONS = "onnxruntime-extensions"


def test_settings_of_operations():
    def build(keras, x):
        ops, gamma = keras.ops, floats(4)
        found = [find(x, 1, keepdims=True) for find in (ops.argmax, ops.argmin)]
        found += [test(x > 0, 1, keepdims=True) for test in (ops.all, ops.any)]
        wide = [
            f(x, dtype="float64") for f in (ops.cumsum, ops.cumprod, ops.prod, ops.ones_like, ops.zeros_like)
        ]
        curves = [f(x, 2.0) for f in (ops.celu, ops.hard_shrink, ops.soft_shrink, ops.squareplus)]
        norms = [
            ops.batch_normalization(x, gamma, abs(gamma), -1, epsilon=0.5),
            ops.layer_normalization(x, axis=[1, 2]),
            ops.layer_normalization(x, gamma, rms_scaling=True),
            ops.moments(x, [1], keepdims=True),
        ]
        moved = [ops.diff(x, axis=1), ops.triu(x, 1), ops.unstack(x, 3, 1), ops.full_like(x, 3, "int32")]
        others = [ops.glu(x[:, :2], 1), ops.sparsemax(x, 1), ops.nan_to_num(x, neginf=-2.0)]
        return found, wide, curves, norms, moved, others

    check(3, build, X, rtol=1e-4, atol=1e-5)


def test_settings_of_resize():
    settings = [{"interpolation": "nearest"}, {"antialias": True}, {"crop_to_aspect_ratio": True}]
    settings += [{"pad_to_aspect_ratio": True, "fill_value": 2.0}, {"data_format": "channels_first"}]
    check(3, lambda keras, x: [keras.ops.image.resize(x, (3, 5), **s) for s in settings], floats(2, 6, 4, 3))


def test_attention_with_a_bias_and_a_mask():
    def build(keras, x, bias, mask):
        return keras.ops.dot_product_attention(x, x, x, bias, mask)

    check(3, build, floats(2, 3, 2, 4), floats(2, 2, 3, 3), bools(2, 2, 3, 3))


def test_settings_of_tensorflows_functions():
    def build(_, x, ids):
        batch = tf.shape(x, tf.int64)[0]
        made = [tf.range(1, batch + 3, dtype=tf.float32), tf.zeros([batch], tf.int32)]
        made += [like(x, tf.int32) for like in (tf.zeros_like, tf.ones_like)]
        return made, tf.math.l2_normalize(x, 1), tf.one_hot(ids, 4, dtype=tf.int32), tf.unstack(x, 3, 1)

    check(2, build, X, ints(2, 3, high=4))


@both
def test_attention_on_inputs(version):
    def build(keras, x, y, mask):
        layers = keras.layers
        masked = {"key_mask": mask} if version == 3 else {}
        return [
            *(kind()([x, y]) for kind in (layers.Attention, layers.AdditiveAttention)),
            layers.MultiHeadAttention(2, 3)(x, y, y, **masked),
        ]

    check(version, build, X, floats(2, 5, 4), bools(2, 5))


@both
def test_given_states(version):
    def build(keras, x, h):
        made = [keras.layers.SimpleRNN(3), keras.layers.RNN(keras.layers.GRUCell(3))]
        return [layer(x, initial_state=[h]) for layer in made]

    check(version, build, X, floats(2, 3))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutional_lstm_with_a_state_and_a_mask(rank):
    def build(keras, x, h, mask):
        layer = getattr(keras.layers, f"ConvLSTM{rank}D")(2, 1, return_sequences=True)
        return layer(x, initial_state=[h, h], mask=mask)

    check(2, build, floats(2, 3, *[2] * rank, 1), floats(2, *[2] * rank, 2), bools(2, 3), edges=False)


def test_settings_of_lookups():
    salted = {"num_oov_indices": 3, "salt": [1, 2]}
    numbers = {"IntegerLookup": [{"vocabulary": [7, 2], "oov_method": "farmhash", **salted}]}
    check_layers(3, numbers, ints(4, 3), warns=EXTENSIONS)
    padded = {"output_mode": "count", "max_tokens": 6, "pad_to_max_tokens": True}
    words = {"StringLookup": [{"vocabulary": ["a", "b"], **one} for one in (salted, padded)]}
    check_layers(3, words, np.array([["b", "zebra"], ["a", "yak"]], object), warns=EXTENSIONS)
    check_layers(3, {"StringLookup": grid(vocabulary=[["a", "b"]], invert=[True])}, ints(4, 3, high=4))


def test_other_implementations_of_locally_connected_are_refused():
    with pytest.raises(UnsupportedError, match="only implementation 1"):
        check_layers(2, {"LocallyConnected1D": grid(filters=[2], kernel_size=[2], implementation=[2])}, X)


def test_operations_alone():
    def build(keras, x):
        ops = keras.ops
        picked = ops.take_along_axis(x, ops.zeros_like(x, "int32"), 2)
        return ops.min(x, 1), ops.broadcast_to(x, (2, 3, 4)), picked, keras.layers.Masking()(x)

    check(3, build, X)
    check(2, lambda _, x: tf.image.resize(x, (2, 3)), floats(2, 3, 4, 1))
