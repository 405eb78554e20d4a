"""The last resort: the function body that ONNX itself gives for an operator."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

from onnx import FunctionProto, GraphProto, NodeProto, TypeProto

from onnxport.base.errors import InvalidModelError
from onnxport.graph.encoding import tensor_array
from onnxport.graph.installed import installed_schema
from onnxport.graph.protos import attribute_proto, attribute_value, type_proto
from onnxport.graph.schemas import OPSET, schema_of
from onnxport.lowering.upgrade import apply_at
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Node


def expand_body(node: Node) -> Sequence[Tensor] | None:
    function = _function(node)
    if function is None:
        return None
    opset = next((entry.version for entry in function.opset_import if not entry.domain), OPSET)
    values = {name: x for name, x in zip(function.input, node.inputs, strict=False) if x is not None}
    try:
        _run(function.node, values, node.attrs, opset)
    except InvalidModelError:
        return None
    names = function.output[: len(node.outputs)]
    return [values[name] for name in names] if values.keys() >= set(names) else None


def _function(node: Node) -> FunctionProto | None:
    schema = schema_of(node.op)
    native: Any = installed_schema(node.op)
    # An older version with other attributes may mean something else, as HammingWindow's does.
    if native is None or native.attributes.keys() != schema.attribute_kinds.keys():
        return None
    if native.has_function:
        return FunctionProto.FromString(
            native.get_function_with_opset_version(_newest(native.function_opset_versions))
        )
    if not native.has_context_dependent_function:
        return None
    call = NodeProto(
        op_type=node.op,
        input=["" if x is None else f"x{index}" for index, x in enumerate(node.inputs)],
        output=[f"y{index}" for index in range(len(node.outputs))],
        attribute=[
            attribute_proto(key, value, schema.attribute_kinds[key]) for key, value in node.attrs.items()
        ],
    )
    types = [(TypeProto() if x is None else type_proto(x.type)).SerializeToString() for x in node.inputs]
    version = _newest(native.context_dependent_function_opset_versions)
    body = native.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
    return FunctionProto.FromString(body) if body else None


def _newest(opsets: Iterable[int]) -> int:
    return max(opset for opset in opsets if opset <= OPSET)


def _run(
    nodes: Iterable[NodeProto], values: MutableMapping[str, Tensor], outer: Mapping[str, Any], opset: int
) -> None:
    def as_function(graph: GraphProto) -> Any:
        def call(*arguments: Tensor) -> list[Tensor]:
            local = {tensor.name: constant(tensor_array(tensor)) for tensor in graph.initializer}
            local.update(zip([value.name for value in graph.input], arguments, strict=True))
            scope = ChainMap(local, values)
            _run(graph.node, scope, outer, opset)
            return [scope[value.name] for value in graph.output]

        return call

    for proto in nodes:
        attrs = {}
        for attribute in proto.attribute:
            value = (
                outer.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute_value(attribute)
            )
            if value is not None:
                attrs[attribute.name] = as_function(value) if isinstance(value, GraphProto) else value
        inputs = [values.get(name) for name in proto.input]
        values.update(
            zip(proto.output, apply_at(proto.op_type, opset, inputs, attrs, len(proto.output)), strict=True)
        )
        values.pop("", None)
