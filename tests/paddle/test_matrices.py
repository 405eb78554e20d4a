"""Solvers, order statistics and losses."""

import numpy as np
import pytest

from tests.kit.data import floats
from tests.kit.paddle import PIR, C, F, check, is_pir, nn, paddle, raw

SQUARE = floats(2, 3, 3) + 4 * np.eye(3, dtype="float32")


def test_solvers():
    def build(a, b):
        linalg = paddle.linalg
        sides = [(upper, transpose) for upper in (True, False) for transpose in (True, False)]
        return [
            linalg.solve(a, b),
            linalg.solve(a, b.sum(0)),
            linalg.solve(a[:, None], b.sum([0, 2])),
            *(linalg.triangular_solve(a, b, upper, transpose, upper) for upper, transpose in sides),
            *(linalg.cholesky_solve(b, a, upper) for upper in (True, False)),
            linalg.slogdet(a),
            linalg.multi_dot([b[:, :, 0], a.sum(0), b.sum(0)]),
        ]

    check(build, SQUARE, floats(2, 3, 2))
    check(lambda a: [paddle.linalg.matrix_power(a, n) for n in (-2, 0, 5)], SQUARE)


def test_cholesky():
    check(lambda a: [paddle.linalg.cholesky(a, upper) for upper in (True, False)], SQUARE @ SQUARE.mT)


def test_spectral_norm():
    def build(x):
        return [nn.SpectralNorm([2, 3, 4], *settings)(x) for settings in [(0, 1), (1, 3, 0.1)]]

    check(build, floats(2, 3, 4))


def test_median():
    def build(x):
        settings = [{}, {"axis": 1}, {"axis": -1, "keepdim": True}]
        results = [f(x, **one) for f in (paddle.median, paddle.nanmedian) for one in settings]
        results.append(paddle.nanmedian(x, [0, 2]))
        return results + (
            [f(x, 2, mode="min") for f in (paddle.median, paddle.nanmedian)] if is_pir() else []
        )

    check(build, floats(2, 3, 4))


def test_running_totals():
    def build(x):
        attrs = {"axis": 0, "exclusive": True, "reverse": True}
        other = (
            C.logcumsumexp(x, 0, False, True, True) if is_pir() else raw("logcumsumexp", {"X": x}, **attrs)
        )
        return [paddle.logcumsumexp(x), paddle.logcumsumexp(x, 1), other]

    check(build, floats(3, 4, low=-200, high=200))


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_unique_consecutive(dtype):
    def build(x):
        return [paddle.unique_consecutive(x, True, True, axis, "int32") for axis in (None, 0, 1)]

    check(build, np.array([[1, 1, 2], [1, 1, 2], [2, 2, 0], [1, 1, 2]], dtype))


def test_rrelu():
    check(lambda x: F.rrelu(x, 0.1, 0.4, training=False), floats(3, 4))
    many = np.full(40000, -1, "float32")
    check(lambda x: [F.rrelu(x, 0.1, 0.4).mean(), F.rrelu(x).std()], many, atol=0.01, edges=False)


def test_losses():
    def build(x, y):
        bounded = nn.clip.clip_by_norm(x, 0.5), nn.clip.clip_by_norm(x, 50.0)
        return [F.binary_cross_entropy(x, y, reduction="none"), F.log_loss(x, y), *bounded]

    check(build, floats(5, 1, low=0, high=1), floats(5, 1, low=0, high=1))
    check(lambda x, y: F.smooth_l1_loss(x, y, "none", 0.5), floats(3, 4), floats(3, 4))


def test_functions_of_pir_alone():
    check(
        lambda x, y: [paddle.gammaln(x), C.rint(x), paddle.nextafter(x, y)],
        floats(6),
        floats(6),
        dialects=PIR,
        opset=26,
    )
