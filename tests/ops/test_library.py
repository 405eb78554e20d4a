"""Each function is called as numpy's, once on arrays and once on tensors, where it is that of `ops`."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from onnxport import UnsupportedError, ops
from onnxport.scripting.structure import leaves
from onnxport.tensor import constant
from tests.kit.compare import assert_same
from tests.kit.data import floats, ints
from tests.kit.graphs import evaluate

X, N = floats(2, 3, 4), ints(2, 3, 4, low=-3, high=4, dtype="int32")
AWKWARD = np.float32([[np.inf, 1, np.nan, 1, -np.inf], [np.nan, np.inf, 0, np.nan, 2], [3, 3, -1, 7, 7]])
ELEMENTARY = """
    absolute arccos arccosh arcsin arcsinh arctan arctanh cos cosh deg2rad exp exp2 expm1 log log1p log2
    logical_not negative positive rad2deg sign sin sinh sqrt tan tanh
""".split()
INFIX = "add subtract multiply equal not_equal less less_equal greater greater_equal logical_xor".split()

ANY_TYPE = {
    "elementary": lambda x: [getattr(np, name)(x) for name in ELEMENTARY],
    "infix": lambda x: [getattr(np, name)(X[0], x) for name in INFIX],
    "totals": lambda x: [np.sum(x, 1), np.prod(x, -1), np.cumsum(x), np.cumprod(x, 1), np.trace(x, 1)],
    "moments": lambda x: [np.mean(x, (0, 2)), x.std(1), x.var(), np.var(x, (0, 2), ddof=1, keepdims=True)],
    "norms": lambda x: [np.linalg.norm(x, order, 1) for order in (None, 0, 1, 3, np.inf, -np.inf)],
    "counts": lambda x: [np.count_nonzero(x > 0, 1), *x.nonzero(), np.diff(x, 2), np.diff(x > 0, axis=1)],
    "rounding": lambda x: [x.round(), x.round(1), (x * 9).round(-1), x.clip(-1, 1), np.clip(x, None, 0)],
    "axes": lambda x: [np.moveaxis(x, (0, 1), (-1, 0)), np.flip(x), np.flip(x, 1), np.expand_dims(x, (0, 2))],
    "roll": lambda x: [np.roll(x, 5), np.roll(x, -1, (0, 2)), *(np.roll(x, (1, 7), a) for a in (2, (1, 2)))],
    "copies": lambda x: [np.tile(x, 2), np.tile(x, (2, 1, 1, 2)), x.repeat(2), x.repeat([2, 0, 1], 1)],
    "parts": lambda x: [*np.split(x, 2, 2), *np.split(x, [1, 3], -1), np.hstack([x, x]), np.vstack([x, x])],
    "pad": lambda x: [np.pad(x, 1), np.pad(x, (1, 0), "reflect"), np.pad(x, 1, constant_values=2)],
    "grids": lambda x: [*np.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]), *np.broadcast_arrays(x[0], x[:, :1])],
    "taking": lambda x: [x.take([5, -1]), x.take([[2]], 1), np.take_along_axis(x, N[:1, :, :2], 2)],
    "diagonals": lambda x: [np.tril(x, 1), np.triu(x), x.diagonal(), x.diagonal(-1, 2, 1)],
    "products": lambda x: [x.dot(x[0].T), np.tensordot(x, x, ([0, 2], [0, 2])), np.outer(x[0], x[1, 0])],
    "vectors": lambda x: [np.vecdot(x, x[0]), np.cross(x, x[::-1], axis=1), np.einsum("abc,dbc->ad", x, x)],
}  # fmt: skip
ORDER = {
    "extremes": lambda x: [np.max(x, 1), np.min(x, 0), x.argmax(1), x.argmin(0), x.argmax(keepdims=True)],
    "sort": lambda x: [np.sort(x), np.sort(x, None), np.sort(x, 0)],
    "search": lambda x: [np.sort(x[0]).searchsorted(x, side) for side in ("left", "right")],
    "members": lambda x: [np.isin(x, x[0]), np.unique(x[2]), *np.unique_all(x[2])],
}


def check(function, array, dynamic):
    with np.errstate(all="ignore"):
        wanted = leaves(function(array))
    for index, (got, want) in enumerate(zip(evaluate(function, array, dynamic=dynamic), wanted, strict=True)):
        assert_same(got, want, name=f"result {index}")


@pytest.mark.parametrize(("array", "dynamic"), [(X, True), (N, False)], ids=["floats", "integers"])
@pytest.mark.parametrize("name", ANY_TYPE)
def test_as_numpy(name, array, dynamic):
    check(ANY_TYPE[name], array, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ORDER)
def test_nan_ranks_last(name, dynamic):
    check(ORDER[name], AWKWARD, dynamic)


def test_sorts_are_stable():
    up, down = evaluate(lambda x: [ops.argsort(x), ops.argsort(x, descending=True)], AWKWARD)
    assert_same(up, np.argsort(AWKWARD, stable=True))
    assert down.tolist() == [[2, 0, 1, 3, 4], [0, 3, 1, 4, 2], [3, 4, 0, 1, 2]]


def test_counts_that_only_a_run_can_tell():
    counts = np.array([2, 0, 1, 0])
    assert_same(evaluate(lambda x, n: x.repeat(n, 2), X, counts, dynamic=True), X.repeat(counts, 2))


def test_linear_systems():
    def solved(a):
        return [np.linalg.inv(a), np.linalg.det(a), np.linalg.solve(a, a[0]), np.linalg.cholesky(a)]

    check(solved, X[0] @ X[0].T + np.eye(3, dtype="float32"), dynamic=True)


def test_new_tensors():
    def made(n):
        return [
            ops.eye(n, 4, -1),
            ops.linspace(0.1, 2, n),
            ops.ones([n, 1]),
            ops.one_hot(ops.arange(-1, 4), n),
        ]

    wanted = [np.eye(3, 4, -1), np.linspace(0.1, 2, 3), np.ones([3, 1]), np.eye(5, 3, -1)]
    for got, want in zip(evaluate(made, np.array(3)), wanted, strict=True):
        assert_same(got, want.astype("float32"))


def test_numpy_names_what_it_cannot_hand_over():
    with pytest.raises(UnsupportedError, match="numpy's median"):
        np.median(constant(X))
    with pytest.raises(UnsupportedError, match="written into an array"):
        np.add(X, constant(X), out=X.copy())


def test_the_page_lists_every_function_with_its_parameters():
    page = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    numpys, others = re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE)
    calls = dict(re.findall(r"`(\w+)\((.*?)\)`", "".join(re.findall(r"^\|.*? \|", others, re.MULTILINE))))
    assert sorted([*re.findall(r"`(\w+)`", numpys), *calls]) == sorted(ops.__all__)
    for name, listed in calls.items():
        own = [p for p in inspect.signature(getattr(ops, name)).parameters if p in listed.split(", ")]
        assert own == listed.split(", "), name
