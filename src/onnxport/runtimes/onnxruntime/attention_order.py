"""Writes attention that stays written out in the order that onnxruntime's optimiser recognises.

Softmax((q * scale) @ k + mask) @ v      becomes      Softmax(q @ k / sqrt(size) + mask) @ v
1 - Reshape(mask)                        becomes      1 - Unsqueeze(Unsqueeze(mask))
"""

from onnxport.graph.families import RESHAPING
from onnxport.passes.attention import attention_ending_at
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor
from onnxport.tensor.attention import plain_attention
from onnxport.tensor.simplify import is_all

ORDER_ATTENTION = Rewrites()
SPELL_MASKS = Rewrites()


@ORDER_ATTENTION.rewrite("MatMul")
def attention_in_order(site: Site) -> Tensor | None:
    found = attention_ending_at(site)
    if found is None or found.scale is not None:
        return None
    return plain_attention(found.q, found.k, found.v, bias=found.bias)


@SPELL_MASKS.rewrite("Sub", exact=True)
def padding_mask(site: Site) -> Tensor | None:
    """BERT's `1 - mask[:, None, None]`, which the optimiser knows only with an Unsqueeze for each axis."""
    cast = site.feeder(1, "Cast")
    reshape = made_by(cast[0] if cast else site[1], *RESHAPING)
    if reshape is None or reshape[0].rank != 2 or not is_all(site[0], 1):
        return None
    batch, length = reshape[0].ranked_dims
    if reshape.output.dims != (batch, 1, 1, length):
        return None
    spread = reshape[0].unsqueeze(1).unsqueeze(2)
    return site.again(site[0], cast.again(spread) if cast else spread)
