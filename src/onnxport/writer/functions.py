"""A lowered model as a FunctionProto."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, helper

from onnxport.base.errors import OpsetError
from onnxport.graph.encoding import tensor_proto
from onnxport.graph.nodes import AttributeReference
from onnxport.graph.protos import attribute_proto
from onnxport.graph.weights import load
from onnxport.tensor.nodes import Model
from onnxport.writer.messages import build_skeleton

# The opsets in which Constant came to take a plain attribute, and OptionalHasElement an absent input.
_ATTRIBUTE_CONSTANTS, _ABSENT_INPUTS = 12, 18


class DeclaredAttribute(NamedTuple):
    """An attribute of the function. In the model it is an input of the same name."""

    name: str
    kind: int
    default: Any  # None if there is none


def build_function(
    model: Model, opset: int, name: str, domain: str, attributes: Sequence[DeclaredAttribute], doc: str | None
) -> FunctionProto:
    skeleton = build_skeleton(model, opset, needs_ranks=False)
    graph, users = skeleton.proto.graph, model.graph.users
    read = {name for name, x in zip(model.input_names, model.graph.inputs, strict=True) if x in users}
    nodes = [_attribute_node(attribute) for attribute in attributes if attribute.name in read]
    if nodes and opset < _ATTRIBUTE_CONSTANTS:
        raise OpsetError(f"a function that computes with an attribute needs opset {_ATTRIBUTE_CONSTANTS}")
    if opset < _ABSENT_INPUTS and any(node.op_type == "OptionalHasElement" for node in graph.node):
        raise OpsetError(f"a function with an optional input needs opset {_ABSENT_INPUTS}")
    weights = [tensor_proto(np.asarray(load(x)), name) for name, x in skeleton.weights.items()]
    nodes += [helper.make_node("Constant", [], [x.name], value=x) for x in [*graph.initializer, *weights]]
    _forget_generic_types(graph)
    declared = {attribute.name for attribute in attributes}
    return helper.make_function(
        domain,
        name,
        [name for name in dict.fromkeys(model.input_names) if name not in declared],
        model.output_names,
        [*nodes, *graph.node],
        list(skeleton.proto.opset_import),
        [x.name for x in attributes if x.default is None],
        [attribute_proto(x.name, x.default, x.kind) for x in attributes if x.default is not None],
        doc,
    )


def _attribute_node(attribute: DeclaredAttribute) -> NodeProto:
    field = f"value_{AttributeProto.AttributeType.Name(attribute.kind).lower()}"
    reference = attribute_proto(field, AttributeReference(attribute.name, attribute.kind))
    return NodeProto(op_type="Constant", output=[attribute.name], attribute=[reference])


def _forget_generic_types(graph: GraphProto) -> None:
    """A subgraph may leave a type out, but may not declare it undefined."""
    for value in [*graph.input, *graph.output]:
        if value.type.HasField("tensor_type") and value.type.tensor_type.elem_type == TensorProto.UNDEFINED:
            value.ClearField("type")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _forget_generic_types(attribute.g)
