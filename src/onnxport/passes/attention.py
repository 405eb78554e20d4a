"""Finds attention, wherever its framework put the scale.

    Softmax((q * scale) @ k) @ v                            becomes      Attention(q, k, v)
    split into heads -> Attention -> merge the heads        becomes      Attention

With a mask it stays written out: Attention would pad a mask that the source broadcasts, and give zeros
where a row that is wholly masked gives NaN. A runtime's tuning may have an operator that suits it.
"""

from typing import NamedTuple

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor, op
from onnxport.tensor.attention import is_standard_scale

FIND_ATTENTION = Rewrites()
MERGE_HEADS = Rewrites()
SWAP_HEADS = (0, 2, 1, 3)
_LARGEST_FACTOR = 2.0**20  # moving a larger one, or its inverse, could overflow


class Attention(NamedTuple):
    """`Softmax(q @ k.mT * scale + bias) @ v`, on operands of [batch, heads, length, head size]."""

    q: Tensor
    k: Tensor
    v: Tensor
    scale: float | None  # None is the standard one
    bias: Tensor | None


@FIND_ATTENTION.rewrite("MatMul")
def attention_as_one_node(site: Site) -> Tensor | None:
    found = attention_ending_at(site)
    if found is None or found.bias is not None:
        return None
    q, k, v, scale, _ = found
    broadcasts = len({x.ranked_dims[:2] for x in (q, k, v)}) > 1
    return None if broadcasts else op.Attention(q, k, v, scale=scale)


def attention_ending_at(site: Site) -> Attention | None:
    softmax = site.feeder(0, "Softmax")
    if softmax is None or site[0].dtype != FLOAT32:
        return None
    is_over_keys = softmax[0].rank == 4 and softmax.attrs["axis"] in (3, -1)
    if not is_over_keys:
        return None
    masking = softmax.feeder(0, "Add")
    for reader, index in [(masking, 0), (masking, 1)] if masking else [(softmax, 0)]:
        scaling, place, scale = _before_scale(reader, index)
        if scores := scaling.feeder(place, "MatMul"):
            return _from_scores(scores, scale, masking[1 - index] if masking else None, site[1])
    return None


def _from_scores(scores: Site, scale: float, bias: Tensor | None, v: Tensor) -> Attention | None:
    if any(x.rank != 4 for x in (scores[0], scores[1], v)):
        return None
    (q, q_scale), (keys, k_scale) = _unscaled(scores, 0), _unscaled(scores, 1)
    scale, head_size = scale * q_scale * k_scale, q.ranked_dims[-1]
    # The operator scales q and k by the scale's square root.
    if not isinstance(head_size, int) or not head_size or scale <= 0:
        return None
    return Attention(q, keys.mT, v, None if is_standard_scale(scale, head_size) else scale, bias)


def _before_scale(site: Site, index: int) -> tuple[Site, int, float]:
    """Where an input is read before a single number scales it, and that number."""
    if scaling := site.feeder(index, "Mul", "Div"):
        place = int(scaling.op == "Mul" and scaling[0].is_constant)
        factor = scaling[1 - place].known
        keeps_shape = factor is not None and factor.size == 1 and factor.ndim <= scaling[place].rank
        if factor is not None and keeps_shape and 1 / _LARGEST_FACTOR < abs(factor.item()) < _LARGEST_FACTOR:
            return scaling, place, factor.item() if scaling.op == "Mul" else 1 / factor.item()
    return site, index, 1.0


def _unscaled(site: Site, index: int) -> tuple[Tensor, float]:
    if transpose := site.feeder(index, "Transpose"):
        x, scale = _unscaled(transpose, 0)
        return transpose.again(x), scale
    reader, place, scale = _before_scale(site, index)
    return reader[place], scale


@MERGE_HEADS.rewrite("Reshape", exact=True)
def merge_heads(merge: Site) -> Tensor | None:
    swap = merge.feeder(0, "Transpose")
    attention = swap and swap.attrs["perm"] == SWAP_HEADS and swap.feeder(0, "Attention")
    if not attention or len(attention.inputs) != 3:
        return None
    q, k, v = (_before_split(attention[index]) for index in range(3))
    if q is None or k is None or v is None:
        return None
    y = attention.again(q, k, v, q_num_heads=attention[0].shape[1], kv_num_heads=attention[1].shape[1])
    return y if y.dims == merge.again().dims else None


def _before_split(x: Tensor) -> Tensor | None:
    """The [batch, length, features] that was split into these heads."""
    swap = made_by(x, "Transpose")
    split = swap and swap.attrs["perm"] == SWAP_HEADS and made_by(swap[0], "Reshape")
    if not split:
        return None
    heads = split.output.ranked_dims
    splits_only_features = split[0].ranked_dims[:-1] == heads[:2]
    return split[0] if splits_only_features and is_static(heads[2:]) else None
