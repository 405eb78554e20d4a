"""Totals, orderings, linear algebra, losses and Fourier transforms."""

import math

import numpy as np
import pytest

import onnxport
from onnxport import UnsupportedError
from tests.kit.data import bools, floats, ints
from tests.kit.pytorch import F, aten, check, each, save, torch

X, Y = floats(3, 4, 5), floats(3, 4, 5, seed=1)


def test_totals():
    names = "sum prod mean amax amin nansum nanmean logsumexp any all"
    check(
        lambda x, y: [
            each(torch, names, x, 1, True),
            each(torch, "sum prod mean any all count_nonzero var std max min", x),
            [x.count_nonzero(1), x.aminmax(dim=1, keepdim=True), x.sum_to_size(4, 1), x[0].trace()],
            each(torch, "var std", x, 2, False, True),
            each(torch, "var_mean std_mean", x, 0, False, True),
            each(torch.fft, "fftshift ifftshift", x, 0),
            each(torch, "var std", x, (0, 2), correction=2),
            each(torch, "cumsum cumprod logcumsumexp", x, 1),
            x.diff(2, 1, y, y),
            [torch.trapezoid(x, y), torch.cumulative_trapezoid(y, x)],
            [torch.trapezoid(x, dx=2, dim=1), torch.cumulative_trapezoid(y, dx=3, dim=1)],
        ],
        X,
        Y,
    )
    check(
        lambda i, b: [each(torch, "sum prod cumsum max", x, 1) for x in (i, b)],
        ints(3, 4, dtype="int8"),
        bools(3, 4),
    )


def test_norms():
    check(
        lambda x, y: [
            [torch.linalg.vector_norm(x, p, 1, True) for p in (0, 1, 2, 3, math.inf)],
            [torch.linalg.matrix_norm(x, p, (2, 0), True) for p in ("fro", 1, -math.inf)],
            [torch.linalg.norm(x), torch.linalg.norm(x, 1, (1, 2), True), aten.norm(x, 3, [1], True)],
            [x.dist(y, 3), torch.cdist(x, y, 1), aten._cdist_forward(x, y, 2.0, None), F.pdist(x[0], 3)],
            [
                aten._pdist_forward(x[0]),
                F.pairwise_distance(x, y, 1, 0.1, True),
                F.cosine_similarity(x, y, 2, 4),
            ],
            [x.renorm(2, 1, 7), torch._weight_norm(x, y[:1, :, :1], 1), F.normalize(x)],
        ],
        X,
        Y,
    )


def test_orderings():
    def orderings(x, y):
        edges, shares = torch.tensor([-1.0, 0, 0, 2]), torch.tensor([0.1, 0.5])
        return [
            each(torch, "max min argmax argmin", x, 1, True),
            [
                x.sort(dim=1, descending=True, stable=True),
                x.argsort(dim=1, descending=True, stable=True),
                x.msort(),
            ],
            [x.topk(2, 1, False)[0], x.kthvalue(2, 1, True)[0], x.median(), x.nanmedian()],
            [found[0] for found in each(torch, "median nanmedian", x, 1, True)],
            each(torch, "quantile nanquantile", x, shares, 1, True, interpolation="nearest"),
            each(torch, "quantile nanquantile", x, 0.3),
            [torch.bucketize(x, edges, right=True), torch.searchsorted(edges, x, right=True)],
            torch.searchsorted(edges.flip(0), x, side="right", sorter=torch.tensor([3, 2, 1, 0])),
            [torch.isin(x, y, invert=True), torch.isin(x, 2), x.histc(4, -1, 2)],
        ]

    check(orderings, X, np.where(Y > 0, X, Y))


def test_counts():
    check(lambda x: [x.unique(return_inverse=True, return_counts=True), aten._unique(x)[0]], ints(3, 4))
    check(lambda i, x: [i.bincount(), i.bincount(x, 12)], ints(5), floats(5))
    check(lambda i: [i.repeat_interleave(i), i.float().histc(3), F.one_hot(i, 10)], ints(5), skip=True)


def test_products():
    check(
        lambda x, y: [
            [x @ y.mT, x[0].mm(y[0].T), x.bmm(y.mT), x[0].mv(y[0, 0]), x[0, 0].vdot(y[0, 0]), x.inner(y)],
            [x[0, 0].outer(y[0, 0]), x[0].kron(y[0]), F.linear(x, y[0], y[0, :, 0]), F.linear(x, y[0, 0])],
            F.bilinear(x[0, :, :4], y[0], y, x[:, 0, 0]),
            [torch.addmm(x[0, 0], x[0].T, y[0], beta=beta, alpha=2) for beta in (0, 0.5)],
            [
                torch.addbmm(x[0, 0], x.mT, y, beta=2, alpha=3),
                torch.addr(x[0], x[0, :, 0], y[0, 0], beta=2, alpha=3),
            ],
            [torch.einsum("bij,bkj->bik", x, y), torch.tensordot(x, y, ([0, 2], [0, 2]))],
            [torch.tensordot(x[:1], y, ([0], [0])), torch.linalg.multi_dot([x[0], y[0].T, x[1]])],
            each(torch.linalg, "vecdot cross", x, y, dim=0),
            [torch.cross(x, y, 0), torch.linalg.vander(x[0], N=3)],
        ],
        X,
        Y,
        atol=1e-4,
    )


def test_linear_algebra():
    def solved(a, b):
        linalg = torch.linalg
        return [
            each(linalg, "inv det slogdet svdvals matrix_exp pinv matrix_rank", a),
            [
                a.logdet(),
                a.matrix_exp(),
                a.pinverse(1e-3),
                linalg.matrix_power(a, -2),
                linalg.eigvalsh(a, "U"),
            ],
            each(linalg, "pinv matrix_rank", a, atol=0.1, rtol=0.6, hermitian=True),
            [
                linalg.pinv(b, 0.5),
                linalg.cholesky(a, upper=True),
                linalg.qr(b, "complete"),
                linalg.matrix_norm(b, 2),
            ],
            [linalg.solve(a, b), linalg.solve(a, b.mT, left=False), linalg.solve(a, b[0, :, 0])],
            linalg.solve_triangular(a, b.mT, upper=True, left=False, unitriangular=True),
            [b.cholesky_solve(a, True), a.cholesky_inverse(True), linalg.tensorinv(a[0], 1)],
            linalg.householder_product(b, b[:, 0]),
        ]

    root = floats(2, 3, 3, low=-1, high=1)
    check(
        solved, root @ root.mT + np.eye(3, dtype="float32"), floats(2, 3, 2), skip=True, rtol=1e-3, atol=1e-4
    )


def test_factors():
    def factored(a, b):
        linalg = torch.linalg
        packed, pivots = linalg.lu_factor(a)
        return [
            [packed, pivots, *linalg.lu(b), *linalg.lu(b.mT), *torch.lu_unpack(packed, pivots)],
            [linalg.lu_solve(packed, pivots, b.mT, left=False, adjoint=flag) for flag in (False, True)],
            [b.lu_solve(packed, pivots), *b.triangular_solve(a, False, True, True)],
            [linalg.cond(a, p) for p in (None, -2, 1, "fro")],
            [linalg.tensorsolve(a[0], b[0, :, 0], [0]), torch.ormqr(b, b[:, 0], a, False, True)],
            [linalg.pinv(b, rtol=torch.tensor(0.6)), linalg.matrix_rank(b, 1.0)],
            [linalg.svd(b, False).S, b.svd(False).S, b.svd(compute_uv=False).S, linalg.eigh(a, "U")[0]],
            [aten._linalg_svd(b, True, False)[1], aten._linalg_eigh(a, "L", False)[0]],
        ]

    check(factored, floats(2, 3, 3), floats(2, 3, 2), skip=True, rtol=1e-3, atol=1e-4)


def test_vectors_with_no_defined_sign_must_be_accepted():
    def rebuilt(a):
        (u, s, vh), (values, vectors), old = torch.linalg.svd(a), torch.linalg.eigh(a), a.svd()
        return [u * s @ vh, vectors * values @ vectors.T, old.U @ old.V.T, torch.linalg.inv(a)]

    with pytest.raises(UnsupportedError, match=r"other signs.*--no-strict"):
        onnxport.convert(save(rebuilt, X[0, :, :4]))
    for decompose in (False, True):
        check(rebuilt, X[0, :, :4], decompose=decompose, skip=True, atol=1e-4, strict=False, warns="signs")


def test_slopes_powers_and_modes():
    check(lambda x: [torch.gradient(x), torch.gradient(x, spacing=[2.0, 0.5], dim=[2, 0], edge_order=2)], X)
    check(lambda x: [torch.vander(x), torch.vander(x, 3, True)], floats(9))
    check(lambda x: aten._trilinear(x[0], x, x[1], [1, 3], [0], [1, 2], [2, 3]), X[..., :4])
    check(
        lambda x: [x.mode(0, True)[0], x.mode()[0], x.unique(True, True, True, 0), x.unique(dim=1)],
        np.array([[1, 1, 2, 2, 2, 0], [3, 3, 1, 1, 0, 0], [1, 1, 2, 2, 2, 0]], "f"),
    )


def test_losses():
    def losses(x, y):
        signs, classes, weights = (
            torch.tensor([1.0, -1, 1, -1]),
            torch.tensor([0, 4, 2, 4]),
            torch.arange(5.0),
        )
        options = {"weight": weights, "ignore_index": 2}
        return [
            each(F, "l1_loss mse_loss soft_margin_loss", x, y, reduction="none"),
            [
                F.smooth_l1_loss(x, y, reduction="none", beta=2),
                F.huber_loss(x, y, "none", 2),
                F.mse_loss(x, y),
            ],
            [F.kl_div(x, y, reduction="none", log_target=log) for log in (True, False)],
            F.poisson_nll_loss(x, y, full=True, reduction="none"),
            F.binary_cross_entropy_with_logits(x, y, weights, reduction="none", pos_weight=weights),
            F.hinge_embedding_loss(x, signs[:, None], 2, reduction="none"),
            F.margin_ranking_loss(x, y, signs[:, None], 2, reduction="none"),
            F.cosine_embedding_loss(x, y, signs, -0.2, reduction="none"),
            F.triplet_margin_loss(x, y, y.flip(0), 2, 1, 0.1, True, reduction="none"),
            [F.nll_loss(x, classes, **options, reduction="sum"), aten.nll_loss(x, classes)],
            F.multi_margin_loss(x, classes, 2, 0.5, weights, reduction="none"),
            F.multilabel_margin_loss(x, torch.tensor([3, 0, -1, 1, 0]).expand(4, 5), reduction="none"),
            F.cross_entropy(x, classes, **options, label_smoothing=0.2),
            F.cross_entropy(x, y, weights, reduction="none", label_smoothing=0.2),
        ]

    check(losses, X[0], Y[0])
    check(lambda p: F.binary_cross_entropy(p, p.flip(0), p, reduction="none"), floats(9, low=0, high=1))


def test_fourier_transforms():
    def transforms(x):
        z = torch.complex(x, x.flip(0))
        kinds = [
            (name, x if name in ("rfft", "ihfft") else z) for name in "fft ifft rfft irfft hfft ihfft".split()
        ]
        window = torch.hann_window(6)
        return [
            [getattr(torch.fft, name)(y, 6, 1, "ortho") for name, y in kinds],
            [each(torch.fft, f"{name}2 {name}n", y, (2, 5), (2, 0), "forward") for name, y in kinds],
            [torch.fft.irfft(torch.fft.rfft(x)), each(torch.fft, "fftshift ifftshift", x, 2)],
            [aten._fft_r2c(x, [0, 2], 1, True), aten._fft_c2c(z, [1], 2, False), aten._fft_c2r(z, [2], 0, 8)],
            torch.stft(x.view(2, -1), 8, 3, 6, window, normalized=True, onesided=False, return_complex=True),
        ]

    check(transforms, X, skip=True, atol=1e-4)


def test_complex_numbers():
    def arithmetic(x, y):
        z, w = torch.complex(x, y), torch.polar(x, y)
        pairs = torch.view_as_complex(x.view(3, -1, 2))
        return [
            z * w,
            z / w,
            z + 2j,
            z - x,
            z.abs(),
            z.exp(),
            z.real,
            z.imag,
            z.conj(),
            torch.cat([z, w]),
            pairs[1],
        ]

    check(arithmetic, X, Y, skip=True)
    check(
        lambda x: [
            torch.complex(x, x),
            torch.polar(x, x),
            torch.view_as_complex(x),
            aten.real(x),
            aten.conj(x),
        ],
        floats(9, 2),
    )


def test_runs_and_running_extremes():
    def runs(x):
        return [
            [torch.unique_consecutive(x, True, True, dim) for dim in (None, 0, 1)],
            torch.unique_consecutive(x[0]),
            [each(torch, "cummax cummin", x, dim) for dim in (0, -1)],
        ]

    x = np.array([[1, 1, 2, 2, 2, 0, 3], [1, 1, 2, 2, 2, 0, 3], [3, 3, 1, 1, 0, 0, 3]], "f")
    check(runs, x, free=[[1]], more=[[x[:, :2]]])


def test_an_ellipsis_broadcasts():
    check(lambda x: torch.einsum("...ik,...k->...i", x, x[0, 0]), floats(2, 3, 4))


def test_a_signal_comes_back_from_its_spectra():
    def signals(pairs):
        spectra, window = torch.view_as_complex(pairs), torch.hamming_window(6)
        return [
            torch.istft(spectra, 8, window=torch.hann_window(8)),
            torch.istft(spectra[0], 8, 3, 6, window, normalized=True, length=18),
            torch.istft(spectra, 8, 4, center=False, length=9),
            torch.istft(spectra[:, :4], 4, 1, onesided=False),
        ]

    check(signals, floats(2, 5, 6, 2))
