"""Products and transforms as MatMul."""

import math

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, INT32, INT64
from onnxport.graph.schemas import schema_of
from onnxport.lowering.decompositions.table import decomposes
from onnxport.ops.movement import repeat
from onnxport.tensor import (
    Step,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    full,
    full_like,
    loop,
    minimum,
    op,
    pad,
    stack,
    where,
)
from onnxport.tensor.attention import biased_attention, heads_merged, in_heads, plain_attention
from onnxport.tensor.einsum import einsum_as_matmul
from onnxport.tensor.nodes import Node


@decomposes("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else x * factor

    product = scaled((a.mT if transA and a.rank > 1 else a) @ (b.T if transB else b), alpha)
    return (product if c is None or beta == 0 else product + scaled(c, beta)).astype(a.dtype)


@decomposes("MatMul")
def of_vectors(a: Tensor, b: Tensor) -> Tensor | None:
    if a.rank == 1:
        return (a[None] @ b).squeeze(-2 if b.rank > 1 else 0)
    return (a @ b[:, None]).squeeze(-1) if b.rank == 1 else None


@decomposes("Det")
def determinant(x: Tensor) -> Tensor:
    """Gaussian elimination. Each turn takes off a column, and the row with its largest element."""

    def eliminate(_: Tensor, matrix: Tensor, product: Tensor) -> Step:
        chosen = op.ArgMax(abs(matrix[..., :1]), axis=-2)
        row = op.GatherElements(matrix, broadcast_to(chosen, matrix[..., :1, :].shape), axis=-2)
        is_chosen = arange(matrix.shape[-2])[:, None] == chosen
        others, pivot = where(is_chosen, matrix[..., :1, :], matrix)[..., 1:, :], row[..., :1]
        rest = others[..., 1:] - others[..., :1] / where(pivot == 0, 1, pivot) * row[..., 1:]
        return Step([rest, product * where(chosen == 0, pivot, -pivot)])

    ones = full([*x.shape[:-2], 1, 1], 1, x.dtype)
    return loop(eliminate, [x, ones], trips=x.shape[-1])[1].squeeze([-2, -1])


@decomposes("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor | None:
    return einsum_as_matmul(equation, operands)


@decomposes("Attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *others: Tensor | None,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    node: Node,
) -> Tensor | None:
    """The kinds that rules and passes make. ONNX's own body serves for caches, windows and the like."""
    options = {name: value for name, value in node.attrs.items() if name != "scale" and "heads" not in name}
    is_plain = not others and len(node.outputs) == 1 and options == schema_of("Attention").defaults
    if not is_plain or not all(x.dims and is_static(x.dims[-1:]) for x in (q, k, v)):
        return None
    if mask is not None and (not mask.dims or mask.dtype not in (BOOL, q.dtype)):
        return None
    are_merged = q.rank == 3
    if are_merged:
        q, k, v = in_heads(q, q_num_heads), in_heads(k, kv_num_heads), in_heads(v, kv_num_heads)
    if q.ranked_dims[1] != k.ranked_dims[1]:
        k, v = (repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    y = plain_attention(q, k, v, scale) if mask is None else _masked_attention(q, k, v, mask, scale)
    return heads_merged(y) if are_merged else y


def _masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Keys past the mask's end are hidden."""
    bias = where(mask, as_tensor(0, q), -math.inf) if mask.dtype == BOOL else mask
    if bias.ranked_dims[-1] != k.ranked_dims[2]:
        bias = pad(bias, [*[(0, 0)] * (bias.rank - 1), (0, k.shape[2] - bias.shape[-1])], value=-math.inf)
    return biased_attention(q, k, v, scale, bias)


@decomposes("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if a_zero is not None and a_zero.rank == 1:
        a_zero = a_zero[:, None]
    a, b = (
        x.astype(INT32) - (0 if zero is None else zero.astype(INT32))
        for x, zero in ((a, a_zero), (b, b_zero))
    )
    return a @ b


@decomposes("ConvInteger")
def conv_integer(
    x: Tensor, kernel: Tensor, x_zero: Tensor | None = None, kernel_zero: Tensor | None = None, *, node: Node
) -> Tensor | None:
    """Convolution is linear, so the kernel's zero points can be taken off afterwards."""
    if kernel_zero is None:
        return None
    totals = op.ConvInteger(x, full_like(kernel, 1), x_zero, **node.attrs)
    offsets = kernel_zero.astype(INT32).reshape(-1, *[1] * (kernel.rank - 2))
    return op.ConvInteger(x, kernel, x_zero, **node.attrs) - totals * offsets


@decomposes("DFT")
def dft(
    x: Tensor, length: Tensor | None = None, axis: Tensor | None = None, *, inverse: int, onesided: int
) -> Tensor | None:
    """The definition, as a product with the matrix of all the twiddle factors."""
    if x.dims is None or not isinstance(x.dims[-1], int) or (axis is not None and not axis.is_constant):
        return None
    along = x.axis(-2 if axis is None else int(axis))
    parts = [part.moveaxis(along, -1) for part in (x[..., i] for i in range(x.dims[-1]))]
    given, from_half = parts[0].shape[-1], bool(inverse and onesided)
    size = (
        as_tensor(2 * given - 2 if from_half else given)
        if length is None
        else length.astype(INT64).reshape(())
    )
    rows = arange(minimum(given, size // 2 + 1 if from_half else size))[:, None]
    columns = arange(size // 2 + 1 if onesided and not inverse else size)
    angles = (rows * columns % size).astype(np.float64) * ((2 if inverse else -2) * math.pi) / size
    # Each bin of a half spectrum, but for the first and the middle one, stands for two.
    weight = (
        where((rows == 0) | (2 * rows == size), np.float64(1), np.float64(2)) if from_half else np.float64(1)
    )
    cos, sin = (
        (wave(angles) * (weight / size if inverse else weight)).astype(x.dtype) for wave in (op.Cos, op.Sin)
    )
    real, *imaginary = (part[..., : rows.shape[0]] for part in parts)
    results = [real @ cos, real @ sin]
    if imaginary:
        results = [results[0] - imaginary[0] @ sin, results[1] + imaginary[0] @ cos]
    return stack([part.moveaxis(-1, along) for part in results[: 1 if from_half else 2]], -1)
