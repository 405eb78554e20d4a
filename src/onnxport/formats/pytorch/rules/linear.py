"""Products of matrices, and linear algebra."""

import functools
import math

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.elementwise import scaled
from onnxport.formats.pytorch.rules.table import PROMOTED, Scalar, cast, is_number, rule, same_as
from onnxport.graph.dtypes import FLOAT64
from onnxport.ops.factors import Reflectors, householder_product
from onnxport.ops.solvers import identity_like, log_determinant, solve_triangular
from onnxport.tensor import Tensor, op, where


def _logdet(a: Tensor) -> Tensor:
    sign, size = log_determinant(a)
    return where(sign < 0, math.nan, size)


same_as(
    {
        "matmul vdot": ops.matmul,
        "outer": ops.outer,
        "kron": ops.kron,
        "inner": lambda a, b: ops.tensordot(a, b, ([-1], [-1])) if a.rank and b.rank else a * b,
    },
    PROMOTED,
)
same_as(
    {
        "linalg_multi_dot": lambda tensors: functools.reduce(ops.matmul, tensors),
        "linalg_inv": ops.inv,
        "linalg_det": ops.det,
        "linalg_slogdet": log_determinant,
        "logdet": _logdet,
        "linalg_householder_product": lambda a, tau: householder_product(Reflectors(a, tau), a.shape[-1]),
    }
)
same_as({"linalg_svdvals": lambda a: ops.svd(a)[1]}, ignore="driver")


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = x @ (weight.T if weight.rank == 2 else weight)
    return y if bias is None else y + bias


@rule("bilinear")
def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = (ops.tensordot(x1, weight, ([-1], [1])) * x2.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias


def _added(x: Tensor, product: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    """With a `beta` of 0, not even NaN in `x` counts."""
    return scaled(product, alpha) if is_number(beta, 0) else scaled(product, alpha) + scaled(x, beta)


@rule("addmm")
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    return _added(x, a @ b, beta, alpha)


@rule("addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    return _added(x, (a @ b).sum(0), beta, alpha)


@rule("addr", PROMOTED)
def addr(x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    return _added(x, ops.outer(a, b), beta, alpha)


@rule("einsum", ignore="path")
def einsum(*, equation: str, tensors: list[Tensor]) -> Tensor:
    return ops.einsum(equation, *tensors)


@rule("tensordot")
def tensordot(a: Tensor, b: Tensor, *, dims_self: list[int], dims_other: list[int]) -> Tensor:
    """An axis of length 1 broadcasts."""
    for own, other in zip(dims_self, dims_other, strict=True):
        if 1 in (a.ranked_dims[own], b.ranked_dims[other]):
            a, b = a.sum(own, keepdims=True), b.sum(other, keepdims=True)
    return ops.tensordot(a, b, (dims_self, dims_other))


@rule("linalg_vecdot")
def vecdot(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    return (a * b).sum(dim)


@rule("linalg_cross")
def linalg_cross(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    return ops.cross(a, b, axis=dim)


@rule("cross")
def cross(a: Tensor, b: Tensor, *, dim: int | None = None) -> Tensor:
    return ops.cross(a, b, axis=a.ranked_dims.index(3) if dim is None else dim)


@rule("linalg_matrix_power")
def matrix_power(a: Tensor, *, n: int) -> Tensor:
    return ops.matrix_power(a, n)


@rule("linalg_vander")
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    x = x if x.rank else x.reshape(1)
    return x.unsqueeze(-1) ** ops.arange(x.shape[-1] if N is None else N).astype(x.dtype)


@rule("linalg_cholesky")
def cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    return ops.cholesky(a.mT).mT if upper else ops.cholesky(a)


@rule("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, *, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    return solve_triangular(lower.mT, solve_triangular(lower, b, True), False)


@rule("cholesky_inverse")
def cholesky_inverse(factor: Tensor, *, upper: bool = False) -> Tensor:
    return cholesky_solve(identity_like(factor), factor, upper=upper)


@rule("linalg_solve")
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
    *,
    atol: Scalar = 0,
    rtol: Scalar | None = None,
    rcond: Scalar | None = None,
    hermitian: bool = False,
) -> Tensor:
    u, s, v = ops.svd(_symmetric(a) if hermitian else a)
    counts = s > _tolerance(a, s, atol, rcond if rtol is None else rtol)
    return v * where(counts, 1 / s, 0).unsqueeze(-2) @ u.mT


@rule("linalg_matrix_rank")
def matrix_rank(
    a: Tensor, *, atol: Scalar = 0, rtol: Scalar | None = None, hermitian: bool = False
) -> Tensor:
    s = ops.svd(_symmetric(a) if hermitian else a)[1]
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
