"""A lowered model as ONNX's messages, with its large weights left aside."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from onnxport._version import __version__
from onnxport.base.diagnostics import notify
from onnxport.base.errors import RankError, UnsupportedError
from onnxport.graph import nodes
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import STRING, UNKNOWN
from onnxport.graph.encoding import tensor_proto
from onnxport.graph.nodes import Attributes, Domain, Form, flags_for_ranks
from onnxport.graph.protos import attribute_proto, type_proto
from onnxport.graph.schemas import Schema, find_schema
from onnxport.graph.types import TensorType
from onnxport.graph.weights import Data, load
from onnxport.lowering.spelling import Spelling, spell
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.writer.names import Names, label_name
from onnxport.writer.sizes import equal_sizes

# Shape inference reads constants of up to this many elements, so they sit in the message itself.
_INLINE = 256
# Initializers that are not also inputs came with IR version 4.
_LOWEST_IR_VERSION = 4
# Protobuf reads messages 100 deep. Each subgraph takes three of those, and the shape of its output six.
_DEEPEST_SUBGRAPH = 31
_FUNCTIONS_IR_VERSION = 8
_OWN_DOMAIN = "onnxport"
# A foreign node whose attributes hold more than this many items, as a vocabulary does, is written once.
_LARGE_ATTRIBUTES = 1024


@dataclass(frozen=True)
class Skeleton:
    proto: ModelProto
    weights: dict[str, Data]  # the initializers that `proto` lacks
    # The first values of inputs that would have had defaults, for a runtime that cannot feed such an input.
    state: Mapping[str, Data] = field(default_factory=dict)

    @property
    def weight_bytes(self) -> int:
        return sum(data.size * data.dtype.itemsize for data in self.weights.values())


def build_skeleton(
    model: Model, opset: int, *, needs_ranks: bool = True, has_defaults: bool = True
) -> Skeleton:
    """A valid model declares the ranks of its inputs and outputs; a run or a function body need not."""
    proto = ModelProto(producer_name="onnxport", producer_version=__version__)
    encoder = _Encoder(
        model if has_defaults else replace(model, defaults={}), opset, proto.graph, needs_ranks
    )
    encoder.encode_main()
    versions = {"": opset} | dict(sorted(encoder.domains.items()))
    proto.opset_import.extend(helper.make_opsetid(*item) for item in versions.items())
    needed = helper.find_min_ir_version_for(list(proto.opset_import), ignore_unknown=True)
    proto.functions.extend(encoder.functions.values())
    proto.ir_version = max(needed, _FUNCTIONS_IR_VERSION if encoder.functions else _LOWEST_IR_VERSION)
    helper.set_model_props(proto, dict(model.metadata))
    return Skeleton(proto, encoder.weights, {} if has_defaults else model.defaults)


def _opaque(graph: Graph) -> list[Tensor]:
    """The values whose types ONNX's inference needs to be told, or else it fails.

    It knows no foreign operator. In a subgraph it cannot read constants, so it loses the length of
    a computed shape, which Resize must have.
    """
    values = [x for node in graph.nodes if node.domain for x in node.outputs if x.dtype != UNKNOWN]
    if graph.scope is not None:
        sizes = (node.input(3) for node in graph.walk() if node.op == "Resize")
        values += [x for x in sizes if x is not None and x.node is not None and x.node.scope is graph.scope]
    return list(dict.fromkeys(values))


def _large_foreign(node: Node) -> Hashable:
    """Equal for foreign nodes with the same large attributes, and None for those with small ones."""
    if sum(len(x) for x in node.attrs.values() if isinstance(x, tuple | bytes)) <= _LARGE_ATTRIBUTES:
        return None
    return node.domain, node.op, len(node.inputs), *((key, nodes.frozen(x)) for key, x in node.attrs.items())


class _Encoder:
    def __init__(self, model: Model, opset: int, main: GraphProto, needs_ranks: bool):
        self._model = model
        self._opset = opset
        self._main = main
        self._needs_ranks = needs_ranks
        self._value_names = Names([*model.input_names, *model.output_names])
        # `verify` takes a value of such a name for the source's tensor.
        self._source_names = {y.label.name for node in model.graph.walk() for y in node.outputs if y.label}
        self._node_names = Names()
        self._names: dict[Hashable, str] = {}
        self._symbols: dict[Symbol, str] = {}
        self._equal_sizes = equal_sizes(model.graph)
        # Keeps the constants that spelling makes alive, since some are known by their address.
        self._constants: list[Tensor] = []
        # For each form, the attributes of its latest node as they were spelt, and as they were encoded.
        self._operators: dict[Form | None, tuple[Attributes, bytes]] = {}
        self.weights: dict[str, Data] = {}
        self.domains: dict[str, int] = {}
        self.functions: dict[Hashable, FunctionProto] = {}
        self._uses = Counter(filter(None, (_large_foreign(x) for x in model.graph.walk() if x.domain)))

    def encode_main(self) -> None:
        model, graph, proto = self._model, self._model.graph, self._main
        if graph.captures:
            raise UnsupportedError(f"the outputs depend on a {graph.captures[0].type} that is not an input")
        if self._needs_ranks and (flags := flags_for_ranks(model.input_names, graph.inputs)):
            raise RankError(f"ONNX needs the rank of each input; add {flags}")
        proto.name = "main"
        for name, value in zip(model.input_names, graph.inputs, strict=True):
            self._names[value.identity] = name
            proto.input.append(self._interface(name, value))
            if name in model.defaults:
                self._add_initializer(name, model.defaults[name])
        for name, value in zip(model.output_names, graph.outputs, strict=True):
            if value.node is not None:
                self._names.setdefault(value.identity, name)
        self._encode_nodes(graph, proto)
        copied: set[str] = set()
        for name, value in zip(model.output_names, graph.outputs, strict=True):
            if self._name(value) != name and name not in copied:
                copied.add(name)
                self._add_copy(proto, value, name)
            proto.output.append(self._interface(name, value))

    def _interface(self, name: str, value: Tensor) -> ValueInfoProto:
        """An input or output of the model, with a name for each dynamic dim."""
        type = value.type
        if isinstance(type, TensorType) and type.dims is None and self._needs_ranks:
            notify(
                f"the rank of output {name!r} is known only at run time; it is declared with an empty shape"
            )
            type = TensorType(type.dtype, ())
        for axis, dim in enumerate(() if value.dims is None else value.dims):
            if isinstance(dim, Symbol):
                shared = self._symbols.get(self._equal_sizes.get(dim, dim))
                self._symbols.setdefault(dim, dim.name or shared or f"{name}_dim{axis}")
        return helper.make_value_info(name, type_proto(type, self._symbols.get))

    def _encode_subgraph(self, graph: Graph, name: str, depth: int) -> GraphProto:
        if depth > _DEEPEST_SUBGRAPH:
            raise UnsupportedError(f"branches and loops are nested more than {_DEEPEST_SUBGRAPH} deep")
        proto = GraphProto(name=name)
        for value in graph.inputs:
            proto.input.append(helper.make_value_info(self._name(value, name), type_proto(value.type)))
        self._encode_nodes(graph, proto, depth)
        given: set[Tensor] = set()
        for value in graph.outputs:
            # Each output must be a value of its own, made inside the subgraph.
            if value.node is not None and value.node.scope is graph.scope and value not in given:
                output = self._name(value)
            else:
                output = self._value_names.unique(f"{name}/output")
                self._add_copy(proto, value, output)
            given.add(value)
            proto.output.append(helper.make_value_info(output, type_proto(value.type)))
        return proto

    def _add_copy(self, proto: GraphProto, value: Tensor, name: str) -> None:
        source, node_name = self._name(value), self._node_names.unique(f"{name}/Identity")
        proto.node.add(op_type="Identity", input=[source], output=[name], name=node_name)

    def _encode_nodes(self, graph: Graph, proto: GraphProto, depth: int = 0) -> None:
        for node in graph.nodes:
            self._encode_node(node, proto.node.add(), depth)
        proto.value_info.extend(
            helper.make_value_info(self._name(x), type_proto(x.type)) for x in _opaque(graph)
        )

    def _encode_node(self, node: Node, proto: NodeProto, depth: int) -> None:
        proto.name = name = self._node_names.unique((node.origin and node.origin.name) or node.op)
        spelling = Spelling(node.op, node.inputs, node.attrs) if node.domain else spell(node, self._opset)
        proto.input.extend(["" if x is None else self._name(x, name, "constant") for x in spelling.inputs])
        for value in node.outputs:
            proto.output.append(self._name(value, name, spelling.op))
        if node.domain:
            self._encode_foreign(node, node.domain, spelling, proto, depth)
        elif (like := self._operators.get(node.form)) and like[0] is spelling.attrs:
            proto.MergeFromString(like[1])
        else:
            operator = self._operator(spelling, name, depth, find_schema(spelling.op, self._opset))
            proto.MergeFrom(operator)
            if node.form:
                self._operators[node.form] = spelling.attrs, operator.SerializeToString()

    def _encode_foreign(
        self, node: Node, domain: Domain, spelling: Spelling, proto: NodeProto, depth: int
    ) -> None:
        proto.domain = domain.name
        self.domains[domain.name] = max(domain.version, self.domains.get(domain.name, 0))
        shared = _large_foreign(node)
        if shared not in self.functions:
            proto.MergeFrom(self._operator(spelling, proto.name, depth, None))
        if self._uses[shared] > 1:
            self._call_shared(shared, proto)

    def _call_shared(self, key: Hashable, proto: NodeProto) -> None:
        """Turns a node into a call of a function whose body is the first such node."""
        if key not in self.functions:
            inputs, outputs = (
                [f"{side}{k}" for k in range(len(names))]
                for side, names in (("x", proto.input), ("y", proto.output))
            )
            body = NodeProto(
                op_type=proto.op_type,
                domain=proto.domain,
                input=inputs,
                output=outputs,
                attribute=proto.attribute,
            )
            opset = helper.make_opsetid(proto.domain, self.domains[proto.domain])
            name = f"{proto.op_type}{len(self.functions)}"
            self.functions[key] = helper.make_function(_OWN_DOMAIN, name, inputs, outputs, [body], [opset])
            self.domains[_OWN_DOMAIN] = 1
        proto.op_type, proto.domain = self.functions[key].name, _OWN_DOMAIN
        proto.ClearField("attribute")

    def _operator(self, spelling: Spelling, name: str, depth: int, schema: Schema | None) -> NodeProto:
        """A node's operator and attributes."""
        proto = NodeProto(op_type=spelling.op)
        for key, value in sorted(spelling.attrs.items()):
            if isinstance(value, nodes.Graph):
                value = self._encode_subgraph(value, f"{name}/{key}", depth + 1)
            proto.attribute.append(
                attribute_proto(key, value, schema.attribute_kinds[key] if schema else None)
            )
        return proto

    def _name(self, value: Tensor, *fallback: str) -> str:
        """`fallback` is the parts of a name for a value that stands for none of the source's."""
        if (name := self._names.get(value.identity)) is None:
            if value.label and value.label.name:
                name = self._value_names.unique(label_name(value.label))
            else:
                name = self._value_names.unique("/".join(fallback) or "constant", self._source_names)
            self._names[value.identity] = name
            if value.data is not None:
                self._constants.append(value)
                self._add_initializer(name, value.data)
        return name

    def _add_initializer(self, name: str, data: Data) -> None:
        if data.size <= _INLINE or data.dtype == STRING:
            tensor_proto(np.asarray(load(data)), name, self._main.initializer.add)
        else:
            self.weights[name] = data
