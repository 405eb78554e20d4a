"""What a GradientTape leaves in a graph."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats, ints
from tests.kit.tensorflow import Call, check, export, fixed, raw, tf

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
    *(
        Call(f"FakeQuantWithMinMaxVars{kind}Gradient", gradients=G, inputs=X, min=low, max=high, num_bits=5)
        for kind, low, high in [
            ("", np.float32(-3), np.float32(5)),
            ("", np.float32(0), np.float32(0)),
            ("PerChannel", tuple(-1.0 * k for k in range(8)), tuple(k / 2 for k in range(8))),
        ]
    ),
    Call("QuantizeAndDequantizeV4Grad", gradients=G, input=X, input_min=-3.0, input_max=5.0),
    *(
        Call(
            f"SparseSegment{kind}Grad{version}",
            grad=G,
            indices=(4, 0, 4, 2),
            segment_ids=(0, 0, 0, 2),
            **count,
        )
        for kind in ("Sum", "Mean", "SqrtN")
        for version, count in (("", {"output_dim0": 6}), ("V2", {"dense_output_dim0": 6}))
    ),
    *(
        Call("ResizeBicubicGrad", grads=IMAGE, original_image=floats(2, 4, 7, 4), **modes)
        for modes in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ),
    *(
        Call(
            "ScaleAndTranslateGrad",
            grads=IMAGE,
            original_image=floats(2, 4, 9, 4),
            scale=(1.5, 0.6),
            translation=(0.5, 0.0),
            **kernel,
        )
        for kernel in ({}, {"kernel_type": "triangle", "antialias": False})
    ),
    *(
        Call(
            "CropAndResizeGradImage",
            grads=IMAGE,
            boxes=((0.1, 0.2, 0.8, 0.9), (1.2, 0.0, 0.3, 0.7)),
            box_ind=(2, 0),
            image_size=(3, 7, 6, 4),
            T="float32",
            method=method,
        )
        for method in ("bilinear", "nearest")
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


@pytest.mark.parametrize("op", ["MaxPoolGradGrad", "MaxPoolGradGradV2"])
def test_the_second_gradient_of_a_max_pool(op):
    def build(x, h):
        options = {"ksize": window(3, 2), "strides": window(2, 1), "padding": "SAME"}
        return getattr(raw, op)(orig_input=x, orig_output=raw.MaxPool(input=x, **options), grad=h, **options)

    check(build, TIES, IMAGE)


def looped(step, x, turns=3):
    return tf.while_loop(lambda i, _: i < turns, lambda i, h: (i + 1, step(i, h)), (0, x))[1]


def is_positive(x):
    return tf.reduce_sum(x) > 0


def written_twice(x):
    """The gradient of a list that is read in two places is a sum of lists."""
    rows = tf.TensorArray(x.dtype, tf.shape(x)[0]).unstack(x)
    squares = rows.write(0, rows.read(0) ** 2)
    return squares.stack() * rows.stack() + squares.read(0) + rows.read(0)


THROUGH_CONTROL = {
    "branch": lambda x: tf.cond(is_positive(x), lambda: tf.tanh(x) * x, lambda: tf.exp(x)[:, ::-1] * x),
    "case": lambda x: tf.switch_case(
        tf.shape(x)[0] - 1, [lambda: x * x, lambda: x * tf.exp(x), lambda: tf.tanh(x)]
    ),
    "nested branches": lambda x: tf.cond(
        is_positive(x), lambda: tf.cond(x[0, 0] > 1, lambda: tf.sin(x * x), lambda: x), lambda: tf.tanh(x) * x
    ),
    "unlike branches": lambda x: tf.cond(
        is_positive(x), lambda: x * tf.sin(tf.reduce_sum(x * x)), lambda: tf.where(x > -1, tf.exp(x) * x, x)
    ),
    "loop": lambda x: looped(lambda _, h: tf.tanh(h * x) + h, x, tf.shape(x)[0] - 1),
    "branch in a loop": lambda x: looped(
        lambda i, h: tf.cond(i > 0, lambda: tf.tanh(h * x), lambda: h + x), x
    ),
    "loop in a branch": lambda x: tf.cond(
        is_positive(x), lambda: looped(lambda _, h: tf.tanh(h * x), x), lambda: x
    ),
    "map": lambda x: tf.map_fn(lambda row: tf.tanh(row) * row, x),
    "scan": lambda x: tf.scan(lambda total, row: tf.tanh(total * row) + row, x),
    "lists": written_twice,
}


@pytest.mark.parametrize("name", THROUGH_CONTROL)
def test_gradient_through_control_flow(name):
    others = [[floats(1, 4, low=1)], [floats(2, 4, high=0)], [floats(2, 4, low=0, high=1)]]
    check(pulled_back(THROUGH_CONTROL[name]), floats(3, 4), more=others, atol=1e-4, skip=["extremes"])


def test_an_optional_gives_its_value_back():
    def build(x):
        optional = raw.OptionalFromValue(components=[x])
        return raw.OptionalGetValue(optional=optional, output_types=[x.dtype], output_shapes=[[None, 8]])

    check(build, X)


def test_a_value_that_only_one_branch_has_under_xla():
    def build(x):
        p = is_positive(x)
        y = tf.cond(p, lambda: x * 2, lambda: raw.FakeParam(dtype=x.dtype, shape=[1, 4]))
        return tf.cond(p, lambda: y + 1, lambda: x)

    check(build, floats(3, 4, low=0), more=[[floats(2, 4, high=0)]])


def test_the_saliency_of_a_masked_recurrent_layer(tmp_path):
    def make():
        keras = tf.keras
        model = keras.Sequential([keras.layers.Masking(), keras.layers.Bidirectional(keras.layers.LSTM(3))])
        model(tf.ones([1, 5, 4]))

        def saliency(steps):
            with tf.GradientTape() as tape:
                tape.watch(steps)
                score = tf.sin(model(steps))
            return {"saliency": tape.gradient(score, steps)}

        root = tf.Module()
        root.weights = [weight.value for weight in model.variables]
        return root, saliency

    padded = floats(3, 5, 4) * np.float32([1, 1, 1, 0, 0])[:, None]
    assert_converts(tmp_path, export(make, tmp_path, {"steps": floats(2, 5, 4)}, {"steps": padded}))


def test_a_dense_ctc_loss_which_calls_functions_by_name():
    def build(logits):
        return tf.nn.ctc_loss([[1, 2], [2, 2]], logits, [2, 1], [5, 4], False, blank_index=0)

    check(build, fixed(floats(2, 5, 3)), skip=["nan", "inf", "-inf", "extremes", "mixed"])
