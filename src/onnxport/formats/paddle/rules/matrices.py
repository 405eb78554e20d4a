"""Solvers, factors and powers of matrices."""

import functools

from onnxport import ops
from onnxport.formats.paddle.spellings import rule
from onnxport.ops.solvers import identity_like, solve_triangular
from onnxport.tensor import Tensor, broadcast_to, op, stack, where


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


@rule("slogdet", "slogdeterminant(Input)")
def slogdet(x: Tensor) -> Tensor:
    det = ops.det(x)
    return stack([(det > 0).astype(x.dtype) - (det < 0).astype(x.dtype), op.Log(abs(det))])


@rule("matrix_power(X)")
def matrix_power(x: Tensor, *, n: int) -> Tensor:
    return ops.matrix_power(x, n)


@rule("multi_dot(X*)")
def multi_dot(factors: list[Tensor]) -> Tensor:
    return functools.reduce(op.MatMul, factors)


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
