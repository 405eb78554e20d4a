"""The operators that few models have: factors, special functions, losses and statistics."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.paddle import PIR, UNBOUNDED, C, F, check, is_pir, paddle, raw

linalg = paddle.linalg
X, POSITIVE = floats(2, 3, 4), floats(2, 3, 4, low=0.1, high=4)
MATRICES = pytest.mark.parametrize("shape", [(2, 3, 3), (2, 4, 2), (2, 2, 4)])


def test_special_functions():
    check(lambda x: [paddle.i0(x), paddle.i0e(x), paddle.i1(x), paddle.i1e(x)], 4 * X)
    check(lambda x: [paddle.polygamma(x, 1), paddle.polygamma(x, 3)], POSITIVE)
    check(C.gammaincc, POSITIVE, POSITIVE[::-1], dialects=PIR)


def test_a_truncated_quotient():
    check(C.trunc_divide, 3 * X, X[::-1], dialects=PIR)
    check(C.trunc_divide, ints(2, 4, low=-9), ints(2, 4, low=1), dialects=PIR)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_shifts(dtype):
    def build(x, count):
        shifts = (paddle.bitwise_left_shift, paddle.bitwise_right_shift)
        return [shift(x, count, is_arithmetic) for shift in shifts for is_arithmetic in (True, False)]

    x, count = ints(4, 8, low=-128, high=128).astype(dtype), ints(4, 8, low=-2, high=70).astype(dtype)
    check(build, x, count, also=[[x, count % 8]], dialects=PIR)


@MATRICES
def test_factors(shape):
    def build(x):
        packed, pivots, status = linalg.lu(x, get_infos=True)
        return [
            *linalg.qr(x),
            *linalg.qr(x, "complete"),
            packed,
            pivots,
            status,
            *linalg.lu_unpack(packed, pivots),
        ]

    check(build, floats(*shape), skip=UNBOUNDED, atol=1e-4)


def test_unpacking_a_factorisation():
    check(lambda packed: linalg.lu_unpack(packed, paddle.full([2, 3], 3, "int32")), X, skip=["empty"])


@MATRICES
def test_singular_values(shape):
    def build(x):
        u, s, vh = linalg.svd(x)
        whole = linalg.svd(x, full_matrices=True)[0]
        alone = linalg.svdvals(x) if is_pir() else s
        return [s, alone, u * s.unsqueeze(-2) @ vh, whole @ whole.transpose([0, 2, 1]), linalg.pinv(x)]

    check(build, floats(*shape), skip=UNBOUNDED, atol=1e-4)


def test_eigenvalues():
    def build(x):
        return [linalg.eigvalsh(x), linalg.eigvalsh(x, "U"), *(y.abs() for y in linalg.eigh(x, "U"))]

    check(build, floats(2, 3, 3), skip=UNBOUNDED, atol=1e-4)


def test_ranks():
    def build(x, tolerances):
        ranks = [
            linalg.matrix_rank(x, tol, hermitian)
            for tol in (None, 2.0, tolerances)
            for hermitian in (False, True)
        ]
        newer = [{"atol": tolerances}, {"rtol": 0.3}, {"atol": 0.0, "hermitian": True}] if is_pir() else []
        return [*ranks, *(linalg.matrix_rank(x, **each) for each in newer)]

    x = np.float32([np.diag([5, -1, 0]), [[2, 1, 0], [1, 2, 0], [0, 0, 0.5]]])
    check(build, x, np.float32([0.7, 1.5]), skip=UNBOUNDED)


def test_solving_for_a_dynamic_batch_of_vectors():
    systems = floats(3, 3, 3) + 4 * np.eye(3, dtype="float32")
    check(linalg.solve, systems, floats(3, 3), also=[[systems[:2], floats(2, 3)]], dialects=PIR, edges=False)


def test_a_determinant_in_two_parts():
    check(C.slogdet_v2, floats(2, 3, 3), dialects=PIR)


@pytest.mark.parametrize("shape", [(3, 4), (7, 3), (3, 3, 3)])
def test_a_number_on_the_diagonal(shape):
    def build(x):
        settings = [(0, False), (0, True), (1, True), (-1, False)]
        if is_pir():
            return [C.fill_diagonal(x, 9.0, offset, wrap) for offset, wrap in settings]
        return [
            raw("fill_diagonal", {"X": x}, value=9.0, offset=offset, wrap=wrap) for offset, wrap in settings
        ]

    check(build, floats(*shape))


def test_a_tensor_on_the_diagonal():
    check(lambda x, y: paddle.diagonal_scatter(x, y, 1, 1, 2), X, floats(2, 3))


def test_divergences():
    def build(x, p):
        divergences = [F.kl_div(x, p - 1, reduction) for reduction in ("none", "mean", "sum", "batchmean")]
        return [*divergences, F.binary_cross_entropy_with_logits(x, p / 4, reduction="none")]

    check(build, X, POSITIVE)


def test_likelihoods():
    def build(x, label):
        weights = None, paddle.to_tensor([0.5, 1.0, 2.0])
        return [
            F.nll_loss(x, label, w, 1, reduction) for reduction in ("none", "mean", "sum") for w in weights
        ]

    check(build, floats(4, 3), np.array([2, 1, 0, 2]))


def test_losses_as_operators():
    def build(x, label, weight):
        if is_pir():
            each = [C.sigmoid_cross_entropy_with_logits(x, label, w, True, 2) for w in (None, weight)]
            return [
                *each,
                C.kldiv_loss(x, label, "none", True),
                C.hinge_loss(x[:, :1], label[:, :1]),
                C.l1_norm(x),
            ]
        return [
            raw(
                "sigmoid_cross_entropy_with_logits", {"X": x, "Label": label}, normalize=True, ignore_index=2
            ),
            raw("hinge_loss", {"Logits": x[:, :1], "Labels": label[:, :1]}, "Loss"),
            raw("l1_norm", {"X": weight}),
        ]

    check(build, floats(3, 4), ints(3, 4, high=3).astype("float32"), floats(3, 4, low=0.5))


def test_accuracy():
    check(lambda x, label: paddle.static.accuracy(x, label, 2), floats(8, 4), ints(8, 1, high=4))


def test_the_mode():
    check(lambda x: [*paddle.mode(x), *paddle.mode(x, 1, True)], ints(3, 6, 7, high=4).astype("float32"))


@pytest.mark.parametrize("x", [X, ints(3, 8)], ids=["floats", "integers"])
def test_histograms(x):
    def build(x):
        weighted = [{"weight": x * x}, {"density": True}] if is_pir() and x.dtype == paddle.float32 else []
        return [paddle.histogram(x, 4), *(paddle.histogram(x, 5, -2, 7, **each) for each in [{}, *weighted])]

    check(build, x, also=[[x * 0 + 1]], skip=UNBOUNDED)


def test_norms_and_totals():
    check(lambda x: [paddle.renorm(x, 2.0, 1, 5.0), paddle.renorm(x, 1.0, -1, 9.0)], X)
    check(paddle.reduce_as, X, floats(3, 1), dialects=PIR)


def test_choices():
    check(lambda x, y, index: paddle.multiplex([x, y], index), X, POSITIVE, np.int32([[1], [0]]))
    check(
        lambda x: [paddle.shard_index(x, 11, 3, 1), paddle.shard_index(x, 11, 3, 2, 7)], ints(6, 1, high=11)
    )


def test_pools():
    def norms(x):
        return [
            F.lp_pool2d(x, 2, 2),
            F.lp_pool2d(x, 3, 3, 2, 1, True),
            F.lp_pool2d(x, 1, 2, 1, "SAME", False, "NHWC"),
        ]

    check(norms, floats(2, 3, 6, 5, low=0), dialects=PIR)
    check(
        lambda x: F.max_unpool3d(*F.max_pool3d(x, 2, return_mask=True), 2),
        floats(2, 1, 4, 4, 2),
        skip=UNBOUNDED,
    )


def test_ranges_and_positions():
    def build(x):
        places = [paddle.tril_indices(3, 4, 1), paddle.triu_indices(3, 4, -1, "int32")]
        return [x * paddle.logspace(-1, 2, 4, 3), *places]

    check(build, X)


def test_a_masked_softmax():
    check(C.fused_softmax_mask, floats(2, 2, 3, 4), floats(2, 1, 3, 4), dialects=PIR)


def test_random_numbers_have_paddles_distribution():
    def build(p):
        chances = p.expand([20000, 3])
        waits = chances.clone()
        draws = [
            paddle.bernoulli(chances),
            waits.exponential_(2.0),
            F.gumbel_softmax(chances, 0.5),
            F.gumbel_softmax(chances, hard=True),
        ]
        order = paddle.randperm(20000)
        rises = (order[1:] > order[:-1]).astype("float32").mean()
        return [*(x.mean(0) for x in draws), *((x * x).mean(0) for x in draws), order.sort(), rises]

    check(build, np.float32([0, 0.3, 1]), atol=0.04, edges=False)
