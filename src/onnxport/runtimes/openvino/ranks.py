"""Fixes the rank of an output that drops an axis only if its size turns out to be 1."""

from dataclasses import replace

from onnxport.base.diagnostics import warn
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.simplify import producer


def with_axes_of_one_kept(model: Model) -> Model:
    """In OpenVINO no rank can change from one run to the next. The elements are the same."""
    outputs = list(map(_before_squeezing, model.graph.outputs))
    triples = zip(model.output_names, model.graph.outputs, outputs, strict=True)
    changed = [name for name, old, new in triples if new is not old]
    for name in changed:
        warn(f"openvino needs a fixed rank, so without --shape output {name!r} keeps its axes of size 1")
    return replace(model, graph=Graph(model.graph.inputs, outputs)) if changed else model


def _before_squeezing(y: Tensor) -> Tensor:
    node = producer(y, "Reshape", "Squeeze")
    if y.dims is not None or node is None or node[0].dims is None:
        return y
    if node.op == "Squeeze":
        return node[0]
    # Some of the operand's own sizes, whose product is the same only if the others are 1.
    chosen = producer(node[1], "Compress")
    return node[0] if chosen is not None and chosen[0].contents == node[0].dims else y
