"""Which values of an ONNX file would show a fault in each of its weights and outputs.

A saturated output hides whatever went wrong before it. But a file that onnxport wrote names its values after
the source's tensors, so the first named value after a weight can be compared with the framework's.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from onnxport.graph.dtypes import INT8, UINT8, Array
from onnxport.graph.families import RANDOM, RESHAPING
from onnxport.oracles.sessions import values_read
from onnxport.writer.names import label_of

OF_THE_SHAPE = frozenset({"Shape", "Size", "RandomNormalLike", "RandomUniformLike"})
_FEWEST_ELEMENTS = 4  # smaller constants are settings, such as bounds and sizes
_INDICES = (TensorProto.INT64, TensorProto.BOOL)
_SAMPLE_SIZE = 2048
_SAMPLE_STRIDE = 1_000_003  # a prime, so that the sample meets every channel
# After one of these, a rounding error may rightly move whole rows.
_SELECTING = RANDOM | set("ArgMax ArgMin Compress NonMaxSuppression NonZero TopK Unique".split())
# These have no weights, and hide their operand only by saturating.
_SQUASHING = RESHAPING | set(
    "ArgMax ArgMin Cast DequantizeLinear Identity QuantizeLinear Sigmoid Softmax Tanh Transpose".split()
)


class Witnesses(NamedTuple):
    """By name in the file. A fault in the key shows if one of its values varies, and matches."""

    of_weights: dict[str, frozenset[str]]
    of_outputs: dict[str, frozenset[str]]
    after_a_choice: frozenset[str]  # these may differ with no fault, where two scores nearly tie

    @property
    def values(self) -> set[str]:
        return set().union(*self.of_weights.values(), *self.of_outputs.values())


def find_witnesses(model: ModelProto, tensors: Collection[str]) -> Witnesses:
    """`tensors` are those of the source that can be compared."""
    graph = model.graph
    outputs = [value.name for value in graph.output]
    varying, selected = _reach(graph)
    # In another tool's file, a name need not mean the source's tensor in the source's layout.
    named = varying if model.producer_name == "onnxport" else set()
    shown = {name for name in named if label_of(name).name in tensors}.union(outputs)
    first = _first_shown(graph, shown)
    makers = {name: node for node in graph.node for name in node.output}
    weights = {x.name: first[x.name] for x in graph.initializer if _is_weight(x) and first[x.name] & varying}
    behind = {name: frozenset(shown.intersection(_squashed_into(name, makers))) for name in outputs}
    return Witnesses(weights, behind, frozenset(selected & shown))


def _is_weight(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) >= _FEWEST_ELEMENTS and tensor.data_type not in _INDICES


def _data_read(node: NodeProto) -> set[str]:
    return set() if node.op_type in OF_THE_SHAPE else set(values_read(node))


def _reach(graph: GraphProto) -> tuple[set[str], set[str]]:
    """The values that depend on the inputs' elements, and those that depend on a choice made by them."""
    varying, selected = {value.name for value in graph.input}, set[str]()
    for node in graph.node:
        read = _data_read(node)
        if node.op_type in RANDOM or not varying.isdisjoint(read):
            varying.update(node.output)
            is_choice = node.op_type in _SELECTING or _chooses_inside(node)
            selected.update(node.output if is_choice or not selected.isdisjoint(read) else ())
    return varying, selected


def _chooses_inside(node: NodeProto) -> bool:
    inner = [x for attribute in node.attribute for x in attribute.g.node]
    return any(x.op_type in _SELECTING or _chooses_inside(x) for x in inner)


def _first_shown(graph: GraphProto, shown: Collection[str]) -> dict[str, frozenset[str]]:
    """For each value, the shown ones that it reaches without passing another."""
    first = defaultdict[str, frozenset[str]](frozenset)
    for node in reversed(graph.node):
        reached = frozenset[str]().union(*({name} if name in shown else first[name] for name in node.output))
        for name in _data_read(node):
            first[name] |= reached
    return first


def _squashed_into(name: str, makers: dict[str, NodeProto]) -> Iterator[str]:
    yield name
    while name in makers and makers[name].op_type in _SQUASHING:
        name = makers[name].input[0]
        yield name


def as_source(name: str, value: Array) -> Array:
    """A named value of a file that onnxport wrote, in the source's layout and type."""
    label = label_of(name)
    value = (value ^ UINT8.type(128)).view(INT8) if label.is_unsigned and value.dtype == UINT8 else value
    return value.transpose(label.perm) if label.perm and len(label.perm) == value.ndim else value


def sample(value: Array) -> Array:
    """Elements from all over a tensor, few enough to keep in a record."""
    if value.size <= _SAMPLE_SIZE:
        return value.flatten()
    return np.asarray(value.flat[np.arange(_SAMPLE_SIZE) * _SAMPLE_STRIDE % value.size])


def exposed(model: ModelProto, names: Sequence[str]) -> ModelProto:
    """The model, with these values as further outputs."""
    for name in names:
        model.graph.output.add(name=name)
    return model
