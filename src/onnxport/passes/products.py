"""Matrix products in their cheapest form.

Einsum                                becomes      MatMul
Reshape -> MatMul -> Reshape          becomes      MatMul
Transpose -> flatten -> MatMul        becomes      flatten -> MatMul, with the weights' rows reordered
"""

import math

import numpy as np

from onnxport.graph.dims import is_static, product
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.einsum import einsum_as_matmul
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
    flatten = site.sole(0, "Reshape", "Flatten")
    transpose = flatten and producer(flatten[0], "Transpose")
    if not transpose or site.attrs.get("transA") or not site[1].is_constant or site[1].rank != 2:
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
    return site.again(op.Flatten(x), op.Gather(site[1], places.ravel(), axis=site.attrs.get("transB", 0)))
