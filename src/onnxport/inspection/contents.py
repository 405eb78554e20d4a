"""Counts a source model's parameters, and tells how it is quantized."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnxport.graph.dtypes import BOOL, INT32, INT64, STRING, DType, dtype_name
from onnxport.graph.weights import Weight
from onnxport.tensor import Tensor
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode, names_in

_QUANTIZING = re.compile(r"(?i)quant(?!ile)|qlinear|(conv|matmul)integer|nbits")
_TENSORFLOW_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


def parameters(model: SourceModel) -> dict[str, int]:
    """The elements of the weights that the outputs need, by type. Scalars, indices and text are none."""
    counts = Counter[str]()
    quantized = {x.name for x in _quantized_tensors(model)}
    for name, (dtype, size) in dict(_weights(model)).items():
        if name in quantized or dtype not in (BOOL, INT32, INT64, STRING):
            counts[dtype_name(dtype)] += size
    return dict(counts.most_common())


def _graphs(model: SourceModel) -> list[SourceGraph]:
    return list(dict.fromkeys([model.graph, *(x for node in model.graph.walk() for x in node.subgraphs)]))


def _weights(model: SourceModel) -> Iterator[tuple[str, tuple[DType, int]]]:
    nodes = list(model.graph.walk())
    read = {name for node in nodes for name in names_in([*node.inputs, *node.keywords.values()])}
    values = [(name, x) for graph in _graphs(model) for name, x in graph.constants.items() if name in read]
    for node in nodes:
        known = {**node.facts, **node.attrs}
        if node.op in _TENSORFLOW_VARIABLES and known.get("shape") is not None:
            yield known["resource"], (known["dtype"], max(math.prod(known["shape"]), 0))
        elif node.op in ("Const", "Constant") and "value" in known:
            value = known["value"]
            values.append((node.name, value.data if isinstance(value, Tensor) else value()))
    yield from (
        (name, (x.dtype, x.size)) for name, x in values if isinstance(x, np.ndarray | Weight) and x.shape
    )


def _quantized_tensors(model: SourceModel) -> list[Any]:
    def stored(node: SourceNode) -> list[Any]:
        return [*node.facts.get("stored_operands", ()), *node.facts.get("stored_results", ())]

    return list(dict.fromkeys(x for node in model.graph.walk() for x in stored(node) if x and x.quantization))


def quantization(model: SourceModel) -> str:
    """TFLite marks its tensors as quantized. The other formats have operators for it."""
    if tensors := _quantized_tensors(model):
        kinds = Counter(map(_kind, tensors))
        return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    operators = Counter(node.op for node in model.graph.walk() if _QUANTIZING.search(node.op))
    if model.format == "tflite":
        return "float16 weights" if operators and "float16" in parameters(model) else ""
    return ", ".join(f"{count} {op}" for op, count in operators.most_common())


def _kind(tensor: Any) -> str:
    scheme = tensor.quantization
    role = "activations" if tensor.data is None or tensor.is_variable else "weights"
    grain = "blockwise" if scheme.block_size else "per tensor" if scheme.axis is None else "per axis"
    return f"{dtype_name(tensor.type.dtype)} {role} {grain}"
