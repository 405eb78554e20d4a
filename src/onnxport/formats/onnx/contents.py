"""ONNX keeps some weights in nodes, and runtimes fuse its quantization into integer kernels."""

from collections.abc import Iterator

from onnxport.formats.contents import Contents, Stored, as_stored
from onnxport.translation.source import SourceModel


class OnnxContents(Contents):
    def __init__(self, model: SourceModel):
        super().__init__(model)
        self.has_quantized_kernels = any("Quantize" in node.op for node in model.graph.walk())

    def stored(self) -> Iterator[Stored]:
        yield from super().stored()
        for node in self.model.graph.walk():
            if node.op == "Constant" and (value := node.attrs.get("value")) is not None:
                yield from as_stored(node.name, value() if callable(value) else value.data)
