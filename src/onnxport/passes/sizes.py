"""Reads each dynamic size once, and from the model's input if it is there.

    Shape(Conv(x))[0]      becomes      Shape(x)[0]

Besides saving nodes, this frees values that were read only for their shapes to be fused away.
"""

from collections.abc import Hashable

from onnxport.graph.dims import Dim, Symbol
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild


def share_sizes(model: Model) -> Model:
    if "Shape" not in model.graph.operators:
        return model
    sources: dict[Dim | None, tuple[Tensor, int]] = {}
    for x in reversed(model.graph.inputs):
        if x.dims is not None:
            sources |= {dim: (x, axis) for axis, dim in enumerate(x.dims) if isinstance(dim, Symbol)}
    outermost, first_seen = set(model.graph.nodes), dict[Hashable, Tensor]()

    def share(node: Node, inputs: Inputs) -> Tensor | None:
        if len(node.outputs) != 1 or not node.output.contents or None in node.output.contents:
            return None
        (result,) = reapply(node, inputs)
        if not result.contents or None in result.contents:
            return result
        if node.op in ("Gather", "Slice") and len(result.contents) == 1 and result.contents[0] in sources:
            x, axis = sources[result.contents[0]]
            result = op.Gather(op.Shape(x), [axis] if result.rank else axis).astype(result.dtype)
        key = result.type, result.contents
        # What a branch or a loop computes is not there for the nodes outside it.
        return first_seen.setdefault(key, result) if node in outermost else first_seen.get(key, result)

    return rebuild(model, share)
