"""TensorFlow 1's eight-bit kernels, which give the same integers."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.tensorflow import check, fixed, raw, tf

X = floats(4, 30, low=-4, high=7)
BYTES, OTHERS = (ints(2, 5, 4, 3, high=256, dtype="uint8", seed=seed) for seed in (0, 1))
SUMS = ints(4, 30, low=-(2**20), high=2**21, dtype="int32")
QUANTIZED = {"uint8": "quint8", "int8": "qint8", "int32": "qint32"}
RANGES = [(-1.5, 6.25), (0.0, 2.0), (0.5, 3.0)]


def stored(results):
    plain = {value: key for key, value in QUANTIZED.items()}
    return [tf.bitcast(y, plain.get(y.dtype.name, y.dtype)) for y in results]


def on_ranges(apply, *arrays):
    """`apply` takes each array as a triple with its range."""

    def build(*xs):
        *tensors, limits = xs
        triples = [
            (tf.bitcast(x, QUANTIZED[x.dtype.name]), limits[0] * (k + 1), limits[1] / (k + 0.7))
            for k, x in enumerate(tensors)
        ]
        return stored(apply(*triples))

    runs = [[*arrays, fixed(limits, "float32")] for limits in RANGES]
    check(build, *runs[0], more=runs[1:], given=given(runs[0]))


def given(run):
    ends = [np.resize([np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, 1], x.shape) for x in run[:-1]]
    return {"extremes": [*ends, [-1e4, 1e5]], "-0": [*run[:-1], [-0.0, 1]]}


def named(names, *triples):
    return dict(zip(names.split(), (part for triple in triples for part in triple), strict=True))


@pytest.mark.parametrize(
    "attributes",
    [
        *({"T": t, "mode": m} for t in ("quint8", "qint8") for m in ("MIN_FIRST", "MIN_COMBINED", "SCALED")),
        {"T": "qint8", "mode": "SCALED", "round_mode": "HALF_TO_EVEN", "narrow_range": True},
        {"T": "quint8", "ensure_minimum_range": 9.0},
    ],
    ids=str,
)
def test_quantize(attributes):
    def build(x):
        return [
            stored(raw.QuantizeV2(input=x, min_range=low, max_range=high, **attributes))
            for low, high in RANGES
        ]

    check(build, X)


def test_quantize_along_an_axis():
    limits = {"min_range": np.float32([-1, -2, 0, 1]), "max_range": np.float32([1, 7, 3, 4])}
    check(lambda x: stored(raw.QuantizeV2(input=x, **limits, T="qint8", mode="SCALED", axis=0)), fixed(X))


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("RequantizationRange", {}),
        ("QuantizeDownAndShrinkRange", {"out_type": "quint8"}),
        ("Requantize", {"out_type": "quint8", "requested_output_min": -0.3, "requested_output_max": 0.9}),
    ],
)
def test_requantizing(op, options):
    on_ranges(lambda x: getattr(raw, op)(**named("input input_min input_max", x), **options), SUMS * 512)


@pytest.mark.parametrize(("strides", "padding"), [(1, "SAME"), (2, "VALID")])
def test_convolution(strides, padding):
    def apply(x, w):
        operands = named("input min_input max_input filter min_filter max_filter", x, w)
        return raw.QuantizedConv2D(**operands, strides=[1, strides, strides, 1], padding=padding)

    on_ranges(apply, BYTES, fixed(ints(3, 2, 3, 4, high=256, dtype="uint8")))


@pytest.mark.parametrize("flag", [False, True])
def test_matmul(flag):
    def apply(a, b):
        return raw.QuantizedMatMul(
            **named("a min_a max_a b min_b max_b", a, b), transpose_a=flag, transpose_b=flag
        )

    on_ranges(apply, BYTES.reshape(10, 12), fixed(OTHERS.reshape(12, 10)))


@pytest.mark.parametrize("other", [OTHERS, fixed(OTHERS[0, 0, 0]), fixed([200], "uint8")])
def test_arithmetic(other):
    def apply(x, y, bias):
        pair = named("x min_x max_x y min_y max_y", x, y)
        biased = named("input min_input max_input bias min_bias max_bias", x, bias)
        return [
            *raw.QuantizedMul(**pair),
            *raw.QuantizedAdd(**pair),
            *raw.QuantizedBiasAdd(**biased, out_type="qint32"),
        ]

    on_ranges(apply, BYTES, other, fixed([0, 77, 255], "uint8"))


@pytest.mark.parametrize("scaled", [False, True])
def test_batch_norm(scaled):
    def apply(x, mean):
        names = " ".join(f"{name} {name}_min {name}_max" for name in ("t", "m", "v", "beta", "gamma"))
        return raw.QuantizedBatchNormWithGlobalNormalization(
            **named(names, x, mean, (mean[0], 0.0, 4.0), mean, mean),
            out_type="qint32",
            variance_epsilon=0.5,
            scale_after_normalization=scaled,
        )

    on_ranges(apply, BYTES, fixed([0, 77, 255], "uint8"))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_activations_and_pooling(padding):
    def apply(x):
        features, image = (named(f"{name} min_{name} max_{name}", x) for name in ("features", "input"))
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": padding}
        return [
            *(*raw.QuantizedRelu(**features), *raw.QuantizedRelu6(**features)),
            *(*raw.QuantizedMaxPool(**image, **window), *raw.QuantizedAvgPool(**image, **window)),
        ]

    on_ranges(apply, BYTES)


def test_rearranging():
    def apply(x, y):
        values, lows, highs = zip(x, y, strict=True)
        return [
            *raw.QuantizedReshape(**named("tensor input_min input_max", x), shape=[-1, 6]),
            *raw.QuantizedConcat(concat_dim=3, values=values, input_mins=lows, input_maxes=highs),
        ]

    on_ranges(apply, BYTES, OTHERS)


@pytest.mark.parametrize("modes", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
def test_resizing(modes):
    on_ranges(
        lambda x: raw.QuantizedResizeBilinear(**named("images min max", x), size=[7, 3], **modes), BYTES
    )
