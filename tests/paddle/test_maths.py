import numpy as np
import pytest

import onnxport
from tests.kit.data import bools, floats, ints, special
from tests.kit.paddle import LEGACY, PIR, RAW, C, F, check, is_pir, nn, paddle, raw

FLOATS = ["float32", "float64"]
UNARY = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor isfinite isinf isnan log log10
    log1p log2 reciprocal round rsqrt sign sin sinh square tan tanh trunc
""".split()
BINARY = """
    add subtract multiply divide remainder maximum minimum equal not_equal less_than less_equal greater_than
    greater_equal logical_and logical_or logical_xor fmax fmin heaviside
""".split()
ACTIVATIONS = """
    celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid log_softmax mish relu
    relu6 selu sigmoid silu softmax softplus softshrink softsign swish tanhshrink thresholded_relu
""".split()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("x", [floats(3, 20), special(), floats()], ids=["plain", "special", "scalar"])
def test_unary(x, dtype):
    check(lambda x: [getattr(paddle, name)(x) for name in UNARY], x.astype(dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
def test_binary(dtype):
    x, y = floats(2, 3, 4, low=-9, high=9).astype(dtype), np.array([[-3], [2], [5]], dtype)
    names = [name for name in BINARY if name != "divide" or dtype in FLOATS]
    check(lambda x, y: [getattr(paddle, name)(x, y) for name in names], x, y)


def test_integers_keep_every_bit():
    def build(x, y):
        bitwise = [paddle.bitwise_and(x, y), paddle.bitwise_or(x, y), paddle.bitwise_xor(x, y), ~x]
        return [
            *bitwise,
            x // y,
            x % y,
            x * 3 + 1,
            -x,
            x.abs(),
            x.clip(min=5),
            x.sum(),
            x.cumsum(0),
            x.max(),
            y**2,
        ]

    check(build, np.array([2**53 + 1, -(2**60) - 3, 7, -7]), np.array([3, 7, -2, 2]))


def test_booleans():
    check(
        lambda x, y: [x & y, x | y, x ^ y, ~x, paddle.logical_not(x), x == y, x.sum(), x.all(1), x.any(0)],
        bools(3, 4),
        bools(4),
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_scalar_operands(dtype):
    def build(x, y, s):
        scaled = [paddle.scale(x, 2.5, 1e-7), paddle.scale(x, 2.0, 3.0, False), paddle.scale(x, s, 1.0)]
        clipped = [x.clip(-1, 2), x.clip(max=s), x.clip(min=-s, max=s)]
        powers = [x.abs() ** 1.5, x**2, x.abs() ** y, paddle.increment(s * 1.5, 2.5)]
        others = [
            paddle.atan2(x, y),
            paddle.lerp(x, y, s),
            paddle.logit(x / 2, 0.125),
            paddle.add_n([x, y, x]),
        ]
        close = [
            paddle.isclose(x, y, 0.5, 0.25),
            paddle.allclose(x, x + 1e-9).reshape([1]),
            paddle.where(x > y, x, y),
        ]
        return [
            *scaled,
            *clipped,
            *powers,
            *others,
            *close,
            paddle.masked_fill(x, y > 0, 2.0),
            paddle.stanh(x),
        ]

    check(build, floats(3, 4, dtype=dtype), floats(3, 4, dtype=dtype, seed=1), np.array([1.25], dtype))


def test_atan2_of_zeros_and_infinities():
    y, x = np.meshgrid(special(), special())
    check(lambda y, x: paddle.atan2(y, x), y, x)


def test_whether_floats_within_1e_8_are_equal():
    check(
        lambda x, y: [
            x == y,
            x != y,
            x.equal_all(x[:2]),
            x[:3].equal_all(x[:3] * 1),
            x.maximum(y.flip(0)),
            x.minimum(y.flip(0)),
        ],
        special(),
        special() + np.float32(3e-9),
    )


def test_cast():
    kinds = ["bool", "int32", "int64", "uint8", "float16", "float64"]
    check(lambda x: [x.astype(kind) for kind in kinds], floats(3, 4, low=0, high=9))


def test_round_with_decimals():
    check(lambda x: [paddle.round(x, 1), paddle.round(x, -1)], floats(20, low=-90, high=90), dialects=PIR)


@pytest.mark.parametrize("kind", ["add", "sub", "mul", "div", "max", "min", "mod", "pow"])
def test_axis_aligns_the_smaller_operand(kind):
    def build(x, y, c):
        pairs = [(x, y, 1), (y, x, 1), (x, c, 0)]
        return [raw(f"elementwise_{kind}", {"X": a, "Y": b}, axis=axis) for a, b, axis in pairs] + [
            raw("minus", {"X": x, "Y": x * x})
        ]

    check(
        build, floats(2, 3, 4, 5, low=1), floats(3, 4, low=1), floats(2, low=1), dynamic=True, dialects=LEGACY
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "x", [floats(3, 20, low=-30, high=30), floats(40), floats()], ids=["wide", "narrow", "scalar"]
)
def test_activations(x, dtype):
    check(
        lambda x: [getattr(F, name)(x) for name in ACTIVATIONS],
        x.astype(dtype),
        rtol=1e-6 if dtype == "float64" else None,
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_activation_attributes(dtype):
    def build(x):
        mish = C.mish(x, 1.5) if is_pir() else raw("mish", {"X": x}, threshold=1.5)
        shrunk = [
            F.hardshrink(x, 1.5),
            F.softshrink(x, 1.5),
            F.thresholded_relu(x, 0.25),
            F.hardtanh(x, -2, 0.5),
        ]
        sloped = [
            F.leaky_relu(x, 2.5),
            F.leaky_relu(x, 0.1),
            F.elu(x, 0.5),
            F.celu(x, 2.0),
            F.selu(x, 1.25, 1.5),
            F.hardsigmoid(x, 0.25, 0.75),
        ]
        smooth = [
            F.softplus(x, 2.5, 3),
            F.softplus(x, 1, 1.5),
            F.gelu(x, True),
            F.softmax(x, 1),
            F.log_softmax(x, 0),
        ]
        return [mish, *shrunk, *sloped, *smooth, F.maxout(x, 2), F.maxout(x, 3, -1)]

    check(build, floats(2, 4, 3, 6, dtype=dtype), rtol=1e-7 if dtype == "float64" else None)


def test_prelu():
    def build(x):
        modes = [paddle.static.nn.prelu(x, "element")] if not is_pir() else []
        return [
            nn.PReLU()(x),
            nn.PReLU(3)(x),
            nn.PReLU(5, data_format="NHWC")(x),
            nn.PReLU(3)(x[..., 0, 0]),
            *modes,
        ]

    check(build, floats(2, 3, 4, 5), also=[[floats(1, 3, 4, 5)]])


def test_soft_relu():
    check(lambda x: raw("soft_relu", {"X": x}, threshold=2.0), floats(20), dialects=LEGACY)


def test_newer_operators():
    def build(x):
        statistics = [
            C.var(x, [1], True, True, 1.0),
            C.std(x, [], False, False, 0.0),
            C.nansum(x.log(), [0], None, False),
        ]
        return [
            C.swiglu(x, None),
            C.swiglu(x, x + 1),
            C.mean_all(x),
            paddle.copysign(x, x.flip(0)),
            C.fill(x, 2.5),
            paddle.range(1, 4),
            *statistics,
        ]

    check(build, floats(3, 4), also=[[floats(2, 4)]], dialects=PIR)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("axis", "keepdim"), [(None, False), (None, True), (1, True), ([0, -1], False)])
def test_reductions(axis, keepdim, dtype):
    def build(x):
        names = ["sum", "prod", "mean", "max", "min", "amax", "amin", "logsumexp"]
        return [getattr(paddle, name)(x, axis=axis, keepdim=keepdim) for name in names]

    check(build, floats(2, 3, 4, dtype=dtype), dynamic=True)


def test_reductions_of_a_scalar():
    check(
        lambda x: [
            x.sum(),
            x.mean(0),
            x.max(-1),
            x.argmax(),
            x.cumsum(),
            x.cumsum(0),
            x.logsumexp(),
            x.argsort(),
        ],
        floats(),
    )


def test_reduction_types_and_tensor_axes():
    def build(x, n, axis):
        return [
            n.sum(1),
            n.sum(dtype="float64"),
            n.prod(0),
            x.sum(axis),
            x.max(axis, keepdim=True),
            x.cumsum(axis),
        ]

    check(
        build,
        floats(3, 3),
        ints(3, 4, dtype="int32"),
        np.array([1]),
        also=[[floats(3, 3), ints(3, 4, dtype="int32"), np.array([0])]],
        skip=["empty"],  # of which Paddle 3 gives a sum in another type than it declares
    )


def test_running_totals():
    def build(x):
        flags = [(True, False), (False, True), (True, True)]
        if is_pir():
            flagged = [f for e, r in flags for f in (C.cumsum(x, 1, False, e, r), C.cumprod(x, 1, e, r))]
        else:
            flagged = [raw("cumsum", {"X": x}, axis=1, exclusive=e, reverse=r) for e, r in flags]
        return [x.cumsum(), x.cumsum(-2), x.cumprod(1), *flagged]

    check(build, floats(3, 4))


@pytest.mark.parametrize("p", [0.0, 1.0, 2.0, 2.5, -1.5, np.inf, -np.inf])
def test_norms(p):
    def build(x, y):
        whole = (
            C.p_norm(x, p, 0, 1e-12, True, True)
            if is_pir()
            else raw("p_norm", {"X": x}, porder=p, axis=0, keepdim=True, asvector=True)
        )
        return [paddle.linalg.norm(x, p, axis=1), paddle.dist(x, y, p), whole]

    check(build, floats(3, 4), floats(4), dynamic=True)


def test_older_norms():
    def build(x):
        unit = raw("norm", {"X": x}, "Out Norm", axis=1, epsilon=1e-3)[0]
        frobenius = raw("frobenius_norm", {"X": x}, dim=[1, 2], keep_dim=True)
        return [unit, frobenius, raw("mean", {"X": x}), raw("squared_l2_norm", {"X": x})]

    check(build, floats(2, 3, 4), dialects=RAW)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_search(dtype):
    def build(x, k):
        positions = [x.argmax(), x.argmin(1, True, "int32"), x.argmax(None, True), x.argmin(-1)]
        ordered = [x.argsort(0), x.sort(-1, True), *x.topk(2, 1, False), *x.topk(k), *x.kthvalue(2, 1)]
        places = [paddle.searchsorted(x.sort(), x), paddle.searchsorted(x[0, 0].sort(), x, True, True)]
        return [*positions, *ordered, *places, paddle.nonzero(x > 20)]

    check(
        build,
        np.random.RandomState(0).permutation(60).reshape(3, 4, 5).astype(dtype),
        np.array([3], "int32"),
        dialects=(PIR, LEGACY),
    )


def test_first_top_k():
    check(lambda x: raw("top_k", {"X": x}, "Out Indices:int64", k=2), floats(3, 5), dialects=LEGACY)


@pytest.mark.parametrize("axis", [None, 0])
def test_unique(axis):
    check(lambda x: paddle.unique(x, True, True, True, axis, "int32"), ints(9, 2, high=3), skip=["empty"])


@pytest.mark.parametrize("dtype", FLOATS)
def test_products(dtype):
    def build(a, b, v):
        products = [
            a @ b,
            paddle.matmul(b, a, True, True),
            paddle.matmul(v, a, True, True),
            paddle.bmm(a, b),
            paddle.mv(a[0], v),
        ]
        sums = [
            paddle.dot(v, v),
            paddle.dot(a[0], a[1]),
            paddle.addmm(b[0, :1], a[0], b[0], 0.5, 2.0),
            paddle.einsum("bij,bjk->ik", a, b),
        ]
        diagonals = [
            paddle.trace(a, 1, 1, 2),
            paddle.diagonal(b, -1, 2, 0),
            paddle.diag(v, -2, 0.5),
            paddle.diag(a[0], 1),
        ]
        return [
            *products,
            *sums,
            *diagonals,
            paddle.kron(a, b[0]),
            F.diag_embed(a, 1, 2, 0),
            paddle.cross(a[0], a[1]),
        ]

    check(build, floats(2, 3, 4, dtype=dtype), floats(2, 4, 5, dtype=dtype), floats(4, dtype=dtype))


def test_linear_layers():
    def build(x, y):
        newer = (
            [C.baddbmm(x[None, :, :2], x[None], x.T[None], 0.5, 2.0), C.linear_v2(x, x, x[:, 0], True)]
            if is_pir()
            else []
        )
        return [nn.Linear(3, 5)(x), nn.Bilinear(3, 4, 5)(x, y), *newer]

    check(build, floats(2, 3), floats(2, 4), skip=["empty"])


def test_older_products():
    def build(x, w):
        flat = raw("mul", {"X": x, "Y": w}, x_num_col_dims=1, y_num_col_dims=2)
        return [flat, raw("matmul", {"X": x, "Y": x}, transpose_X=True, alpha=0.25)]

    check(build, floats(2, 3, 4), floats(6, 2, 5, 2), dialects=RAW)


def test_fc():
    def build(x, w, b):
        return raw("fc", {"Input": x, "W": w, "Bias": b}, in_num_col_dims=1, activation_type="relu")

    check(build, floats(2, 3, 4), floats(12, 5), floats(5), dialects=LEGACY)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_fourier_transforms(norm):
    def build(x):
        spectra = [
            paddle.fft.rfft(x, norm=norm),
            paddle.fft.fft(x, axis=1, norm=norm),
            paddle.fft.ihfft(x, norm=norm),
        ]
        plane = paddle.fft.rfft2(x, norm=norm)
        return [*map(paddle.as_real, spectra), paddle.real(plane), paddle.imag(plane), paddle.abs(plane)]

    check(build, floats(2, 6, 8), atol=1e-4)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_fourier_transforms_of_complex_numbers(norm):
    def build(x, y):
        z, fft = paddle.complex(x, y), paddle.fft
        spectra = [fft.fft(z, axis=1, norm=norm), fft.ifft2(z, norm=norm)]
        signals = [fft.irfft(z, 7, 1, norm), fft.irfft2(z, norm=norm), fft.hfft(z, norm=norm)]
        return [*map(paddle.as_real, spectra), *signals]

    check(build, floats(2, 6, 5), floats(6, 5), also=[[floats(3, 6, 5), floats(6, 5)]], atol=1e-4)


def test_complex_arithmetic():
    def build(pairs, x):
        z = paddle.as_complex(pairs)
        turned = paddle.conj(z).transpose([1, 0])
        moved = paddle.concat([z, z[1:]]) if is_pir() else z.unsqueeze(0)
        results = [z * z - z, z @ turned, z + x.astype("complex64"), moved, z.sum(0)]
        return [*map(paddle.as_real, results), paddle.angle(z), paddle.shape(z), z.astype("bool")]

    # Whether a complex product with an infinity is NaN is up to the BLAS.
    check(build, floats(4, 3, 2), floats(4, 3), skip=["inf", "-inf", "mixed"])


def test_complex_constants():
    def build(x):
        z = paddle.fft.fft(x) * paddle.to_tensor([1 + 2j, 3j, 1], "complex64")
        return paddle.as_real(z + paddle.full([3], 2.0, "complex64"))

    check(build, floats(2, 3), dialects=PIR, edges=False)


def test_an_operator_that_cannot_take_complex_numbers_is_refused():
    with pytest.raises(onnxport.UnsupportedError, match="cannot take complex numbers"):
        check(lambda x: paddle.tanh(paddle.as_complex(x)).abs(), floats(3, 2), dialects="pir")


def test_frames_of_a_signal():
    def build(x):
        last, first = paddle.signal.frame(x, 4, 3), paddle.signal.frame(x, 2, 1, axis=0)
        added = [paddle.signal.overlap_add(last, 2), paddle.signal.overlap_add(first, 2, axis=0)]
        return [last, first, *added, paddle.signal.stft(x, 8, 2).abs()]

    check(build, floats(3, 17), also=[[floats(4, 24)]])


def test_inverses_and_determinants():
    check(
        lambda x: [paddle.inverse(x), paddle.linalg.det(x)], floats(2, 3, 3) + 9 * np.eye(3, dtype="f")[::-1]
    )


def test_special_functions():
    check(lambda x: [paddle.erfinv(x), paddle.lgamma(x), paddle.digamma(x)], floats(24, low=-2, high=5))


def test_running_extremes():
    def build(x):
        return [paddle.cummax(x, 1), paddle.cummin(x, 0, "int32"), paddle.cummax(x)]

    check(build, floats(3, 5).round(), also=[[np.array([[1, np.nan, 2, np.nan]], "float32")]])


def test_reductions_by_index():
    def build(x, sources, targets):
        graphs = paddle.geometric
        sent = [graphs.send_u_recv(x, sources, targets, kind) for kind in ("sum", "mean", "max", "min")]
        pooled = [getattr(graphs, f"segment_{kind}")(x, targets) for kind in ("sum", "mean", "max", "min")]
        counts = [paddle.bincount(sources, minlength=7), paddle.bincount(sources, x[:, 0])]
        return [*sent, graphs.send_u_recv(x, sources, targets, out_size=6), *pooled, *counts]

    second = [floats(3, 2), np.array([2, 2, 0]), np.array([1, 1, 1])]
    check(build, floats(4, 2), np.array([3, 0, 1, 1]), np.array([0, 0, 2, 3]), also=[second], skip=["empty"])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_division_and_powers(dtype):
    def build(x, y):
        newer = [x.mean(), x.exp(), x.sqrt().isnan(), x.floor(), x.round()] if is_pir() else []
        return [
            paddle.divide(x, y),
            x / y,
            x.pow(3),
            x.pow(y.abs()),
            x.scale(1.5, 0.7),
            x.sign(),
            x.square(),
            *newer,
        ]

    # The mean of no integers is a cast of NaN.
    check(build, np.array([7, -7, 9, -6], dtype), np.array([2, 2, -2, -4], dtype), skip=["empty"])
