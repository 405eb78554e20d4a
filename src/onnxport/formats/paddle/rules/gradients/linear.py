"""Gradients of products, inverses and solvers."""

from onnxport import ops
from onnxport.formats.paddle.rules import matrices
from onnxport.formats.paddle.rules.gradients.derived import derive, summed_to
from onnxport.formats.paddle.spellings import rule
from onnxport.ops.solvers import identity_like
from onnxport.tensor import Tensor, where

derive("x x g", "matmul bmm mv dot kron cross")
derive("x x x g", "addmm baddbmm linear_v2")
derive("x g", "multi_dot")
derive("x _ g", "einsum matrix_power")


@rule("bilinear_grad")
def bilinear_gradient(x: Tensor, y: Tensor, weight: Tensor, g: Tensor) -> tuple[Tensor, ...]:
    seeds = g.T.unsqueeze(-1)  # [outputs, batch, 1]
    return (
        ((seeds * y) @ weight.mT).sum(0),
        ((seeds * x) @ weight).sum(0),
        (seeds * x).mT @ y,
        g.sum(0, keepdims=True),
    )


@rule("inverse_grad")
def inverse_gradient(y: Tensor, g: Tensor) -> Tensor:
    return -(y.mT @ (g @ y.mT))


@rule("det_grad")
def det_gradient(x: Tensor, y: Tensor, g: Tensor) -> Tensor:
    """If any matrix of the batch is singular, Paddle gives zeros for all."""
    return where((y != 0).all(), (g * y).unsqueeze([-2, -1]) * ops.inv(x).mT, 0)


@rule("solve_grad")
def solve_gradient(a: Tensor, b: Tensor, y: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    are_vectors = matrices.are_vectors(b, a)
    y, g = (each.unsqueeze(-1) if are_vectors else each for each in (y, g))
    by_b = ops.solve(*matrices.batched_alike(a.mT, g))
    return summed_to(-by_b @ y.mT, a), summed_to(by_b.squeeze(-1) if are_vectors else by_b, b)


@rule("triangular_solve_grad")
def triangular_solve_gradient(
    a: Tensor, b: Tensor, y: Tensor, g: Tensor, *, upper: bool, transpose: bool, unitriangular: bool
) -> tuple[Tensor, Tensor]:
    """Of a lower triangle with a diagonal of ones, Paddle keeps one diagonal more instead of one fewer."""
    by_b = matrices.triangular_solve(a, g, upper=upper, transpose=not transpose, unitriangular=unitriangular)
    whole, skipped = -y @ by_b.mT if transpose else -by_b @ y.mT, int(unitriangular)
    by_a = ops.triu(whole, skipped) if upper else ops.tril(whole, skipped)
    return summed_to(by_a, a), summed_to(by_b, b)


@rule("cholesky_grad")
def cholesky_gradient(y: Tensor, g: Tensor, *, upper: bool) -> Tensor:
    factor, g = (y.mT, g.mT) if upper else (y, g)
    middle = ops.tril(factor.mT @ g) * (1 - identity_like(y) / 2)
    inverse = matrices.triangular_solve(factor, identity_like(y), upper=False)
    half = inverse.mT @ middle @ inverse
    return (half + half.mT) / 2
