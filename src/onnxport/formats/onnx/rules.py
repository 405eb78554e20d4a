"""One rule serves every standard operator, one every function, and one every foreign operator."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from onnx import NodeProto, checker, defs, shape_inference

from onnxport.graph.dtypes import UNKNOWN
from onnxport.graph.nodes import Domain
from onnxport.graph.protos import type_from_proto, type_proto
from onnxport.graph.types import TensorType, Type
from onnxport.lowering.upgrade import apply_at
from onnxport.tensor import Tensor, builder
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import Body

RULES = RuleSet("onnx")


class Call(NamedTuple):
    proto: NodeProto
    version: int  # of the node's domain
    declared: Sequence[Type | None]  # the types that the file gives its results


@RULES.rule(*sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain}))
def standard(*inputs: Tensor | None, call: Call, **attrs: Any) -> tuple[Tensor, ...]:
    return apply_at(call.proto.op_type, call.version, inputs, attrs, len(call.proto.output))


def function(*inputs: Tensor | None, body: Body) -> list[Tensor]:
    return body(*inputs)


def foreign(*inputs: Tensor | None, call: Call, **_: Any) -> tuple[Tensor, ...]:
    proto, inferred = call.proto, _inferred_types(inputs, call)
    types = [
        inferred.get(name) or declared or TensorType(UNKNOWN)
        for name, declared in zip(proto.output, call.declared, strict=True)
    ]
    attrs = {attribute.name: attribute for attribute in proto.attribute}
    return builder.declare(proto.op_type, inputs, attrs, types, Domain(proto.domain, call.version))


def _inferred_types(inputs: Sequence[Tensor | None], call: Call) -> dict[str, Type]:
    """ONNX has schemas for a few other domains, such as ai.onnx.ml."""
    proto = call.proto
    types = {name: type_proto(x.type) for name, x in zip(proto.input, inputs, strict=True) if x is not None}
    with suppress(defs.SchemaError, shape_inference.InferenceError, checker.ValidationError):
        schema = defs.get_schema(proto.op_type, call.version, proto.domain)
        found = shape_inference.infer_node_outputs(schema, proto, types)
        return {name: type_from_proto(type) for name, type in found.items() if type.WhichOneof("value")}
    return {}
