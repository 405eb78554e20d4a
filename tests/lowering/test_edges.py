"""Infinities, NaN, the extremes of a type and empty tensors, both in a run and when they are folded."""

import numpy as np
import pytest

from onnxport.tensor import constant, op
from tests.kit.compare import assert_same, op_counts
from tests.kit.data import floats, special
from tests.kit.graphs import evaluate, export, trace

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def check(function, want, *arrays, **tolerances):
    for dynamic in (False, True):
        assert_same(evaluate(function, *arrays, dynamic=dynamic), want, **tolerances)
    if (folded := function(*map(constant, arrays))).is_constant:
        assert_same(folded.numpy(), want, **tolerances)


def pairs(values):
    return np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)


def extremes(dtype):
    limits = np.iinfo(dtype)
    return np.array(
        [0, 1, 2, limits.max, limits.max - 1, limits.max // 2 + 1, limits.min, limits.min + 1], dtype
    )


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["sum", "prod", "max", "min"])
def test_reductions_of_extreme_integers(name, dtype):
    x = pairs(extremes(dtype))
    check(lambda x: getattr(x, name)(1), getattr(x, name)(1).astype(dtype), x)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_sum_of_unknown_rank(dtype):
    x = pairs(extremes(dtype))
    got = evaluate(lambda x, shape: x.reshape(shape).sum(1).flatten(), x, np.array(x.shape), dynamic=True)
    assert_same(got, x.sum(1, dtype=dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_order_and_powers_of_extreme_integers(dtype):
    x = pairs(extremes(dtype))
    check(lambda x: op.ArgMax(x, axis=1, keepdims=0), x.argmax(1), x)
    check(lambda x: op.ArgMin(x, axis=1, keepdims=0), x.argmin(1), x)
    check(lambda x: op.TopK(x, [2])[0], np.sort(x)[:, ::-1], x)
    check(lambda x: x**5, x**5, x)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_short_vector_is_not_taken_for_sizes(dtype):
    x = extremes(dtype)
    check(lambda x: x[2:5].sum(), x[2:5].sum(dtype=dtype), x)
    check(lambda x: op.Einsum(x[2:5], equation="i->"), x[2:5].sum(dtype=dtype), x)


def test_a_bound_of_nan():
    check(op.Clip, np.float32([np.nan] * 2), floats(2), np.array(np.nan, "float32"))


def test_negative_powers_of_integers():
    check(op.Pow, np.array([1, -1, 1, 0]), np.array([1, -1, -1, 2]), np.array([-3, -3, -2, -1]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_open_side_of_a_clip_keeps_infinity(dtype):
    x = special(dtype)
    check(lambda x: op.Clip(x, None, 6), np.minimum(x, 6), x)
    check(lambda x: op.Clip(x, 0), np.maximum(x, 0), x)


@pytest.mark.parametrize("dtype", ["float64", "int32", "int8"])
def test_a_clip_after_a_relu_loads(dtype):
    x = np.array([-3, 2, 9], dtype)
    check(lambda x: op.Clip(op.Relu(x), -1, 6), x.clip(0, 6), x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize(("shape", "axes"), [((2, 0), (1,)), ((2, 0, 3, 2), (1,)), ((2, 3, 0, 2), (2, 3))])
def test_the_mean_of_nothing(shape, axes, dtype):
    x = np.zeros(shape, dtype)
    want = np.full_like(x.sum(axes, dtype=dtype), np.nan if "float" in dtype else 0)
    check(lambda x: x.reduce("ReduceMean", axes), want, x)
    assert_same(evaluate(lambda x: x.reduce("ReduceMean", axes), x, dynamic=True, optimize=True), want)


def test_the_mean_of_a_convolution_stays_one_node():
    def pooled(x):
        return op.GlobalAveragePool(op.Relu(op.Conv(x, floats(2, 2, 3, 3)) + op.Conv(x, floats(1, 2, 3, 3))))

    assert op_counts(export(trace(pooled, floats(1, 2, 4, 4), dynamic=True)))["GlobalAveragePool"] == 1


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "uint64"])
def test_the_extremes_of_nothing(dtype):
    x = np.zeros((2, 0), dtype)
    check(lambda x: x.max(1), np.full(2, np.iinfo(dtype).min, dtype), x)
    check(lambda x: x.min(1), np.full(2, np.iinfo(dtype).max, dtype), x)


def test_long_sums_of_float16():
    x = np.ones((4000, 2), "float16")
    check(lambda x: x.sum(0), np.float16([4000, 4000]), x)
    check(lambda x: (x * 100).mean(0), np.float16([100, 100]), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_masked_elements(dtype):
    x = np.array([[-np.inf, -900], [-np.inf, -np.inf]], dtype)
    check(lambda x: x.reduce("ReduceLogSumExp", 1), x[:, 1], x)
    check(lambda x: op.GlobalMaxPool(x[None])[0], x[:, 1:], x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_tail_of_a_sigmoid(dtype):
    x = np.array([-5, -15, -20, -30], dtype)
    check(lambda x: op.Log(op.Sigmoid(x) + 1e-9), np.log(1 / (1 + np.exp(-x)) + 1e-9), x)


def test_floor_division_of_special_values():
    a, b = pairs(special()).T.copy()
    check(lambda a, b: a // b, a // b, a, b)


def test_a_long_range_does_not_drift():
    want = np.arange(50_000, dtype="float32") * np.float32(0.1)
    check(lambda limit: op.Range(np.float32(0), limit, 0.1), want, np.array(4999.95, "float32"), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5, 5), (2, 1, 1)])
def test_a_float64_determinant(shape):
    x = floats(*shape, dtype="float64")
    x[..., 0, 0] = 0
    check(op.Det, np.linalg.det(x), x, rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("name", "function"), [("Abs", np.abs), ("Round", np.rint), ("Asinh", np.arcsinh)])
def test_a_decomposition_keeps_infinities_and_the_sign_of_zero(name, function, dtype):
    x = np.array([0, -0.3, 0.3, np.inf, -np.inf, -300] + [-0.0] * (name != "Asinh"), dtype)
    got = evaluate(getattr(op, name), x, without=[name])
    assert_same(got, function(x))
    assert_same(np.signbit(got), np.signbit(function(x)))


def rounded(x, scale, zero=128):
    encoding = np.float32(scale), np.uint8(zero)
    return op.DequantizeLinear(op.QuantizeLinear(x, *encoding), *encoding)


def rounded_in_numpy(x, scale, zero=128):
    return ((np.clip(np.rint(x / np.float32(scale)) + zero, 0, 255) - zero) * np.float32(scale)).astype("f")


@pytest.mark.parametrize("product", [op.Gemm, lambda x, w: op.Conv(x[..., None], w.T[..., None])[..., 0]])
def test_float_weights_between_quantized_activations_are_not_rounded(product):
    x, weights = floats(5, 8), floats(8, 4) * np.float32([1, 1, 1, 500]) / 8
    want = rounded_in_numpy(rounded_in_numpy(x, 0.02) @ weights, 0.02)
    check(lambda x: rounded(product(rounded(x, 0.02), constant(weights)), 0.02), want, x, atol=0.021)


def test_two_quantizations_in_a_row_both_round():
    x = floats(64)
    want = rounded_in_numpy(rounded_in_numpy(x, 0.5), 0.015625, 0)
    check(lambda x: rounded(rounded(x, 0.5), 0.015625, 0) + 1, want + 1, x)


def test_a_float64_that_is_zero_as_a_float32_is_still_subtracted():
    x = np.array([0.0, 3e-60])
    assert evaluate(lambda x: abs(x - 1e-60), x, optimize=True).tolist() == abs(x - 1e-60).tolist()


@pytest.mark.parametrize("scale", [1, 4])
def test_a_transposed_matrix_times_a_vector(scale):
    a, v = floats(2, 3, 3), floats(3)
    check(lambda a, v: (a.mT * scale) @ v, a.swapaxes(1, 2) * scale @ v, a, v)
