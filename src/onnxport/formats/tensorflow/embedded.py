"""One TensorFlow node inside a model of another format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.nodes import read_node
from onnxport.formats.tensorflow.rules import RULES, around
from onnxport.formats.tensorflow.sources import source_node
from onnxport.translation.source import SourceGraph, SourceModel
from onnxport.translation.translate import run_graph


def run_node(definition: bytes | Mapping[str, Any], operands: Sequence[Any]) -> list[Any]:
    """The results of one NodeDef that another format holds, serialized or as JSON."""
    names = [f"operand {position}" for position in range(len(operands))]
    if isinstance(definition, Mapping):
        from onnxport.formats.tensorflow import tfjs

        node = read_node(memoryview(tfjs.parsed("Node", {**definition, "input": names}).SerializeToString()))
    else:
        node = read_node(memoryview(bytes(definition)))
    if node.op not in RULES.rules:
        raise UnsupportedError(f"the TensorFlow operator {node.op} is not supported")
    source = source_node(replace(node, inputs=names), [True] * len(node.outputs))
    # A result that only training reads may be left as None.
    graph = SourceGraph(names, node.outputs, [source], dict.fromkeys(node.outputs))
    return run_graph(SourceModel("tensorflow", node.op, graph, around=around(None)), RULES, operands)
