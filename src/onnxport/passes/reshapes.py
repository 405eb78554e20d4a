"""Shortens chains of nodes that only change a shape.

Squeeze -> Unsqueeze -> Reshape      becomes      Reshape
"""

from onnxport.graph.families import RESHAPING
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor
from onnxport.tensor.simplify import producer

MERGE_RESHAPES = Peepholes()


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
