"""Operations as layers: Keras 3's keras.ops, and TensorFlow's functions in Keras 2."""

import functools

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints, special
from tests.kit.keras import both, check, grid, tf
from tests.kit.remote import module

node_layer = module("tf_keras.src.engine.base_layer").TensorFlowOpLayer
X, Y = floats(2, 3, 4), floats(2, 3, 4, seed=1)
UNARY = """
    exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan sinh cosh erf erfc erfinv lgamma floor ceil abs
    negative sign square round tanh sigmoid softplus log_sigmoid
""".split()
UNARY_OF_3 = """
    exp2 log2 log10 arcsin arccos arctan arcsinh arccosh arctanh deg2rad rad2deg isnan isinf isfinite absolute
    trunc copy stop_gradient relu relu6 selu softsign silu hard_sigmoid hard_silu hard_tanh tanh_shrink
    sparse_sigmoid sparse_plus leaky_relu elu gelu celu glu soft_shrink hard_shrink squareplus softmax
    log_softmax sparsemax nan_to_num zeros_like ones_like tril triu ravel
""".split()
UNARY_OF_2 = "asin acos atan asinh acosh atanh is_nan is_inf is_finite l2_normalize".split()
BINARY = """
    add subtract multiply divide divide_no_nan maximum minimum equal not_equal less less_equal greater
    greater_equal
""".split()


def functions(keras, names):
    """Those of keras.ops in Keras 3, and those of tf.math in Keras 2."""
    return [getattr(keras.ops if hasattr(keras, "ops") else tf.math, name) for name in names]


@both
def test_unary(version):
    def build(keras, x):
        made = functions(keras, UNARY + (UNARY_OF_3 if version == 3 else UNARY_OF_2))
        if version == 2:
            made += [
                getattr(tf.nn, name)
                for name in "relu relu6 selu softsign silu leaky_relu elu gelu softmax log_softmax".split()
            ]
            made += [tf.identity, tf.stop_gradient, tf.zeros_like, tf.ones_like]
        else:
            made += [functools.partial(keras.activations.relu, negative_slope=0.1, max_value=2.0)]
        return [function(x) for function in made]

    check(version, build, X, more=[[X / 3]])


@both
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_binary(version, dtype):
    names = BINARY + (
        ["true_divide", "floor_divide", "mod"]
        if version == 3
        else ["truediv", "floordiv", "floormod", "squared_difference"]
    )
    if dtype == "float32":
        names += ["arctan2", "hypot", "logaddexp", "power"] if version == 3 else ["atan2", "pow"]
    else:
        names.remove("divide_no_nan")

    def build(keras, x, y):
        outputs = [function(x, y) for function in functions(keras, names)]
        if version == 2:
            outputs += [tf.__operators__.eq(x, other=y), tf.__operators__.ne(x, other=1)]
        return (
            *outputs,
            x + 1,
            2 - x,
            x * np.arange(4, dtype=dtype),
            x / 2,
            x // 2,
            7 % y,
            abs(x) ** 2,
            -x,
            x > 0,
        )

    check(version, build, (X * 3).astype(dtype), np.where(abs(Y) < 1, 2, Y).astype(dtype))


def test_types_of_keras_3():
    def build(keras, x, counts):
        ops = keras.ops
        return [
            *(
                x * counts,
                counts * 0.5,
                ops.mean(counts),
                ops.sqrt(counts),
                ops.sum(counts > 2),
                ops.cumsum(counts > 2, 1),
            ),
            *(
                ops.cast(x, "int32"),
                ops.convert_to_tensor(counts, "float32"),
                ops.array(x),
                ops.where(x > 0, 1.0, 0.0),
            ),
            *(
                ops.where(x > 0, counts, 0),
                ops.clip(counts, 2, 5),
                ops.round(x * 9, 1),
                ops.nan_to_num(x / (counts - 3), 1.0, 2.0),
            ),
        ]

    check(3, build, X, ints(2, 3, 4, dtype="int32"))
    check(3, lambda keras, x: [keras.ops.nan_to_num(x), keras.ops.isfinite(x)], special()[None])
    check(3, lambda keras, chosen, x, y: keras.ops.where(chosen, x, y), X > 0, X, -X)


@both
def test_logic_and_bits(version):
    def build(keras, p, q, a, b):
        outputs = [
            function(p, q) for function in functions(keras, ["logical_and", "logical_or", "logical_xor"])
        ]
        names = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
        if version == 2:
            return (
                *outputs,
                ~p,
                tf.reduce_any(p, 1),
                tf.reduce_all(p, 1),
                *(getattr(tf.bitwise, name)(a, b) for name in names),
            )
        outputs += [
            function(a, b)
            for function in functions(keras, [*names, "bitwise_left_shift", "bitwise_right_shift"])
        ]
        return (
            *outputs,
            ~p,
            keras.ops.any(p, 1),
            keras.ops.all(p, 1),
            keras.ops.bitwise_invert(a),
            keras.ops.bitwise_not(a),
        )

    check(
        version,
        build,
        bools(4, 2),
        bools(4, 2, seed=1),
        ints(4, 2, high=99, dtype="int32"),
        ints(4, 2, high=5, dtype="int32"),
    )


@both
def test_reductions(version):
    names = "sum prod mean max min var std logsumexp amax amin".split()
    if version == 2:
        names = [f"reduce_{name}" for name in "sum prod mean max min variance std logsumexp".split()]

    def build(keras, x):
        settings = grid(axis=[None, -1, (1, 2)], keepdims=[False, True])
        outputs = [function(x, **one) for function in functions(keras, names) for one in settings]
        along = functions(keras, ["argmax", "argmin", "cumsum", "cumprod"])
        return (
            *outputs,
            *(function(x, axis) for function in along for axis in (1, -1)),
            *(function(x) for function in along),
        )

    check(version, build, X)


def test_more_of_keras_3():
    def build(keras, x, y, ids):
        ops, matrix = keras.ops, floats(4, 5)
        return [
            *(ops.count_nonzero(ids, 1), ops.moments(x, [1]), ops.average(x, 1), ops.average(x, 2, abs(y))),
            *(ops.norm(x, order, -1) for order in (None, 1, 3, np.inf)),
            *(
                ops.top_k(x, 2),
                ops.sort(x, 1),
                ops.argsort(x),
                ops.normalize(x),
                ops.normalize(x, 1, 1),
                ops.threshold(x, 0.5, 2.0),
            ),
            *(
                x @ matrix,
                ops.einsum("abc,adc->abd", x, y),
                ops.tensordot(x, y, ([1], [1])),
                ops.dot(x, matrix),
                ops.outer(x, ids),
            ),
            *(
                x[:, 1],
                x[..., None, ::-2],
                x[0],
                x[:, 1:, -1],
                ops.reshape(x, (-1, 6, 2)),
                ops.expand_dims(x, -1),
                ops.squeeze(x[:, :1], 1),
            ),
            *(
                ops.transpose(x),
                ops.transpose(x, (0, 2, 1)),
                ops.swapaxes(x, 1, 2),
                ops.moveaxis(x, [0, 1], [2, 0]),
            ),
            *(
                ops.broadcast_to(x[0, :1], (2, 3, 4)),
                ops.concatenate([x, y], -1),
                ops.stack([x, y], 1),
                ops.hstack([x, y]),
                ops.vstack([x, y]),
            ),
            *(
                ops.append(x, y, 1),
                ops.split(x, 2, -1),
                ops.split(x, [1, 3], 2),
                ops.unstack(x, axis=1),
                ops.tile(x, (2, 1)),
            ),
            *(
                ops.repeat(x, 2, 1),
                ops.repeat(x, [1, 0, 2], 1),
                ops.flip(x, 1),
                ops.roll(x, 1, 2),
                ops.roll(x, -2),
                ops.diff(x, 2),
            ),
            *(ops.pad(x, ((0, 0), (1, 2), (0, 1)), mode) for mode in ("constant", "reflect", "symmetric")),
            *(
                ops.pad(x, ((0, 0), (1, 0), (0, 1)), constant_values=2.0),
                ops.take(x, [2, 0], 1),
                ops.take(matrix, ids, 0),
            ),
            *(
                ops.take_along_axis(x, ids[:, :, None], 2),
                ops.slice(x, (0, 1, 1), (1, 2, 2)),
                ops.slice_update(x, (0, 1, 0), y[:, :1]),
            ),
            *(ops.full_like(x, 3.0), ops.one_hot(ids, 4), ops.one_hot(ids, 3, 1, "int32"), ops.tril(x, 1)),
            *(ops.layer_normalization(x, matrix[:, 0], matrix[:, 1]), ops.rms_normalization(x, matrix[:, 0])),
            ops.batch_normalization(x, matrix[:, 0], abs(matrix[:, 1]), -1, matrix[:, 2], matrix[:, 3]),
        ]

    check(3, build, X, Y, ints(2, 3, high=4, dtype="int32"))


def test_a_squeeze_with_no_axis_drops_a_batch_of_one():
    def build(keras, x):
        y = keras.ops.squeeze(x)
        return keras.ops.exp(y), keras.ops.flip(y)

    check(3, build, floats(2, 1, 4), more=[[floats(1, 1, 4)]], warns="rank of output")


def test_networks_of_keras_3():
    def build(keras, x):
        ops, kernel = keras.ops, floats(2, 2, 4, 4, low=-1, high=1)
        return [
            *(
                ops.conv(x, kernel, 2, "same"),
                ops.depthwise_conv(x, kernel),
                ops.conv_transpose(x, kernel, 2),
            ),
            *(
                ops.separable_conv(x, kernel, floats(1, 1, 16, 2, low=-1, high=1)),
                ops.max_pool(x, 2),
                ops.average_pool(x, 3, 2, "same"),
            ),
            *(ops.depth_to_space(x, 2), ops.space_to_depth(x, 2), ops.image.resize(x, (3, 9))),
            *(
                ops.dot_product_attention(x, x, x, is_causal=True),
                ops.dot_product_attention(x, x, x, scale=0.1),
            ),
        ]

    check(3, build, floats(2, 4, 6, 4))


def test_more_of_tensorflow():
    def build(_, x, y, ids):
        matrix, batch = floats(4, 5), tf.shape(x)[0]
        return [
            *(
                tf.cast(x, tf.int32),
                tf.convert_to_tensor(x),
                tf.clip_by_value(x, -1, 1),
                tf.where(x > 0, x, 0.5),
                tf.add_n([x, y, x]),
            ),
            *(
                tf.nn.moments(x, [1]),
                tf.norm(x, axis=-1),
                tf.norm(x, 1, 1),
                tf.math.top_k(x, 2),
                tf.argmax(x, 1, tf.int32),
            ),
            *(
                tf.cumsum(x, 1, exclusive=True, reverse=True),
                tf.matmul(x, y, transpose_b=True),
                tf.tensordot(x, matrix, 1),
            ),
            *(
                x[:, 1],
                x[..., None, ::-2],
                x[:, : batch - 1],
                tf.reshape(x, [batch, -1, 2]),
                tf.expand_dims(x, -1),
                tf.squeeze(x[:, :1], 1),
            ),
            *(
                tf.transpose(x, (0, 2, 1)),
                tf.linalg.matrix_transpose(x),
                tf.broadcast_to(x[:, :1], tf.shape(y)),
            ),
            *(
                tf.concat([x, y], -1),
                tf.stack([x, y], 1),
                tf.split(x, 2, -1),
                tf.split(x, [1, -1], 1),
                tf.unstack(x, axis=1),
            ),
            *(
                tf.tile(x, [1, batch, 2]),
                tf.repeat(x, 2, 1),
                tf.reverse(x, [1]),
                tf.roll(x, 1, 2),
                tf.slice(x, [0, 1, 1], [-1, 2, 2]),
            ),
            *(tf.pad(x, [[0, 0], [1, 2], [0, 1]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")),
            *(
                tf.pad(x, [[0, 0], [batch, 0], [0, 1]], constant_values=2),
                tf.gather(x, [2, 0], axis=1),
                tf.gather(x, ids, axis=2, batch_dims=1),
            ),
            *(
                tf.gather_nd(x, ids[:, :1] % 3, batch_dims=1),
                tf.one_hot(ids, 4),
                tf.one_hot(ids, 4, 5, -1, axis=1),
            ),
            *(
                tf.fill([batch, 2], 1.5),
                tf.zeros([batch, 2]),
                tf.ones([batch], tf.int32),
                tf.range(batch),
                tf.nn.bias_add(x, matrix[:, 0]),
            ),
            *(tf.image.resize(x, (5, 2)), tf.image.resize(x[None], (5, 2), "nearest")),
            *(tf.nn.depth_to_space(x[:, None], 2), tf.nn.space_to_depth(x[:, :2, :, None], 2)),
        ]

    check(2, build, X, Y, ints(2, 3, high=4, dtype="int32"))


def test_nodes_as_layers():
    """What TensorFlow 2.0 to 2.3 wrote for its functions."""

    def build(keras, x, y):
        def layer(op, count, constants, **attr):
            node = {
                "name": op,
                "op": op,
                "input": [f"in{k}" for k in range(count)],
                "attr": {"T": {"type": "DT_FLOAT"}, **attr},
            }
            return node_layer(node, op, constants)

        return [
            layer("Mul", 2, {1: 2.5})([x]),
            layer("Sub", 2, {0: [1.0, 2.0, 3.0, 4.0]})([y]),
            layer("ConcatV2", 3, {2: -1}, N={"i": "2"}, Tidx={"type": "DT_INT32"})([x, y]),
            layer("Sum", 2, {1: [1]}, keep_dims={"b": True}, Tidx={"type": "DT_INT32"})([x]),
        ]

    check(2, build, X, Y)
