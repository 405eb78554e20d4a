"""Arithmetic, bits, conversions and complex numbers."""

import numpy as np
import pytest

import onnxport
from tests.kit.compare import assert_same, run
from tests.kit.data import bools, floats, ints, special
from tests.kit.jax import as_module, check, check_text, jax, jnp, lax

INTEGERS = ["int8", "int32", "uint32", "int64"]


def pairs(values):
    """Every value with every other."""
    return [x.ravel() for x in np.meshgrid(values, values)]


def awkward(dtype):
    limits = np.iinfo(dtype)
    return np.array([0, 1, -1, 2, -7, 7, 31, 32, 64]).astype(dtype).tolist() + [limits.min, limits.max]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_a_float(dtype):
    def functions(x):
        names = "abs neg sign floor ceil round exp expm1 log log1p sqrt rsqrt cbrt sin cos tan tanh is_finite"
        return [*(getattr(lax, name)(x) for name in names.split()), jnp.round(x), lax.logistic(x)]

    check(functions, np.array([*floats(20), 0.5, 1.5, -2.5, 0.49999997], dtype), shapes=["n"])


def test_arithmetic_of_floats():
    def functions(x, y):
        results = [getattr(lax, name)(x, y) for name in "add sub mul div rem max min pow atan2".split()]
        comparisons = [getattr(lax, name)(x, y) for name in "eq ne lt le gt ge".split()]
        return [
            *results,
            *comparisons,
            lax.clamp(y, x, np.float32(2)),
            lax.clamp(-1.0, x, 1.0),
            lax.select(x > y, x, y),
        ]

    check(functions, floats(144), floats(144, seed=1), more=[pairs(special())])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_arithmetic_of_integers(dtype):
    def functions(x, y):
        names = """add sub mul div rem max min lt bitwise_and bitwise_or bitwise_xor shift_left
            shift_right_logical shift_right_arithmetic mulhi"""
        of_one = [getattr(lax, name)(x) for name in "neg sign bitwise_not clz population_count".split()]
        return [*(getattr(lax, name)(x, y) for name in names.split()), *of_one, x // 3, x % 5, abs(x)]

    check(functions, *pairs(np.array(awkward(dtype), dtype)))


def test_booleans():
    check(
        lambda x, y: [x & y, x | y, x ^ y, ~x, x < y, x >= y, lax.max(x, y), lax.min(x, y)],
        bools(9),
        bools(9, seed=1),
    )


def test_a_float_saturates_as_an_integer():
    x = np.array([*special(), 2.0**31, -(2.0**31), 2.0**32, 255.9, -0.9, 3e9], "float32")
    check(lambda x: [x.astype(t) for t in ("int8", "uint8", "int32", "uint32", "bool", "float16")], x)


def test_other_conversions():
    def functions(x, k):
        narrow = [x.astype(t).astype("float32") for t in (jnp.bfloat16, jnp.float8_e5m2, jnp.float8_e4m3fn)]
        return [*narrow, *(k.astype(t) for t in ("int8", "uint32", "bool", "float32"))]

    check(functions, floats(9), ints(9, low=-500, high=500, dtype="int32"), opset=21)


def test_bits():
    def functions(x, k):
        cast = lax.bitcast_convert_type
        rounded = [lax.reduce_precision(x, *bits) for bits in ((5, 10), (8, 7), (3, 23))]
        return [
            cast(x, "int32"),
            cast(k, "uint8"),
            cast(cast(k, "int16"), "uint32"),
            *rounded,
            lax.nextafter(x, x[::-1]),
        ]

    check(functions, floats(12, low=-20, high=20), ints(6, low=-(2**30), high=2**30, dtype="int32"), opset=26)


@pytest.mark.parametrize("form", ["composites", "operators"])
def test_chlo(form):
    """An export holds a few as composites, and the others written out. Before that they are operators."""
    names = """acos acosh asin asinh atan atanh bessel_i1e cosh digamma erf erf_inv erfc lgamma sinh square
        tan""".split()
    x, vector = floats(24, low=-1.5, high=2.5), "tensor<24xf32>"
    if form == "composites":
        check(lambda x: [getattr(lax, name)(x) for name in names], x, skip=True)
    else:
        body = "\n".join(f"%{name} = chlo.{name} %a : {vector} -> {vector}" for name in names)
        check_text(body, x, gives=dict.fromkeys(names, vector))


def test_what_jax_does_not_write():
    vector, truths = "tensor<16xf32>", "tensor<16xi1>"
    tests = ["is_inf", "is_pos_inf", "is_neg_inf"]
    lines = [f"%{name} = chlo.{name} %a : {vector} -> {truths}" for name in tests]
    lines += [
        f"%order = stablehlo.compare LT, %a, %b, TOTALORDER : ({vector}, {vector}) -> {truths}",
        f"%logistic = stablehlo.logistic %a : {vector}",
        f"%next = chlo.next_after %a, %b : {vector}, {vector} -> {vector}",
        "%erf = stablehlo.custom_call @mhlo.erf(%a) {mhlo.attributes = {}, mhlo.version = 1}",
        f": ({vector}) -> {vector}",
        f"%real = stablehlo.real %a : {vector}",
        f"%imag = stablehlo.imag %a : {vector}",
    ]
    gives = dict.fromkeys([*tests, "order"], truths) | dict.fromkeys(
        ["logistic", "next", "erf", "real", "imag"], vector
    )
    check_text("\n".join(lines), floats(16), floats(16, seed=1), gives=gives, opset=26)


def test_zeta_and_polygamma():
    vector = "tensor<12xf32>"
    body = "\n".join(
        f"%{name} = chlo.{name} %a, %b : {vector}, {vector} -> {vector}" for name in ("zeta", "polygamma")
    )
    orders = np.array([0, 1, 2, 3, 4, 2.5] * 2, "float32")
    check_text(body, orders, floats(12, low=0.2, high=6), gives={"zeta": vector, "polygamma": vector})


def test_complex_arithmetic():
    def functions(x, y):
        z, w = lax.complex(x, y), lax.complex(y[::-1], x[::-1])
        names = "neg sign exp expm1 log log1p sqrt rsqrt sin cos tan tanh conj asin acos atanh".split()
        results = [getattr(lax, name)(z) for name in names]
        results += [getattr(lax, name)(z, w) for name in "add sub mul div pow".split()]
        results += [jnp.where(x > 0, z, w), jnp.concatenate([z, w])[::2], z * 2, x.astype("complex64")]
        return [abs(z), z == w, [(result.real, result.imag) for result in results]]

    check(functions, floats(12), floats(12, seed=1), skip=True)


def test_complex_chlo():
    real, complex = "tensor<12xf32>", "tensor<12xcomplex<f32>>"
    names = "acos acosh asin asinh atan atanh conj cosh sinh square tan".split()
    lines = [f"%z = stablehlo.complex %a, %b : {complex}"]
    for name in names:
        lines.append(f"%{name} = chlo.{name} %z : {complex} -> {complex}")
        lines += [
            f"%{name}_{part} = stablehlo.{part} %{name} : ({complex}) -> {real}" for part in ("real", "imag")
        ]
    gives = {f"{name}_{part}": real for name in names for part in ("real", "imag")}
    check_text("\n".join(lines), floats(12), floats(12, seed=1), gives=gives, skip=True)


def test_parts_of_a_complex_number():
    check(lambda x, y: [lax.complex(x, y).real, lax.complex(x, y).imag], floats(8), floats(8, seed=1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fourier_transforms(dtype):
    def functions(x):
        spectrum = jnp.fft.rfft(x)
        results = [
            spectrum,
            jnp.fft.rfftn(x[:, :7], axes=(1, 2)),
            jnp.fft.fft2(x),
            jnp.fft.ifft(spectrum, axis=1),
        ]
        return [[(z.real, z.imag) for z in results], jnp.fft.irfft(spectrum, 11), jnp.fft.irfft2(spectrum)]

    check(
        functions,
        floats(2, 3, 12, low=-1, high=1, dtype=dtype),
        shapes=["n, _, _"],
        atol=1e-4 if dtype == "float32" else None,
    )


def test_jax_random_gives_the_same_numbers():
    def functions(data):
        key, other = jax.random.split(jax.random.wrap_key_data(data))
        return [
            jax.random.uniform(key, (5,)),
            jax.random.normal(other, (2, 3)),
            jax.random.randint(key, (4,), 0, 9),
        ]

    check(functions, np.array([1, 42], "uint32"), opset=26)


@pytest.mark.parametrize("algorithm", ["RNG_THREE_FRY", "RNG_PHILOX", "RNG_DEFAULT"])
def test_generators_of_bits(algorithm):
    def functions(state):
        drawn = [((3, 4), "uint32"), ((3, 5), "uint32"), ((), "uint32"), ((5,), "uint64"), ((7,), "uint8")]
        return [
            lax.rng_bit_generator(state, *each, getattr(lax.RandomAlgorithm, algorithm)) for each in drawn
        ]

    check(
        functions,
        np.array([7, 9], "uint64"),
        given={"extremes": [np.array([2**64 - 1, 2**64 - 2], "uint64")]},
    )


def test_bits_of_a_free_shape():
    check(
        lambda key, x: lax.rng_bit_generator(key, x.shape),
        ints(4, dtype="uint32"),
        floats(3, 2),
        shapes=[None, "n, _"],
    )


def test_the_tangent_as_older_releases_wrote_it():
    body = "%y = stablehlo.custom_call @mhlo.tan(%a) {mhlo.version = 1} : (tensor<8xf32>) -> tensor<8xf32>"
    check_text(body, floats(8), gives={"y": "tensor<8xf32>"}, like=lambda x: jnp.tan(x))


@pytest.mark.parametrize(("kind", "mean", "deviation"), [("UNIFORM", 3.5, 3 / 12**0.5), ("NORMAL", 2, 5)])
def test_numbers_without_a_state_have_the_distribution(kind, mean, deviation):
    body = f"""
    %shape = stablehlo.constant dense<20000> : tensor<1xi64>
    %y = stablehlo.rng %a, %b, %shape, distribution = {kind}
        : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<20000xf32>
    """
    bounds = np.array(2, "float32"), np.array(5, "float32")
    (y,) = run(
        onnxport.convert(as_module(body, *bounds, gives={"y": "tensor<20000xf32>"}).encode()).model, *bounds
    )
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.25)


@pytest.mark.parametrize(
    ("storage", "scale", "zero", "bounds"),
    [
        ("i8:f32, 0.02:-3", 0.02, -3, (-128, 127)),
        ("u8<2:200>:f32:1, {0.05:100, 0.02:90, 0.1:7}", [0.05, 0.02, 0.1], [100, 90, 7], (2, 200)),
        ("i32:f32, 0.001:5", 0.001, 5, (-(2**31), 2**31 - 1)),
    ],
)
def test_quantized_types(storage, scale, zero, bounds):
    real, stored = "tensor<4x3xf32>", f"tensor<4x3x!quant.uniform<{storage}>>"
    body = f"""
    %q = stablehlo.uniform_quantize %a : ({real}) -> {stored}
    %r = stablehlo.abs %q : {stored}
    %y = stablehlo.uniform_dequantize %r : ({stored}) -> {real}
    """

    def rounded(x):
        return ((np.clip(np.rint(x / scale) + zero, *bounds) - zero) * scale).astype("float32")

    x = floats(4, 3)
    (y,) = run(onnxport.convert(as_module(body, x, gives={"y": real}).encode()).model, x)
    assert_same(y, rounded(abs(rounded(x))))
