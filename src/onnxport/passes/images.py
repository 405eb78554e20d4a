"""Makes fewer passes over the images between convolutions, once scales and biases are folded.

Conv -> 1x1 Conv                      becomes      Conv, where that is less work
1x1 Conv + 1x1 Conv                   becomes      Concat -> Conv, where both widen
x + x * gate                          becomes      x * (gate + 1), for one gate to a channel
Conv -> HardSwish -> Mul -> Add       becomes      Conv -> HardSwish -> BatchNormalization

A runtime keeps BatchNormalization in the blocked layout of its convolutions, and a broadcast Add not.
"""

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.graph.families import SHAPE_PRESERVING
from onnxport.graph.nodes import Node
from onnxport.passes.affine import as_batch_norm, merged_chain
from onnxport.passes.peephole import Peepholes, Site
from onnxport.passes.polynomials import leaves
from onnxport.tensor import Tensor, concat
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

SPARE_IMAGES = Peepholes()
_LARGEST_PRODUCT = 1 << 22


def _is_plain(conv: Node) -> bool:
    has_fixed_weights = all(x is None or x.is_constant for x in conv.inputs[1:])
    return has_fixed_weights and conv.attrs["group"] == 1 and conv[0].dtype == FLOAT32


def is_pointwise(conv: Node) -> bool:
    steps = {*(conv[1].dims or ())[2:], *conv.attrs.get("strides", ())}
    return _is_plain(conv) and steps == {1} and not any(conv.attrs.get("pads", ()))


def _sum(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else a + b


@SPARE_IMAGES.at("Conv")
def _two_in_a_row(site: Site) -> Tensor | None:
    first = site.sole(0, "Conv")
    if first is None or not _is_plain(first) or not is_pointwise(site.node):
        return None
    inner, outer = first[1].dims, site[1].dims
    assert is_static(inner) and is_static(outer)
    outputs, middle, taps = outer[0], inner[0], int(first[1].size) // inner[0]
    if outputs * taps > middle * (taps + outputs) or middle * (taps + outputs) > _LARGEST_PRODUCT:
        return None
    mixing = site[1].reshape(outputs, middle).astype(FLOAT64)
    kernel = (mixing @ first[1].reshape(middle, taps).astype(FLOAT64)).reshape(outputs, *inner[1:])
    bias = first.input(2)
    bias = None if bias is None else (mixing @ bias.astype(FLOAT64)).astype(FLOAT32)
    return reapply(first, [first[0], kernel.astype(FLOAT32), _sum(bias, site.input(2))])[0]


@SPARE_IMAGES.at("Add")
def _two_side_by_side(site: Site) -> Tensor | None:
    a, b = site.sole(0, "Conv"), site.sole(1, "Conv")
    are_alike = site[0].dims is not None and site[0].dims == site[1].dims
    if not (a and b and are_alike and is_pointwise(a) and is_pointwise(b)):
        return None
    kernel = concat([a[1], b[1]], 1)
    # Joining the inputs must move less than adding the results did, and break up no vector.
    if kernel.shape[1] > kernel.shape[0] or a[1].shape[1] % 16 or b[1].shape[1] % 16:
        return None
    return reapply(a, [concat([a[0], b[0]], 1), kernel, _sum(a.input(2), b.input(2))])[0]


@SPARE_IMAGES.at("Add")
def _gated_residual(site: Site) -> Tensor | None:
    for index in (0, 1):
        x, product = site[1 - index], site.sole(index, "Mul")
        if product and x.dtype == FLOAT32 and len(x.dims or ()) > 2 and any(y is x for y in product.inputs):
            gate = product[int(product[0] is x)]
            if len(gate.dims or ()) == x.rank and set((gate.dims or ())[2:]) == {1}:
                return x * (gate + 1)
    return None


@SPARE_IMAGES.at("Add")
def _shift(site: Site) -> Tensor | None:
    activations = (node for x in (site[0], site[1]) for node in leaves(x, *SHAPE_PRESERVING, depth=1))
    activation = next((node for node in activations if producer(node[0], "Conv")), None)
    affine = activation and merged_chain(site)
    if not (activation and affine) or affine.x is not activation.output or affine.x.rank != 4:
        return None
    return as_batch_norm(affine)
