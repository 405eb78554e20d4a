"""The standard's extension for linear algebra, but for what needs eigenvalues, singular values or QR."""

import math
from typing import NamedTuple

from onnxport import ops
from onnxport.array_api.elementwise import matmul
from onnxport.array_api.functions import matrix_transpose
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import DType
from onnxport.ops import cross, det, inv, outer, solvers, tensordot, vecdot, vector_norm
from onnxport.ops.reductions import for_totals
from onnxport.tensor import Tensor
from onnxport.tensor.arithmetic import promote

__all__ = [
    "cholesky", "cross", "det", "diagonal", "inv", "matmul", "matrix_norm", "matrix_power",
    "matrix_transpose", "outer", "slogdet", "solve", "tensordot", "trace", "vecdot", "vector_norm",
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
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise UnsupportedError(
            f"the matrix norm {ord!r} needs singular values, which ONNX has no operator for"
        )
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
