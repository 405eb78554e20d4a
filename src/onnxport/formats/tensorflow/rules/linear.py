"""Matrix products, diagonals and linear systems."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.tensorflow.rules.arrays import zero_of
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import FLOAT32, FLOAT64, DType
from onnxport.ops import diagonals, factors, solvers, spectra
from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, cond, op, where


def _transposed(x: Any, conjugate: bool) -> Any:
    if isinstance(x, Complex):
        return (x.conj() if conjugate else x).map(lambda part: part.mT)
    return op.Einsum(x, equation="...ij->...ji") if x.dims is None else x.mT


@rule("MatMul")
def matmul(a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
    for x in (a, b):
        if isinstance(x, Tensor):
            x.assume([None, None])
    return (_transposed(a, False) if transpose_a else a) @ (_transposed(b, False) if transpose_b else b)


@rule("SparseMatMul", ignore=["a_is_sparse", "b_is_sparse"])
def mostly_zero_matmul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Any:
    return matmul(a.astype(FLOAT32), b.astype(FLOAT32), transpose_a=transpose_a, transpose_b=transpose_b)


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(a: Any, b: Any, *, adj_x: bool, adj_y: bool, Tout: DType | None = None) -> Any:
    if Tout is not None and isinstance(a, Tensor):
        a, b = a.astype(Tout), b.astype(Tout)
    return (_transposed(a, True) if adj_x else a) @ (_transposed(b, True) if adj_y else b)


@rule("Einsum")
def einsum(operands: list[Tensor], *, equation: str) -> Tensor:
    return op.Einsum(*operands, equation=equation)


@rule("Cross")
def cross(a: Tensor, b: Tensor) -> Tensor:
    return ops.cross(a, b)


same_as(
    {
        "MatrixDeterminant": op.Det,
        "LogMatrixDeterminant": solvers.log_determinant,
        "Cholesky": solvers.cholesky,
    }
)


@rule("MatrixInverse")
def inverse(a: Tensor, *, adjoint: bool) -> Tensor:
    return ops.inv(a.mT if adjoint else a)


@rule("MatrixSolve")
def solve(a: Tensor, b: Tensor, *, adjoint: bool) -> Tensor:
    return solvers.solve(a.mT if adjoint else a, b)


@rule("MatrixTriangularSolve")
def solve_triangular(a: Tensor, b: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    return solvers.solve_triangular(a.mT if adjoint else a, b, lower != adjoint)


@rule("MatrixSolveLs")
def least_squares(a: Tensor, b: Tensor, ridge: Tensor, *, fast: bool) -> Tensor:
    """The fast way solves the normal equations. The other takes the shortest solution, and has no ridge."""
    matrix, sides = a.astype(FLOAT64), b.astype(FLOAT64)
    if not fast:
        u, s, v = spectra.svd(matrix)
        is_noise = s <= s[..., :1] * float(np.finfo(a.dtype).eps) * as_tensor(s.shape[-1]).astype(FLOAT64)
        return (v @ (where(is_noise, 0, 1 / s).unsqueeze(-1) * (u.mT @ sides))).astype(a.dtype)

    def solved(gram: Tensor, right: Tensor) -> Tensor:
        return solvers.solve(gram + ridge * solvers.identity_like(gram), right)

    is_tall = a.shape[-2] >= a.shape[-1]
    (x,) = cond(
        is_tall,
        lambda: [solved(matrix.mT @ matrix, matrix.mT @ sides)],
        lambda: [matrix.mT @ solved(matrix @ matrix.mT, sides)],
    )
    return x.astype(a.dtype)


@rule("Qr")
def qr(a: Tensor, *, full_matrices: bool) -> tuple[Tensor, Tensor]:
    return factors.qr(a, full_matrices)


@rule("Lu")
def lu(a: Tensor, *, output_idx_type: DType) -> tuple[Tensor, Tensor]:
    found = factors.lu(a)
    return found.packed, found.permutation.astype(output_idx_type)


@rule("Svd", ignore=["compute_uv"])
def svd(a: Tensor, *, full_matrices: bool) -> list[Tensor]:
    u, s, v = spectra.svd(a, full_matrices)
    return [s, u, v]


@rule("SelfAdjointEigV2", ignore=["compute_v"])
def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    return spectra.eigh(a)


def _tridiagonal(above: Tensor, main: Tensor, below: Tensor) -> Tensor:
    """From rows in which the first of `below` and the last of `above` lie outside the matrix."""
    offsets = arange(main.shape[-1]) - arange(main.shape[-1])[:, None]
    return where(offsets == 0, main.mT, where(offsets == 1, above.mT, where(offsets == -1, below.mT, 0)))


@rule("TridiagonalSolve", ignore=["partial_pivoting"])
def solve_tridiagonal(rows: Tensor, b: Tensor) -> Tensor:
    return solvers.solve(_tridiagonal(*ops.split(rows, 3, -2)), b)


@rule("TridiagonalMatMul")
def tridiagonal_matmul(above: Tensor, main: Tensor, below: Tensor, b: Tensor) -> Tensor:
    rest = [(0, 0)] * (b.rank - 2)
    from_next = ops.pad(above.mT[..., :-1, :] * b[..., 1:, :], [*rest, (0, 1), (0, 0)])
    return main.mT * b + from_next + ops.pad(below.mT[..., 1:, :] * b[..., :-1, :], [*rest, (1, 0), (0, 0)])


@rule("MatrixBandPart")
def band_part(x: Tensor, below: Size, above: Size) -> Tensor:
    """A negative count keeps the whole triangle."""
    offsets = arange(x.shape[-1]) - arange(x.shape[-2])[:, None]
    inside = ((as_tensor(below) < 0) | (offsets >= -below)) & ((as_tensor(above) < 0) | (offsets <= above))
    return where(inside, x, as_tensor(zero_of(x.dtype), x))


@rule("Diag")
def diag(x: Tensor) -> Tensor:
    return diagonals.matrix_diag(x.reshape(-1)).reshape([*x.shape, *x.shape])


@rule("DiagPart")
def diag_part(x: Tensor) -> Tensor:
    shape = x.shape[: x.rank // 2]
    return x.reshape(-1)[:: math.prod(shape) + 1].reshape(shape)


def _on_band(k: Sizes, build: Callable[[diagonals.Band], Tensor]) -> Tensor:
    """A single diagonal has one axis less than several."""
    low, high = k[0], k[-1]
    if low is high or (isinstance(low, int) and isinstance(high, int)):
        return build((low, high))
    return cond(low == high, lambda: [build((low, low))], lambda: [build((low, high))])[0]


# The operators that have no `align` pack their diagonals to the left.
@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(
    x: Tensor,
    k: Sizes = (0,),
    rows: Size = -1,
    columns: Size = -1,
    padding: Tensor | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
    height, width = (None if isinstance(size, int) and size < 0 else size for size in (rows, columns))
    return _on_band(k[: x.rank], lambda band: diagonals.matrix_diag(x, band, height, width, padding, align))


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    x: Tensor, k: Sizes = (0,), padding: Tensor | None = None, *, align: str = "LEFT_LEFT"
) -> Tensor:
    return _on_band(k, lambda band: diagonals.matrix_diag_part(x, band, padding, align))


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(x: Tensor, values: Tensor, k: Sizes = (0,), *, align: str = "LEFT_LEFT") -> Tensor:
    return diagonals.matrix_set_diag(x, values, (k[0], k[-1 if values.rank == x.rank else 0]), align)
