"""TensorFlow: SavedModels, frozen graphs, checkpoints and TensorFlow.js graph models."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow import files
from onnxport.formats.tensorflow.model import source_model
from onnxport.formats.tensorflow.nodes import read_node
from onnxport.formats.tensorflow.rules import RULES, around
from onnxport.formats.tensorflow.sources import source_node
from onnxport.graph.mapping import map_file
from onnxport.translation.source import ReadOptions, SourceGraph, SourceModel
from onnxport.translation.translate import run_graph

__all__ = ["RULES", "read", "run_node"]


def read(path: Path, options: ReadOptions) -> SourceModel:
    data = map_file(path)
    try:
        if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', data):
            from onnxport.formats.tensorflow import tfjs

            return source_model(tfjs.read_stored(path, options), options)
        return source_model(files.read_stored(path, data, options), options)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Any attribute can hold any kind of value, so a damaged one shows only where it is used.
        raise InvalidModelError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def run_node(definition: bytes | Mapping[str, Any], operands: Sequence[Any]) -> list[Any]:
    """The results of one NodeDef that another format holds, serialized or as JSON."""
    if isinstance(definition, Mapping):
        from onnxport.formats.tensorflow import tfjs

        node = read_node(tfjs.serialized("Node", definition))
    else:
        node = read_node(memoryview(bytes(definition)))
    if node.op not in RULES.rules:
        raise UnsupportedError(f"the TensorFlow operator {node.op} is not supported")
    names = [f"operand {position}" for position in range(len(operands))]
    source = source_node(replace(node, inputs=names), [True] * len(node.outputs))
    # A result that only training reads may be left as None.
    graph = SourceGraph(names, node.outputs, [source], dict.fromkeys(node.outputs))
    return run_graph(SourceModel("tensorflow", node.op, graph, around=around(None)), RULES, operands)
