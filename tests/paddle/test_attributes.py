"""The rarer attributes, and operators on their own, so that every edge value reaches them."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.paddle import (
    LEGACY,
    PIR,
    TRANSLATED,
    UNBOUNDED,
    C,
    F,
    Sequence,
    check,
    is_pir,
    nn,
    paddle,
    raw,
    weight,
)

X, IMAGES = floats(3, 4), floats(2, 4, 3, 5)


def test_arithmetic():
    def build(x, y):
        close = [paddle.isclose(x, y, equal_nan=True), paddle.allclose(x, y, 0.5, 9.0, True).reshape([1])]
        plain = [x.pow(3), x.clip(-1, 1), x.logit(0.125), x.lerp(y, 0.5), x.masked_fill(y > 0, 2.0)]
        return [*close, *plain, paddle.add_n([x, y]), paddle.stanh(x, 0.5, 2.0), x.cross(y, 1)]

    check(build, floats(4, 3), floats(4, 3, seed=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_square_root(dtype):
    check(lambda x: x.sqrt(), X.astype(dtype))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_bits(dtype):
    check(lambda x, y: [x & y, x | y, x ^ y, ~x], ints(3, 4, dtype=dtype), ints(3, 4, dtype=dtype, seed=1))


def test_reductions():
    def build(x):
        tests = [(x > 0).all(1, True), (x > 0).any(1, True)]
        return [*tests, *x.kthvalue(2, 1, True)]

    def newer(x):
        return [C.var(x, [1], False, True, 0.0), C.std(x, [1], True, True, 1.0), C.nansum(x, [0], None, True)]

    check(build, X)
    check(lambda x: x.argmin(), X, skip=["empty"])
    check(newer, X, dialects=PIR)
    check(lambda x: raw("frobenius_norm", {"X": x}, dim=[0], reduce_all=True), X, dialects=LEGACY)


def test_normalization():
    def build(x):
        norms = [nn.GroupNorm(2, 4, 0.5), nn.LayerNorm(5, 1e-3), nn.InstanceNorm2D(4, 1e-3)]
        older = [] if is_pir() else [raw("lrn", {"X": x}, "Out MidOut", n=3, k=1.0, beta=0.5)[0]]
        return [*(norm(x) for norm in norms), *older]

    check(build, IMAGES)


def test_older_image_operators():
    def build(x, scale):
        whole = {"global_pooling": True, "ksize": [1, 1]}
        pooled = [raw("pool2d", {"X": x}, pooling_type="avg", **whole)]
        pooled += raw("max_pool2d_with_index", {"X": x}, "Out Mask:int32", **whole)
        resized = [
            raw("nearest_interp", {"X": x, "Scale": scale}, interp_method="nearest", align_corners=False),
            raw("nearest_interp", {"X": x}, interp_method="nearest", out_h=6, out_w=2, data_layout="NHWC"),
        ]
        return pooled, resized

    check(build, IMAGES, np.array([2], "float32"), dialects=LEGACY, edges=False)


def test_dropout_between_recurrent_layers_does_nothing_at_inference():
    def build(x):
        layer = nn.GRU(4, 3, num_layers=2, dropout=0.5)
        layer.eval()
        return layer(x)[0]

    check(build, floats(2, 3, 4), edges=False)


def test_deformable_convolution_with_dilation():
    def build(x, offset):
        return paddle.vision.ops.deform_conv2d(x, offset, weight(2, 4, 2, 2), dilation=2)

    check(build, IMAGES, floats(2, 8, 1, 3), opset=19, edges=False)


def test_unpooling_at_given_positions():
    check(
        lambda x, at: F.max_unpool2d(x, at, 2),
        floats(2, 1, 1, 2),
        np.tile(np.int32([[[5, 2]]]), (2, 1, 1, 1)),
    )


def test_sampling_at_fixed_points():
    def build(x):
        return F.grid_sample(x, paddle.assign(floats(2, 3, 3, 2, low=-1, high=1)))

    check(build, IMAGES, skip=["empty"])


def test_anchors():
    def build(feature, image):
        inputs, shared = {"Input": feature, "Image": image}, {"variances": [0.1] * 4, "offset": 0.25}
        sizes = {"fixed_sizes": [4.0], "fixed_ratios": [2.0], "densities": [2], "step_w": 5.0, "step_h": 6.0}
        shapes = {"aspect_ratios": [2.0], **shared}
        return [
            raw(
                "density_prior_box",
                inputs,
                "Boxes Variances",
                clip=False,
                flatten_to_2d=True,
                **sizes,
                **shared,
            ),
            raw("prior_box", inputs, "Boxes Variances", min_sizes=[4.0], flip=False, **shapes),
            raw("anchor_generator", {"Input": feature}, "Anchors Variances", anchor_sizes=[32.0], **shapes),
        ]

    check(build, floats(1, 1, 2, 3), floats(1, 1, 16, 20), dialects=LEGACY, edges=False)


def test_older_tensor_operators():
    def build(x, labels):
        rows = {"shape": [-1, 2], "value": 1.0, "input_dim_idx": 1}
        return [
            raw("fill_constant_batch_size_like", {"Input": x}, **rows),
            raw("partial_sum", {"X": [x, x]}, length=2),
            raw("cross_entropy", {"X": x, "Label": labels}, "Y", ignore_index=2),
            raw("fc", {"Input": x[None], "W": weight(4, 2)}, in_num_col_dims=2),
            raw("fc", {"Input": x, "W": weight(8, 6)}, padding_weights=True),
        ]

    check(build, floats(3, 4, low=0.1, high=1), np.array([[2], [0], [3]]), dialects=LEGACY)


def test_ranges():
    check(lambda end: paddle.arange(0.5, end, 0.75), np.float32([4]), skip=UNBOUNDED)


def test_seeded_random_numbers():
    def build(x):
        size = {"shape": [40000], "seed": 3}
        diagonal = {"diag_num": 19999, "diag_step": 1, "diag_val": 3.0}
        draws = [
            raw("gaussian_random", {}, **size, dtype=5),
            raw("uniform_random", {}, min=-0.5, **size, dtype=5, **diagonal),
            raw("randint", {}, "Out:int64", dtype=3, low=0, high=3, **size).astype("float32"),
        ]
        return [y.mean() + x for y in draws]

    check(build, X, dialects=LEGACY, atol=0.05, warns="seeded", edges=False)


def test_activations_of_gates():
    def unit(x, hidden):
        inputs = {"Input": x, "HiddenPrev": hidden, "Weight": weight(4, 12)}
        return raw("gru_unit", inputs, "Gate ResetHiddenPrev Hidden", activation=3, gate_activation=2)

    def layers(x):
        settings = {"is_test": True, "gate_activation": "tanh"}
        gru = {"Input": x, "Weight": weight(4, 12)}
        lstm = {"Input": x, "Weight": weight(3, 12), "Bias": weight(1, 21)}
        return [
            raw(
                "gru", gru, "Hidden BatchGate BatchResetHiddenPrev BatchHidden", origin_mode=True, **settings
            )[0],
            *raw("lstm", lstm, "Hidden Cell BatchGate BatchCellPreAct", cell_activation="relu", **settings)[
                :2
            ],
        ]

    check(unit, floats(2, 12), floats(2, 4), dialects=LEGACY, edges=False)
    check(layers, Sequence(floats(5, 12)), dialects=LEGACY, warns="one at a time", edges=False)


def test_sequence_convolution_with_learnt_padding():
    def build(x):
        inputs = {"X": x, "Filter": weight(12, 2), "PaddingData": weight(2, 4)}
        return raw("sequence_conv", inputs, contextLength=3, contextStart=-1, paddingTrainable=True)

    check(build, Sequence(X), dialects=LEGACY, warns="one at a time")


def test_fake_quantizers_of_four_bits():
    def build(x, scale):
        settings, results = {"bit_length": 4, "round_type": 0}, "Out OutScale"
        made = [raw("fake_channel_wise_quantize_dequantize_abs_max", {"X": x}, results, **settings)]
        for kind in ("quantize", "quantize_dequantize"):
            learnt = f"fake_{kind}_moving_average_abs_max"
            made.append(raw(f"fake_{kind}_abs_max", {"X": x}, results, **settings))
            made.append(raw(learnt, {"X": x, "InScale": scale}, results, is_test=True, **settings))
        return [y for y, _ in made]

    check(build, X, np.float32([2]), dialects=LEGACY, skip=["empty"])


def test_dequantizing_a_product_of_higher_rank():
    def build(x, channels, scale):
        inputs = {"X": x, "Scales": [channels, scale]}
        return raw("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8, 8], x_num_col_dims=2)

    check(
        build,
        np.round(floats(2, 3, 4) * 40),
        floats(4, low=1),
        np.float32([2]),
        dialects=LEGACY,
        skip=["empty"],
    )


ROWS, PAIRS = np.array([2, 0, 1]), floats(3, 2)
ALONE = {
    "addmm": (lambda x: paddle.addmm(x, x, weight(4, 4)), X),
    "as_complex": (lambda x: paddle.as_real(paddle.as_complex(x)), PAIRS),
    "allclose": (lambda x: x.allclose(x * 2).reshape([1]), X),
    "bilinear": (lambda x: nn.Bilinear(4, 4, 2)(x, x), X),
    "bincount": (paddle.bincount, ROWS),
    "complex": (lambda x, y: paddle.as_real(paddle.complex(x, y)), X, floats(3, 4, seed=1)),
    "equal_all": (lambda x: x.equal_all(x.abs()).reshape([1]), X),
    "expand_as": (lambda x, y: x.expand_as(y), X[:, :1], X),
    "index_add": (lambda x, y: x.index_add(paddle.arange(2), 1, y), X, PAIRS),
    "index_put": (lambda x, rows, y: x.index_put([rows], y), X, ROWS, X * 2),
    "kron": (lambda x: x.kron(weight(2, 2)), X),
    "meshgrid": (lambda x: paddle.meshgrid(x, x), X[0]),
    "mv": (lambda x: x.mv(weight(4)), X),
    "nonzero": (paddle.nonzero, X),
    "put_along_axis": (
        lambda x, at: x.put_along_axis(at, x * 2, 1, broadcast=False),
        X,
        ints(3, 4, high=1) + range(4),
    ),
    "scatter": (paddle.scatter, X, ROWS, X * 2),
    "scatter_nd_add": (paddle.scatter_nd_add, X, ROWS[:, None], X * 2),
    "send_u_recv": (paddle.geometric.send_u_recv, X, ROWS, ROWS),
    "shape": (lambda x: paddle.shape(x), X),
    "tril": (paddle.tril, X),
    "unbind": (lambda x: x.unbind(1), X),
    "unique": (lambda x: paddle.unique(x), ROWS),
}


@pytest.mark.parametrize("name", ALONE)
def test_alone(name):
    build, *arrays = ALONE[name]
    check(build, *arrays, dialects=(PIR, LEGACY))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: raw("flatten2", {"X": x}, "Out XShape", axis=2)[0],
        lambda x: raw("nearest_interp", {"X": x}, interp_method="nearest", out_h=6, out_w=2),
        lambda x: raw("lrn", {"X": x}, "Out MidOut", n=3)[0],
        lambda x: raw("mul", {"X": x, "Y": weight(60, 2)}),
        lambda x: raw("squared_l2_norm", {"X": x}),
        lambda x: raw("moving_average_abs_max_scale", {"X": x}, "Out OutScale", is_test=True)[0],
        lambda x: raw("fake_dequantize_max_abs", {"X": x, "Scale": weight(1)}, max_range=127.0),
        lambda x: raw("fold", {"X": x.flatten(2)}, "Y", output_sizes=[4, 6], kernel_sizes=[2, 2], **STEPS),
    ],
)
def test_an_older_operator_alone(build):
    check(build, IMAGES, dialects=LEGACY)


STEPS = {"strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}


def test_data_norm_alone():
    def build(x):
        statistics = {slot: weight(4).exp() for slot in ("BatchSize", "BatchSum", "BatchSquareSum")}
        return raw("data_norm", {"X": x, **statistics}, "Y Means Scales")[0]

    check(build, X, dialects=LEGACY)


def test_newer_operators_alone():
    check(lambda x: C.linear_v2(x, weight(4, 2), weight(2), False), X, dialects=PIR)
    check(lambda x: x.split(2, 1)[1] * 2, X, dialects=TRANSLATED)


def test_values_carried_through_control_flow():
    def build(x):
        zero = paddle.zeros([1], "int64")
        _, y = paddle.static.nn.while_loop(lambda i, _: i < 2, lambda i, h: [i + 1, h + h], [zero + 0, x])
        stored = paddle.tensor.array_read(paddle.tensor.array_write(x, zero), zero)
        return [y, stored]

    check(build, X, dialects=LEGACY)
    check(
        lambda x, y, mask: raw("select_input", {"X": [x, y], "Mask": mask}),
        X,
        X * 2,
        np.int32([1]),
        dialects=LEGACY,
    )


@pytest.mark.parametrize("pool", [paddle.vision.ops.roi_align, paddle.vision.ops.roi_pool], ids=str)
def test_pooling_from_boxes(pool):
    def at_one_box(x):
        return pool(x, paddle.assign(np.float32([[0.2, 0.3, 3.6, 1.8]])), paddle.ones([1], "int32"), 2)

    def of_one_image(boxes):
        return pool(weight(1, 2, 3, 5), boxes, paddle.shape(boxes)[:1].astype("int32"), 2)

    check(at_one_box, IMAGES[:1], skip=["empty"])
    check(of_one_image, np.float32([[0.2, 0.3, 3.6, 1.8]]), skip=[*UNBOUNDED, "-0"])


@pytest.mark.parametrize("kind", ["quantize", "quantize_dequantize"])
@pytest.mark.parametrize(
    "way", ["fake_{}_abs_max", "fake_{}_moving_average_abs_max", "fake_channel_wise_{}_abs_max"]
)
def test_a_fake_quantizer_alone(way, kind):
    def build(x):
        op, results = way.format(kind), "Out OutScale"
        if "moving" in op:
            return raw(op, {"X": x, "InScale": weight(1).exp()}, results, is_test=True)[0]
        if op == "fake_channel_wise_quantize_abs_max":
            scale = paddle.static.create_global_var([4], 3.5, "float32", persistable=True)
            out = x.block.create_var(dtype=x.dtype)
            x.block.append_op(
                type=op, inputs={"X": x}, outputs={"Out": out, "OutScale": scale}, attrs={"quant_axis": 1}
            )
            return out + scale * 0
        return raw(op, {"X": x}, results)[0]

    check(build, X, dialects=LEGACY, skip=["empty"])
