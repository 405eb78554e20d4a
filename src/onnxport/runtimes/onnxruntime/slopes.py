"""Writes an image's PRelu with the kernels that onnxruntime has vectorised.

    PRelu(x, slopes)      becomes      Relu(x) + Conv(Relu(Conv(x, -1)), -slopes)

Both convolutions are depthwise, and of one pixel. Each fuses with the node after it, and the image stays in
the blocked layout of the convolutions around it.
"""

import math

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, Array
from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node

SPELL_SLOPES = Rewrites()
_FEWEST_ELEMENTS = 1 << 11  # of one image; below it the extra nodes cost more than they save


@SPELL_SLOPES.rewrite("Conv|Add", "PRelu")
def prelu_as_convs(_source: Node, prelu: Site) -> Tensor | None:
    x, slopes = prelu[0], prelu[1].known
    if slopes is None or x.rank != 4 or x.dtype != FLOAT32:
        return None
    image, channels = x.ranked_dims[1:], x.ranked_dims[1]
    if not isinstance(channels, int) or (is_static(image) and math.prod(image) < _FEWEST_ELEMENTS):
        return None
    has_one_for_each_channel = slopes.shape[-3:] == (channels, 1, 1) and slopes.size == channels
    # An infinite slope would make NaN of the zeros that stand for positive elements.
    if not (has_one_for_each_channel and np.isfinite(slopes).all()):
        return None

    def scaled(y: Tensor, factors: Array) -> Tensor:
        return op.Conv(y, factors.reshape(-1, 1, 1, 1), group=channels, kernel_shape=[1, 1])

    return scaled(op.Relu(scaled(x, -np.ones_like(slopes))), -slopes) + op.Relu(x)
