"""Attention."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from onnxport.base.diagnostics import warn
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.activations import masked_softmax
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, FLOAT16
from onnxport.tensor import Size, Tensor, arange, op, where

_SIZES = """
    num_heads key_dim value_dim head_dim num_query_heads num_key_value_heads output_shape query_shape
    key_shape value_shape flash_attention
""".split()


def distances(queries: Size, keys: Size) -> Tensor:
    """How far each key lies before each query: [1, queries, keys]."""
    return (arange(queries)[:, None] - arange(keys))[None]


def all_of(masks: Sequence[Tensor | None]) -> Tensor | None:
    present = [mask.astype(BOOL) for mask in masks if mask is not None]
    return functools.reduce(op.And, present) if present else None


def _expanded(mask: Tensor | None, axis: int) -> Tensor | None:
    return None if mask is None else mask.unsqueeze(axis)


def _lowest_score(scores: Tensor) -> float:
    return -0.7 * (65500.0 if scores.dtype == FLOAT16 else 3.38953e38)


def project(x: Tensor, kernel: Tensor, bias: Tensor | None, axes: int = 1) -> Tensor:
    """Sum over the last axes of `x` and the first of the kernel."""
    x, matrix = x.astype(kernel.dtype), kernel.reshape(math.prod(kernel.shape[:axes]), -1)
    y = (x.flatten(-axes) if axes > 1 else x) @ matrix
    y = y if bias is None else y + bias.reshape(-1)
    return y.reshape(*y.shape[:-1], *kernel.shape[axes:])


def repeated(x: Tensor, heads: Size) -> Tensor:
    """Each group's keys or values, once for each of its heads."""
    repeats = int(heads) // int(x.shape[-2])
    return x if repeats == 1 else op.Gather(x, arange(heads) // repeats, axis=-2)


@rule("MultiHeadAttention", "GroupedQueryAttention", ignore=_SIZES)
def multi_head_attention(
    query: Tensor,
    *weights: Tensor,
    release: Release,
    value: Tensor,
    key: Tensor | None = None,
    query_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    attention_mask: Tensor | None = None,
    use_causal_mask: bool = False,
    sliding_window: int | None = None,
    return_attention_scores: bool = False,
    attention_axes: Sequence[int] | None = None,
    use_bias: bool = True,
    use_gate: bool = False,
    dropout: float = 0.0,
    softmax_robust_masking: bool = False,
) -> tuple[Tensor, Tensor]:
    pairs: list[Any] = (
        list(zip(weights[::2], weights[1::2], strict=True)) if use_bias else [(w, None) for w in weights]
    )
    q = project(query, *pairs[0])
    k = repeated(project(value if key is None else key, *pairs[1]), q.shape[-2])
    v = repeated(project(value, *pairs[-2]), q.shape[-2])

    implied = [_expanded(query_mask, -1), _expanded(value_mask, -2), _expanded(key_mask, -2)]
    if use_causal_mask:
        implied.append(distances(q.shape[1], v.shape[1]) >= 0)
    if sliding_window is not None:
        implied.append(abs(distances(q.shape[1], v.shape[1])) < sliding_window)
    mask = all_of([*implied, attention_mask])

    # Scores are [*other axes, heads, *the query's attended axes, *the key's].
    attended = sorted(map(query.axis, attention_axes or range(1, query.rank - 1)))
    order = [*(axis for axis in range(q.rank - 1) if axis not in attended), *attended, q.rank - 1]
    q, k, v = (x.transpose(order) for x in (q, k, v))
    first = q.rank - 1 - len(attended)
    rows, columns, values = (x.flatten(first, -2) for x in (q, k, v))
    scores = ((rows * int(q.shape[-1]) ** -0.5) @ columns.mT).reshape(*q.shape[:-1], *k.shape[first:-1])
    while mask is not None and mask.rank < scores.rank:
        mask = mask.unsqueeze(-2 * len(attended) - 1)

    axes = range(q.rank - 1, scores.rank)
    if mask is not None and release.since(3, 7) and not (dropout or return_attention_scores or q.rank != 4):
        # Keras takes another path here, on which a query that may see nothing sees all alike.
        shares = op.Softmax(where(mask, scores, _lowest_score(scores)), axis=-1)
    else:
        shares = masked_softmax(
            scores, release=release, axis=axes, mask=mask, robust_masking=softmax_robust_masking
        )
    y = (shares.flatten(axes[0]).flatten(first, -2) @ values).reshape(*q.shape[:-1], v.shape[-1])
    y = y.transpose([order.index(axis) for axis in range(y.rank)])
    if use_gate:
        y *= op.Sigmoid(project(query, *pairs[2]))
    kernel, bias = pairs[-1]
    return project(y, kernel, bias, axes=2), shares


@rule("ops.DotProductAttention", ignore=["flash_attention"])
def dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    *,
    is_causal: bool = False,
) -> Tensor:
    q, k, v = (repeated(x, query.shape[2]).swapaxes(1, 2) for x in (query, key, value))
    scores = (q @ k.mT) * (int(q.shape[-1]) ** -0.5 if scale is None else scale)
    scores = scores if bias is None else scores + bias.astype(scores.dtype)
    mask = all_of([mask, distances(q.shape[2], k.shape[2]) >= 0 if is_causal else None])
    scores = scores if mask is None else where(mask, scores, _lowest_score(scores))
    return (op.Softmax(scores, axis=-1) @ v).swapaxes(1, 2)


def _attend(
    scores: Tensor, value: Tensor, masks: Sequence[Tensor | None], is_causal: bool, release: Release
) -> tuple[Tensor, Tensor]:
    query_mask, value_mask = [*masks, None, None][:2]
    is_misapplied = release.since(3, 0) and not release.since(3, 12) and scores.ranked_dims[0] != 1
    if value_mask is not None and is_misapplied:
        warn("Keras 3.0 to 3.11 misapply the value mask of Attention to a batch; it is applied as 3.12 does")
    causal = distances(scores.shape[-2], scores.shape[-1]) >= 0 if is_causal else None
    mask, penalty = all_of([_expanded(value_mask, -2), causal]), 65504.0 if scores.dtype == FLOAT16 else 1e9
    if mask is None:
        shares = op.Softmax(scores, axis=-1)
    elif release.since(3, 16):
        shares = where(mask, op.Softmax(where(mask, scores, -penalty), axis=-1), 0)
    else:
        shares = op.Softmax(scores - penalty * (~mask).astype(scores.dtype), axis=-1)
    y = shares @ value
    return y if query_mask is None else where(query_mask.unsqueeze(-1), y, 0), shares


def _sums(inputs: Sequence[Tensor]) -> Tensor:
    """Every query plus every key. The inputs are the query, the value and perhaps a key."""
    return inputs[0].unsqueeze(-2) + inputs[-1].unsqueeze(-3)


@rule("Attention", ignore=["return_attention_scores"])
def attention(
    inputs: list[Tensor],
    *weights: Tensor,
    release: Release,
    use_scale: bool = False,
    score_mode: str = "dot",
    mask: Sequence[Tensor | None] = (),
    causal: bool = False,
    use_causal_mask: bool = False,
) -> tuple[Tensor, Tensor]:
    scores = inputs[0] @ inputs[-1].mT if score_mode == "dot" else _sums(inputs)
    scores = scores * weights[0] if use_scale else scores
    if score_mode != "dot":
        scores = weights[-1] * op.Tanh(scores).sum(-1)
    return _attend(scores, inputs[1], mask, causal or use_causal_mask, release)


@rule("AdditiveAttention", ignore=["return_attention_scores", "use_scale"])
def additive_attention(
    inputs: list[Tensor],
    scale: Tensor | None = None,
    *,
    release: Release,
    mask: Sequence[Tensor | None] = (),
    causal: bool = False,
    use_causal_mask: bool = False,
) -> tuple[Tensor, Tensor]:
    terms = op.Tanh(_sums(inputs))
    scores = (terms if scale is None else scale * terms).sum(-1)
    return _attend(scores, inputs[1], mask, causal or use_causal_mask, release)
