"""Encloses an If or a Loop in a Loop of one turn, whose memory a runtime plans by itself.

    If(c)      becomes      Loop(1 turn of: If(c))

OpenVINO plans the memory of dynamic sizes across an If, as if it knew the sizes of the results. In OpenCV a
result takes over the buffer that the branch gave, or that a loop of no turns began with. Two buffers are
then one, and later values overwrite each other.
"""

from collections.abc import Callable
from functools import partial

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import is_float
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.disguises import copy_of
from onnxport.runtimes.runtime import Adaptation
from onnxport.runtimes.subgraphs import built_again, may_not_turn, replacing, turns_by_data
from onnxport.tensor import Step, Tensor, full, loop
from onnxport.tensor.nodes import Model, Node


def _enclose(
    model: Model, is_at_risk: Callable[[Node], bool], giving: Callable[[Tensor], Tensor] = lambda y: y
) -> Model:
    def needs_it(node: Node) -> bool:
        return bool(node.subgraphs) and all(y.dims is not None for y in node.outputs) and is_at_risk(node)

    def enclosed(node: Node) -> list[Tensor]:
        unread = [full([1] * y.rank, 0, y.dtype) for y in node.outputs]
        return loop(lambda *_: Step(list(map(giving, built_again(node)))), unread, trips=1)

    return replacing(model, needs_it, enclosed)


def _chooses_dynamic_sizes(node: Node) -> bool:
    return node.op == "If" and not all(is_static(y.dims) for y in node.outputs)


def _chooses_an_image_by_data(node: Node) -> bool:
    """As a layer does that is told in each run whether it is training."""
    are_images = all(is_float(y.dtype) and y.rank > 3 for y in node.outputs)
    return are_images and _chooses_dynamic_sizes(node) and not follows_from_sizes(node[0])


def _may_hand_on_a_buffer(node: Node) -> bool:
    """A count that follows from sizes is 0 only for an input of no elements."""
    if node.op == "If":
        return True
    return turns_by_data(node) and may_not_turn(node)


# A file without a target gets only this much, since the loop costs a copy.
with_image_branches_enclosed = partial(_enclose, is_at_risk=_chooses_an_image_by_data)
ENCLOSE_DYNAMIC_BRANCHES = Adaptation(
    partial(_enclose, is_at_risk=_chooses_dynamic_sizes), "miscomputes an If of dynamic sizes"
)
ENCLOSE_CONTROL_FLOW = Adaptation(
    partial(_enclose, is_at_risk=_may_hand_on_a_buffer, giving=copy_of), "mixes up buffers in control flow"
)
