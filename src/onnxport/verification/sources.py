"""What verification must know of a source model, whatever its format."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from onnxport.base.errors import UsageError
from onnxport.conversion.reading import Reading
from onnxport.formats.contents import Contents, Encoding
from onnxport.graph.dtypes import FLOAT16, Array, is_float
from onnxport.graph.families import RANDOM
from onnxport.oracles import Oracle, Subject
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model
from onnxport.translation.source import SourceModel, names_in
from onnxport.translation.state import NEXT
from onnxport.verification.options import CheckOptions
from onnxport.verification.witnesses import OF_THE_SHAPE


@dataclass(frozen=True)
class Source:
    reading: Reading
    model: Model  # straight from the rules, before any edit or pass

    @property
    def stored(self) -> SourceModel:
        return self.reading.stored

    def oracle(self, options: CheckOptions, scratch: Path) -> Oracle:
        if options.delegate and "delegate" not in self.reading.format.options:
            raise UsageError(f"--delegate does not apply to {self.reading.format.title} models")
        types = {tensor: x.type for tensor, x in self.inputs.items()}
        subject = Subject(
            self.stored,
            self.reading.options,
            types,
            bool(self.variables),
            options.python,
            scratch,
            options.delegate,
        )
        return self.reading.format.oracle(subject)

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
    def outputs(self) -> dict[str, Tensor]:
        return dict(zip(self.stored.graph.outputs, self.model.graph.outputs, strict=False))

    @cached_property
    def inner(self) -> dict[str, Tensor]:
        """The tensors of the main graph whose names stand for one value only, as the rules gave them."""
        graph = self.stored.graph
        writes = Counter(name for node in {*graph.nodes, *graph.walk()} for name in names_in(node.outputs))
        own = {name for node in graph.live_nodes for name in names_in(node.outputs) if writes[name] == 1}
        own.difference_update(graph.inputs)
        values = (y for node in self.model.graph.nodes for y in node.outputs)
        return {y.label.name: y for y in values if y.label and y.label.name in own}

    @cached_property
    def varying(self) -> set[Tensor]:
        """The values that depend on more of the inputs than their shapes."""
        found = set(self.model.graph.inputs)
        for node in self.model.graph.nodes:
            if node.op not in OF_THE_SHAPE and not found.isdisjoint(node.dependencies):
                found.update(node.outputs)
        return found

    @cached_property
    def draws(self) -> list[str]:
        """The tensors that a random operator makes from nothing but sizes and constants."""
        origins = {node.origin for node in self.model.graph.nodes if node.op in RANDOM}
        return [
            tensor
            for tensor, x in self.inner.items()
            if x.node and x.node.origin in origins and x not in self.varying
        ]

    @property
    def has_float16(self) -> bool:
        return any(x.dtype == FLOAT16 and x in self.varying for x in self.inner.values())

    @cached_property
    def variables(self) -> list[str]:
        return [name for name in self.model.defaults if name + NEXT in self.model.output_names]

    @cached_property
    def contents(self) -> Contents:
        return self.reading.format.contents(self.stored)

    @cached_property
    def encodings(self) -> Mapping[str, Encoding]:
        return self.contents.encodings()

    @cached_property
    def _stepped(self) -> Mapping[str, Encoding]:
        return {**self.contents.decoded(), **self.encodings}

    def step(self, tensor: str, value: Tensor) -> float | None:
        """The gap between neighbouring values of a quantized tensor, for which the rules gave `value`."""
        if encoding := self._stepped.get(tensor):
            return encoding.scale if is_float(value.dtype) else 1.0
        if value.node is None or value.node.op not in ("QuantizeLinear", "DequantizeLinear"):
            return None
        scale = value.node[1].known
        return 1.0 if not is_float(value.dtype) else None if scale is None else float(scale.max())

    def removed_encoding(self, tensor: str) -> Encoding | None:
        """That of a tensor which --dequantize made float."""
        return self.encodings.get(tensor) if self.reading.options.dequantize else None

    def as_converted(self, tensor: str, value: Array) -> Array:
        """The framework's value of a tensor as the rules give it."""
        encoding = self.removed_encoding(tensor)
        return encoding.decode(value) if encoding else value

    def as_stored(self, tensor: str, value: Array) -> Array:
        encoding = self.removed_encoding(tensor)
        return encoding.encode(value) if encoding else value
