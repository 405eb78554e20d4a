"""Matrix products in their cheapest form.

Einsum                                becomes      MatMul
Reshape -> MatMul -> Reshape          becomes      MatMul
Transpose -> flatten -> MatMul        becomes      flatten -> MatMul, with the weights' rows reordered
"""

import math

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import Array
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor, op
from onnxport.tensor.einsum import einsum_as_matmul
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

PLAIN_PRODUCTS = Rewrites()
TIDY_PRODUCTS = Rewrites()


@PLAIN_PRODUCTS.rewrite("Einsum", exact=True)
def einsum(site: Site) -> Tensor | None:
    return einsum_as_matmul(site.attrs["equation"], [x for x in site.inputs if x is not None])


@PLAIN_PRODUCTS.rewrite("Reshape|Flatten", "MatMul", "Reshape", exact=True, only_reader=True)
def tensordot(flatten: Node, matmul: Node, unflatten: Site) -> Tensor | None:
    """Frameworks flatten the leading axes for a dense layer, which MatMul takes as they are."""
    x, weights = flatten[0], matmul[1]
    keeps_last_axis = x.ranked_dims[-1:] == flatten.output.ranked_dims[-1:]
    if not (keeps_last_axis and weights.rank == 2):
        return None
    whole = x @ weights
    restores_leading_axes = whole.dims == unflatten.again().dims
    return whole if restores_leading_axes else None


@TIDY_PRODUCTS.rewrite("Transpose", "Reshape|Flatten", "MatMul|Gemm", exact=True, only_reader=True)
def transpose_into_weights(transpose: Node, _flatten: Node, dense: Site) -> Tensor | None:
    weights = _weights_for_untransposed(transpose, dense)
    return None if weights is None else dense.again(op.Flatten(transpose[0]), weights)


@TIDY_PRODUCTS.rewrite(
    "Transpose", "Reshape|Flatten", "DequantizeLinear", "MatMul|Gemm", exact=True, only_reader=True
)
def quantized_transpose_into_weights(
    transpose: Node, _flatten: Node, decoding: Node, dense: Site
) -> Tensor | None:
    has_one_scale = decoding[1].rank == 0
    weights = _weights_for_untransposed(transpose, dense) if has_one_scale else None
    if weights is None:
        return None
    return dense.again(reapply(decoding, [op.Flatten(transpose[0]), *decoding.inputs[1:]])[0], weights)


def _weights_for_untransposed(transpose: Node, dense: Site) -> Tensor | None:
    perm, features = transpose.attrs["perm"], transpose[0].ranked_dims[1:]
    keeps_batch_first = perm[0] == 0
    if not (keeps_batch_first and is_static(features) and dense[1].rank == 2):
        return None
    has_a_row_for_each_sample = dense[0].ranked_dims[1:] == (math.prod(features),)
    if not has_a_row_for_each_sample or dense.attrs.get("transA"):
        return None
    # Where each element of the untransposed value stood in the flattened one.
    places = np.arange(math.prod(features)).reshape([features[axis - 1] for axis in perm[1:]])
    return _reordered(dense[1], places.transpose(np.argsort(perm[1:])).ravel(), dense.attrs.get("transB", 0))


def _reordered(weights: Tensor, order: Array, axis: int) -> Tensor | None:
    """Fixed weights in another order along an axis, still quantized if they were."""
    decoding = made_by(weights, "DequantizeLinear")
    if decoding is None:
        return op.Gather(weights, order, axis=axis) if weights.is_constant else None
    varies = decoding[1].rank > 0 and (decoding.attrs["block_size"] or decoding.attrs["axis"] % 2 == axis)
    if varies or not decoding[0].is_constant:
        return None
    return reapply(decoding, [op.Gather(decoding[0], order, axis=axis), *decoding.inputs[1:]])[0]
