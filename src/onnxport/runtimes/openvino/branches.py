"""After a branch on images of dynamic sizes, OpenVINO reuses the memory of images that are read again later.

So both branches are computed, and one result is chosen. Where that cannot be, such a skip is refused.
"""

from collections.abc import Sequence

from onnxport.base.errors import OpsetError
from onnxport.graph.dims import is_static
from onnxport.lowering.decompositions.control import both_branches
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import rebuild


def without_branches_on_images(model: Model) -> Model:
    def side_by_side(node: Node) -> Sequence[Tensor] | None:
        if not _branches_on_images(node):
            return None
        if (results := both_branches(node[0], **node.attrs)) is None and _has_a_skip(model.graph):
            raise OpsetError(
                f"{node.origin or node.op}: openvino miscomputes this If unless --shape fixes the sizes"
            )
        return results

    is_at_risk = any(map(_branches_on_images, model.graph.walk()))
    return rebuild(model, intercept=side_by_side) if is_at_risk else model


def _is_dynamic_image(x: Tensor) -> bool:
    return x.dims is not None and x.rank > 3 and not is_static(x.dims)


def _branches_on_images(node: Node) -> bool:
    return node.op == "If" and any(map(_is_dynamic_image, node.outputs))


def _has_a_skip(graph: Graph) -> bool:
    """Whether two of the main graph's nodes read the elements of one image that it computes."""
    readers = (node for node in graph.nodes if node.op not in ("Shape", "Size"))
    images = [x for node in readers for x in set(node.dependencies) if x.node and _is_dynamic_image(x)]
    return len(set(images)) < len(images)
