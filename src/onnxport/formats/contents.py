"""A source model's parameters, and how it is quantized. A format subclasses this where its files differ."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, INT64, STRING, Array, DType, dtype_name
from onnxport.graph.weights import Weight
from onnxport.translation.source import SourceModel, names_in

_QUANTIZING = re.compile(r"(?i)quant(?!ile)|qlinear|(conv|matmul)integer|nbits")


class Stored(NamedTuple):
    """A constant or a variable."""

    name: str
    dtype: DType
    size: int


class Encoding(NamedTuple):
    """How a quantized tensor's integers stand for real numbers."""

    scale: float
    zero_point: int
    dtype: DType

    def decode(self, x: Array) -> Array:
        return np.asarray((x.astype(FLOAT32) - self.zero_point) * self.scale, FLOAT32)

    def covers(self, x: Array) -> bool:
        return bool((np.abs(self.decode(self.encode(x)) - x) <= 2 * self.scale).all())

    def encode(self, x: Array) -> Array:
        limits = np.iinfo(self.dtype)
        return np.asarray(
            np.clip(np.rint(x / self.scale) + self.zero_point, limits.min, limits.max), self.dtype
        )


class Contents:
    markers: frozenset[str] = frozenset()  # operators that the reader adds, and that users never see
    has_quantized_kernels = False

    def __init__(self, model: SourceModel):
        self.model = model

    def parameters(self) -> dict[str, int]:
        """The elements of the weights that the outputs need, by type."""
        counts = Counter[str]()
        for weight in filter(self.is_parameter, dict.fromkeys(self.stored())):
            counts[dtype_name(weight.dtype)] += weight.size
        return dict(counts.most_common())

    def is_parameter(self, weight: Stored) -> bool:
        """Indices and text are none."""
        return weight.dtype not in (BOOL, INT32, INT64, STRING)

    def stored(self) -> Iterator[Stored]:
        nodes = list(self.model.graph.walk())
        read = {name for node in nodes for name in names_in([*node.inputs, *node.keywords.values()])}
        for graph in dict.fromkeys([self.model.graph, *(x for node in nodes for x in node.subgraphs)]):
            for name in filter(read.__contains__, graph.constants):
                yield from as_stored(name, graph.constants[name])

    def quantization(self) -> str:
        """In words. Most formats have operators for it."""
        operators = Counter(node.op for node in self.model.graph.walk() if _QUANTIZING.search(node.op))
        return ", ".join(f"{count} {op}" for op, count in operators.most_common())

    def encodings(self) -> Mapping[str, Encoding]:
        """Of the tensors that the file marks as quantized with one scale."""
        return {}

    def decoded(self) -> Mapping[str, Encoding]:
        """The float tensors that are only such integers, decoded."""
        return {}


def as_stored(name: str, value: object) -> list[Stored]:
    """Nothing for a scalar, or for what is no tensor."""
    if isinstance(value, np.ndarray | Weight) and value.shape:
        return [Stored(name, value.dtype, value.size)]
    return []
