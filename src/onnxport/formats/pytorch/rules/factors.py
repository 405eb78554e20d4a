"""Linear algebra. The `info` with which some operators report an error is left out."""

import math
from collections.abc import Sequence

import numpy as np

from onnxport import ops
from onnxport.base.diagnostics import warn
from onnxport.formats.pytorch.rules.reductions import matrix_norm
from onnxport.formats.pytorch.rules.table import Scalar, cast, require, rule, same_as
from onnxport.graph.dtypes import FLOAT64
from onnxport.ops.factors import Reflectors, householder_product, lu, unpacked
from onnxport.ops.solvers import identity_like, log_determinant, solve_triangular
from onnxport.tensor import Tensor, op, where


def _logdet(a: Tensor) -> Tensor:
    sign, size = log_determinant(a)
    return where(sign < 0, math.nan, size)


def _singular_values(a: Tensor) -> Tensor:
    return ops.svd(a)[1]


same_as(
    {
        "linalg_det": ops.det,
        "linalg_slogdet": log_determinant,
        "logdet": _logdet,
        "linalg_householder_product": lambda a, tau: householder_product(Reflectors(a, tau), a.shape[-1]),
    }
)
same_as({"linalg_inv": ops.inv}, ignore="check_errors")
same_as({"linalg_svdvals": _singular_values}, ignore="driver")


@rule("linalg_cholesky", ignore="check_errors")
def cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    return ops.cholesky(a.mT).mT if upper else ops.cholesky(a)


@rule("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, *, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    return solve_triangular(lower.mT, solve_triangular(lower, b, True), False)


@rule("cholesky_inverse")
def cholesky_inverse(factor: Tensor, *, upper: bool = False) -> Tensor:
    return cholesky_solve(identity_like(factor), factor, upper=upper)


@rule("linalg_solve", ignore="check_errors")
def solve(a: Tensor, b: Tensor, *, left: bool = True) -> Tensor:
    if b.rank == 1 or b.ranked_dims == a.ranked_dims[:-1]:
        return solve(a, b.unsqueeze(-1)).squeeze(-1)
    if not left:
        return solve(a.mT, b.mT).mT
    batch = ops.broadcast_arrays(a[..., :1, :1], b[..., :1, :1])[0].shape[:-2]
    return ops.solve(*(ops.broadcast_to(x, [*batch, 1, 1]) for x in (a, b)))


@rule("linalg_solve_triangular")
def triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    a = where(identity_like(a) == 1, 1, a) if unitriangular else a
    return solve_triangular(a, b, not upper) if left else solve_triangular(a.mT, b.mT, upper).mT


@rule("linalg_tensorinv")
def tensorinv(a: Tensor, *, ind: int = 2) -> Tensor:
    return ops.inv(op.Flatten(a, axis=ind)).reshape(*a.shape[ind:], *a.shape[:ind])


@rule("linalg_qr")
def qr(a: Tensor, *, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    q, r = ops.qr(a, mode == "complete")
    return ops.zeros(0, a.dtype) if mode == "r" else q, r


@rule("linalg_eigvalsh")
def eigvalsh(a: Tensor, *, UPLO: str = "L") -> Tensor:
    return ops.eigh(a, UPLO.upper() == "L")[0]


@rule("linalg_matrix_exp matrix_exp")
def matrix_exp(a: Tensor) -> Tensor:
    """Taylor's series of a matrix that is halved until it is small, squared as often."""
    wide = a.astype(FLOAT64)
    size = abs(wide).sum([-2, -1], keepdims=True)
    halvings = where(ops.isfinite(size), ops.ceil(ops.log2(ops.maximum(size, 1))), 0)
    small = wide / ops.exp2(halvings)
    total = identity = identity_like(wide)
    for order in range(18, 0, -1):
        total = identity + small @ total / order
    return ops.while_loop(
        lambda left, _: (left > 0).any(),
        lambda left, y: [left - 1, where(left > 0, y @ y, y)],
        [halvings, total],
    )[1]


@rule("pinverse")
def pinverse(a: Tensor, *, rcond: float = 1e-15) -> Tensor:
    return pinv(a, rtol=rcond)


@rule("linalg_pinv")
def pinv(
    a: Tensor,
    rcond: Scalar | None = None,
    *,
    atol: Scalar = 0,
    rtol: Scalar | None = None,
    hermitian: bool = False,
) -> Tensor:
    u, s, v = ops.svd(_symmetric(a) if hermitian else a)
    counts = s > _tolerance(a, s, atol, rcond if rtol is None else rtol)
    return v * where(counts, 1 / s, 0).unsqueeze(-2) @ u.mT


@rule("linalg_matrix_rank")
def matrix_rank(
    a: Tensor,
    tol: Scalar | None = None,
    *,
    atol: Scalar = 0,
    rtol: Scalar | None = None,
    hermitian: bool = False,
) -> Tensor:
    s = _singular_values(_symmetric(a) if hermitian else a)
    atol, rtol = (atol, rtol) if tol is None else (tol, 0)
    return (s > _tolerance(a, s, atol, rtol)).sum(-1)


def _symmetric(a: Tensor) -> Tensor:
    return ops.tril(a) + ops.tril(a, -1).mT


def _tolerance(a: Tensor, s: Tensor, atol: Scalar, rtol: Scalar | None) -> Tensor:
    """The singular values up to which a matrix counts as having none."""
    least = cast(atol, a.dtype)
    usual = where(
        least > 0,
        0,
        ops.maximum(cast(a.shape[-2], a.dtype), cast(a.shape[-1], a.dtype)) * float(np.finfo(a.dtype).eps),
    )
    share = usual if rtol is None else cast(rtol, a.dtype)
    return ops.maximum(least.unsqueeze(-1), share.unsqueeze(-1) * s[..., :1])


@rule("linalg_svd", ignore="driver")
def svd(a: Tensor, *, full_matrices: bool = True) -> list[Tensor]:
    u, s, v = ops.svd(a, full_matrices)
    return [u, s, v.mT]


@rule("_linalg_svd", ignore="driver")
def core_svd(a: Tensor, *, full_matrices: bool = False, compute_uv: bool = True) -> Sequence[Tensor | None]:
    return svd(a, full_matrices=full_matrices) if compute_uv else [None, _singular_values(a)]


@rule("svd")
def old_svd(a: Tensor, *, some: bool = True, compute_uv: bool = True) -> Sequence[Tensor | None]:
    return ops.svd(a, not some) if compute_uv else [None, _singular_values(a)]


@rule("linalg_eigh")
def eigh(a: Tensor, *, UPLO: str = "L", compute_v: bool = True) -> Sequence[Tensor]:
    return ops.eigh(a, UPLO.upper() == "L")[: 1 + compute_v]


def with_open_signs(vectors: Tensor) -> Tensor:
    """The reader puts it after those, so that a program which takes only their values converts."""
    warn("singular vectors and eigenvectors may have other signs than PyTorch's")
    return vectors


@rule("linalg_cond")
def condition(a: Tensor, *, p: float | str = 2) -> Tensor:
    if p in (2, -2):
        s = _singular_values(a)
        return s[..., 0] / s[..., -1] if p == 2 else s[..., -1] / s[..., 0]
    own, of_inverse = (matrix_norm(m, ord=p, dtype=a.dtype) for m in (a, ops.inv(a)))
    return where(ops.isnan(own * of_inverse), math.inf, own * of_inverse)


@rule("linalg_tensorsolve")
def tensorsolve(a: Tensor, b: Tensor, *, dims: Sequence[int] = ()) -> Tensor:
    a = ops.moveaxis(a, dims, range(-len(dims), 0)) if dims else a
    return solve(op.Flatten(a, axis=b.rank), b.reshape(-1)).reshape(a.shape[b.rank :])


@rule("triangular_solve")
def old_triangular(
    b: Tensor, a: Tensor, *, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    x = triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, ops.broadcast_to(a, [*x.shape[:-2], 1, 1])


@rule("ormqr")
def reflected(
    packed: Tensor, tau: Tensor, b: Tensor, *, left: bool = True, transpose: bool = False
) -> Tensor:
    q = householder_product(Reflectors(packed, tau), packed.shape[-2])
    q = q.mT if transpose else q
    return q @ b if left else b @ q


@rule("linalg_lu_factor", ignore="check_errors")
def lu_factor(a: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor]:
    """As in LAPACK, the pivots count from 1."""
    require(pivot, "without pivoting")
    found = lu(a)
    return found.packed, found.pivots + 1


@rule("linalg_lu")
def lu_factors(a: Tensor, *, pivot: bool = True) -> list[Tensor]:
    return lu_unpack(*lu_factor(a, pivot=pivot))


@rule("lu_unpack", ignore="unpack_data unpack_pivots")
def lu_unpack(packed: Tensor, pivots: Tensor) -> list[Tensor]:
    return unpacked(packed, pivots - 1)


@rule("linalg_lu_solve")
def lu_solve(
    packed: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return lu_solve(packed, pivots, b.mT, adjoint=not adjoint).mT
    order, lower, upper = lu_unpack(packed, pivots)
    if adjoint:
        return order @ solve_triangular(lower.mT, solve_triangular(upper.mT, b, True), False)
    return solve_triangular(upper, solve_triangular(lower, order.mT @ b, True), False)


@rule("lu_solve")
def old_lu_solve(b: Tensor, packed: Tensor, pivots: Tensor) -> Tensor:
    return lu_solve(packed, pivots, b)
