"""Chooses among onnxruntime's fused kernels for transformers, by how they measure on a CPU.

    Attention, before opset 23          becomes      com.microsoft.MultiHeadAttention
    Add -> LayerNormalization           becomes      Sum -> LayerNormalization

The first needs no Transposes, and never holds all the scores of a long sequence. The second keeps the
optimiser from making a SkipLayerNormalization, which takes five times as long as the two nodes do.
"""

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.nodes import Domain
from onnxport.graph.schemas import schema_of
from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor, builder, op
from onnxport.tensor.nodes import Node

FUSE_ATTENTION = Rewrites()
PART_SKIP_NORMS = Rewrites()
STANDARD_ATTENTION = 23  # the opset that has the operator
_OWN_OPERATORS = Domain("com.microsoft", 1)


@FUSE_ATTENTION.rewrite("Attention", exact=True)
def multi_head_attention(site: Site) -> Tensor | None:
    """For operands of [batch, length, features], with no mask or cache."""
    options = dict(site.attrs)
    heads, shared_heads, scale = (
        options.pop(name, None) for name in ("q_num_heads", "kv_num_heads", "scale")
    )
    is_plain = len(site.inputs) == 3 and options == schema_of("Attention").defaults and heads == shared_heads
    if not (is_plain and site[0].rank == 3 and site[0].dtype == site[2].dtype == FLOAT32):
        return None
    widths = tuple(site[index].ranked_dims[2] for index in range(3))
    takes_scale_for_absent = scale == 0
    if not is_static(widths) or 0 in widths or takes_scale_for_absent:
        return None
    attrs = {"num_heads": heads} if scale is None else {"num_heads": heads, "scale": scale}
    return builder.declare("MultiHeadAttention", site.inputs, attrs, [site.node.output.type], _OWN_OPERATORS)[
        0
    ]


@PART_SKIP_NORMS.rewrite("Add", "LayerNormalization", exact=True)
def sum_before_norm(add: Node, norm: Site) -> Tensor | None:
    """It fuses only a sum that nothing else reads."""
    is_fused = norm[0].dtype == FLOAT32 and norm[0].rank in (2, 3) and norm.is_only_use(0)
    if not is_fused or add[0].is_constant or add[1].is_constant:
        return None
    total = op.Sum(add[0], add[1])
    total.label = add.output.label
    return norm.again(total)
