"""Arithmetic, special functions, activations and type promotion."""

import math
import operator

import numpy as np

from tests.kit.data import bools, floats, ints
from tests.kit.pytorch import F, aten, check, each, torch

X, Y = floats(4, 9), floats(4, 9, seed=1)


def test_functions_of_one_operand():
    names = """abs neg sign ceil floor trunc frac reciprocal square sqrt rsqrt exp exp2 expm1 log log2 log10
    log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg angle logical_not
    isnan isinf isfinite isposinf isneginf isreal round nan_to_num arccos arcsinh negative
    absolute fix sgn"""
    check(
        lambda x: [
            each(torch, names, x),
            x.round(decimals=1),
            x.nan_to_num(1, 2, 3),
            [x**k for k in (2, 0.5, -0.5, -1, 1.5)],
            2**x,
        ],
        X,
    )


def test_functions_of_two_operands():
    names = """add sub rsub mul div remainder fmod floor_divide maximum minimum fmax fmin atan2 hypot
    heaviside ldexp logaddexp logaddexp2 logical_and logical_or logical_xor eq ne lt le gt ge pow
    isclose xlogy max min true_divide multiply greater not_equal float_power clamp_min clamp_max"""
    check(
        lambda x, y: [
            each(torch, names, x, y),
            each(torch, "add sub rsub", x, y, alpha=2),
            [torch.div(x, y, rounding_mode=mode) for mode in ("floor", "trunc")],
            each(torch, "addcmul addcdiv", x, y, x, value=0.5),
            [x.lerp(y, weight) for weight in (0.25, 0.75, y)],
            [x.clamp(-1, 1), x.clamp(max=0.5), x.clamp(min=y), x.clamp(2, 1)],
            torch.isclose(x, y, 0.5, 0.3, True),
            [torch.where(x > 0, x, y), torch.where(x > 0, 1, y), x.masked_fill(y > 0, -math.inf)],
        ],
        X,
        Y,
    )


def test_integers_and_booleans():
    bits = "bitwise_and bitwise_or bitwise_xor add mul maximum minimum eq lt"
    check(
        lambda i, j, a, b: [
            each(torch, f"{bits} sub div", i, j),
            each(torch, bits, a, b),
            each(torch, "floor_divide remainder fmod", i, -3),
            each(torch, "bitwise_not abs neg sign floor round", i),
            [i << 2, i >> 1, ~a, a & b, torch.div(i, 2, rounding_mode="trunc"), i.clamp(0, 3)],
        ],
        ints(3, 4, low=-9, dtype="int32"),
        ints(3, 4, low=1, dtype="int32"),
        bools(3, 4),
        bools(3, 4, seed=1),
    )
    check(lambda i, j: [i**j, i**2], ints(9, low=-3, high=4), ints(9, low=-2, high=4), skip=True)


def test_type_promotion():
    def mixed(*tensors):
        operands = [*tensors, tensors[3][0].double(), tensors[1][0].long()]
        pairs = [(a, b) for k, a in enumerate(operands) for b in [*operands[:k], 3, 2.5]]
        return [[a + b, a < b] for a, b in pairs]

    arrays = bools(4), ints(4, dtype="int8"), ints(4, dtype="uint8"), floats(4, dtype="float16"), floats(4)
    check(mixed, *arrays, skip=True)
    # Neither number is a float16, but the results are.
    check(lambda x: [x * 1e5 / 1e5, (x * 1e4) * 1e-8 * 1e4], np.float16([0.25, -0.5]), skip=True)


def test_special_functions():
    names = """erf erfc erfinv gammaln digamma sinc entr ndtr ndtri i0 i1 i0e i1e logit expit
    spherical_bessel_j0"""
    check(
        lambda x, y: [
            each(torch.special, names, x),
            each(torch.special, "xlog1py zeta", x, y),
            [torch.logit(x, 0.1), torch.mvlgamma(x, 2), torch.polygamma(0, x), torch.polygamma(2, x)],
        ],
        floats(30, low=0.55, high=2.5),
        floats(30, low=0.5, high=2),
        rtol=1e-3,
    )


def test_zeta_and_polygamma_at_their_poles_and_below_zero():
    x = np.array([0, -0.0, 1, -1, 2, -2, 3, 0.5, 1.5, -7.3, -20.5, 40, 1e20, np.inf, -np.inf, np.nan], "f")
    check(
        lambda s, q: [torch.special.zeta(s, q), [torch.polygamma(n, q) for n in range(4)]],
        x[:, None],
        x,
        rtol=1e-3,
        atol=1e-4,
    )


def test_tails_and_the_incomplete_gamma_function():
    check(lambda x: each(torch.special, "erfcx log_ndtr", x), floats(60, low=-9, high=40), atol=1e-30)
    check(torch.igamma, abs(X), abs(Y))


def test_common_divisors():
    check(lambda i, j: each(torch, "gcd lcm", i, j), ints(4, 9, low=-30, high=30), ints(9, low=-4, high=13))


def test_windows_and_frequencies():
    def made(x):
        return [
            [torch.kaiser_window(7, False, 5.0), torch.bartlett_window(7, False)],
            each(torch, "kaiser_window bartlett_window", 6) + each(torch, "kaiser_window bartlett_window", 1),
            each(torch.fft, "fftfreq rfftfreq", 5, 0.5) + each(torch.fft, "fftfreq rfftfreq", 4),
        ]

    check(made, X)


def test_polynomials():
    kinds = [f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"]
    kinds += "hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p".split()
    degrees = [*range(-1, 7), 130]
    check(
        lambda x: each(torch.special, " ".join(kinds), x, torch.tensor(degrees)), X / 2, rtol=1e-3, atol=1e-3
    )


def test_the_sign_of_a_nan_is_read_where_it_is_defined():
    x = np.array([np.nan, -np.nan, -0.0, 2], "f")
    check(lambda x, y: [x.signbit(), y.copysign(-x)], x, floats(3, 4), warns="the opset is 26")
    check(lambda x: [(x * 2).signbit(), x.copysign(x * 2)], x[2:], skip=["nan", "mixed"])
    check(lambda x: x.signbit(), x[2:], strict=False, warns="the sign of a NaN")


def test_activations():
    names = """relu relu6 sigmoid logsigmoid silu mish selu hardswish hardsigmoid gelu elu celu leaky_relu
    rrelu hardtanh softplus hardshrink softshrink"""
    check(
        lambda x: [
            each(F, names, x),
            each(F, "elu celu leaky_relu hardshrink softshrink", x, 0.3),
            each(F, "hardtanh softplus threshold rrelu", x, 0.25, 0.5),
            [
                F.gelu(x, approximate="tanh"),
                aten.elu(x, 2, 3, 0.5),
                F.glu(x, 0),
                F.prelu(x, torch.arange(9) / 4),
            ],
            each(F, "softmax log_softmax", x, 0),
            each(aten, "_softmax _log_softmax", x, 1, False),
            aten._safe_softmax(x, 1),
            each(
                aten,
                "dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout",
                x,
                0.5,
                False,
            ),
        ],
        X,
    )


def test_new_tensors():
    check(
        lambda x: [
            each(torch, "zeros ones", (2, x.shape[0])),
            each(torch, "zeros_like ones_like clone detach numel", x),
            [x.new_zeros(2), x.new_ones(2), x.new_full((2,), 3), torch.full((2,), 7), torch.full_like(x, 2)],
            [y.zero_() for y in (torch.empty(2), x.new_empty(2), x.new_empty_strided((2,), (1,)))],
            [torch.empty(2).fill_(3), torch.empty_like(x).copy_(x[0]), aten.copy(x, x[0]), aten.fill(x, 2)],
            [torch.scalar_tensor(2), x.double(), x[0, 0].item()],
            [torch.arange(x.shape[0]), torch.arange(1, 9, 2), torch.arange(0.5, 2, 0.1), torch.eye(2, 3)],
            [torch.linspace(1, 2, 5), torch.logspace(0, 2, 3, 2), torch.linspace(0, 9, 4, dtype=torch.int64)],
            each(torch, "tril_indices triu_indices", 3, 4, 1),
            each(torch, "hann_window hamming_window blackman_window", 6, False),
            [torch.hann_window(1), torch.hann_window(6), torch.hamming_window(5, True, 0.6, 0.4)],
            [F.one_hot(torch.tensor([0, 2]), 4), aten.sym_numel(x), aten.sym_stride(x.t(), 1)],
            aten.sym_storage_offset(x[1]),
        ],
        X,
        free=[[0]],
        more=[[floats(2, 9)]],
    )


def test_bits():
    check(
        lambda x, y: [x.view(torch.int32), x.view(torch.int16), x.view(torch.int64), x.nextafter(y)],
        X[:, :8],
        Y[:, :8],
        opset=26,
    )


def test_arithmetic_on_sizes():
    def sizes(x):
        n, m = x.shape
        found = [
            f(n, m) for f in (operator.add, operator.sub, operator.floordiv, operator.mod, operator.truediv)
        ]
        return [
            found,
            n**2,
            torch.sym_max(n, m),
            torch.sym_int(n / 2),
            x * torch.sym_sqrt(m),
            x[: n // 2] / m,
        ]

    check(sizes, floats(6, 9), free=[[0, 1]], more=[[floats(7, 2)]], skip=True)


def test_random_numbers_have_their_distributions():
    def moments(x):
        size = x.shape
        drawn = [
            *each(torch, "rand randn", size),
            *each(torch, "rand_like randn_like", x),
            *[torch.randint(2, 5, size), torch.randint_like(x, 1, 3), torch.bernoulli(x, 0.2)],
            *[x.clone().uniform_(1, 3), x.clone().normal_(1, 0.6), x.clone().exponential_(2)],
            *[
                torch.normal(1, 0.6, size),
                torch.normal(x * 0, x * 0 + 0.5),
                torch.randperm(size[0]) / size[0],
            ],
            *[F.dropout(x * 0 + 1, 0.2), F.dropout1d((x * 0 + 1)[None, :, None], 0.2)],
            *each(F, "alpha_dropout feature_alpha_dropout", x[None] / 2, 0.3, True),
            F.rrelu(x * 0 - 1, training=True),
            aten.rrelu_with_noise_functional(x * 0 - 1, x, 0.2, 0.4, True)[0],
            *[x.clone().log_normal_(-1, 0.3), x.clone().geometric_(0.6), x.clone().cauchy_(1, 2).atan()],
            torch.multinomial(torch.tensor([1.0, 0, 3]), size[0], True),
            torch.multinomial(torch.tensor([1.0, 0, 3, 9]).expand(size[0], 4), 2)[:, 1],
        ]
        return [torch.stack([y.float().mean(), y.float().std()]) for y in drawn]

    check(moments, floats(40_000), skip=True, atol=0.05)
