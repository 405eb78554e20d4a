"""The steps of a program in the words of TensorFlow, Keras and Paddle, to run in their processes."""

import numpy as np

from tests.kit.remote import module
from tests.programs.drawing import THRESHOLD

tf, paddle, F = module("tensorflow"), module("paddle"), module("paddle.nn.functional")
EPSILON = 0.001
# Where each axis of a program lies in a framework that has its channels first, and the reverse.
PLACE, CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def _cropped(x, axis, kept):
    return x[(slice(None),) * axis + (kept,)]


class TensorFlow:
    def unary(self, x, name):
        return getattr(tf if name in ("abs", "negative") else tf.nn, name)(x)

    def binary(self, a, b, name):
        return getattr(tf, name)(a, b)

    def constant(self, x, name, value):
        return self.binary(x, value, name)

    def clip(self, x, low, high):
        return tf.clip_by_value(x, low, high)

    def select(self, x, other):
        return tf.where(x > THRESHOLD, other, -x)

    def conv(self, x, kernel, stride, dilation, same, depthwise):
        convolve = tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d
        return convolve(
            x, kernel, [1, stride, stride, 1], "SAME" if same else "VALID", dilations=[dilation] * 2
        )

    def conv_transpose(self, x, kernel):
        sizes, extra = tf.shape(x), len(kernel) - 2
        shape = [sizes[0], sizes[1] * 2 + extra, sizes[2] * 2 + extra, kernel.shape[2]]
        return tf.nn.conv2d_transpose(x, kernel, shape, 2, "VALID")

    def pool(self, x, name, width, stride, same):
        pool = tf.nn.max_pool2d if name == "max" else tf.nn.avg_pool2d
        return pool(x, width, stride, "SAME" if same else "VALID")

    def pad(self, x, widths, reflects):
        return tf.pad(x, [[0, 0], *widths, [0, 0]], "REFLECT" if reflects else "CONSTANT")

    def crop(self, x, axis, kept):
        return _cropped(x, axis, kept)

    def swap(self, x, perm):
        return tf.transpose(x, perm)

    def concat(self, a, b, axis):
        return tf.concat([a, b], axis)

    def reduce(self, x, name, axes):
        return getattr(tf, f"reduce_{name}")(x, axes, keepdims=True)

    def softmax(self, x, axis):
        return tf.nn.softmax(x, axis)

    def dense(self, x, matrix):
        return tf.tensordot(x, matrix, 1)

    def batch_norm(self, x, scale, bias, mean, variance):
        fused = tf.compat.v1.nn.fused_batch_norm
        return fused(x, scale, bias, mean, variance, EPSILON, is_training=False)[0]

    def layer_norm(self, x, scale):
        mean, variance = tf.nn.moments(x, [3], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + EPSILON) * scale

    def resize(self, x, factor, linear):
        return tf.image.resize(x, tf.shape(x)[1:3] * factor, "bilinear" if linear else "nearest")

    def gather(self, x, axis, indices):
        return tf.gather(x, indices, axis=axis)

    def shuffle(self, x, channels):
        sizes = tf.shape(x)
        groups = tf.transpose(tf.reshape(x, [sizes[0], -1, 2, channels // 2]), [0, 1, 3, 2])
        return tf.reshape(groups, [sizes[0], sizes[1], sizes[2], channels])

    def attend(self, x, other, axis):
        return tf.nn.softmax(tf.matmul(x, other, transpose_b=True) / 8, axis) @ other


class Keras:
    """Layers where there is one, with the kit's seeded weights, and `keras.ops` for the rest."""

    def __init__(self, keras):
        self.layers, self.ops = keras.layers, keras.ops

    def unary(self, x, name):
        return getattr(self.ops, name)(x) if name in ("abs", "negative") else self.layers.Activation(name)(x)

    def binary(self, a, b, name):
        return getattr(self.layers, name.title())()([a, b])

    def constant(self, x, name, value):
        return getattr(self.ops, name)(x, value if value.ndim else float(value))

    def clip(self, x, low, high):
        return self.ops.clip(x, low, high) if low else self.layers.ReLU(high)(x)

    def select(self, x, other):
        return self.ops.where(x > THRESHOLD, other, -x)

    def conv(self, x, kernel, stride, dilation, same, depthwise):
        options = {"strides": stride, "dilation_rate": dilation, "padding": "same" if same else "valid"}
        if depthwise:
            return self.layers.DepthwiseConv2D(len(kernel), **options)(x)
        return self.layers.Conv2D(kernel.shape[3], len(kernel), **options)(x)

    def conv_transpose(self, x, kernel):
        return self.layers.Conv2DTranspose(kernel.shape[2], len(kernel), 2)(x)

    def pool(self, x, name, width, stride, same):
        return getattr(self.layers, f"{name.title()}Pooling2D")(width, stride, "same" if same else "valid")(x)

    def pad(self, x, widths, reflects):
        if reflects:
            return self.ops.pad(x, [[0, 0], *widths, [0, 0]], "reflect")
        return self.layers.ZeroPadding2D(widths)(x)

    def crop(self, x, axis, kept):
        return _cropped(x, axis, kept)

    def swap(self, x, perm):
        return self.layers.Permute(perm[1:])(x)

    def concat(self, a, b, axis):
        return self.layers.Concatenate(axis)([a, b])

    def reduce(self, x, name, axes):
        if (name, axes) == ("mean", [1, 2]):
            return self.layers.GlobalAveragePooling2D(keepdims=True)(x)
        return getattr(self.ops, name)(x, axes, keepdims=True)

    def softmax(self, x, axis):
        return self.layers.Softmax(axis)(x)

    def dense(self, x, matrix):
        return self.layers.Dense(matrix.shape[1])(x)

    def batch_norm(self, x, **_):
        return self.layers.BatchNormalization()(x)

    def layer_norm(self, x, scale):
        return self.layers.LayerNormalization(epsilon=EPSILON)(x)

    def resize(self, x, factor, linear):
        return self.layers.UpSampling2D(factor, interpolation="bilinear" if linear else "nearest")(x)

    def gather(self, x, axis, indices):
        return self.ops.take(x, np.array(indices), axis)

    def shuffle(self, x, channels):
        return self.ops.concatenate([x[..., ::2], x[..., 1::2]], -1)

    def attend(self, x, other, axis):
        return self.layers.MultiHeadAttention(2, 3, attention_axes=[3 + axis])(x, other)


class Paddle:
    def _tensor(self, array):
        return paddle.assign(np.ascontiguousarray(array))

    def unary(self, x, name):
        return -x if name == "negative" else getattr(paddle if name == "abs" else F, name)(x)

    def binary(self, a, b, name):
        return getattr(paddle, name)(a, b)

    def constant(self, x, name, value):
        if name == "multiply" and not value.ndim:
            return x * float(value)
        return self.binary(x, self._tensor(value.reshape(-1, 1, 1)), name)

    def clip(self, x, low, high):
        return paddle.clip(x, low, high)

    def select(self, x, other):
        return paddle.where(x > THRESHOLD, other, -x)

    def conv(self, x, kernel, stride, dilation, same, depthwise):
        weights = self._tensor(kernel.transpose((2, 3, 0, 1) if depthwise else (3, 2, 0, 1)))
        # Paddle drops the dilation of a SAME convolution, so these have their padding spelt out.
        padding = "VALID" if not same else "SAME" if dilation == 1 else len(kernel) - 1
        return F.conv2d(x, weights, None, stride, padding, dilation, kernel.shape[2] if depthwise else 1)

    def conv_transpose(self, x, kernel):
        return F.conv2d_transpose(x, self._tensor(kernel.transpose(3, 2, 0, 1)), stride=2)

    def pool(self, x, name, width, stride, same):
        return (F.max_pool2d if name == "max" else F.avg_pool2d)(x, width, stride, "SAME" if same else 0)

    def pad(self, x, widths, reflects):
        return F.pad(x, [*widths[1], *widths[0]], "reflect" if reflects else "constant")

    def crop(self, x, axis, kept):
        return paddle.flip(x, [PLACE[axis]]) if kept.step == -1 else _cropped(x, PLACE[axis], kept)

    def swap(self, x, perm):
        return x.transpose([PLACE[perm[axis]] for axis in CHANNELS_FIRST])

    def concat(self, a, b, axis):
        return paddle.concat([a, b], PLACE[axis])

    def reduce(self, x, name, axes):
        if (name, axes) == ("mean", [1, 2]):
            return F.adaptive_avg_pool2d(x, 1)
        return getattr(paddle, name)(x, [PLACE[axis] for axis in axes], keepdim=True)

    def softmax(self, x, axis):
        return F.softmax(x, PLACE[axis])

    def dense(self, x, matrix):
        return paddle.matmul(x.transpose(PLACE), self._tensor(matrix)).transpose(CHANNELS_FIRST)

    def batch_norm(self, x, scale, **_):
        layer = paddle.nn.BatchNorm2D(len(scale))
        layer.eval()
        return layer(x)

    def layer_norm(self, x, scale):
        normal = F.layer_norm(x.transpose(PLACE), len(scale), self._tensor(scale), epsilon=EPSILON)
        return normal.transpose(CHANNELS_FIRST)

    def resize(self, x, factor, linear):
        return F.interpolate(x, scale_factor=factor, mode="bilinear" if linear else "nearest")

    def gather(self, x, axis, indices):
        return paddle.index_select(x, self._tensor(np.array(indices)), PLACE[axis])

    def shuffle(self, x, channels):
        sizes = paddle.shape(x)
        groups = x.reshape([0, 2, channels // 2, -1]).transpose([0, 2, 1, 3])
        return groups.reshape([sizes[0], channels, sizes[2], sizes[3]])

    def attend(self, x, other, axis):
        return paddle.matmul(F.softmax(paddle.matmul(x, other, transpose_y=True) / 8, axis), other)
