"""Each shared operation against numpy, on every pair of awkward values."""

import numpy as np
import pytest

from onnxport import ops
from tests.kit.compare import assert_same
from tests.kit.data import special
from tests.kit.graphs import evaluate

UNARY = "ceil floor rint trunc isnan isinf isfinite signbit nan_to_num square log2 log10".split()
BINARY = """
    arctan2 copysign floor_divide fmax fmin fmod heaviside hypot isclose logaddexp maximum minimum remainder
    nextafter
""".split()


def awkward(dtype):
    limits = np.finfo(dtype)
    return np.array([*special(), limits.max, limits.min, limits.tiny, 0.1, 3, 2.5, 1e25, 1e-25], dtype)


def check(name, *arrays, **tolerances):
    with np.errstate(all="ignore"):
        want = getattr(np, name)(*arrays)
    assert_same(evaluate(getattr(ops, name), *arrays), want, **tolerances)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    check(name, awkward(dtype), atol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BINARY)
def test_binary(name, dtype):
    check(name, *np.meshgrid(awkward(dtype), awkward(dtype)), atol=1e-30)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", "floor_divide remainder fmod left_shift right_shift fmax fmin".split())
def test_integers(name, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, -7, -2, 1, 2, 7, 31, 64], dtype)
    check(name, *np.meshgrid(values, values))


@pytest.mark.parametrize("base", [2, 10])
def test_the_logarithm_of_a_power_is_whole(base):
    check(
        f"log{base}", np.array([base**k for k in range(11 if base == 10 else 64)], "float32"), rtol=0, atol=0
    )
