"""Shortens chains of nodes that only change a shape.

Squeeze -> Unsqueeze -> Reshape      becomes      Reshape
    Squeeze -> Add -> Relu -> Unsqueeze  becomes      Add -> Relu

The second is how TensorFlow's one-dimensional convolutions follow each other.
"""

from onnxport.graph.families import RESHAPING, UNARY
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

MERGE_RESHAPES = Peepholes()
DELAY_SQUEEZES = Peepholes()


@MERGE_RESHAPES.at("Flatten", "Squeeze", "Unsqueeze")
def _chain(site: Site) -> Tensor | None:
    """The builder merges whatever leads into a Reshape, so try the last link as one."""
    if not producer(site[0], *RESHAPING) or (result := site.again()).dims is None:
        return None
    merged = site[0].reshape(result.shape)
    reshape = producer(merged, "Reshape")
    is_shorter = merged is not site[0] and (
        reshape is None or (reshape[1].is_constant and reshape[0] is not site[0])
    )
    return merged if is_shorter else None


@DELAY_SQUEEZES.at(*(UNARY - {"Cast"}), "Clip", "Add", "Sub", "Mul", "Div", "PRelu")
def _before_squeeze(site: Site) -> Tensor | None:
    squeeze, result = site.sole(0, "Squeeze", "Reshape"), site[0].dims
    if squeeze is None or result is None or site.node.output.dims != site.node[0].dims:
        return None
    source, others = squeeze[0].dims or (), site.inputs[1:]
    wide, kept = ([axis for axis, dim in enumerate(dims) if dim != 1] for dims in (source, result))
    only_squeezes = len(source) > max(len(result), 3) and [source[a] for a in wide] == [
        result[a] for a in kept
    ]
    if not only_squeezes or not all(x is None or x.is_constant for x in others):
        return None

    def aligned(x: Tensor | None) -> Tensor | None:
        if x is None or x.rank == 0:
            return x
        sizes = (1,) * (len(result) - x.rank) + x.shape
        return x.reshape([sizes[kept[wide.index(a)]] if a in wide else 1 for a in range(len(source))])

    return reapply(squeeze, [site.again(squeeze[0], *map(aligned, others)), *squeeze.inputs[1:]])[0]
