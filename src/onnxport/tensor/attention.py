"""Attention written out, in the order of operations that BERT made usual, and that optimisers recognise."""

import math

from onnxport.tensor import op
from onnxport.tensor.core import Tensor
from onnxport.tensor.functions import where


def is_standard_scale(scale: float, head_size: int) -> bool:
    return math.isclose(scale * math.sqrt(head_size), 1, rel_tol=1e-6)


def plain_attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None = None, bias: Tensor | None = None
) -> Tensor:
    """Each operand is [batch, heads, length, head size]."""
    head_size = int(q.shape[-1])
    # The optimiser takes any factor on the scores for the standard one, so another goes on the queries.
    scores = q @ k.mT / math.sqrt(head_size) if scale is None else (q * scale) @ k.mT
    return op.Softmax(scores if bias is None else scores + bias, axis=-1) @ v


def biased_attention(q: Tensor, k: Tensor, v: Tensor, scale: float | None, bias: Tensor) -> Tensor:
    """A query that sees no key gives zeros."""
    is_blind = (bias == -math.inf).all(-1, keepdims=True)
    return where(is_blind, 0, plain_attention(q, k, v, scale, bias))


def in_heads(x: Tensor, count: int) -> Tensor:
    """From [batch, length, features]."""
    return op.Reshape(x, [0, 0, count, int(x.shape[2]) // count]).swapaxes(1, 2)


def heads_merged(y: Tensor) -> Tensor:
    return op.Reshape(y.swapaxes(1, 2), [0, 0, y.shape[1] * y.shape[3]])
