"""Matrix products in their cheapest form.

Einsum                                becomes      MatMul
Reshape -> MatMul -> Reshape          becomes      MatMul
Transpose -> flatten -> MatMul        becomes      flatten -> MatMul, with the weights' rows reordered
"""

import math

import numpy as np

from onnxport.graph.dims import is_static, product
from onnxport.graph.dtypes import Array
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.einsum import einsum_as_matmul
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

PLAIN_PRODUCTS = Peepholes()
TIDY_PRODUCTS = Peepholes()


@PLAIN_PRODUCTS.at("Einsum")
def _einsum(site: Site) -> Tensor | None:
    return einsum_as_matmul(site.attrs["equation"], [x for x in site.inputs if x is not None])


@PLAIN_PRODUCTS.at("Reshape")
def _tensordot(site: Site) -> Tensor | None:
    """Frameworks flatten the leading axes for a dense layer, which MatMul takes as they are."""
    matmul = site.sole(0, "MatMul")
    flatten = matmul and producer(matmul[0], "Reshape", "Flatten")
    if not (matmul and flatten and flatten[0].dims and matmul[0].dims) or len(matmul[1].dims or ()) != 2:
        return None
    if flatten[0].dims[-1] != matmul[0].dims[-1]:
        return None
    whole = flatten[0] @ matmul[1]
    return whole if whole.dims == site.again().dims else None


@TIDY_PRODUCTS.at("MatMul", "Gemm")
def _flatten_then_dense(site: Site) -> Tensor | None:
    decoding = site.feeder(0, "DequantizeLinear")
    flatten = (decoding or site).sole(0, "Reshape", "Flatten")
    transpose = flatten and producer(flatten[0], "Transpose")
    if not transpose or site.attrs.get("transA") or len(site[1].dims or ()) != 2:
        return None
    if decoding and decoding[1].dims != ():
        return None
    x, perm, flat = transpose[0], transpose.attrs.get("perm"), site[0].dims
    if not perm or perm[0] or x.dims is None or flat is None or len(flat) != 2:
        return None
    features = x.dims[1:]
    if not is_static(features) or flat[1] != product(features):
        return None
    # Where each element of the untransposed value stood in the flattened one.
    places = (
        np.arange(math.prod(features))
        .reshape([features[axis - 1] for axis in perm[1:]])
        .transpose(np.argsort(perm[1:]))
    )
    weights = _reordered(site[1], places.ravel(), site.attrs.get("transB", 0))
    if weights is None:
        return None
    return site.again(decoding.again(op.Flatten(x)) if decoding else op.Flatten(x), weights)


def _reordered(weights: Tensor, order: Array, axis: int) -> Tensor | None:
    """Fixed weights in another order along an axis, still quantized if they were."""
    decoding = producer(weights, "DequantizeLinear")
    if decoding is None:
        return op.Gather(weights, order, axis=axis) if weights.is_constant else None
    varies = decoding[1].dims != () and (decoding.attrs["block_size"] or decoding.attrs["axis"] % 2 == axis)
    if varies or not decoding[0].is_constant:
        return None
    return reapply(decoding, [op.Gather(decoding[0], order, axis=axis), *decoding.inputs[1:]])[0]
