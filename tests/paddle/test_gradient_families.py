"""Each family of the operators that `paddle.grad` leaves, on inputs that tie and that sit on the kinks."""

import numpy as np
import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.data import floats, ints
from tests.kit.paddle import LEGACY, PADDLE2, PADDLE3, PIR, C, F, check, nn, paddle, raw, save

linalg, geometric, vision, tensor = paddle.linalg, paddle.geometric, paddle.vision.ops, paddle.to_tensor


def halves(*shape, reach=8, seed=0):
    return (ints(*shape, low=-reach, high=reach + 1, seed=seed) / 2).astype("float32")


X, OTHER, KINKED, TIED = floats(2, 3, 4), floats(2, 3, 4, seed=1), halves(2, 3, 4), halves(2, 3, 4, reach=2)
FRACTIONS, ABOVE_ONE = floats(2, 3, 4, low=0.05, high=0.9), floats(2, 3, 4, low=1.2, high=3)
ROWS, COLUMNS, VECTOR = floats(3, 4), floats(4, 3), floats(4)
IMAGES, VOLUMES = floats(2, 4, 4, 6), floats(2, 3, 3, 4, 3)
SQUARES = floats(2, 3, 3) + 4 * np.eye(3, dtype="float32")


def check_gradients(functions, *arrays, order=1, dialect=PIR, **options):
    """The gradients of a function of the arrays, or of each of a list. Every seed is an input too."""

    def derivatives(xs, seed_of):
        for x in xs:
            x.stop_gradient = False
        results = []
        for function in functions if isinstance(functions, list) else [functions]:
            ys = [function(*xs)]
            for _ in range(order):
                ys = [g for g in paddle.static.gradients(ys, xs, list(map(seed_of, ys))) if g is not None]
            results += ys
        return results

    def seeded_shapes():
        paddle.enable_static()
        shapes = []
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            xs = [paddle.static.data(f"x{index}", x.shape, x.dtype.name) for index, x in enumerate(arrays)]
            derivatives(xs, lambda y: shapes.append(tuple(y.shape)) or paddle.ones_like(y))
        return shapes

    shapes = (PADDLE3 if dialect == PIR else PADDLE2).call(seeded_shapes)
    distinct = list(dict.fromkeys(shapes))

    def build(*inputs):
        seeds = (inputs[len(arrays) + distinct.index(shape)] for shape in shapes)
        # Paddle saves no input that nothing reads.
        return [*derivatives(list(inputs[: len(arrays)]), lambda _: next(seeds)), *inputs]

    check(
        build,
        *arrays,
        *(floats(*shape, seed=2) for shape in distinct),
        dialects=dialect,
        atol=2e-4,
        **options,
    )


def named(module, names, *arguments):
    return [lambda *xs, name=name: getattr(module, name)(*xs, *arguments) for name in names.split()]


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def in_inference(layer):
    layer.eval()
    return layer


@cases(
    {
        "fractions": (named(paddle, "acos asin atanh erfinv tan logit"), FRACTIONS),
        "logarithms": (named(paddle, "acosh asinh digamma lgamma gammaln log2 log10 log1p"), ABOVE_ONE),
        "smooth": (named(paddle, "atan cosh sinh expm1 stanh"), X),
        "steps": ([*named(paddle, "ceil floor round trunc"), C.rint], KINKED),
        "activations": (named(F, "hardswish log_sigmoid softsign tanhshrink elu celu selu mish"), KINKED),
        "bounds": (
            named(F, "relu6 hardsigmoid hardtanh hardshrink softshrink thresholded_relu"),
            1.5 * KINKED,
        ),
        "thresholds": (named(F, "hardshrink softshrink thresholded_relu", 1.0), KINKED),
        "settings": (
            [lambda x: paddle.logit(x, 0.25), lambda x: F.elu(x, -0.5), lambda x: x.clip(-1, 1.5)],
            KINKED,
        ),
        "slopes": (
            [lambda x, slopes: F.prelu(x, slopes), lambda x, _: F.rrelu(x, training=False)],
            KINKED,
            floats(3),
        ),
        "ties": (named(paddle, "maximum minimum fmax fmin copysign heaviside"), TIED, halves(3, 4, reach=2)),
        "pairs": ([*named(paddle, "atan2 remainder"), C.swiglu, *named(paddle, "lerp", 0.3)], X, ABOVE_ONE),
        "halves": ([lambda x: C.swiglu(x, None), lambda x: paddle.masked_fill(x, x > 0, 2.0)], X),
    }
)
def test_elementwise(case):
    check_gradients(*case)


@cases(
    {
        "shifts": (
            [lambda x: x.roll(1, 2), lambda x: x.repeat_interleave(2, 1), *named(paddle, "tril triu", 1)],
            X,
        ),
        "repeats": (lambda x: x.repeat_interleave(tensor([1, 0, 2]), 1).sum(1), X),
        "borders": (
            [lambda x, m=mode: F.pad(x, [1, 2, 0, 1], m) for mode in ("reflect", "circular")],
            IMAGES,
        ),
        "crop": (lambda x: paddle.crop(x, [2, 2, 2], [0, 1, 1]), X),
        "broadcasts": (lambda x, y: paddle.add(*paddle.broadcast_tensors([x, y])), X, ROWS),
        "expand_as": (lambda x, y: paddle.expand_as(x, y.detach()), floats(2, 1, 4), X),
        "meshgrid": (lambda x, y: paddle.multiply(*paddle.meshgrid(x, y)), floats(3), VECTOR),
        "diag": (paddle.diag, floats(3, 3)),
        "diagonals": (named(paddle, "diagonal trace", 1, 1, 2), X),
        "frames": ([lambda x: paddle.signal.frame(x, 2, 1), lambda x: paddle.signal.overlap_add(x, 2)], X),
        "unfold": (lambda x: F.unfold(x, 2), IMAGES),
        "fold": (lambda x: F.fold(x, [3, 3], 2), floats(2, 4, 4)),
        "blocks": (named(F, "pixel_shuffle pixel_unshuffle channel_shuffle temporal_shift", 2), IMAGES),
        "unstack": (lambda x: paddle.unstack(x, 1)[0], floats(2, 1, 4)),
        "index_sample": (lambda x: paddle.index_sample(x, (x > 0).astype("int64")), ROWS),
        "masked_select": (lambda x: paddle.masked_select(x, x > 0).sum(), X),
        "embedding": (lambda table, x: F.embedding((x > 0).astype("int64") * 2, table.T, 0), floats(2, 3), X),
        "order": ([lambda x: x.topk(2, 1)[0], lambda x: x.kthvalue(2, 1)[0], lambda x: x.sort(1)], X),
        "running": ([lambda x: paddle.cummax(x, 1)[0], lambda x: paddle.cummin(x, 1)[0]], TIED),
        "index_add": (lambda x, y: paddle.index_add(x, tensor([2, 0, 2]), 1, y), X, OTHER),
        "scatters": (
            [
                lambda x, y: paddle.scatter(x, (y[:, 0] > 9).astype("int64"), y),
                lambda x, y: paddle.scatter(x, (y[:, 0] > 9).astype("int64"), y, overwrite=False),
                lambda x, y: paddle.scatter_nd_add(x, (y[:, :1] > 0).astype("int64"), y),
            ],
            ROWS,
            ROWS + 1,
        ),
        "index_put": (
            lambda x, y: paddle.index_put(x, [(y[:, 0] > 0).astype("int64")], y, True),
            ROWS,
            ROWS + 1,
        ),
        "put_along_axis": (
            [
                lambda x, y, r=r: C.put_along_axis(x, (y > 0).astype("int64"), y, 1, r, True)
                for r in ("assign", "add")
            ],
            X,
            OTHER,
        ),
        "set_value": (lambda x: paddle.static.setitem(x * 2, (slice(None), 1), 2.0), X),
        "set_tensor": (lambda x, y: paddle.static.setitem(x * 2, np.s_[:, ::2], y), X, floats(2, 2, 4)),
    }
)
def test_movement(case):
    check_gradients(*case)


def test_a_reduction_whose_gradient_is_not_converted_is_refused():
    with pytest.raises(onnxport.UnsupportedError, match="the gradient of the reduction 'mul'"):
        check_gradients(
            lambda x, y: C.put_along_axis(x, (y > 0).astype("int64"), y, 1, "mul", True), X, OTHER
        )


@cases(
    {
        "ties": (named(paddle, "amax amin", 1), TIED),
        "products": (named(paddle, "prod cumprod", 1), TIED),
        "exponentials": (named(paddle, "logsumexp logcumsumexp", 1), TIED),
        "whole": ([C.mean_all, C.squared_l2_norm, paddle.logsumexp, paddle.prod], X),
        "norms": (
            [lambda x, p=p: linalg.vector_norm(x, p, 1) for p in (0, 0.5, 1, 2, 3, np.inf, -np.inf)],
            TIED,
        ),
        "frobenius": (lambda x: C.frobenius_norm(x, [1, 2], False, False), X),
        "dist": (paddle.dist, X, ROWS),
        "segments": (
            [
                lambda x, kind=kind: getattr(geometric, f"segment_{kind}")(x, tensor([0, 0, 1])).sum(0)
                for kind in ("sum", "mean", "max", "min")
            ],
            halves(3, 4, reach=1),
        ),
        "messages": (
            [
                lambda x, kind=kind: geometric.send_u_recv(
                    x, tensor([0, 1, 2, 0]), tensor([1, 2, 1, 0]), kind
                ).sum(0)
                for kind in ("sum", "mean", "max", "min")
            ],
            halves(3, 4, reach=1),
        ),
    }
)
def test_reductions(case):
    check_gradients(*case)


@cases(
    {
        "kron": (paddle.kron, ROWS, floats(1, 2)),
        "cross": (paddle.cross, X, OTHER),
        "einsum": (lambda x, y: paddle.einsum("bij,bik->bjk", x, y), X, OTHER),
        "dot": (paddle.dot, ROWS, ROWS + 1),
        "mv": (paddle.mv, ROWS, VECTOR),
        "multi_dot": (lambda x, y: linalg.multi_dot([x, y, y.T]), ROWS, COLUMNS),
        "addmm": (lambda z, x, y: paddle.addmm(z, x, y, 0.5, 2.0), floats(3, 3), ROWS, COLUMNS),
        "baddbmm": (lambda z, x, y: paddle.baddbmm(z, x, y, 0.5, 2.0), SQUARES, X, floats(2, 4, 3)),
        "linear": (lambda x, weight, bias: C.linear_v2(x, weight, bias, False), X, COLUMNS, floats(3)),
        "bilinear": (F.bilinear, floats(5, 3), floats(5, 4), X, floats(1, 2)),
        "inverses": ([paddle.inverse, linalg.det], SQUARES),
        "powers": ([lambda x, n=n: linalg.matrix_power(x, n) for n in (3, -2)], SQUARES),
        "solve": (linalg.solve, SQUARES, X),
        "solve_vector": (linalg.solve, SQUARES, floats(3)),
        "triangles": (
            [linalg.triangular_solve, *named(linalg, "triangular_solve", False, True, True)],
            SQUARES,
            X,
        ),
        "cholesky": ([linalg.cholesky, *named(linalg, "cholesky", True)], SQUARES @ SQUARES.swapaxes(1, 2)),
    }
)
def test_matrices(case):
    check_gradients(*case)


def resizing(mode, data_format):
    settings = [{"scale_factor": 1.5}, {"scale_factor": 0.7}, {"scale_factor": 2, "align_mode": 1}]
    settings += [] if mode == "nearest" else [{"scale_factor": 1.5, "align_corners": True}]
    return [lambda x, s=s: F.interpolate(x, mode=mode, data_format=data_format, **s) for s in settings]


@cases(
    {
        "depthwise": (
            lambda x, w: C.depthwise_conv2d(x, w, [2, 1], [1, 1], "EXPLICIT", 4, [1, 1], "NCHW"),
            IMAGES,
            floats(4, 1, 3, 3),
        ),
        "conv3d": (lambda x, w: F.conv3d(x, w, padding="SAME"), VOLUMES, floats(4, 3, 2, 2, 2)),
        "transposed": (
            lambda x, w: F.conv2d_transpose(x, w, stride=2, padding=1),
            IMAGES,
            floats(4, 3, 3, 2),
        ),
        "depthwise_transposed": (
            lambda x, w: C.depthwise_conv2d_transpose(
                x, w, [2, 2], [0, 0], [], [], "EXPLICIT", 4, [1, 1], "NCHW"
            ),
            IMAGES,
            floats(4, 1, 3, 2),
        ),
        "conv3d_transposed": (F.conv3d_transpose, VOLUMES, floats(3, 1, 2, 2, 2)),
        "linear": (resizing("linear", "NCW"), X),
        "bilinear": (resizing("bilinear", "NHWC"), IMAGES),
        "bicubic": (resizing("bicubic", "NCHW"), IMAGES),
        "nearest": (resizing("nearest", "NCHW"), IMAGES),
        "trilinear": (resizing("trilinear", "NCDHW"), VOLUMES),
        "grid_sample": (
            [
                lambda x, grid, p=p: F.grid_sample(x, grid, padding_mode=p)
                for p in ("zeros", "border", "reflection")
            ],
            IMAGES,
            floats(2, 3, 3, 2, low=-1.3, high=1.3),
        ),
        "affine_grid": (
            lambda theta: F.affine_grid(theta, [2, 1, 3, 4]).reshape([-1, 3, 4, 2]).sum(0),
            floats(2, 2, 3),
        ),
        "max_pools": (
            [
                lambda x: F.max_pool2d(x, 3, 2, 1),
                lambda x: F.max_pool2d(x, 2, 1, "SAME", data_format="NHWC"),
                lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
                lambda x: F.adaptive_max_pool2d(x, [3, 4]),
                lambda x: C.pool2d(
                    x, [3, 4], [1, 1], [0, 0], False, True, "NCHW", "max", True, False, "EXPLICIT"
                ),
            ],
            halves(2, 4, 4, 6, reach=2),
        ),
        "average_pools": (
            [
                lambda x: F.avg_pool2d(x, 3, 2, 1),
                lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
                lambda x: F.adaptive_avg_pool2d(x, [3, 4]),
            ],
            IMAGES,
        ),
        "volumes": (
            [*named(F, "max_pool3d avg_pool3d", 2, 1), lambda x: F.max_pool3d(x, 2, return_mask=True)[0]],
            VOLUMES,
        ),
        "unpool": (
            lambda x: F.max_unpool2d(x, paddle.ones_like(x, "int32").cumsum(3).astype("int32"), 2),
            floats(2, 3, 1, 6),
        ),
        "instance_norm": (lambda x, w, b: F.instance_norm(x, weight=w, bias=b), IMAGES, VECTOR, VECTOR + 1),
        "group_norm": (lambda x, w, b: F.group_norm(x, 2, weight=w, bias=b), IMAGES, VECTOR, VECTOR + 1),
        "batch_norm": (lambda x: in_inference(nn.BatchNorm2D(4))(x), IMAGES),
        "dropout": (lambda x: F.dropout(x, 0.3, training=False, mode="downscale_in_infer"), X),
        "encoder": (lambda x: in_inference(nn.TransformerEncoderLayer(4, 2, 8))(x), X),
    }
)
def test_layers(case):
    check_gradients(*case)


def test_a_batch_norm_in_training():
    check_gradients(lambda x: nn.BatchNorm2D(4, momentum=0.5)(x), IMAGES, edges=False)


def test_regions():
    def aligned(x):
        return vision.roi_align(x, tensor([[0.0, 0, 3, 3], [1, 0.5, 2.5, 3.5]]), tensor([1, 1], "int32"), 2)

    check_gradients(aligned, IMAGES, skip=["empty"])


@cases(
    {
        "labels": (lambda x: F.cross_entropy(x, (x[..., 0] > 0).astype("int64") * 3, ignore_index=0), X),
        "soft_labels": (lambda x, y: F.cross_entropy(x, y.detach(), soft_label=True), X, FRACTIONS),
        "probabilities": (
            lambda x: F.cross_entropy(x, (x[..., 0] > 2).astype("int64"), use_softmax=False),
            ABOVE_ONE,
        ),
        "binary": (C.bce_loss, FRACTIONS, 1 - FRACTIONS[::-1]),
        "log_loss": (F.log_loss, FRACTIONS[:, 0, :1], FRACTIONS[:, 1, :1]),
        "huber": (lambda x, y: C.huber_loss(x, y, 1.0), KINKED, TIED),
    }
)
def test_losses(case):
    check_gradients(*case)


def curved(functions):
    """Whatever is linear has a second derivative only before something that is not."""
    return [lambda *xs, function=function: function(*xs).square() for function in functions]


@cases(
    {
        "roots": (named(paddle, "sqrt rsqrt"), ABOVE_ONE),
        "kinks": (curved([paddle.abs, *named(F, "relu leaky_relu"), lambda x: x.clip(-1, 1)]), KINKED),
        "curves": (named(F, "elu celu"), KINKED),
        "softplus": (F.softplus, KINKED),
        "quotient": (paddle.divide, X, ABOVE_ONE),
        "reciprocal": (lambda x: 1 / x, ABOVE_ONE),
        "shapes": (
            curved([lambda x: x.reshape([0, 12]), lambda x: F.pad(x, [0, 0, 1, 0, 0, 2], value=2.0)]),
            X,
        ),
        "images": (curved([lambda x: F.pad(x, [1, 0, 0, 1]), lambda x: F.avg_pool2d(x, 2)]), IMAGES),
    }
)
def test_second_order(case):
    check_gradients(*case, order=2)


def test_second_order_of_convolutions():
    check_gradients(F.conv2d, IMAGES, floats(3, 4, 2, 2), order=2, skip=["empty"])
    check_gradients(F.conv3d, VOLUMES, floats(1, 3, 2, 2, 2), order=2, skip=["empty"])


@cases(
    {
        "unary": ([paddle.tanh, F.sigmoid, paddle.sin, paddle.cos, lambda x: C.pow(x, 4.0)], FRACTIONS),
        "binary": ([lambda x, y: (x + y).tanh(), lambda x, y: (x * y).tanh()], FRACTIONS, FRACTIONS[::-1]),
        "network": (lambda x, w, b: (x @ w + b).tanh(), FRACTIONS, COLUMNS / 3, floats(3) / 3),
    }
)
def test_third_order(case):
    check_gradients(*case, order=3)


@cases(
    {
        "fractions": (
            named(paddle, "acos asin atanh erfinv tan logit log log2 log10 log1p sqrt rsqrt"),
            FRACTIONS,
        ),
        "above_one": (named(paddle, "acosh digamma lgamma reciprocal"), ABOVE_ONE),
        "smooth": (named(paddle, "abs asinh atan cos cosh erf exp expm1 sin sinh square stanh tanh"), KINKED),
        "curves": (
            named(F, "celu elu gelu log_sigmoid mish selu sigmoid silu softplus softsign tanhshrink"),
            KINKED,
        ),
        "kinks": (named(F, "hardsigmoid hardtanh leaky_relu relu softshrink thresholded_relu"), KINKED),
        "settings": (
            [lambda x: paddle.pow(x, 3), lambda x: x.clip(-1, 1.5), F.softmax, F.log_softmax],
            KINKED,
        ),
        "pairs": (named(paddle, "add subtract multiply divide pow atan2 cross"), ABOVE_ONE, FRACTIONS),
        "ties": (
            [*named(paddle, "maximum minimum"), lambda x, y: paddle.where(x > y, x, y)],
            TIED,
            TIED[::-1],
        ),
        "prelu": (F.prelu, KINKED, floats(3)),
        "products": (
            [lambda x, y: paddle.matmul(x, y, False, True), lambda x, y: x.bmm(y.transpose([0, 2, 1]))],
            X,
            OTHER,
        ),
        "dot": (paddle.dot, ROWS, ROWS + 1),
        "totals": (
            [*named(paddle, "sum mean max min logsumexp cumsum", 1), paddle.sum, lambda x: x.norm(2, 1)],
            TIED,
        ),
        "shapes": (
            [
                lambda x: x.reshape([2, 12]).unsqueeze(1).squeeze(1),
                lambda x: x.transpose([2, 0, 1]).flatten(1),
                lambda x: paddle.concat([x, x * x], 1)[:, 1, 1:],
                lambda x: paddle.stack(paddle.unstack(x, 1), 2)[:, ::2],
                lambda x: x[:, :1].expand([2, 3, 4]).tile([1, 2, 1]),
            ],
            X,
        ),
        "indices": (
            [
                lambda x: paddle.gather(x, tensor([1, 0, 1])),
                lambda x: paddle.index_select(x, tensor([2, 0, 2]), 2),
                lambda x: paddle.gather_nd(x, tensor([[1, 2], [1, 2]])),
                lambda x: paddle.scatter_nd_add(x, tensor([[1], [1]]), x * x),
            ],
            X,
        ),
        "convolutions": (
            [F.conv2d, lambda x, w: F.conv2d_transpose(x, w, stride=2)],
            IMAGES,
            floats(4, 4, 2, 3),
        ),
        "depthwise": (lambda x, w: F.conv2d(x, w, groups=4), IMAGES, floats(4, 1, 2, 3)),
        "conv3d": (F.conv3d, VOLUMES, floats(1, 3, 2, 2, 2)),
        "images": (
            [
                *resizing("bilinear", "NCHW"),
                *resizing("nearest", "NCHW"),
                *named(F, "max_pool2d avg_pool2d", 3, 2, 1),
                lambda x: F.pad(x, [1, 2, 0, 1], "reflect"),
                lambda x: in_inference(nn.BatchNorm2D(4))(x),
                lambda x: nn.LayerNorm(6)(x),
                lambda x: F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
            ],
            IMAGES,
        ),
    }
)
def test_paddle_2(case):
    check_gradients(*case, dialect=LEGACY, edges=False)


@pytest.mark.parametrize("op", ["add", "mul"])
def test_an_operand_that_paddle_2_lays_along_an_axis(op):
    def combined(x, y):
        return raw(f"elementwise_{op}", {"X": x, "Y": y}, axis=1).square()

    check_gradients(combined, TIED, halves(3, reach=2), order=2, dialect=LEGACY, edges=False)


def test_second_order_in_paddle_2():
    def network(x, weight):
        hidden = F.softplus(F.sigmoid((x @ weight).tanh() + x[..., 1:]) * x[..., :3] - x[..., 1:].sin())
        return F.relu(hidden.reshape([2, 9]).log().cos()).square()

    check_gradients(network, X, COLUMNS, order=2, dialect=LEGACY, edges=False)


NAN = float("nan")


@pytest.mark.parametrize(
    ("release", "wanted"),
    [
        # As Paddle 3.0.0 and 3.1.1 compute them.
        ("3.0", [[0, 1, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]),
        ("3.1", [[0, 0.5, 0.5], [0, 0.5, 0.5], [1, 1, 1], [1, 1, 1], [NAN, NAN, NAN]]),
    ],
)
def test_a_kink_is_taken_as_in_the_release_that_wrote_the_file(tmp_path, release, wanted):
    x = np.float32([-2, 2, 2])
    model, _ = save(on_the_kinks, [[x]], tmp_path, PIR)
    assert_converts(model, [([x], np.float32(wanted))], paddle_version=release)


def on_the_kinks(x):
    x.stop_gradient = False
    twos = paddle.full([3], 2.0)
    ys = [x.max(), paddle.maximum(x, twos), x.clip(-2, 2), F.hardshrink(x, 2.0), paddle.logit(x)]
    return [paddle.static.gradients(y, x) for y in ys]
