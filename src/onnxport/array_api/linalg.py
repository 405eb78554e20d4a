"""The standard's extension for linear algebra, but for `eig` and `eigvals`, whose results are complex."""

import math
from typing import NamedTuple

import numpy as np

from onnxport import ops
from onnxport.array_api.elementwise import matmul
from onnxport.array_api.functions import matrix_transpose
from onnxport.graph.dtypes import DType
from onnxport.ops import cross, det, inv, outer, solvers, tensordot, vecdot, vector_norm
from onnxport.ops.reductions import for_totals
from onnxport.tensor import Operand, Tensor, as_tensor
from onnxport.tensor.arithmetic import promote

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    return ops.cholesky(x).mT if upper else ops.cholesky(x)


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    return ops.diagonal(x, offset, -2, -1)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    return ops.trace(for_totals(x, dtype), offset, -2, -1)


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    if ord == "fro":
        return vector_norm(x, (-2, -1), keepdims=keepdims)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"there is no matrix norm {ord!r}")
    if isinstance(ord, str) or abs(ord) == 2:
        reduce = ops.sum if isinstance(ord, str) else ops.amax if ord > 0 else ops.amin
        return reduce(svdvals(x)[..., None], (-2, -1), keepdims=keepdims)
    sums = abs(x).sum(-2 if abs(ord) == 1 else -1, keepdims=True)
    return (ops.amax if ord > 0 else ops.amin)(sums, (-2, -1), keepdims)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    if n <= 0:
        return matrix_power(inv(x), -n) if n else solvers.identity_like(x)
    if n == 1:
        return x
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


class LogDeterminant(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def slogdet(x: Tensor, /) -> LogDeterminant:
    return LogDeterminant(*solvers.log_determinant(x))


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    a, b = promote(x1, x2)
    if b.rank == 1:
        return solve(a, b[:, None])[..., 0]
    batch = ops.broadcast_arrays(*(ops.zeros(x.shape[:-2]) for x in (a, b)))[0].shape
    return ops.solve(*(ops.broadcast_to(x, [*batch, *x.shape[-2:]]) for x in (a, b)))


class Eigensystem(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def eigh(x: Tensor, /) -> Eigensystem:
    return Eigensystem(*ops.eigh(x))


def eigvalsh(x: Tensor, /) -> Tensor:
    return ops.eigh(x)[0]


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


def qr(x: Tensor, /, *, mode: str = "reduced") -> QR:
    return QR(*ops.qr(x, mode == "complete"))


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def svd(x: Tensor, /, *, full_matrices: bool = True) -> SVD:
    u, s, v = ops.svd(x, full_matrices)
    return SVD(u, s, v.mT)


def svdvals(x: Tensor, /) -> Tensor:
    return ops.svd(x)[1]


def matrix_rank(x: Tensor, /, *, rtol: Operand | None = None) -> Tensor:
    return _are_significant(svdvals(x), x, rtol).sum(-1)


def pinv(x: Tensor, /, *, rtol: Operand | None = None) -> Tensor:
    u, s, v = ops.svd(x)
    return (v * ops.where(_are_significant(s, x, rtol), 1 / s, 0)[..., None, :]) @ u.mT


def _are_significant(values: Tensor, x: Tensor, rtol: Operand | None) -> Tensor:
    if rtol is None:
        rtol = ops.asarray(ops.maximum(as_tensor(x.shape[-2]), x.shape[-1]), x.dtype) * np.finfo(x.dtype).eps
    return values > values[..., :1] * ops.asarray(rtol, x.dtype)[..., None]
