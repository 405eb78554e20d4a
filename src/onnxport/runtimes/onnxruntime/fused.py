"""Chooses among onnxruntime's fused kernels for transformers, by how they measure on a CPU.

    Attention, before opset 23          becomes      com.microsoft.MultiHeadAttention
    Softmax(q @ k + mask) @ v           becomes      com.microsoft.MultiHeadAttention
    Add -> LayerNormalization           becomes      Sum -> LayerNormalization

That operator needs no Transposes, and without a mask never holds all the scores of a long sequence. Unlike
the standard one, it only adds its mask, whatever a row holds. The Sum keeps the optimiser from making a
SkipLayerNormalization, which takes five times as long as the two nodes do.
"""

import math
from collections.abc import Sequence

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.nodes import Domain
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import tensor_type
from onnxport.passes.attention import SWAP_HEADS, Attention, attention_ending_at
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.passes.sizes import share_sizes
from onnxport.tensor import Tensor, broadcast_to, builder, op
from onnxport.tensor.nodes import Model, Node

FUSE_ATTENTION = Rewrites()
_FUSE_MASKED = Rewrites()
PART_SKIP_NORMS = Rewrites()
STANDARD_ATTENTION = 23  # the opset that has the operator
_OWN_OPERATORS = Domain("com.microsoft", 1)


@FUSE_ATTENTION.rewrite("Attention", exact=True)
def multi_head_attention(site: Site) -> Tensor | None:
    """For one with no mask or cache."""
    options = dict(site.attrs)
    heads, shared_heads, scale = (
        options.pop(name, None) for name in ("q_num_heads", "kv_num_heads", "scale")
    )
    is_plain = len(site.inputs) == 3 and options == schema_of("Attention").defaults and heads == shared_heads
    if not (is_plain and site[0].dtype == site[2].dtype == FLOAT32):
        return None
    if site[0].rank == 3:
        return _fused([site[0], site[1], site[2]], heads, scale)
    y = _fused_across_heads(Attention(site[0], site[1], site[2], scale, None))
    return None if y is None else y.swapaxes(1, 2)


def fuse_masked_attention(model: Model) -> Model:
    fused = _FUSE_MASKED(model)
    # Once they read the same sizes, the layers share one spread mask.
    return model if fused.graph is model.graph else share_sizes(fused)


@_FUSE_MASKED.rewrite("Transpose", needs="Softmax")
def masked_attention(swap: Site) -> Tensor | None:
    """A factor may follow it, as the one does that zeroes the queries which see no key."""
    scaling = swap.feeder(0, "Mul")
    product = (scaling or swap).feeder(0, "MatMul")
    if product is None or swap.attrs["perm"] != SWAP_HEADS or (scaling and scaling[1].rank != 4):
        return None
    found = attention_ending_at(product)
    if found is None or found.bias is None:
        return None
    mask_adds_queries = product.again().ranked_dims[:3] != found.q.ranked_dims[:3]
    y = None if mask_adds_queries else _fused_across_heads(found)
    return y * scaling[1].swapaxes(1, 2) if scaling and y is not None else y


def _fused_across_heads(attention: Attention) -> Tensor | None:
    """The result is [batch, length, heads, head size], as the operands must have been before a Transpose."""
    q, k, v, scale, bias = attention
    swaps = [
        swap for x in (q, k, v) if (swap := made_by(x, "Transpose")) and swap.attrs["perm"] == SWAP_HEADS
    ]
    broadcasts = len({x.ranked_dims[:2] for x in (q, k, v)}) > 1
    if len(swaps) < 3 or broadcasts or not all(is_static(swap[0].ranked_dims[2:]) for swap in swaps):
        return None
    operands = [op.Reshape(swap[0], [0, 0, math.prod(swap[0].shape[2:])]) for swap in swaps]
    if bias is not None:
        # The kernel spreads a mask over the batch and the heads, but not over the queries or the keys.
        bias = broadcast_to(bias, [1, 1, operands[0].shape[1], operands[1].shape[1]])
    y = _fused(operands, q.shape[1], scale, bias)
    return None if y is None else op.Reshape(y, [0, 0, v.shape[1], v.shape[3]])


def _fused(
    operands: Sequence[Tensor], heads: object, scale: float | None, bias: Tensor | None = None
) -> Tensor | None:
    """The queries, keys and values are [batch, length, features]."""
    widths = tuple(x.ranked_dims[2] for x in operands)
    takes_scale_for_absent = scale == 0
    if not is_static(widths) or 0 in widths or takes_scale_for_absent:
        return None
    attrs = {"num_heads": heads} if scale is None else {"num_heads": heads, "scale": scale}
    inputs = operands if bias is None else [*operands, None, None, bias]
    type = tensor_type(FLOAT32, [*operands[0].ranked_dims[:2], widths[2]])
    return builder.declare("MultiHeadAttention", inputs, attrs, [type], _OWN_OPERATORS)[0]


@PART_SKIP_NORMS.rewrite("Add", "LayerNormalization", exact=True)
def sum_before_norm(add: Node, norm: Site) -> Tensor | None:
    """It fuses only a sum that nothing else reads."""
    is_fused = norm[0].dtype == FLOAT32 and norm[0].rank in (2, 3) and norm.is_only_use(0)
    if not is_fused or add[0].is_constant or add[1].is_constant:
        return None
    total = op.Sum(add[0], add[1])
    total.label = add.output.label
    return norm.again(total)
