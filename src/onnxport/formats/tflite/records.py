"""A model that parses `tf.Example` records, which ONNX cannot. It takes their features instead."""

from collections.abc import Mapping
from dataclasses import replace

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError
from onnxport.graph.weights import load
from onnxport.translation.source import SourceGraph, SourceNode, names_in

_PARSERS = ("ParseExample", "ParseExampleV2")


def with_features(graph: SourceGraph) -> tuple[SourceGraph, Mapping[str, str]]:
    """The graph without its parsers, and the key of each new input. A sparse feature is three inputs."""
    parsers = [
        x for x in graph.nodes if x.op.removeprefix("Flex") in _PARSERS and x.inputs[0] in graph.inputs
    ]
    if not parsers:
        return graph, {}
    nodes = [node for node in graph.nodes if node not in parsers]
    read = {*graph.outputs, *(name for node in nodes for name in names_in(node.inputs))}
    keys = {
        tensor: key for node in parsers for tensor, key in _features(node, graph).items() if tensor in read
    }
    unused = {node.inputs[0] for node in parsers} - read
    notify(
        f"ONNX cannot parse tf.Example records, so the model takes their features: {', '.join(keys.values())}"
    )
    inputs = [*(name for name in graph.inputs if name not in unused), *keys]
    return replace(graph, inputs=inputs, nodes=nodes), keys


def _features(node: SourceNode, graph: SourceGraph) -> dict[str, str]:
    operands, results = list(names_in(node.inputs))[2:], list(names_in(node.outputs))

    def keys(tensors: list[str]) -> list[str]:
        constants = (graph.constants[name] for name in tensors if name in graph.constants)
        return [str(key) for data in constants for key in load(data).flat]

    if node.op.endswith("V2"):
        sparse, dense, ragged = (keys(operands[k : k + 1]) for k in range(3))
    else:
        # A sparse feature has one operand and three results, and a dense one two and one.
        count = (2 * len(results) - len(operands)) // 5
        sparse, dense, ragged = keys(operands[:count]), keys(operands[count:][: len(results) - 3 * count]), []
    names = [
        *(f"{key}.{part}" for part in ("indices", "values", "dense_shape") for key in sparse),
        *dense,
        *(f"{key}.{part}" for part in ("values", "row_splits") for key in ragged),
    ]
    if len(names) != len(results):
        raise InvalidModelError(f"{node.op} {node.name!r} does not have a constant key for each result")
    return dict(zip(results, names, strict=True))
