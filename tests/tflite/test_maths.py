import numpy as np
import pytest

from tests.kit.data import bools, floats, ints, special
from tests.kit.tflite import NONE, REFERENCE, RELU, RELU6, RELU_N1_TO_1, SIGN_BIT, TANH, Net, const, slot

UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
    ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"""
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"


def test_unary():
    net = Net()
    x = net.input(np.concatenate([floats(3, 4, low=-8, high=8), [[0.5, 1.5, -2.5, 0]]], dtype="float32"))
    for name in UNARY.split():
        net.emit(name, x)
    for name in ("LOG", "RSQRT", "SQRT"):
        net.emit(name, net.op("EXP", x))
    for approximate in (False, True):
        net.emit("GELU", x, Gelu={"approximate": approximate})
    net.emit("LEAKY_RELU", x, LeakyRelu={"alpha": 1.7})
    net.emit("SOFTMAX", x, Softmax={"beta": 0.4})
    net.emit("PRELU", x, floats(4))
    net.emit("FAKE_QUANT", x, FakeQuant={"min": -1.1, "max": 5.0, "numBits": 4})
    net.emit("BUCKETIZE", x, to="int32", Bucketize={"boundaries": [-2.5, 0.0, 3.0]})
    net.check()


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_binary(dtype):
    net = Net()
    a = net.input(floats(2, 3, 4, low=-20, high=20).astype(dtype))
    b = net.input(np.array([3, -2, 7, -1], dtype))
    names = "ADD FLOOR_MOD MAXIMUM MINIMUM MUL SUB"
    for name in (names + (" DIV FLOOR_DIV SQUARED_DIFFERENCE" if dtype != "int64" else "")).split():
        net.emit(name, a, b)
    for name in COMPARISONS.split():
        net.emit(name, a, b, to="bool")
    if dtype != "int64":
        net.emit("ADD_N", a, a, net.op("NEG", a))
        net.emit("POW", a, np.array([0, 1, 2, 3], dtype))
    net.check()


@pytest.mark.parametrize("activation", [NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT])
def test_fused_activations(activation):
    net, fused = Net(), {"fusedActivationFunction": activation}
    a, b, n = (
        net.input(floats(3, 4)),
        net.input(floats(3, 4, seed=1)),
        net.input(ints(9, low=-5, dtype="int32")),
    )
    for name in ("Add", "Sub", "Mul", "Div"):
        net.emit(name.upper(), a, b, **{name: fused})
    net.emit("ADD", n, n, Add=fused)
    window = {"strideW": 1, "strideH": 1, **fused}
    net.emit("CONV_2D", net.input(floats(1, 4, 4, 2)), floats(3, 2, 2, 2), floats(3), Conv2D=window)
    net.check(warns="is left out" if activation in (TANH, SIGN_BIT) else None)


def test_atan2_of_zeros_and_infinities():
    net = Net()
    y, x = np.meshgrid(special(), special())
    net.emit("ATAN2", net.input(y), net.input(x)).check()


def test_logic_and_selection():
    net = Net()
    p, q, rows = (
        net.input(bools(3, 4)),
        net.input(bools(3, 4, seed=1)),
        net.input(np.array([True, False, True])),
    )
    a, b = net.input(floats(3, 4)), net.input(special().reshape(3, 4))
    net.emit("LOGICAL_AND", p, q).emit("LOGICAL_OR", p, q).emit("LOGICAL_NOT", p).emit("EQUAL", p, q)
    net.emit("SELECT", p, a, b, to="float32").emit("SELECT", rows, a, b, to="float32")
    net.emit("SELECT_V2", p, floats(2, 1, 1), b, to="float32").emit("SELECT_V2", p, q, p)
    net.emit("WHERE", p, to="int64").emit("WHERE", b, to="int64")
    net.check()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
def test_bits(dtype):
    net = Net()
    x = net.input(ints(3, 4, low=-(2**31), high=2**31).astype(dtype))
    net.emit("BITWISE_XOR", x, np.array([1, 77, 100, 3], dtype))
    net.emit("RIGHT_SHIFT", x, np.array([0, 3, 7, 50], dtype))
    net.check()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("int32", "uint32"),
        ("float32", "int32"),
        ("uint32", "float32"),
        ("int32", "uint8"),
        ("int8", "int32"),
        ("float32", "int16"),
    ],
)
def test_bitcast(source, target):
    net = Net()
    x = floats(3, 4).view(source) if source != "int8" else ints(3, 4, low=-128, high=128, dtype=source)
    net.emit("BITCAST", net.input(x), to=target).check(opset=26 if "float32" in (source, target) else None)


def test_cast():
    net, types = Net(), ["bool", "float16", "float32", "float64", "int16", "int32", "int64", "uint8"]
    for source in types:
        x = net.input(np.array([0, 0.7, 1.5, 100.9]).astype(source))
        for target in types:
            net.emit("CAST", x, to=target)
    net.check()


@pytest.mark.parametrize("lengths", [(1, 8), (4, 16), (2, 2), (1, 512), (1, 4096)])
def test_spectra(lengths):
    net = Net()
    spectrum = net.op("RFFT2D", net.input(floats(2, 3, 8), dynamic=[0]), lengths, to="complex64")
    flat = net.op("RESHAPE", spectrum, [-1])
    shifted = net.op("MUL", flat, np.array([1 - 2j], "complex64"))
    for name in ("REAL", "IMAG", "COMPLEX_ABS", "CAST"):
        net.emit(name, shifted, to="float32")
    net.check([floats(1, 3, 8)], atol=1e-4)


@pytest.mark.parametrize("squared", [False, True])
def test_audio_features(squared):
    net, framing = Net(), {"window_size": 200, "stride": 90, "magnitude_squared": squared}
    power = net.op("AudioSpectrogram", net.input(floats(800, 2, low=-0.2, high=0.2)), custom=framing)
    bank = {"lower_frequency_limit": 20.5, "upper_frequency_limit": 4000.0, "filterbank_channel_count": 20}
    net.out(power).emit("Mfcc", power, [16000], custom=bank | {"dct_coefficient_count": 10}).check()


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_reductions(dtype, keep):
    net, options = Net(), {"Reducer": {"keepDims": keep}}
    x, p = net.input(floats(2, 3, 4).astype(dtype)), net.input(bools(2, 3, 4))
    for axes in (1, [0, -1], [2, 2, -1], np.zeros(0, "int32")):
        for name in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"):
            net.emit(name, x, axes, **options)
        net.emit("REDUCE_ALL", p, axes, **options).emit("REDUCE_ANY", p, axes, **options)
    net.check(kernels=REFERENCE)


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8"])
def test_extremes_take_the_first_of_equals(dtype):
    net = Net()
    x = net.input(ints(3, 9, high=4).astype(dtype))
    for axis, (index_type, code) in zip((0, -1), (("int32", 2), ("int64", 4)), strict=True):
        net.emit("ARG_MAX", x, axis, to=index_type, ArgMax={"outputType": code})
        net.emit("ARG_MIN", x, [axis], to=index_type, ArgMin={"outputType": code})
    net.emit("TOPK_V2", x, 4, to=[dtype, "int32"])
    net.emit("TOPK_V2", x, net.input(np.int32(2)), to=[dtype, "int32"])
    net.check()


def test_running_and_segment_sums():
    net = Net()
    x = net.input(floats(5, 3))
    for exclusive in (False, True):
        for reverse in (False, True):
            net.emit("CUMSUM", x, -2, Cumsum={"exclusive": exclusive, "reverse": reverse})
    net.emit("SEGMENT_SUM", x, net.input(np.array([0, 0, 1, 2, 2], "int32")))
    ids = net.input(np.array([3, -1, 0, 3, 1], "int32"))
    for kind in ("MAX", "MIN", "PROD", "SUM"):
        net.emit(f"UNSORTED_SEGMENT_{kind}", x, ids, 5)
        net.emit(
            f"UNSORTED_SEGMENT_{kind}", net.op("CAST", x, to="int32"), ints(5, 3, high=3, dtype="int32"), [4]
        )
    net.check()


def test_random_numbers_have_the_same_distribution():
    net = Net()
    samples = [
        net.op(name, [40000], to="float32", Random={"seed": 3, "seed2": 4})
        for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
    ]
    drawn = net.op("MULTINOMIAL", net.input(floats(1, 3)), 40000, to="int64", Random={"seed": 1, "seed2": 2})
    for x in [*samples, net.op("CAST", net.op("RESHAPE", drawn, [-1]), to="float32")]:
        net.emit("MEAN", x, 0, Reducer={}).emit("MEAN", net.op("SQUARE", x), 0, Reducer={})
    net.check(atol=0.1, warns="not LiteRT's own")


@pytest.mark.parametrize(("algorithm", "length"), [(0, 2), (1, 3), (2, 2)])
@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_random_bits_are_exact(algorithm, length, dtype):
    net = Net()
    state = net.input(np.array([0xFEDCBA9876543210, 0xFFFFFFFE, 77][:length], "uint64"))
    results = [slot("uint64", [length]), slot(dtype, [3, 5])]
    net.emit(
        "STABLEHLO_RNG_BIT_GENERATOR", state, to=results, StablehloRngBitGenerator={"algorithm": algorithm}
    )
    net.check()


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7])
def test_locality_sensitive_hashes(width):
    net = Net()
    items = net.input(ints(5, width, low=-(2**31), high=2**31, dtype="int32"))
    for kind in (1, 2):
        for weights in ([], [const(floats(5))]):
            net.emit(
                "LSH_PROJECTION", floats(4, 6), items, *weights, to="int32", LSHProjection={"type": kind}
            )
    net.check()
