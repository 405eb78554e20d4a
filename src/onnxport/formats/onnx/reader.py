"""An ONNX file as a source graph. A call of one of its functions has that function as its body."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    ValueInfoProto,
)

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.base.limits import check_nodes
from onnxport.formats.onnx import rules
from onnxport.formats.onnx.tensors import TensorReader, parse_model
from onnxport.formats.protobuf import require_text
from onnxport.graph.dims import fresh
from onnxport.graph.encoding import tensor_proto
from onnxport.graph.protos import attribute_value, type_from_proto
from onnxport.graph.schemas import OPSET, schema_at
from onnxport.graph.types import Type
from onnxport.graph.weights import load
from onnxport.tensor import constant
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode


class _Context(NamedTuple):
    versions: Mapping[str, int]
    # Inside a function: the caller's attributes, the inputs that it left out, and the calls that led here.
    arguments: Mapping[str, AttributeProto] = {}
    absent: frozenset[str] = frozenset()
    callers: tuple[FunctionProto, ...] = ()


def read(path: Path, options: ReadOptions) -> SourceModel:
    model = parse_model(path)
    if not model.graph.output:
        raise InvalidModelError(f"{path.name} has no outputs")
    require_text(*(text for entry in model.metadata_props for text in (entry.key, entry.value)))
    reader = _Reader(model, TensorReader(path))
    versions = {"": 1} | _versions(model.opset_import)
    if not all(0 <= version < 2**31 for version in versions.values()):
        raise InvalidModelError(f"{path.name} is damaged: its opsets are {versions}")
    if versions[""] > OPSET:
        raise UnsupportedError(f"the model's opset is {versions['']}, and the newest known is {OPSET}")
    if model.functions:
        check_nodes(_expanded_size(model))
    graph = reader.graph(model.graph, _Context(versions))
    for value in model.graph.input:
        type_from_proto(value.type)  # refuses a type that has no counterpart here
    # Before IR version 4, every initializer had to be listed as an input.
    optional = [name for name in graph.inputs if name in graph.constants and model.ir_version >= 4]
    graph.inputs = [name for name in graph.inputs if name in optional or name not in graph.constants]
    return SourceModel(
        "onnx",
        f"ONNX opset {versions['']}",
        graph,
        defaults={name: graph.constants[name] for name in optional},
        own_rules=reader.own_rules,
        metadata={entry.key: entry.value for entry in model.metadata_props},
        files=list(reader.tensors.files),
    )


def _expanded_size(model: ModelProto) -> int:
    """Counted before any body is read, since calls with other attributes share none."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def size(node: NodeProto) -> int:
        key = node.domain, node.op_type, node.overload
        if key in functions and key not in sizes:
            sizes[key] = 0  # a function that calls itself is refused as it is read
            sizes[key] = sum(map(size, functions[key].node))
        return 1 + sizes.get(key, 0) + sum(size(x) for attribute in node.attribute for x in attribute.g.node)

    return sum(map(size, model.graph.node))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _text(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"the attribute value {stored!r:.80} is not text") from error


def _versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _declared_types(values: Iterable[ValueInfoProto]) -> dict[str, Type]:
    types = {}
    for value in values:
        with suppress(UnsupportedError):
            # Exporters give one name to sizes that differ, so a name is kept but proves nothing.
            types[value.name] = type_from_proto(value.type, fresh)
    return types


def _check_attributes(node: SourceNode, attributes: Mapping[str, AttributeProto], opset: int) -> None:
    """An operator that the opset lacks is reported later, with all the others."""
    for name, (kind, is_required) in _declared_attributes(node.op, opset).items():
        if attributes[name].type != kind if name in attributes else is_required:
            raise InvalidModelError(f"{node.op} {node.name!r}: its {name!r} is missing or of the wrong type")


@cache
def _declared_attributes(op: str, opset: int) -> dict[str, tuple[int, bool]]:
    if (schema := schema_at(op, opset)) is None:
        return {}
    return {name: (kind, name in schema.required) for name, kind in schema.attribute_kinds.items()}


class _Reader:
    def __init__(self, model: ModelProto, tensors: TensorReader):
        self.tensors = tensors
        self.own_rules: dict[str, Callable[..., Any]] = {}
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._bodies: dict[Hashable, SourceGraph] = {}

    def graph(self, proto: GraphProto, context: _Context) -> SourceGraph:
        declared = [*proto.value_info, *proto.output, *proto.input]
        require_text(*(x.name for x in declared), *(x.name for x in proto.initializer))
        constants = {tensor.name: self.tensors.read(tensor) for tensor in proto.initializer}
        constants |= {
            sparse.values.name: self.tensors.read_sparse(sparse) for sparse in proto.sparse_initializer
        }
        types = _declared_types(declared)
        nodes = [self._node(node, context, types) for node in proto.node]
        return SourceGraph(
            [x.name for x in proto.input], [x.name for x in proto.output], nodes, constants, types
        )

    def _node(self, proto: NodeProto, context: _Context, types: Mapping[str, Type]) -> SourceNode:
        # Each reading of a message's field makes new objects, so each is read once.
        operands, results = proto.input[:], proto.output[:]
        domain, attributes = _domain(proto.domain), _resolved(proto.attribute, context.arguments)
        require_text(proto.name, proto.op_type, domain, *operands, *results, *attributes)
        inputs = [None if not name or name in context.absent else name for name in operands]
        outputs = [name or None for name in results]
        op = f"{domain}.{proto.op_type}" if domain else proto.op_type
        node = SourceNode(op, proto.name or next(filter(None, outputs), ""), inputs, outputs)
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            self.own_rules[op] = rules.function
            node.facts = {"body": self._body(function, inputs, attributes, context)}
            return node
        if domain:
            if any(attribute.HasField("g") or attribute.graphs for attribute in attributes.values()):
                raise UnsupportedError(f"{op} {node.name!r} is a foreign operator with a subgraph")
            self.own_rules[op] = rules.foreign
            proto = NodeProto(
                op_type=proto.op_type,
                domain=domain,
                input=proto.input,
                output=proto.output,
                attribute=map(self._self_contained, attributes.values()),
            )
            # For a user's rule. A string here may be a whole file, so it need not be text.
            node.attrs = {
                name: self._value(x, context) if x.HasField("t") else attribute_value(x)
                for name, x in attributes.items()
                if not x.tensors
            }
        else:
            _check_attributes(node, attributes, context.versions[""])
            node.attrs = {name: self._value(attribute, context) for name, attribute in attributes.items()}
        node.facts = {
            "call": rules.Call(proto, context.versions.get(domain, 1), list(map(types.get, results)))
        }
        return node

    def _self_contained(self, attribute: AttributeProto) -> AttributeProto:
        """It is written out as it is, so it may not point into the source's external data."""
        copy = AttributeProto()
        copy.CopyFrom(attribute)
        for tensor in (copy.t, *copy.tensors):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.CopyFrom(tensor_proto(load(self.tensors.read(tensor)), tensor.name))
        return copy

    def _value(self, attribute: AttributeProto, context: _Context) -> Any:
        match attribute.type:
            case AttributeProto.GRAPH:
                return self.graph(attribute.g, context)
            case AttributeProto.TENSOR:
                return constant(self.tensors.read(attribute.t))
            case AttributeProto.SPARSE_TENSOR:
                return constant(self.tensors.read_sparse(attribute.sparse_tensor))
            case AttributeProto.STRING:
                return _text(attribute.s)
            case AttributeProto.STRINGS:
                return tuple(map(_text, attribute.strings))
            case AttributeProto.UNDEFINED:
                raise InvalidModelError(f"the attribute {attribute.name!r} has no type")
        return attribute_value(attribute)

    def _body(
        self,
        function: FunctionProto,
        inputs: list[str | None],
        given: Mapping[str, AttributeProto],
        context: _Context,
    ) -> SourceGraph:
        if any(caller is function for caller in context.callers):
            raise InvalidModelError(f"function {function.name!r} calls itself")
        present = {name for name, operand in zip(function.input, inputs, strict=False) if operand}
        # Like calls share a body, or functions that each call the next twice would never finish.
        key = (
            id(function),
            len(inputs),
            frozenset(present),
            *(given[name].SerializeToString() for name in sorted(given)),
        )
        if key in self._bodies:
            return self._bodies[key]
        inner = _Context(
            {**context.versions, **_versions(function.opset_import)},
            {attribute.name: attribute for attribute in function.attribute_proto} | dict(given),
            frozenset(function.input) - present,
            (*context.callers, function),
        )
        nodes = [self._node(node, inner, {}) for node in function.node]
        body = self._bodies[key] = SourceGraph(function.input[: len(inputs)], list(function.output), nodes)
        return body


def _resolved(
    attributes: Iterable[AttributeProto], arguments: Mapping[str, AttributeProto]
) -> dict[str, AttributeProto]:
    """With the caller's attributes in place of references. One that it did not give is left out."""
    resolved = {}
    for attribute in attributes:
        if not attribute.ref_attr_name:
            resolved[attribute.name] = attribute
        elif attribute.ref_attr_name in arguments:
            resolved[attribute.name] = renamed = AttributeProto()
            renamed.CopyFrom(arguments[attribute.ref_attr_name])
            renamed.name = attribute.name
    return resolved
