"""Products of matrices, and their inverses."""

import math

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import legacy_rule, rule, same_as
from onnxport.ops.diagonals import matrix_diag, matrix_set_diag
from onnxport.tensor import Tensor, arange, minimum, op, where

same_as({"bmm": op.MatMul}, "X, Y")
same_as({"mv": op.MatMul}, "X, Vec")


@rule(
    "matmul",
    "legacy_matmul",
    "matmul(X, Y, transpose_x=transpose_X, transpose_y=transpose_Y)",
    "matmul_v2(X, Y, transpose_x=trans_x, transpose_y=trans_y)",
    ignore=["head_number"],
)
def matmul(
    x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Tensor:
    product = (x.mT if transpose_x and x.rank > 1 else x) @ (y.mT if transpose_y and y.rank > 1 else y)
    return product if alpha == 1 else product * alpha


@rule("matmul_with_flatten", "mul(X, Y)")
def mul(x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    product = x.flatten(x_num_col_dims) @ op.Flatten(y, axis=y_num_col_dims)
    columns = y.shape[y_num_col_dims:]
    return product if len(columns) == 1 else product.reshape(*x.shape[:x_num_col_dims], *columns)


@rule("linear_v2")
def linear(x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Tensor:
    return matmul(x, weight, transpose_y=transpose_weight) + bias


@rule("addmm", "baddbmm", "addmm(Input, X, Y, alpha=Alpha, beta=Beta)")
def addmm(addend: Tensor, x: Tensor, y: Tensor, *, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    return (x @ y) * alpha + addend * beta


@rule("dot(X, Y)")
def dot(x: Tensor, y: Tensor, *, release: Release) -> Tensor:
    return (x * y).sum(-1, keepdims=x.rank > 1 and release.is_before((2, 5), "dot lost its last axis"))


@rule("bilinear", "bilinear_tensor_product(X, Y, Weight, Bias)")
def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = ((x @ weight) * y).sum(-1).T
    return product if bias is None else product + bias


@rule("einsum(Operands*)")
def einsum(operands: list[Tensor], *, equation: str) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The two lists are what its gradient reads."""
    return op.Einsum(*operands, equation=equation), operands, operands


@rule("kron(X, Y)")
def kron(x: Tensor, y: Tensor) -> Tensor:
    return ops.kron(x, y)


@rule("cross(X, Y, axis=dim)")
def cross(x: Tensor, y: Tensor, *, axis: int = 9) -> Tensor:
    if axis == 9:  # Paddle's way of saying the first axis of size three
        axis = x.ranked_dims.index(3)
    return ops.cross(x, y, axis=axis)


@rule("diagonal(Input)")
def diagonal(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(x, offset, axis1, axis2)


@rule("trace(Input, axis1=dim1, axis2=dim2)")
def trace(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.trace(x, offset, axis1, axis2)


@rule("diag", "diag_v2(X)")
def diag(x: Tensor, *, offset: int = 0, padding_value: float = 0.0) -> Tensor:
    if x.rank == 2:
        return diagonal(x, offset=offset)
    return matrix_diag(x.flatten(), (offset, offset), padding=op.Cast(padding_value, to=x.dtype))


@rule("diag_embed(Input)")
def diag_embed(x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return ops.moveaxis(matrix_diag(x, (offset, offset)), [-2, -1], [dim1, dim2])


@rule("fill_diagonal(X)")
def fill_diagonal(x: Tensor, *, value: float = 0.0, offset: int = 0, wrap: bool = False) -> Tensor:
    """Paddle steps through the flat elements. Unless it wraps, it stops after one square."""
    width, flat = x.shape[1], arange(x.size) - offset
    stride = sum(math.prod(x.shape[axis + 1 :]) for axis in range(x.rank))
    is_on = (flat >= 0) & (flat % stride == 0) & (flat < (x.size if wrap else minimum(x.size, width * width)))
    column = flat % width + offset
    return where((is_on & (column >= 0) & (column < width)).reshape(x.shape), scalar(value, x.dtype), x)


@rule("fill_diagonal_tensor(X, Y)")
def fill_diagonal_tensor(x: Tensor, y: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = ops.moveaxis(x, [dim1, dim2], [-2, -1])
    diagonals = y.reshape(*matrices.shape[:-2], y.shape[-1])
    return ops.moveaxis(matrix_set_diag(matrices, diagonals, (offset, offset)), [-2, -1], [dim1, dim2])


@legacy_rule("cos_sim(X, Y)")
def cos_sim(x: Tensor, y: Tensor) -> Tensor:
    x, y = op.Flatten(x), op.Flatten(y)
    x_length, y_length = (rows.reduce("ReduceL2", 1, keepdims=True) for rows in (x, y))
    return (x * y).sum(1, keepdims=True) / (x_length * y_length)


rule("inverse(Input) -> Output")(ops.inv)
rule("det", "determinant(Input)")(ops.det)
