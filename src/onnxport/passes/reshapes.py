"""Shortens chains of nodes that only change a shape.

    Squeeze -> Unsqueeze -> Reshape      becomes      Reshape
    Squeeze -> Add -> Relu -> Unsqueeze  becomes      Add -> Relu

The second is how TensorFlow's one-dimensional convolutions follow each other.
"""

from onnxport.graph.families import RESHAPING, UNARY
from onnxport.passes.rewriting import Rewrites, Site, are_constant
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

MERGE_RESHAPES = Rewrites()
DELAY_SQUEEZES = Rewrites()
_ELEMENTWISE = "|".join([*(UNARY - {"Cast"}), "Clip", "Add", "Sub", "Mul", "Div", "PRelu"])


@MERGE_RESHAPES.rewrite("|".join(RESHAPING), "Flatten|Squeeze|Unsqueeze", exact=True)
def last_link_as_reshape(_earlier: Node, site: Site) -> Tensor | None:
    """The builder merges whatever leads into a Reshape, so try the last link as one."""
    if (result := site.again()).dims is None:
        return None
    merged = site[0].reshape(result.shape)
    reshape = producer(merged, "Reshape")
    is_shorter = reshape is None or (reshape[1].is_constant and reshape[0] is not site[0])
    return merged if is_shorter and merged is not site[0] else None


@DELAY_SQUEEZES.rewrite("Squeeze|Reshape", _ELEMENTWISE, exact=True, only_reader=True)
def compute_before_squeeze(squeeze: Node, site: Site) -> Tensor | None:
    image, squeezed, others = squeeze[0].ranked_dims, squeeze.output.ranked_dims, site.inputs[1:]
    wide, kept = ([axis for axis, dim in enumerate(dims) if dim != 1] for dims in (image, squeezed))
    only_drops_ones = len(image) > len(squeezed) and [image[a] for a in wide] == [squeezed[a] for a in kept]
    keeps_shape = site.result_dims == site.node[0].dims
    if not (len(image) > 3 and only_drops_ones and keeps_shape and are_constant(others)):
        return None

    def aligned(x: Tensor | None) -> Tensor | None:
        if x is None or x.rank == 0 or site.op == "Clip":  # whose bounds don't broadcast
            return x
        sizes = (1,) * (len(squeezed) - x.rank) + x.shape
        return x.reshape([sizes[kept[wide.index(a)]] if a in wide else 1 for a in range(len(image))])

    return reapply(squeeze, [site.again(squeeze[0], *map(aligned, others)), *squeeze.inputs[1:]])[0]
