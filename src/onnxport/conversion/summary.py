"""What a conversion made, in short."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, ValueInfoProto

from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import dtype_name
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A dynamic dim is given by its name."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Summary:
    format: str
    opset: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    nodes: int
    size: int  # in bytes, external data included
    seconds: float
    sources: tuple[str, ...]  # every file that was read


def summarize(format: str, sources: Sequence[str], model: ModelProto, size: int, seconds: float) -> Summary:
    inputs, outputs = (tuple(map(_describe, values)) for values in (model.graph.input, model.graph.output))
    return Summary(
        format,
        model.opset_import[0].version,
        inputs,
        outputs,
        _count_nodes(model.graph),
        size,
        seconds,
        tuple(sources),
    )


def _describe(value: ValueInfoProto) -> TensorInfo:
    type = type_from_proto(value.type)
    if not isinstance(type, TensorType) or type.dims is None:
        return TensorInfo(value.name, str(type), ())
    shape = tuple(repr(dim) if isinstance(dim, Symbol) else dim for dim in type.dims)
    return TensorInfo(value.name, dtype_name(type.dtype), shape)


def _count_nodes(graph: GraphProto) -> int:
    branching = (node for node in graph.node if node.op_type in ("If", "Loop"))
    return len(graph.node) + sum(_count_nodes(a.g) for node in branching for a in node.attribute)
