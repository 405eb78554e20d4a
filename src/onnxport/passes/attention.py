"""Finds attention, wherever its framework put the scale.

    Softmax((q * scale) @ k) @ v                            becomes      Attention(q, k, v)
    split into heads -> Attention -> merge the heads        becomes      Attention

With a mask it stays written out, in a standard order: Attention would pad a mask that the source
broadcasts, and give zeros where a row that is wholly masked gives NaN.
"""

import math

from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.families import RESHAPING
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.attention import is_standard_scale, plain_attention
from onnxport.tensor.simplify import is_all, producer

FIND_ATTENTION = Peepholes()
MERGE_HEADS = Peepholes()
SPELL_MASKS = Peepholes()
_SWAP_HEADS = (0, 2, 1, 3)


@FIND_ATTENTION.at("MatMul")
def _attention(site: Site) -> Tensor | None:
    softmax = site.feeder(0, "Softmax")
    if softmax is None or softmax.attrs["axis"] != 3 or site[0].dtype != FLOAT32:
        return None
    masking = softmax.feeder(0, "Add")
    for reader, index in [(masking, 0), (masking, 1)] if masking else [(softmax, 0)]:
        scaling, place, scale = _before_scale(reader, index)
        if product := scaling.feeder(place, "MatMul"):
            return _fused(product, scale, masking[1 - index] if masking else None, site[1])
    return None


def _fused(product: Site, scale: float, bias: Tensor | None, v: Tensor) -> Tensor | None:
    if any(len(x.dims or ()) != 4 for x in (product[0], product[1], v)):
        return None
    (q, q_scale), (keys, k_scale) = _unscaled(product, 0), _unscaled(product, 1)
    k, scale, head_size = keys.mT, scale * q_scale * k_scale, (q.dims or ())[-1]
    if not isinstance(head_size, int) or not 0 < scale < math.inf:
        return None
    unusual = None if is_standard_scale(scale, head_size) else scale
    if bias is None and len({(x.dims or ())[:2] for x in (q, k, v)}) == 1:
        return op.Attention(q, k, v, scale=unusual)
    return None if unusual else plain_attention(q, k, v, bias=bias)


def _before_scale(site: Site, index: int) -> tuple[Site, int, float]:
    """Where an input is read before a single number scales it, and that number."""
    if scaling := site.feeder(index, "Mul", "Div"):
        place = int(scaling.op == "Mul" and scaling[0].is_constant)
        factor, rank = scaling[1 - place].known, len(scaling[place].dims or ())
        if factor is not None and factor.size == 1 and factor.ndim <= rank and factor.item():
            return scaling, place, factor.item() if scaling.op == "Mul" else 1 / factor.item()
    return site, index, 1.0


def _unscaled(site: Site, index: int) -> tuple[Tensor, float]:
    if transpose := site.feeder(index, "Transpose"):
        x, scale = _unscaled(transpose, 0)
        return transpose.again(x), scale
    reader, place, scale = _before_scale(site, index)
    return reader[place], scale


@MERGE_HEADS.at("Reshape")
def _merge_heads(site: Site) -> Tensor | None:
    swap = site.feeder(0, "Transpose")
    attention = swap and swap.attrs.get("perm") == _SWAP_HEADS and swap.feeder(0, "Attention")
    if not attention or len(attention.inputs) != 3:
        return None
    q, k, v = (_merged(attention[index]) for index in range(3))
    if q is None or k is None or v is None:
        return None
    y = attention.again(q, k, v, q_num_heads=attention[0].shape[1], kv_num_heads=attention[1].shape[1])
    return y if y.dims == site.again().dims else None


def _merged(x: Tensor) -> Tensor | None:
    """The [batch, length, features] that was split into these heads."""
    swap = producer(x, "Transpose")
    split = swap and swap.attrs.get("perm") == _SWAP_HEADS and producer(swap[0], "Reshape")
    if not split or split[0].dims is None or (dims := split.output.dims) is None:
        return None
    is_fixed = isinstance(dims[2], int) and isinstance(dims[3], int)
    return split[0] if is_fixed and split[0].dims[:-1] == dims[:2] else None


@SPELL_MASKS.at("Sub")
def _padding_mask(site: Site) -> Tensor | None:
    """BERT's `1 - mask[:, None, None]`, which the optimiser knows only with an Unsqueeze for each axis."""
    cast = site.feeder(1, "Cast")
    spread = cast[0] if cast else site[1]
    reshape = producer(spread, *RESHAPING)
    if reshape is None or len(dims := reshape[0].dims or ()) != 2 or spread.dims != (dims[0], 1, 1, dims[1]):
        return None
    if not is_all(site[0], 1):
        return None
    spread = reshape[0].unsqueeze(1).unsqueeze(2)
    return site.again(site[0], cast.again(spread) if cast else spread)
