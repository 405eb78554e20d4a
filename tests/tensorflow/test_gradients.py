"""What a GradientTape leaves in a graph."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.tensorflow import Call, check, fixed, raw, tf

X, G = floats(3, 8, low=-8, high=8), floats(3, 8, seed=1)
IMAGE, VOLUME = floats(2, 6, 5, 4), floats(2, 4, 5, 3, 2)
POOLING = {"ksize": (1, 2, 2, 1), "strides": (1,) * 4, "padding": "VALID"}
CALLS = [
    *(Call(f"{op}Grad", gradients=G, features=X) for op in ("Relu", "Relu6", "Softplus", "Softsign")),
    *(Call(f"{op}Grad", gradients=G, outputs=X) for op in ("Elu", "Selu")),
    *(Call(f"{op}Grad", y=X, dy=G) for op in ("Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal", "Inv")),
    Call("LeakyReluGrad", gradients=G, features=X, alpha=0.3),
    Call("FakeQuantWithMinMaxArgsGradient", gradients=G, inputs=X),
    Call(
        "FakeQuantWithMinMaxArgsGradient", gradients=G, inputs=X, min=-1, max=2, num_bits=3, narrow_range=True
    ),
    *(Call("BiasAddGrad", out_backprop=IMAGE, data_format=order) for order in ("NHWC", "NCHW")),
    *(
        Call("BroadcastGradientArgs", s0=np.int32(a), s1=np.int32(b))
        for a, b in [([2, 1, 3], [4, 1]), ([1, 3], [1, 3]), ([1, 1, 2], [1, 2]), ([], [3, 1])]
    ),
    Call("ConcatOffset", concat_dim=-1, shape=[np.int32([2, 3]), np.int32([2, 4]), np.int32([2, 1])]),
    Call(
        "ConcatOffset",
        concat_dim=0,
        shape=[np.int32([2]), (3,)],
        options={"given": {"extremes": [[2**31 - 4]]}},
    ),
    Call(
        "BroadcastGradientArgs", s0=np.int32([2]), s1=(3, 1), options={"given": {"extremes": [[2**31 - 1]]}}
    ),
    Call("MirrorPadGrad", input=floats(3, 9), paddings=((0, 0), (2, 1)), mode="REFLECT"),
    Call("LRNGrad", input_grads=IMAGE, input_image=IMAGE[::-1], output_image=IMAGE / 2, depth_radius=1),
    Call("ResizeNearestNeighborGrad", grads=IMAGE, size=(4, 7)),
    Call("ResizeBilinearGrad", grads=IMAGE, original_image=floats(2, 4, 7, 4)),
    Call(
        "AvgPoolGrad",
        orig_input_shape=fixed([2, 7, 6, 4], "int32"),
        grad=IMAGE,
        **POOLING,
        options={"given": {"empty": [[0, 7, 6, 4], IMAGE[:0]], "extremes": [[2, 7, 6, 4], IMAGE * 1e38]}},
    ),
    Call(
        "MaxPoolGradWithArgmax",
        input=floats(2, 7, 6, 4),
        grad=IMAGE,
        argmax=ints(*IMAGE.shape, high=168),
        **POOLING,
        options={"skip": ["extremes"]},
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


def pulled_back(forward):
    def build(*xs):
        y = forward(*xs)
        seeds = tf.reshape(tf.sin(tf.cast(tf.range(tf.size(y)), y.dtype) + 1), tf.shape(y))
        return [g for g in tf.gradients(y, xs, seeds + tf.stop_gradient(y) / 8) if g is not None]

    return build


def batch_norm(op, **attributes):
    def forward(x, scale, offset):
        statistics = ([], []) if attributes["is_training"] else ([0.5] * 4, [2.0] * 4)
        arguments = dict(zip(("mean", "variance"), statistics, strict=True))
        return getattr(raw, op)(x=x, scale=scale, offset=offset, **arguments, **attributes)[0]

    return forward, floats(2, 4, 3, 4), fixed(floats(4)), fixed(floats(4, seed=1))


def window(*sizes):
    return [1, *sizes, 1]


EXPLICIT = [[0, 0], [1, 0], [1, 1], [0, 0]]
KERNEL, TIES = fixed(floats(3, 2, 4, 2)), ints(2, 6, 5, 4, high=3).astype("float32")
FUNCTIONS = {
    "convolution": (lambda x, w: tf.nn.conv2d(tf.stop_gradient(x), w, 2, "SAME"), IMAGE, KERNEL),
    "padded convolution": (
        lambda x, w: tf.nn.conv2d(tf.stop_gradient(x), w, [2, 1], EXPLICIT),
        IMAGE,
        KERNEL,
    ),
    "volume": (
        lambda x, w: tf.nn.conv3d(tf.stop_gradient(x), w, window(1, 2, 1), "VALID"),
        VOLUME,
        fixed(floats(2, 2, 2, 2, 3)),
    ),
    "depthwise": (
        lambda x, w: tf.nn.depthwise_conv2d(tf.stop_gradient(x), w, window(2, 2), "SAME"),
        IMAGE,
        KERNEL,
    ),
    "padded depthwise": (
        lambda x, w: tf.nn.depthwise_conv2d(tf.stop_gradient(x), w, window(1, 1), EXPLICIT),
        IMAGE,
        KERNEL,
    ),
    "max pool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), TIES),
    "padded max pool": (lambda x: tf.nn.max_pool2d(x, 2, 1, EXPLICIT), IMAGE),
    "max pool v2": (
        lambda x: raw.MaxPoolV2(input=x, ksize=window(2, 3), strides=window(2, 1), padding="VALID"),
        IMAGE,
    ),
    "max pool 3-D": (lambda x: tf.nn.max_pool3d(x, 2, 2, "SAME"), VOLUME),
    **{
        f"unpool {batch}": (
            lambda x, batch=batch: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME", include_batch_in_index=batch)[
                0
            ],
            IMAGE,
        )
        for batch in (False, True)
    },
    "ties in 3-D": (lambda x: tf.nn.max_pool3d(x, 2, 1, "VALID"), VOLUME.round()),
    "average pool": (lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), IMAGE),
    "average pool 3-D": (lambda x: tf.nn.avg_pool3d(x, 2, [1, 2, 1], "SAME"), VOLUME),
    **{
        f"{op} {training}": batch_norm(op, is_training=training, epsilon=0.01, data_format=order)
        for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
        for training, order in ((False, "NCHW"), (True, "NHWC"))
    },
    "local response": (lambda x: tf.nn.lrn(x, 1, 1.5, 0.3, 0.75), IMAGE),
    **{
        mode: (lambda x, mode=mode: tf.pad(x, [[0, 0], [2, 3]], mode), X) for mode in ("REFLECT", "SYMMETRIC")
    },
    **{
        f"{op} {modes}": (lambda x, op=op, m=modes: getattr(raw, op)(images=x, size=[4, 9], **m), IMAGE)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor")
        for modes in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    },
    "broadcast": (lambda x, y: tf.concat([x * y, x[:, ::2]], 1), X, floats(8)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradient(name):
    forward, *arrays = FUNCTIONS[name]
    check(pulled_back(forward), *arrays, atol=1e-4)
