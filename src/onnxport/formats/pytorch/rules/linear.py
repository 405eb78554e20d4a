"""Products of matrices."""

import functools
import string

from onnxport import ops
from onnxport.formats.pytorch.rules.elementwise import scaled
from onnxport.formats.pytorch.rules.table import PROMOTED, RULES, Scalar, is_number, require, rule, same_as
from onnxport.graph.dtypes import INT64, DType
from onnxport.tensor import Tensor, op, vector

same_as(
    {
        "matmul vdot": ops.matmul,
        "outer": ops.outer,
        "kron": ops.kron,
        "inner": lambda a, b: ops.tensordot(a, b, ([-1], [-1])) if a.rank and b.rank else a * b,
    },
    PROMOTED,
)
same_as({"linalg_multi_dot": lambda tensors: functools.reduce(ops.matmul, tensors)})


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = x @ (weight.T if weight.rank == 2 else weight)
    return y if bias is None else y + bias


@rule("bilinear")
def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = (ops.tensordot(x1, weight, ([-1], [1])) * x2.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias


@rule("_trilinear", ignore="unroll_dim")
def trilinear(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *,
    expand1: list[int],
    expand2: list[int],
    expand3: list[int],
    sumdim: list[int],
) -> Tensor:
    """Each operand lacks some axes of their product."""
    axes = string.ascii_letters[: a.rank + len(expand1)]
    *given, result = (
        "".join(name for axis, name in enumerate(axes) if axis not in lacking)
        for lacking in (expand1, expand2, expand3, sumdim)
    )
    return ops.einsum(f"{','.join(given)}->{result}", a, b, c)


@RULES.rule("aten._grouped_mm", "transformers.grouped_mm_fallback", ignore=["out_dtype"])
def grouped_product(x: Tensor, weights: Tensor, offs: Tensor | None = None) -> Tensor:
    """A mixture of experts. The rows are sorted by expert, and `offs` has where each expert's end."""
    if offs is None:
        return x @ weights
    require((x.rank, weights.rank) == (2, 3), "unless its rows are what is grouped")
    edges = ops.concat([[0], offs.astype(INT64), vector(x.shape[0])])
    count = int(weights.shape[0])
    *groups, rest = op.Split(x, edges[1:] - edges[:-1], outputs=count + 1)
    products = [group @ weights[expert] for expert, group in enumerate(groups)]
    return ops.concat([*products, ops.zeros([rest.shape[0], weights.shape[2]], x.dtype)])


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


@rule("vander")
def falling_powers(x: Tensor, *, N: int | None = None, increasing: bool = False, dtype: DType) -> Tensor:
    powers = vander(x.astype(dtype), N=N)
    return powers if increasing else ops.flip(powers, -1)


@rule("linalg_vander")
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    x = x if x.rank else x.reshape(1)
    return x.unsqueeze(-1) ** ops.arange(x.shape[-1] if N is None else N).astype(x.dtype)
