"""An ONNX file as a source graph. A call of one of its functions has that function as its body."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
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
from onnxport.graph.families import WITH_SUBGRAPHS
from onnxport.graph.protos import attribute_value, type_from_proto
from onnxport.graph.schemas import OPSET, schema_at
from onnxport.graph.types import Type
from onnxport.graph.weights import load
from onnxport.tensor import constant
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode

_STANDARD = ("", "ai.onnx")
_serialized = AttributeProto.SerializeToString  # looking up a message class's method is slow
_BULKY = WITH_SUBGRAPHS | {"Constant"}  # whose attributes are large, and seldom alike


class _Context(NamedTuple):
    versions: Mapping[str, int]
    # A node for each operator and attributes that have been met, whose mappings its like share.
    plain: dict[Hashable, SourceNode]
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
    graph = reader.graph(model.graph, _Context(versions, {}))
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
    return "" if name in _STANDARD else name


def _present(names: list[str], absent: frozenset[str] = frozenset()) -> tuple[str | None, ...]:
    if "" not in names and not absent:
        return tuple(names)
    return tuple(None if not name or name in absent else name for name in names)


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
        self._function_names = {function.name for function in model.functions}
        self._bodies: dict[Hashable, SourceGraph] = {}

    def graph(self, proto: GraphProto, context: _Context) -> SourceGraph:
        declared = [*proto.value_info, *proto.output, *proto.input]
        constants = {tensor.name: self.tensors.read(tensor) for tensor in proto.initializer}
        require_text(*(x.name for x in declared), *constants)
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
        op, name, operands, results = proto.op_type, proto.name, proto.input[:], proto.output[:]
        require_text(op, name, *operands, *results)
        inputs, outputs = _present(operands, context.absent), _present(results)
        name = name or next(filter(None, outputs), "")
        if proto.domain not in _STANDARD or op in self._function_names:
            return self._any_node(SourceNode(op, name, inputs, outputs), proto, context, types)
        if op in _BULKY:
            return self._standard_node(SourceNode(op, name, inputs, outputs), proto, context)
        key = op, len(results), *map(_serialized, proto.attribute[:])
        if like := context.plain.get(key):
            return SourceNode(like.op, name, inputs, outputs, like.attrs, like.keywords, like.facts)
        node = context.plain[key] = SourceNode(op, name, inputs, outputs)
        return self._standard_node(node, proto, context)

    def _standard_node(self, node: SourceNode, proto: NodeProto, context: _Context) -> SourceNode:
        attributes, opset = _resolved(proto.attribute, context.arguments), context.versions[""]
        _check_attributes(node, attributes, opset)
        node.attrs = {name: self._value(attribute, context) for name, attribute in attributes.items()}
        node.facts = {"call": rules.StandardCall(node.op, opset, len(node.outputs))}
        return node

    def _any_node(
        self, node: SourceNode, proto: NodeProto, context: _Context, types: Mapping[str, Type]
    ) -> SourceNode:
        require_text(domain := _domain(proto.domain))
        function = self._functions.get((proto.domain, proto.op_type, proto.overload))
        if not (function or domain):
            return self._standard_node(node, proto, context)
        node.op = f"{domain}.{node.op}" if domain else node.op
        attributes = _resolved(proto.attribute, context.arguments)
        if function:
            self.own_rules[node.op] = rules.function
            node.facts = {"body": self._body(function, node.inputs, attributes, context)}
            return node
        if any(attribute.HasField("g") or attribute.graphs for attribute in attributes.values()):
            raise UnsupportedError(f"{node.op} {node.name!r} is a foreign operator with a subgraph")
        self.own_rules[node.op] = rules.KNOWN_FOREIGN.get(node.op, rules.foreign)
        # For a user's rule. A string here may be a whole file, so it need not be text.
        node.attrs = {
            name: self._value(x, context) if x.HasField("t") else attribute_value(x)
            for name, x in attributes.items()
            if not x.tensors
        }
        copy = NodeProto(op_type=proto.op_type, domain=domain, input=proto.input, output=proto.output)
        copy.attribute.extend(map(self._self_contained, attributes.values()))
        declared = list(map(types.get, proto.output))
        node.facts = {"call": rules.ForeignCall(copy, context.versions.get(domain, 1), declared)}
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
        inputs: Sequence[Reference],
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
            {},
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
    require_text(*resolved)
    return resolved
