"""Makes fewer passes over the images between convolutions, once scales and biases are folded.

Conv -> 1x1 Conv                      becomes      Conv, where that is less work
x + x * gate                          becomes      x * (gate + 1), for one gate to a channel
Conv -> HardSwish -> Mul -> Add       becomes      Conv -> HardSwish -> BatchNormalization

A runtime keeps BatchNormalization in the blocked layout of its convolutions, and a broadcast Add not.
"""

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.graph.families import SHAPE_PRESERVING
from onnxport.passes.affine import as_batch_norm, merged_chain
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

SPARE_IMAGES = Peepholes()
_LARGEST_PRODUCT = 1 << 22


@SPARE_IMAGES.at("Conv")
def _two_convs(site: Site) -> Tensor | None:
    first, attrs = site.sole(0, "Conv"), site.attrs
    if first is None or site[0].dtype != FLOAT32 or not first.attrs["group"] == attrs["group"] == 1:
        return None
    if not all(x is None or x.is_constant for x in (*first.inputs[1:], *site.inputs[1:])):
        return None
    inner, outer = first[1].dims, site[1].dims
    assert is_static(inner) and is_static(outer)
    if {*outer[2:], *attrs.get("strides", ())} != {1} or any(attrs.get("pads", ())):
        return None
    outputs, middle, taps = outer[0], inner[0], int(first[1].size) // inner[0]
    if outputs * taps > middle * (taps + outputs) or middle * (taps + outputs) > _LARGEST_PRODUCT:
        return None
    mixing = site[1].reshape(outputs, middle).astype(FLOAT64)
    kernel = (mixing @ first[1].reshape(middle, taps).astype(FLOAT64)).reshape(outputs, *inner[1:])
    bias = site.input(2)
    if (earlier := first.input(2)) is not None:
        moved = (mixing @ earlier.astype(FLOAT64)).astype(FLOAT32)
        bias = moved if bias is None else bias + moved
    return reapply(first, [first[0], kernel.astype(FLOAT32), bias])[0]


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
    affine = merged_chain(site)
    if affine is None or affine.x.rank != 4:
        return None
    activation = producer(affine.x, *SHAPE_PRESERVING)
    return as_batch_norm(affine) if activation and producer(activation[0], "Conv") else None
