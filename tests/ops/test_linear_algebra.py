"""The factorisations against numpy, which calls LAPACK."""

import numpy as np
import pytest

from onnxport.ops import factors, spectra
from tests.kit.compare import assert_same
from tests.kit.data import floats
from tests.kit.graphs import evaluate

SHAPES = pytest.mark.parametrize("shape", [(2, 5, 3), (3, 6), (1, 1)])
FIXED_AND_FREE = pytest.mark.parametrize("dynamic", [False, True])


@SHAPES
@FIXED_AND_FREE
def test_lu(shape, dynamic):
    a, k = floats(*shape), min(shape[-2:])
    packed, _, order = evaluate(factors.lu, a, dynamic=dynamic)
    lower = np.tril(packed, -1)[..., :k] + np.eye(shape[-2], k, dtype=a.dtype)
    assert_same(lower @ np.triu(packed)[..., :k, :], np.take_along_axis(a, order[..., None], -2))
    assert np.abs(lower).max() == 1


@SHAPES
@FIXED_AND_FREE
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(shape, dynamic, mode):
    a = floats(*shape)
    results = evaluate(lambda a: factors.qr(a, mode == "complete"), a, dynamic=dynamic)
    for got, want in zip(results, np.linalg.qr(a, mode), strict=True):
        assert_same(got, want)


@FIXED_AND_FREE
@pytest.mark.parametrize("a", [floats(2, 7, 7, dtype="float64"), np.ones((4, 4)), np.zeros((2, 2))])
def test_eigh(a, dynamic):
    values, vectors = evaluate(spectra.eigh, a, dynamic=dynamic)
    assert_same(values, np.linalg.eigvalsh(a))
    assert_same(np.tril(vectors * values[..., None, :] @ vectors.mT), np.tril(a))


@pytest.mark.parametrize(
    "a", [floats(2, 5, 3), floats(3, 6), np.ones((4, 3), "float32"), floats(3, 3) * 1e-30]
)
@pytest.mark.parametrize(("complete", "dynamic"), [(False, True), (True, False)])
def test_svd(a, complete, dynamic):
    u, s, v = evaluate(lambda a: spectra.svd(a, complete), a, dynamic=dynamic)
    k, unit = s.shape[-1], np.abs(a).max()
    assert [x.shape for x in (u, s, v.mT)] == [x.shape for x in np.linalg.svd(a, complete)]
    assert_same(s / unit, np.linalg.svdvals(a) / unit)
    assert_same(u[..., :k] * s[..., None, :] @ v[..., :k].mT / unit, a / unit)
    for basis in (u, v):
        assert np.abs(basis.mT @ basis - np.eye(basis.shape[-1])).max() < 1e-5
