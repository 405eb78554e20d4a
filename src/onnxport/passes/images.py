"""Makes fewer passes over the images between convolutions, once scales and biases are folded.

1x1 Conv + 1x1 Conv                   becomes      Concat -> Conv, where both widen
Conv -> HardSwish -> Mul -> Add       becomes      Conv -> HardSwish -> BatchNormalization

A runtime keeps BatchNormalization in the blocked layout of its convolutions, and a broadcast Add not.
"""

from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.families import SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.passes.affine import as_batch_norm, chain_at
from onnxport.passes.polynomials import leaves
from onnxport.passes.rewriting import Rewrites, Site, are_constant
from onnxport.tensor import Tensor, concat
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

SPARE_IMAGES = Rewrites()
_VECTOR_CHANNELS = 16


def is_pointwise(conv: Node) -> bool:
    """Whether a convolution applies one fixed float32 matrix to every pixel."""
    if not (are_constant(conv.inputs[1:]) and conv.attrs["group"] == 1 and conv[0].dtype == FLOAT32):
        return False
    window = Window.of(conv)
    return window.is_one_pixel and not window.is_strided


@SPARE_IMAGES.rewrite("Conv", "Add", only_reader=True)
def join_convs_side_by_side(a: Node, add: Site) -> Tensor | None:
    b, broadcasts = add.sole(1, "Conv"), add[0].dims != add[1].dims
    if b is None or broadcasts or not (is_pointwise(a) and is_pointwise(b)):
        return None
    outputs, widths = len(a[1]), [int(conv[1].shape[1]) for conv in (a, b)]
    joining_moves_less_than_adding = sum(widths) <= outputs
    keeps_vectors_whole = all(width % _VECTOR_CHANNELS == 0 for width in widths)
    if not (joining_moves_less_than_adding and keeps_vectors_whole):
        return None
    bias = _sum(a.input(2), b.input(2))
    return reapply(a, [concat([a[0], b[0]], 1), concat([a[1], b[1]], 1), bias])[0]


def _sum(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return b if a is None else a if b is None else a + b


@SPARE_IMAGES.rewrite("Add")
def shift_as_batch_norm(add: Site) -> Tensor | None:
    activations = (node for x in (add[0], add[1]) for node in leaves(x, *SHAPE_PRESERVING, depth=1))
    activation = next((node for node in activations if producer(node[0], "Conv")), None)
    chain = activation and chain_at(add)
    if not (activation and chain) or chain.x is not activation.output or chain.x.rank != 4:
        return None
    return as_batch_norm(chain)
