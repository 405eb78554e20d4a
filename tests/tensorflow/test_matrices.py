"""Decompositions and solvers. The signs of singular vectors and eigenvectors are free."""

import numpy as np
import pytest

from tests.kit.data import floats
from tests.kit.tensorflow import Call, check, fixed, tf

TALL, WIDE, SQUARE = floats(2, 5, 3), floats(2, 3, 5), floats(2, 4, 4)
BANDS = floats(2, 3, 4) + np.float32([[0], [7], [0]])
CALLS = [
    *(Call("Qr", input=a, full_matrices=full) for a in (TALL, WIDE) for full in (False, True)),
    *(Call("Lu", input=SQUARE, output_idx_type=dtype) for dtype in ("int32", "int64")),
    *(
        Call("MatrixSolveLs", matrix=a, rhs=a[..., :2] ** 2, l2_regularizer=0.5, fast=fast)
        for a in (TALL, WIDE)
        for fast in (False, True)
    ),
    Call("TridiagonalSolve", diagonals=BANDS, rhs=floats(2, 4, 2)),
    Call(
        "TridiagonalMatMul", superdiag=BANDS[:, :1], maindiag=BANDS[:, 1:2], subdiag=BANDS[:, 2:], rhs=SQUARE
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("a", [TALL, WIDE], ids=["tall", "wide"])
def test_singular_values(a, full):
    def build(a):
        s, u, v = tf.linalg.svd(a, full)
        product = tf.matmul(u[..., :3] * s[:, None], v[..., :3], transpose_b=True)
        return (
            tf.linalg.svd(a, compute_uv=False),
            product,
            [tf.matmul(x, x, transpose_a=True) for x in (u, v)],
        )

    check(build, a)


def test_eigenvalues_read_the_lower_triangle():
    def build(a):
        values, vectors = tf.linalg.eigh(a)
        return values, vectors * vectors[:, :1], tf.linalg.eigvalsh(a)

    check(build, SQUARE)


@pytest.mark.parametrize("align", ["LEFT_RIGHT", "RIGHT_LEFT"])
def test_diagonals_that_only_a_run_tells(align):
    def build(x, k):
        band = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
        one, several = tf.linalg.diag_part(x, k=k[0]), tf.linalg.diag_part(x, k=(k[0], k[0] + 1), align=align)
        changed = tf.linalg.set_diag(x, -one, k=k[0], align=align)
        return (
            tf.reshape(band, [-1]),
            tf.reshape(several, [-1]),
            changed,
            tf.linalg.diag(one, k=k[0], padding_value=3),
        )

    check(build, WIDE, fixed([-1, 2], "int32"), more=[[WIDE, np.int32(k)] for k in ([1, 1], [-2, -1])])
