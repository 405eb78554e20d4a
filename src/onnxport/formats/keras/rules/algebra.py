"""Keras 3's operations for linear algebra."""

from collections.abc import Callable

import numpy as np

from onnxport import ops
from onnxport.formats.keras.rules.maths import floating, in_common_type
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import INT32
from onnxport.ops.factors import lu
from onnxport.ops.solvers import identity_like, log_determinant, solve_triangular
from onnxport.tensor import Operand, Tensor, as_tensor, maximum, op, where


@rule("ops.Cholesky")
def cholesky(x: Tensor, *, upper: bool = False) -> Tensor:
    return ops.cholesky(x).mT if upper else ops.cholesky(x)


@rule("ops.CholeskyInverse")
def cholesky_inverse(x: Tensor, *, upper: bool = False) -> Tensor:
    inverse = solve_triangular(x, identity_like(x), lower=not upper)
    return inverse @ inverse.mT if upper else inverse.mT @ inverse


rule("ops.Det")(ops.det)
rule("ops.Inv")(ops.inv)
rule("ops.Slogdet")(log_determinant)


@rule("ops.Logdet")
def logdet(x: Tensor) -> Tensor:
    return log_determinant(x)[1]


@rule("ops.MatrixPower")
def matrix_power(x: Tensor, *, n: int) -> Tensor:
    return ops.matrix_power(x, n)


def _solved(solve: Callable[[Tensor, Tensor], Tensor], a: Operand, b: Operand) -> Tensor:
    left, right = in_common_type(a, b)
    return solve(left, right.unsqueeze(-1)).squeeze(-1) if right.rank < left.rank else solve(left, right)


@rule("ops.Solve")
def solve(a: Operand, b: Operand) -> Tensor:
    return _solved(ops.solve, a, b)


@rule("ops.SolveTriangular")
def triangular(a: Operand, b: Operand, *, lower: bool = False) -> Tensor:
    return _solved(lambda left, right: solve_triangular(left, right, lower), a, b)


@rule("ops.Qr")
def qr(x: Tensor, *, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    return ops.qr(x, mode == "complete")


@rule("ops.Eigh")
def eigh(x: Tensor) -> tuple[Tensor, Tensor]:
    return ops.eigh(x)


@rule("ops.SVD")
def svd(x: Tensor, *, full_matrices: bool = True, compute_uv: bool = True) -> tuple[Tensor, ...]:
    u, s, v = ops.svd(x, full_matrices and compute_uv)
    return (u, s, v.mT) if compute_uv else (s,)


@rule("ops.LuFactor")
def lu_factor(x: Tensor) -> tuple[Tensor, Tensor]:
    found = lu(x)
    return found.packed, ops.argsort(found.permutation, -1).astype(INT32)


def _precision(x: Tensor) -> Tensor:
    """The share of the largest singular value below which another is taken for noise."""
    return as_tensor(maximum(x.shape[-2], x.shape[-1])).astype(x.dtype) * float(np.finfo(x.dtype).eps)


@rule("ops.MatrixRank")
def matrix_rank(x: Tensor, *, tol: float | None = None) -> Tensor:
    s = ops.svd(x)[1]
    return (s > (_precision(x) * s[..., :1] if tol is None else tol)).astype(INT32).sum(-1)


@rule("ops.Pinv")
def pseudo_inverse(x: Tensor, *, rcond: float | None = None) -> Tensor:
    u, s, v = ops.svd(x)
    is_kept = s > (10 * _precision(x) if rcond is None else rcond) * s[..., :1]
    return (v * where(is_kept, 1 / s, 0).unsqueeze(-2)) @ u.mT


@rule("ops.Lstsq")
def least_squares(a: Operand, b: Operand, *, rcond: float | None = None) -> Tensor:
    left, right = in_common_type(a, b)
    u, s, v = ops.svd(left)
    if rcond is not None and rcond < 0:
        rcond = float(np.finfo(left.dtype).eps)
    share = _precision(left) if rcond is None else rcond
    return (v * where((s > 0) & (s >= share * s[0]), 1 / s, 0)) @ (u.mT @ right)


@rule("ops.CDist")
def distances(a: Operand, b: Operand) -> Tensor:
    x, y = map(floating, in_common_type(a, b))
    gaps = x.unsqueeze(-2) - y.unsqueeze(-3)
    return op.Sqrt((gaps * gaps).sum(-1))
