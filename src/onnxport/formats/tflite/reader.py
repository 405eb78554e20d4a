"""Reads a flatbuffer's subgraphs into source graphs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError, UsageError
from onnxport.base.limits import DEEPEST_NESTING
from onnxport.formats.format import chosen_signature
from onnxport.formats.tflite.around import around_dequantized, around_quantized
from onnxport.formats.tflite.flatbuffer import TFLITE, Table, pick
from onnxport.formats.tflite.metadata import read_metadata
from onnxport.formats.tflite.operands import (
    RECURRENT,
    lstm_encodings,
    reinterpret,
    take_as_initial_state,
    updated_operands,
)
from onnxport.formats.tflite.options import builtin_options, custom_options
from onnxport.formats.tflite.records import with_features
from onnxport.formats.tflite.rules import RULES
from onnxport.formats.tflite.rules.resources import Resource
from onnxport.formats.tflite.storage import Storage, choose
from onnxport.formats.tflite.tensors import StoredTensor, read_tensors
from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.types import TensorType
from onnxport.graph.weights import load
from onnxport.ops.complex import Complex
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode

_WITH_EFFECT = frozenset({"ASSIGN_VARIABLE", "HASHTABLE_IMPORT"})


def read(path: Path, options: ReadOptions) -> SourceModel:
    storage = Storage(path, options.member)
    reader, index = _Reader(storage, options.dequantize), entry_subgraph(storage.model, options.signature)
    whole = reader.graph(index)
    graph, features = with_features(whole)
    for name in graph.inputs:
        if isinstance(type := graph.types[name], TensorType) and type.dtype.kind == "c":
            raise UnsupportedError(f"input {name!r} is complex, which no ONNX operator computes with")
    inputs, outputs = _signature_names(storage.model, index) if options.signature_names else (None, None)
    if features:
        names = {**dict(zip(whole.inputs, inputs or (), strict=False)), **features}
        inputs = [names.get(name, name) for name in graph.inputs]
    return SourceModel(
        "tflite",
        "TFLite",
        graph,
        input_names=inputs,
        output_names=outputs,
        variables=reader.variables,
        initializer=SourceGraph([], [], reader.initializers) if reader.initializers else None,
        around=around_dequantized if options.dequantize else around_quantized,
        metadata=read_metadata(storage, index, whole.inputs, graph.outputs),
        files=storage.files,
    )


def entry_subgraph(model: Table, signature: str | None) -> int:
    subgraphs: dict[str, int] = {entry.signature_key: entry.subgraph_index for entry in model.signature_defs}
    if not subgraphs and signature is None:
        return 0
    return subgraphs[
        choose(list(subgraphs), signature or chosen_signature(subgraphs), "signature", "--signature")
    ]


def _signature_names(model: Table, index: int) -> tuple[list[str], list[str]]:
    """The keys of a subgraph's inputs and outputs, in its own order."""
    signature = next((entry for entry in model.signature_defs if entry.subgraph_index == index), None)
    if signature is None:
        raise UsageError("--signature-names needs a signature, and the model has none")

    def keys(maps: Iterable[Table], tensors: Iterable[int]) -> list[str]:
        unused = [(entry.tensor_index, entry.name) for entry in maps]
        names = []
        for tensor in tensors:  # one may be several outputs
            if (pair := next((pair for pair in unused if pair[0] == tensor), None)) is None:
                raise InvalidModelError("the signature does not name all the model's inputs and outputs")
            unused.remove(pair)
            names.append(pair[1])
        return names

    subgraph = model.subgraphs[index]
    inputs, outputs = keys(signature.inputs, subgraph.inputs), keys(signature.outputs, subgraph.outputs)
    if shared := set(inputs) & set(outputs):
        raise UsageError(f"the signature has {min(shared)!r} as an input and as an output, which ONNX cannot")
    return inputs, outputs


def _operator_name(code: Table) -> str:
    # Old files have only the one-byte field, and new ones put 127 there for any larger code.
    name = TFLITE.member("BuiltinOperator", max(code.builtin_code, code.deprecated_builtin_code))
    if code.custom_code == "edgetpu-custom-op":
        raise UnsupportedError(
            "the model is compiled for the Edge TPU; convert the file that it was compiled from"
        )
    if code.custom_code == "ethos-u":
        raise UnsupportedError(
            "the model is compiled for an Ethos-U by Vela; convert the file that Vela was given"
        )
    return str(code.custom_code) if name == "CUSTOM" else name


class _Reader:
    def __init__(self, storage: Storage, dequantize: bool):
        self.variables: dict[str, Any] = {}
        self.initializers: list[SourceNode] = []
        self._storage = storage
        self._dequantize = dequantize
        self._subgraphs = storage.model.subgraphs
        self._operators = [_operator_name(code) for code in storage.model.operator_codes]
        self._graphs: dict[int, SourceGraph] = {}
        self._callers: list[int] = []

    def graph(self, index: int) -> SourceGraph:
        if index in self._callers or len(self._callers) > DEEPEST_NESTING:
            raise InvalidModelError(f"subgraph {index} calls itself, or is nested too deeply")
        if index not in self._graphs:
            self._callers.append(index)
            self._graphs[index] = self._read_graph(pick(self._subgraphs, index, "subgraph"))
            self._callers.pop()
        return self._graphs[index]

    def _read_graph(self, subgraph: Table) -> SourceGraph:
        tensors = read_tensors(subgraph, self._storage)
        nodes = [node for operator in subgraph.operators if (node := self._node(operator, tensors))]
        self.initializers += [node for node in nodes if node.op == "CALL_ONCE"]
        nodes = [node for node in nodes if node.op != "CALL_ONCE"]
        constants = {x.name: self._value(x) for x in tensors if x.data is not None and not x.is_variable}
        written = {name for node in nodes for name in node.outputs}
        reads, writes = [], []
        for tensor in (x for x in tensors if x.is_variable):
            resource = {"resource": self._declare(tensor)}
            reads.append(SourceNode("READ_VARIABLE", tensor.name, [], [tensor.name], resource))
            if tensor.name in written:
                write = SourceNode("ASSIGN_VARIABLE", tensor.name, [None, tensor.name], [], resource)
                writes.append(replace(write, has_effect=True))
        return SourceGraph(
            [tensors[index].name for index in subgraph.inputs],
            [tensors[index].name for index in subgraph.outputs],
            [*reads, *nodes, *writes],
            constants,
            {x.name: self._type(x) for x in tensors},
        )

    def _declare(self, variable: StoredTensor) -> Resource:
        name = variable.name
        while name in self.variables:  # another subgraph has one of that name
            name += "_"
        self.variables[name] = self._value(variable)
        return Resource(name)

    def _type(self, tensor: StoredTensor) -> TensorType:
        return (
            replace(tensor.type, dtype=FLOAT32) if self._dequantize and tensor.quantization else tensor.type
        )

    def _value(self, tensor: StoredTensor) -> Any:
        assert tensor.data is not None
        if tensor.type.dtype.kind == "c":
            return Complex.of(load(tensor.data))
        if self._dequantize and tensor.quantization:
            return tensor.as_floats()
        return tensor.data

    def _node(self, operator: Table, tensors: list[StoredTensor]) -> SourceNode | None:
        op = pick(self._operators, operator.opcode_index, "operator code")
        operands, results = (
            [None if index == -1 else pick(tensors, index, "tensor") for index in indices.tolist()]
            for indices in (operator.inputs, operator.outputs)
        )
        if op == "DEQUANTIZE" and take_as_initial_state(operands, results):
            return None
        name, attrs = results[0].name if results and results[0] else op, self._options(op, operator)
        reinterpret(op, operands, results, attrs)
        results += updated_operands(op, operands, attrs)
        facts: dict[str, Any] = {"stored_operands": operands, "stored_results": results}
        if op in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
            intermediates = [pick(tensors, index, "tensor") for index in operator.intermediates.tolist()]
            facts["encodings"] = lstm_encodings(operands, intermediates, results)
        # A recurrent operator's activation is inside its cell; any other follows the operator.
        if op in RULES.rules and op not in RECURRENT and "fused_activation_function" in attrs:
            facts["activation"] = attrs.pop("fused_activation_function")
        inputs, outputs = ([None if x is None else x.name for x in side] for side in (operands, results))
        node = SourceNode(op, name, inputs, outputs, attrs, facts=facts, has_effect=op in _WITH_EFFECT)
        if op.startswith("Flex"):
            from onnxport.formats.tflite.flex import as_flex_node

            return as_flex_node(node, self._storage.custom_options(operator))
        return node

    def _options(self, op: str, operator: Table) -> dict[str, Any]:
        if op.startswith("Flex"):
            return {}
        try:
            if op in TFLITE.enums["BuiltinOperator"]:
                return builtin_options(operator, self.graph)
            return custom_options(op, self._storage.custom_options(operator))
        except ConversionError:
            if op in RULES.rules:
                raise
            # Only a user's rule can know what they mean.
            return {"options": self._storage.custom_options(operator)}
