"""Matrix products, diagonals and linear systems."""

import math
from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.formats.tensorflow.rules.arrays import zero_of
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import FLOAT32, DType
from onnxport.ops import diagonals, solvers
from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Tensor, arange, as_tensor, op, where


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


# The operators that have no `align` pack their diagonals to the left.
@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(
    x: Tensor,
    k: Sequence[int] = (0,),
    rows: Size = -1,
    columns: Size = -1,
    padding: Tensor | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
    height, width = (None if isinstance(size, int) and size < 0 else size for size in (rows, columns))
    return diagonals.matrix_diag(x, (k[0], k[-1]), height, width, padding, align)


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    x: Tensor, k: Sequence[int] = (0,), padding: Tensor | None = None, *, align: str = "LEFT_LEFT"
) -> Tensor:
    return diagonals.matrix_diag_part(x, (k[0], k[-1]), padding, align)


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(
    x: Tensor, values: Tensor, k: Sequence[int] = (0,), *, align: str = "LEFT_LEFT"
) -> Tensor:
    return diagonals.matrix_set_diag(x, values, (k[0], k[-1]), align)
