import copy

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats, ints
from tests.kit.paddle import LEGACY, PIR, RAW, UNBOUNDED, C, F, check, is_pir, nn, paddle, raw, weight

LAYOUTS = pytest.mark.parametrize("layout", ["NCHW", "NHWC"])


def images(layout, *shape):
    x = floats(*shape)
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout.endswith("C") else x


def at_two_sizes(build, layout="NCHW", **options):
    """With fixed sizes, and then with dynamic ones."""
    check(build, images(layout, 2, 4, 7, 9), **options)
    check(build, images(layout, 2, 4, 7, 9), also=[[images(layout, 1, 4, 10, 8)]], **options)


@LAYOUTS
def test_convolution(layout):
    def build(x):
        settings = [
            {"padding": 1},
            {"padding": [1, 0, 2, 1], "stride": [2, 1], "dilation": [1, 2]},
            {"padding": "SAME", "stride": 2},
            {"padding": "SAME", "dilation": 2},
            {"padding": "VALID", "groups": 2},
            {"groups": 4},
        ]
        return [
            kind(4, 4, [3, 2], data_format=layout, **s)(x)
            for s in settings
            for kind in (nn.Conv2D, nn.Conv2DTranspose)
        ]

    at_two_sizes(build, layout)


def test_transposed_convolution_sizes():
    def build(x, size):
        layer = nn.Conv2DTranspose(4, 3, 3, stride=3, padding=1)
        return [
            layer(x, [8, 9]),
            layer(x, size),
            nn.Conv2DTranspose(4, 3, 3, stride=3, output_padding=[1, 2])(x),
        ]

    check(build, floats(1, 4, 3, 3), np.array([9, 7], "int32"))


@pytest.mark.parametrize("layout", ["NCDHW", "NDHWC"])
def test_volumes(layout):
    def build(x):
        convolved = [
            kind(2, 3, 2, stride=[1, 2, 1], padding=1, data_format=layout)(x)
            for kind in (nn.Conv3D, nn.Conv3DTranspose)
        ]
        pooled = [
            F.max_pool3d(x, 2, data_format=layout),
            F.avg_pool3d(x, 3, 2, 1, data_format=layout),
            F.adaptive_avg_pool3d(x, [2, 3, 2], layout),
        ]
        return [
            *convolved,
            *pooled,
            F.interpolate(x, [5, 3, 8], mode="trilinear", data_format=layout),
            nn.BatchNorm3D(2, data_format=layout, use_global_stats=True)(x),
        ]

    check(build, images(layout, 2, 2, 4, 5, 6))


def test_one_dimensional_layers():
    def build(x):
        resized = F.interpolate(x, [11], mode="linear", data_format="NCW")
        return [
            nn.Conv1D(3, 2, 3, padding=1)(x),
            nn.Conv1DTranspose(3, 2, 3, 2)(x),
            F.max_pool1d(x, 2),
            F.adaptive_avg_pool1d(x, 3),
            resized,
        ]

    check(build, floats(2, 3, 8), also=[[floats(1, 3, 7)]])


def test_deformable_convolution():
    def build(x, offset, mask):
        layer = paddle.vision.ops.DeformConv2D(4, 6, 3, stride=2, padding=1, deformable_groups=2, groups=2)
        return [layer(x, offset, mask), layer(x, offset)]

    check(build, floats(2, 4, 6, 5), floats(2, 36, 3, 3), floats(2, 18, 3, 3, low=0, high=1), opset=19)


def test_patches():
    at_two_sizes(lambda x: F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [1, 2]))
    check(lambda x: F.fold(x, [6, 6], 3, 2, 1), floats(2, 18, 9), skip=["empty"])


@LAYOUTS
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling(layout, ceil_mode):
    def build(x):
        windows = [(2, 2, 0), (3, 2, 1), ([3, 2], [1, 3], [1, 0, 0, 1]), (3, 2, "SAME"), (2, 1, "VALID")]
        windows = [w for w in windows if not (ceil_mode and w[2] == "VALID")]
        common = {"ceil_mode": ceil_mode, "data_format": layout}
        averages = [
            F.avg_pool2d(x, *w, exclusive=exclusive, **common) for w in windows for exclusive in (True, False)
        ]
        return [*averages, *(F.max_pool2d(x, *w, **common) for w in windows)]

    at_two_sizes(build, layout)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_window_larger_than_the_image(dynamic):
    def build(x):
        windows = [
            ([3, 2], [3, 2], 0, False),
            (5, 2, 1, False),
            ([4, 2], 2, 0, True),
            (5, 3, [2, 0, 0, 0], False),
        ]
        pooled = [
            F.avg_pool2d(x, *window, exclusive=exclusive) for window in windows for exclusive in (True, False)
        ]
        pooled += [F.max_pool2d(x, *window[:3], ceil_mode=window[3]) for window in windows]
        return [*pooled, F.max_pool2d(x, 3, 2, return_mask=True), *(paddle.shape(y) for y in pooled)]

    check(build, floats(2, 3, 2, 5), also=[[floats(1, 3, 6, 4)]] * dynamic)


@LAYOUTS
def test_adaptive_pooling(layout):
    at_two_sizes(
        lambda x: [F.adaptive_avg_pool2d(x, size, layout) for size in (1, [3, 4], [1, 3], [12, 2])], layout
    )


def test_pooling_with_indices():
    def build(x):
        volume = x.unsqueeze(1)
        plain = [F.max_pool2d(x, 3, 2, 1, return_mask=True), F.max_pool3d(volume, 2, return_mask=True)]
        return [
            *plain,
            *(F.adaptive_max_pool2d(x, size, True) for size in (1, [3, 4])),
            F.adaptive_max_pool3d(volume, [3, 2, 4], True),
        ]

    at_two_sizes(build)


@LAYOUTS
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_interpolation(mode, layout):
    def build(x):
        targets = [{"size": [12, 5]}, {"size": [1, 6]}, {"scale_factor": 2}, {"scale_factor": [1.7, 0.6]}]
        alignments = [{}] if mode == "nearest" else [{}, {"align_mode": 1}, {"align_corners": True}]
        return [
            F.interpolate(x, mode=mode, data_format=layout, **t, **a) for t in targets for a in alignments
        ]

    at_two_sizes(build, layout, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_interpolation_to_computed_sizes(mode):
    def build(x, size, scale):
        return [
            F.interpolate(x, size, mode=mode),
            F.interpolate(x, [size[0], 4], mode=mode),
            F.interpolate(x, scale_factor=scale, mode=mode),
        ]

    check(build, floats(1, 2, 6, 14), np.array([22, 46], "int32"), np.array([1.5], "float32"), atol=1e-4)


@pytest.mark.parametrize("align_corners", [False, True])
def test_first_interpolation(align_corners):
    def build(x):
        cases = {"linear": x[0], "nearest": x, "bilinear": x, "bicubic": x, "trilinear": x[None]}
        common = {"scale": 1.7, "align_corners": align_corners, "align_mode": 0}
        return [
            raw(f"{method}_interp", {"X": y}, interp_method=method, **common) for method, y in cases.items()
        ]

    check(build, floats(1, 3, 5, 7), dialects=LEGACY, atol=1e-4, skip=["empty"])


@pytest.mark.parametrize("align_corners", [False, True])
def test_sampling(align_corners):
    def build(x, theta):
        grid = F.affine_grid(theta, [2, 3, 4, 6], align_corners)
        settings = [
            (mode, padding)
            for mode in ("bilinear", "nearest")
            for padding in ("zeros", "border", "reflection")
        ]
        return [grid, *(F.grid_sample(x, grid, *setting, align_corners) for setting in settings)]

    # Paddle reads outside its memory at a point that is not finite.
    check(build, floats(2, 3, 5, 7), floats(2, 2, 3, low=-1, high=1), atol=1e-4, skip=UNBOUNDED)
    check(lambda theta: F.affine_grid(theta, [2, 3, 4, 6], align_corners), floats(2, 2, 3), skip=["empty"])


@LAYOUTS
def test_shuffles(layout):
    def build(x):
        older = [] if is_pir() else [raw("shuffle_channel", {"X": x}, group=2)]
        shuffled = [
            F.pixel_shuffle(x, 2, layout),
            F.pixel_unshuffle(x, 2, layout),
            F.channel_shuffle(x, 4, layout),
        ]
        return [*shuffled, F.temporal_shift(x, 2, 0.3, data_format=layout), *older]

    check(build, images(layout, 4, 8, 4, 6), also=[[images(layout, 2, 8, 4, 6)]])


def evaluating(layer):
    layer.eval()
    return layer


@LAYOUTS
def test_normalization(layout):
    def build(x):
        plain = {"weight_attr": False, "bias_attr": False}
        batch = [evaluating(nn.BatchNorm2D(4, epsilon=5e-4, data_format=layout, **s))(x) for s in ({}, plain)]
        groups = [nn.GroupNorm(2, 4, data_format=layout, **s)(x) for s in ({}, plain)]
        layers = [nn.LayerNorm(x.shape[-2:], **s)(x) for s in ({}, plain)]
        instances = [nn.InstanceNorm2D(x.shape[1], **s)(x) for s in ({}, plain)]
        dropped = [
            F.dropout(x, 0.3, training=False, mode=mode)
            for mode in ("upscale_in_train", "downscale_in_infer")
        ]
        return [
            *batch,
            *groups,
            *layers,
            *instances,
            *dropped,
            F.local_response_norm(x, 3, data_format=layout),
            F.normalize(x),
        ]

    check(build, images(layout, 2, 4, 3, 5), also=[[images(layout, 1, 4, 3, 5)]])


def test_batch_norm_with_each_batchs_statistics():
    def build(x):
        mean, variance, scale, bias = (weight(4) for _ in range(4))
        return C.batch_norm(x, mean, variance, scale, bias, True, 0.9, 1e-3, "NCHW", False, True)[0]

    check(build, floats(5, 4, 2), dialects=PIR, warns="training mode")


@LAYOUTS
def test_older_normalization(layout):
    def build(x, scale):
        affine = raw("affine_channel", {"X": x, "Scale": scale, "Bias": scale * 2}, data_layout=layout)
        return [affine, raw("lrn", {"X": x}, "Out MidOut", n=3, alpha=0.1, data_format=layout)[0]]

    check(build, images(layout, 2, 4, 3, 5), floats(4), dialects=RAW, skip=["empty"])


@pytest.mark.parametrize("slot_dim", [-1, 2])
def test_data_norm(slot_dim):
    def build(x, s):
        inputs = {
            "X": x * (x > -1).astype("float32"),
            "BatchSize": s * 9,
            "BatchSum": s + 1,
            "BatchSquareSum": s * s,
            "scale_w": s,
            "bias": -s,
        }
        return [
            raw("data_norm", inputs, "Y Means Scales", slot_dim=slot_dim, enable_scale_and_shift=shift)[0]
            for shift in (False, True)
        ]

    check(build, floats(5, 4), floats(4, low=1), dialects=LEGACY)


@pytest.mark.parametrize("axis", [-1, 1])
def test_cross_entropy(axis):
    def build(x, label):
        p = F.softmax(x.flip(0), axis)
        hard = F.softmax_with_cross_entropy(
            x * 30, label.unsqueeze(axis), ignore_index=2, return_softmax=True, axis=axis
        )
        given = F.cross_entropy(p, label, axis=axis, use_softmax=False, reduction="none")
        older = (
            []
            if is_pir()
            else [
                raw("cross_entropy", {"X": p, "Label": label[..., None]}, "Y"),
                raw("cross_entropy2", {"X": p, "Label": label[..., None]}, "Y XShape MatchX")[0],
            ]
        )
        return [*hard, F.softmax_with_cross_entropy(x, p, soft_label=True, axis=axis), given, *older]

    check(build, floats(3, 4, 4), ints(3, 4, high=4))


def test_attention():
    def build(x, mask):
        heads = x.reshape([0, 0, 2, 4])
        newer = [F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)] if is_pir() else []
        return [evaluating(nn.MultiHeadAttention(8, 2, dropout=0.1))(x, attn_mask=mask), *newer]

    # Paddle's softmax gives a masked step a share of e**-64, which an infinity makes visible.
    second = [floats(1, 5, 8), floats(1, 1, 5, 5)]
    check(build, floats(2, 3, 8), floats(2, 1, 3, 3), also=[second], skip=["-inf"])


@pytest.mark.parametrize(("kind", "node"), [("LSTM", "LSTM"), ("GRU", "GRU"), ("SimpleRNN", "RNN")])
@pytest.mark.parametrize("direction", ["forward", "bidirect"])
def test_recurrent_layers(kind, node, direction):
    def build(x, lengths, state):
        layer = evaluating(getattr(nn, kind)(4, 5, num_layers=2, direction=direction))
        other = evaluating(
            getattr(nn, kind)(4, 5, time_major=True, **({"activation": "relu"} if node == "RNN" else {}))
        )
        return [layer(x, (state, state * 2) if kind == "LSTM" else state, lengths), other(x)]

    # Past a length Paddle multiplies by 0, so a NaN shows there on a CPU only.
    rows = 2 if direction == "forward" else 4
    second = [floats(3, 6, 4), np.array([0, 6, 1]), floats(rows, 3, 5)]
    result = check(
        build,
        floats(2, 5, 4),
        np.array([5, 3]),
        floats(rows, 2, 5),
        also=[second],
        skip=["empty", "nan", "mixed"],
    )
    assert op_counts(result.model)[node] == 3


def test_unpooling():
    def build(x):
        pooled, indices = F.max_pool2d(x, 2, return_mask=True)
        return [F.max_unpool2d(pooled, indices, 2), F.max_unpool2d(pooled, indices, 2, output_size=[5, 7])]

    check(build, floats(2, 3, 4, 6), also=[[floats(1, 3, 4, 6)]])


def test_label_smoothing():
    check(lambda x, prior: [F.label_smooth(x), F.label_smooth(x, prior, 0.3)], floats(2, 4), floats(1, 4))


@pytest.mark.parametrize(("kind", "made"), [("LSTM", copy.deepcopy), ("GRU", lambda layer: layer)])
def test_a_traced_recurrent_layer_has_no_saved_dropout_state(kind, made):
    def build():
        return nn.Sequential(made(getattr(nn, kind)(4, 5)))

    check(build, floats(2, 5, 4), also=[[floats(3, 2, 4)]], traced=True, dialects=PIR, skip=["empty"])


def test_float64_convolution():
    def build(x):
        return F.conv2d(x, weight(2, 3, 2, 2, dtype="float64"))

    check(build, floats(1, 3, 4, 4, dtype="float64"))


def test_float64_layers_keep_their_precision():
    def build(x):
        pooled = [F.avg_pool2d(x, 2), F.max_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3), F.unfold(x, 2)]
        scale = weight(4, dtype="float64")
        norms = [
            F.layer_norm(x, [5]),
            F.instance_norm(x),
            F.prelu(x, scale),
            F.batch_norm(x, scale, scale.exp(), scale, scale),
        ]
        return [
            *pooled,
            *norms,
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=2, mode="bilinear"),
            F.pad(x, [1, 1, 1, 1], "reflect"),
        ]

    check(build, floats(2, 4, 4, 5, dtype="float64"))
