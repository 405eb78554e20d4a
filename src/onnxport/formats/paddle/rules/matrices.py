"""Solvers, factors and powers of matrices."""

import functools

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import INT32
from onnxport.ops import factors
from onnxport.ops.solvers import identity_like, solve_triangular
from onnxport.tensor import Operand, Tensor, as_tensor, broadcast_to, maximum, op, stack, where


def batched_alike(a: Tensor, b: Tensor) -> list[Tensor]:
    batch, _ = ops.broadcast_arrays(a[..., 0, 0], b[..., 0, 0])
    return [broadcast_to(x, [*batch.shape, *x.shape[-2:]]) for x in (a, b)]


def are_vectors(b: Tensor, a: Tensor) -> bool:
    """Whether the right-hand sides of `a @ x = b` are. Paddle takes any two dynamic sizes to be equal."""
    own, rows = ([size if isinstance(size, int) else -1 for size in x.ranked_dims] for x in (b, a))
    return b.rank == 1 or own == rows[:-1]


@rule("solve(X, Y)")
def solve(a: Tensor, b: Tensor) -> Tensor:
    is_vector = are_vectors(b, a)
    x = ops.solve(*batched_alike(a, b.unsqueeze(-1) if is_vector else b))
    return x.squeeze(-1) if is_vector else x


@rule("triangular_solve(X, Y)")
def triangular_solve(
    a: Tensor, b: Tensor, *, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Tensor:
    a = where(identity_like(a) == 1, 1, a) if unitriangular else a
    return solve_triangular(a.mT if transpose else a, b, lower=upper == transpose)


@rule("cholesky(X)")
def cholesky(x: Tensor, *, upper: bool = False) -> Tensor:
    return ops.cholesky(x.mT).mT if upper else ops.cholesky(x)


@rule("cholesky_solve(X, Y)")
def cholesky_solve(b: Tensor, factor: Tensor, *, upper: bool = False) -> Tensor:
    half = triangular_solve(factor, b, upper=upper, transpose=upper)
    return triangular_solve(factor, half, upper=upper, transpose=not upper)


@rule("slogdet_v2")
def sign_and_logarithm(x: Tensor) -> tuple[Tensor, Tensor]:
    det = ops.det(x)
    return (det > 0).astype(x.dtype) - (det < 0).astype(x.dtype), op.Log(abs(det))


@rule("slogdet", "slogdeterminant(Input)")
def slogdet(x: Tensor) -> Tensor:
    return stack(sign_and_logarithm(x))


@rule("qr(X) -> Q, R")
def qr(x: Tensor, *, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    return ops.qr(x, mode == "complete")


@rule("svd(X) -> U, S, VH")
def svd(x: Tensor, *, full_matrices: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    u, s, v = ops.svd(x, full_matrices)
    return u, s, v.mT


@rule("svdvals")
def singular_values(x: Tensor) -> Tensor:
    return ops.svd(x)[1]


@rule("eigh(X) -> Eigenvalues, Eigenvectors", "eigvalsh(X) -> Eigenvalues, Eigenvectors")
def eigh(x: Tensor, *, uplo: str = "L") -> tuple[Tensor, Tensor]:
    return ops.eigh(x, uplo == "L")


def _rank(x: Tensor, least: Operand, share: Operand | None, hermitian: bool) -> Tensor:
    """How many singular values exceed both a number and a share of the largest, by default its rounding."""
    s = abs(ops.eigh(x)[0]) if hermitian else singular_values(x)
    if share is None:
        share = as_tensor(maximum(x.shape[-2], x.shape[-1])).astype(x.dtype) * float(np.finfo(x.dtype).eps)
    limit = ops.maximum(as_tensor(least, x).astype(x.dtype), as_tensor(share, x).astype(x.dtype) * s.max(-1))
    return (s > limit.unsqueeze(-1)).sum(-1)


def _as_rank(count: Tensor, release: Release) -> Tensor:
    return count.astype(INT32) if release.is_before((3, 1), "a rank became int64") else count


@rule("matrix_rank", "matrix_rank_tol", "matrix_rank(X, tol=TolTensor)")
def matrix_rank(
    x: Tensor, tol: Operand = 0.0, *, use_default_tol: bool, hermitian: bool = False, release: Release
) -> Tensor:
    rank = _rank(x, 0, None, hermitian) if use_default_tol else _rank(x, tol, 0, hermitian)
    return _as_rank(rank, release)


@rule("matrix_rank_atol_rtol")
def matrix_rank_within(
    x: Tensor, atol: Tensor, rtol: Tensor | None, *, hermitian: bool, release: Release
) -> Tensor:
    rank = _rank(x, atol, rtol, hermitian)
    return _as_rank(where(atol > 0, _rank(x, atol, 0, hermitian), rank) if rtol is None else rank, release)


@rule("lu(X, pivot=pivots) -> Out, Pivots, Infos")
def lu(x: Tensor, *, pivot: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The pivots count from 1. The last result is the position of U's first zero pivot, or 0."""
    if not pivot:
        raise UnsupportedError("a factorisation without pivoting, which only a GPU has, is not supported")
    found = factors.lu(x)
    is_zero = ops.diagonal(found.packed, 0, -2, -1) == 0
    status = where(is_zero.any(-1), ops.argmax(is_zero.astype(INT32), -1) + 1, 0)
    return found.packed, (found.pivots + 1).astype(INT32), status.astype(INT32)


@rule("lu_unpack(X, Pivots) -> Pmat, L, U", ignore=["unpack_ludata", "unpack_pivots"])
def lu_unpack(packed: Tensor, pivots: Tensor) -> tuple[Tensor, ...]:
    return tuple(factors.unpacked(packed, pivots - 1))


@rule("matrix_power(X)")
def matrix_power(x: Tensor, *, n: int) -> Tensor:
    return ops.matrix_power(x, n)


@rule("multi_dot(X*)")
def multi_dot(matrices: list[Tensor]) -> Tensor:
    return functools.reduce(op.MatMul, matrices)


@rule("spectral_norm(Weight, U, V)")
def spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, *, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Tensor:
    def unit(x: Tensor) -> Tensor:
        return x / (ops.vector_norm(x) + eps)

    matrix, u, v = weight.moveaxis(dim, 0).flatten(1), u.flatten(), v.flatten()
    for _ in range(power_iters):
        v = unit(u @ matrix)
        u = unit(matrix @ v)
    return weight / (u @ (matrix @ v))
