"""Folds constant scales and offsets into the weights beside them.

    Conv -> BatchNormalization -> Mul -> Add      becomes      Conv
    MatMul -> Add                                 becomes      Gemm
    Mul -> Add -> Conv, without padding           becomes      Conv

The new weights are lazy, so nothing is computed until the writer streams them.
"""

from collections.abc import Callable

import numpy as np

from onnxport.graph.dims import is_static, product
from onnxport.graph.dtypes import FLOAT64, Array
from onnxport.passes.affine import (
    AFFINE_OPS,
    Affine,
    Vectors,
    affine_at,
    affine_of,
    as_batch_norm,
    chain_at,
    extended,
    private_steps,
)
from onnxport.passes.facts import has_learnt_weights
from onnxport.passes.rewriting import Rewrites, Site, are_constant, made_by
from onnxport.tensor import Tensor, constant, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer

DROP_ZEROS = Rewrites()
FOLD_SCALES = Rewrites()
_AFFINE = "|".join(AFFINE_OPS)
_WIDEST_BIAS = 1 << 18


@DROP_ZEROS.rewrite("Add|Sub")
def drop_zero(site: Site) -> Tensor | None:
    """`x + 0` differs from `x` only for -0, which is why the builder leaves it."""
    for x, zero in [(site[0], site[1]), (site[1], site[0])][: 2 if site.op == "Add" else 1]:
        if is_all(zero, 0) and x.dims == site.again().dims:
            return x
    return None


@FOLD_SCALES.rewrite(_AFFINE)
def into_producer(site: Site) -> Tensor | None:
    own = affine_at(site)
    return _absorbed(own[0]) if own and site.is_only_use(own[1]) else None


@FOLD_SCALES.rewrite(_AFFINE)
def into_one_node(site: Site) -> Tensor | None:
    """A chain becomes nothing, or for an image one BatchNormalization."""
    is_chain = any(producer(x, *AFFINE_OPS) for x in site.inputs)
    chain = chain_at(site) if is_chain else None
    if chain is None or any(x is chain.x for x in site.inputs):
        return None
    if chain.is_identity:
        return chain.x
    varies = max(chain.scale.size, chain.offset.size) > 1
    takes_two_nodes = np.any(chain.scale != 1) and chain.offset.any()
    return as_batch_norm(chain) if varies and takes_two_nodes and chain.x.rank > 3 else None


@FOLD_SCALES.rewrite(_AFFINE, "Conv", only_reader=True)
def into_consumer(last: Node, conv: Site) -> Tensor | None:
    if not are_constant(conv.inputs[1:]) or (own := affine_of(conv[0])) is None:
        return None
    chain, kernel = extended(own, private_steps(conv, 0) - 1), conv[1]
    vectors = chain.along(1)
    if vectors is None or not vectors.scale.all() or not chain.offset_is_modest():
        return None
    groups, spatial = conv.attrs["group"], [1] * conv.window.rank
    scale, offset = (np.repeat(v.reshape(groups, -1, *spatial), len(kernel) // groups, 0) for v in vectors)
    if not offset.any():
        return conv.again(chain.x, kernel * scale)
    if not conv.window.is_unpadded:
        # Padding would add zeros where the offset belongs, so only the scale moves.
        saves_a_node = last.op == "Add" and chain.x is not own.x
        shift = (chain.offset / chain.scale).astype(kernel.dtype)
        return conv.again(chain.x + shift, kernel * scale) if saves_a_node else None
    shift = (kernel.numpy() * offset).sum(tuple(range(1, kernel.rank)), FLOAT64).astype(kernel.dtype)
    if not np.isfinite(shift).all():
        return None
    return conv.again(chain.x, kernel * scale, _new_bias(conv.input(2), Vectors(np.ones_like(shift), shift)))


def _absorbed(affine: Affine) -> Tensor | None:
    """The affine function as new constants of the node that makes its operand."""
    node = made_by(affine.x, *_ABSORBERS)
    return _ABSORBERS[node.op](node, affine) if node else None


def _may_follow(layer: Node, inner: Affine, outer: Affine) -> bool:
    """Whether a layer's own scale and bias, `inner`, may take in `outer`."""
    if inner.offset_is_undone_by(outer):
        return False
    # A learnt layer's sum is rounded at the size of the bias that cancels it, so merging loses no more.
    return inner.offset_is_modest(outer.scale) or has_learnt_weights(layer)


def bias_takes(layer: Node, vectors: Vectors) -> bool:
    """Whether a layer's third input, if it has one, may be scaled and shifted in place of its result."""
    bias = layer.input(2)
    if bias is None:
        return True
    if not bias.is_constant or bias.size > _WIDEST_BIAS:
        return False
    inner = Affine(layer.output, offset=bias.numpy().astype(FLOAT64))
    outer = Affine(layer.output, *(v.astype(FLOAT64) for v in vectors))
    return bool(np.isfinite(inner.offset).all()) and _may_follow(layer, inner, outer)


def _scaled(weights: Tensor, scale: Array) -> Tensor:
    """Weights that only get a bias are copied to the file, and not computed."""
    return weights * scale if np.count_nonzero(scale != 1) else weights


def _new_bias(bias: Tensor | None, vectors: Vectors) -> Tensor | None:
    if bias is None:
        return constant(vectors.offset) if np.count_nonzero(vectors.offset) else None
    return bias * vectors.scale + vectors.offset


def _into_conv(conv: Node, affine: Affine) -> Tensor | None:
    vectors, kernel = affine.along(1), conv[1]
    if vectors is None or not bias_takes(conv, vectors):
        return None
    if affine.scales and np.count_nonzero(vectors.scale != 1):
        if not kernel.is_constant:
            return None
        spatial, groups = [1] * (kernel.rank - 2), conv.attrs["group"]
        if conv.op == "Conv":
            kernel = kernel * vectors.scale.reshape(-1, 1, *spatial)
        else:  # its kernel is [inputs, outputs of a group, ...]
            rows = np.repeat(vectors.scale.reshape(groups, -1), len(kernel) // groups, 0)
            kernel = kernel * rows.reshape(*rows.shape, *spatial)
    return reapply(conv, [conv[0], kernel, _new_bias(conv.input(2), vectors)])[0]


def _into_gemm(gemm: Node, affine: Affine) -> Tensor | None:
    vectors, adds_bias_as_it_is = affine.along(-1), gemm.attrs["beta"] == 1
    if vectors is None or not (gemm[1].is_constant and adds_bias_as_it_is and bias_takes(gemm, vectors)):
        return None
    weights = _scaled(gemm[1], vectors.scale[:, None] if gemm.attrs["transB"] else vectors.scale)
    return reapply(gemm, [gemm[0], weights, _new_bias(gemm.input(2), vectors)])[0]


def _into_matmul(matmul: Node, affine: Affine) -> Tensor | None:
    x, weights = matmul[0], matmul[1]
    is_dense_layer = weights.is_constant and weights.rank == 2
    if not is_dense_layer or (vectors := affine.along(-1)) is None:
        return None
    weights = _scaled(weights, vectors.scale)
    if not vectors.offset.any():
        return x @ weights
    return op.Gemm(x, weights, vectors.offset) if x.rank == 2 else x @ weights + vectors.offset


def _into_biased_matmul(add: Node, affine: Affine) -> Tensor | None:
    matmul = made_by(add[0], "MatMul") or made_by(add[1], "MatMul")
    bias = matmul and affine_of(add.output)
    if not (matmul and bias and _may_follow(matmul, bias, affine)):
        return None
    return _into_matmul(matmul, bias.then(affine))


def _into_layer_norm(norm: Node, affine: Affine) -> Tensor | None:
    vectors, gamma = affine.along(-1), norm[1]
    if vectors is None or not (gamma.is_constant and gamma.rank == 1 and bias_takes(norm, vectors)):
        return None
    return reapply(norm, [norm[0], gamma * vectors.scale, _new_bias(norm.input(2), vectors)])[0]


def _through_reshape(reshape: Node, affine: Affine) -> Tensor | None:
    """A dense layer whose result is split into heads: MatMul -> Reshape -> Add."""
    source, dims = reshape[0], affine.x.ranked_dims
    bias = affine_of(source)
    if not source.rank or not producer(source if bias is None else bias.x, "MatMul", "Gemm"):
        return None
    width = source.ranked_dims[-1]
    heads = next((dims[i:] for i in range(len(dims)) if product(dims[i:]) == width), None)
    vectors = affine.flattened((1,) * (len(dims) - len(heads)) + heads) if is_static(heads) else None
    moved = None if vectors is None else _absorbed(Affine(source, *vectors))
    return None if moved is None else reapply(reshape, [moved, reshape[1]])[0]


_ABSORBERS: dict[str, Callable[[Node, Affine], Tensor | None]] = {
    "Conv": _into_conv,
    "ConvTranspose": _into_conv,
    "Gemm": _into_gemm,
    "MatMul": _into_matmul,
    "Add": _into_biased_matmul,
    "LayerNormalization": _into_layer_norm,
    "Reshape": _through_reshape,
}
