"""Programs for the standard, on numpy's arrays and on tensors. benchmarks/ runs its own suite."""

import numpy as np
import pytest

from onnxport import array_api
from onnxport.scripting.structure import leaves
from tests.kit.compare import assert_same
from tests.kit.data import floats
from tests.kit.graphs import evaluate

X = floats(3, 4, dtype="float64")
PROGRAMS = {
    "elementwise": lambda xp, x: [
        xp.atan2(x, 2),
        xp.pow(2, x),
        xp.clip(x, -1, x[0]),
        xp.floor_divide(x, 0.7),
    ],
    "statistics": lambda xp, x: [
        xp.std(x, axis=0, correction=1),
        xp.sum(xp.astype(x, xp.int8), axis=1),
        xp.cumulative_sum(x, axis=1, include_initial=True),
        xp.diff(x, prepend=x[:, :1]),
        xp.max(x, axis=1, keepdims=True),
    ],
    "creation": lambda xp, x: [
        xp.arange(x.shape[0], dtype=x.dtype),
        xp.arange(0.5, 2, 0.25, dtype=x.dtype),
        xp.eye(x.shape[1], k=1, dtype=x.dtype, device=x.device),
        xp.full_like(x, 2, dtype=xp.int16),
    ],
    "movement": lambda xp, x: [
        xp.concat([x, x], axis=None),
        xp.expand_dims(x, axis=-1),
        xp.permute_dims(x, (1, 0)),
    ],
    "order": lambda xp, x: [
        xp.argsort(x),
        *xp.unique_counts(xp.round(x)),
        xp.searchsorted(xp.sort(x[0]), x),
        x[x > 0],
    ],
    "linalg": lambda xp, x: [
        xp.linalg.pinv(x),
        xp.linalg.matrix_power(x[:, :3], -3),
        xp.linalg.solve(x[:, :3], x[:, 3]),
        xp.linalg.matrix_rank(x),
        *(xp.linalg.matrix_norm(x, ord=order) for order in ("fro", "nuc", -2, 1, xp.inf)),
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_on_arrays(name):
    def program(x):
        return leaves(PROGRAMS[name](x.__array_namespace__(), x))

    for index, (got, want) in enumerate(zip(evaluate(program, X, dynamic=True), program(X), strict=True)):
        assert_same(got, want, name=f"result {index}")


def test_a_zero_keeps_its_sign():
    def signed(xp, x):
        return [xp.asin(x), xp.asinh(x), xp.atanh(x), xp.expm1(x), x // 2, x // -2, x % 2, x % -2]

    zeros = np.array([0.0, -0.0])
    assert_same(np.signbit(evaluate(lambda x: signed(array_api, x), zeros)), np.signbit(signed(np, zeros)))
