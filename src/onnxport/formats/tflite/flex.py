"""Flex operators: TensorFlow nodes inside a flatbuffer, which TensorFlow's rules convert."""

from dataclasses import replace
from functools import partial

from flatbuffers import flexbuffers

from onnxport.formats.tensorflow.embedded import run_node
from onnxport.formats.tensorflow.nodes import read_node
from onnxport.formats.tensorflow.rules import RULES
from onnxport.formats.tflite.options import decoding
from onnxport.translation.source import SourceNode


def as_flex_node(node: SourceNode, options: bytes) -> SourceNode:
    """One that TensorFlow has no rule for keeps its name, by which it is listed as unsupported."""
    if node.op.removeprefix("Flex") not in RULES.rules:
        return node
    definition = _node_definition(node.op, options)
    facts = {**node.facts, "run": partial(run_node, definition)}
    return replace(node, op="Flex", facts=facts, has_effect=read_node(memoryview(definition)).has_effect)


def _node_definition(op: str, options: bytes) -> bytes:
    """The options are a flexbuffer of two strings: the operator's name and a NodeDef, which is not text."""
    with decoding(op):
        return bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)
