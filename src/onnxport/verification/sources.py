"""What verification must know of a source model, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onnxport.formats.format import Format
from onnxport.graph.dtypes import FLOAT32, Array, DType, is_float
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model
from onnxport.translation.options import ReadOptions
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import SourceModel
from onnxport.translation.state import NEXT

if TYPE_CHECKING:
    from onnxport.formats.tflite.tensors import StoredTensor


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


@dataclass(frozen=True)
class Source:
    format: Format
    stored: SourceModel
    rules: RuleSet
    model: Model  # straight from the rules, before any edit or pass
    options: ReadOptions

    @property
    def path(self) -> Path:
        return self.stored.files[0].absolute()

    @cached_property
    def input_names(self) -> dict[str, str]:
        """What the converted model calls each tensor that must be fed."""
        pairs = zip(self.stored.graph.inputs, self.model.input_names, strict=False)
        return {tensor: name for tensor, name in pairs if name not in self.model.defaults}

    @cached_property
    def inputs(self) -> dict[str, Tensor]:
        pairs = zip(self.stored.graph.inputs, self.model.graph.inputs, strict=False)
        return {tensor: x for tensor, x in pairs if tensor in self.input_names}

    @cached_property
    def variables(self) -> list[str]:
        return [name for name in self.model.defaults if name + NEXT in self.model.output_names]

    @cached_property
    def _tflite_tensors(self) -> list[StoredTensor]:
        if self.stored.format != "tflite":
            return []
        from onnxport.formats.tflite.reader import entry_subgraph
        from onnxport.formats.tflite.storage import Storage
        from onnxport.formats.tflite.tensors import read_tensors

        storage = Storage(self.path, self.options.member)
        return read_tensors(
            storage.model.subgraphs[entry_subgraph(storage.model, self.options.signature)], storage
        )

    @cached_property
    def indices(self) -> dict[str, int]:
        """For LiteRT, which knows a tensor by its number."""
        return {tensor.name: index for index, tensor in enumerate(self._tflite_tensors)}

    @cached_property
    def has_quantized_kernels(self) -> bool:
        if self.stored.format == "onnx":
            return any("Quantize" in node.op for node in self.stored.graph.walk())
        return any(tensor.quantization for tensor in self._tflite_tensors)

    @cached_property
    def encodings(self) -> dict[str, Encoding]:
        return {
            tensor.name: Encoding(float(q.scale), int(q.zero_point), tensor.type.dtype)
            for tensor in self._tflite_tensors
            if (q := tensor.quantization) and not q.scale.ndim
        }

    @cached_property
    def outputs(self) -> dict[str, Tensor]:
        return dict(zip(self.stored.graph.outputs, self.model.graph.outputs, strict=False))

    @cached_property
    def _dequantized(self) -> dict[str, Encoding]:
        pairs = ((x.inputs[0], x.outputs[0]) for x in self.stored.graph.nodes if x.op == "DEQUANTIZE")
        return {str(result): self.encodings[str(x)] for x, result in pairs if x in self.encodings}

    def caveat(self, framework: str) -> str | None:
        """Why the framework that ran the source may itself be what differs."""
        if self.stored.format != "paddle":
            return None
        release = next((x.facts["release"] for x in self.stored.graph.nodes if "release" in x.facts), None)
        if release is None or framework.startswith(f"Paddle {release.newest[0]}."):
            return None
        return (
            f"the conversion follows Paddle {release.newest[0]}, which wrote the file, and some operators "
            f"differ in {framework}; choose another Paddle with --python"
        )

    def step(self, tensor: str, value: Tensor) -> float | None:
        """The gap between neighbouring values of a quantized tensor, for which the rules gave `value`."""
        if encoding := self.encodings.get(tensor) or self._dequantized.get(tensor):
            return encoding.scale if is_float(value.dtype) else 1.0
        if value.node is None or value.node.op not in ("QuantizeLinear", "DequantizeLinear"):
            return None
        scale = value.node[1].known
        return 1.0 if not is_float(value.dtype) else None if scale is None else float(scale.max())

    def as_converted(self, tensor: str, value: Array) -> Array:
        """The framework's value of a tensor as the rules give it, which --dequantize makes float."""
        is_dequantized = self.options.dequantize and tensor in self.encodings
        return self.encodings[tensor].decode(value) if is_dequantized else value

    def as_stored(self, tensor: str, value: Array) -> Array:
        is_dequantized = self.options.dequantize and tensor in self.encodings
        return self.encodings[tensor].encode(value) if is_dequantized else value
