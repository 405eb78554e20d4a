"""TFLite marks its tensors as quantized, where other formats have operators for it."""

from collections import Counter
from collections.abc import Mapping

from onnxport.formats.contents import Contents, Encoding, Stored
from onnxport.formats.tflite.tensors import StoredTensor
from onnxport.graph.dtypes import dtype_name
from onnxport.translation.source import SourceModel, SourceNode


class TFLiteContents(Contents):
    def __init__(self, model: SourceModel):
        super().__init__(model)
        self._quantized = list(dict.fromkeys(x for node in model.graph.walk() for x in _quantized_at(node)))
        self._names = {tensor.name for tensor in self._quantized}
        self.has_quantized_kernels = bool(self._quantized)

    def is_parameter(self, weight: Stored) -> bool:
        return weight.name in self._names or super().is_parameter(weight)

    def quantization(self) -> str:
        if kinds := Counter(map(_kind, self._quantized)):
            return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        return "float16 weights" if super().quantization() and "float16" in self.parameters() else ""

    def encodings(self) -> Mapping[str, Encoding]:
        return {
            tensor.name: Encoding(float(q.scale), int(q.zero_point), tensor.type.dtype)
            for node in self.model.graph.nodes
            for tensor in _quantized_at(node)
            if (q := tensor.quantization) and not q.scale.ndim
        }

    def decoded(self) -> Mapping[str, Encoding]:
        encodings = self.encodings()
        pairs = ((x.inputs[0], x.outputs[0]) for x in self.model.graph.nodes if x.op == "DEQUANTIZE")
        return {str(result): encodings[str(x)] for x, result in pairs if x in encodings}


def _quantized_at(node: SourceNode) -> list[StoredTensor]:
    tensors = [*node.facts.get("stored_operands", ()), *node.facts.get("stored_results", ())]
    return [tensor for tensor in tensors if tensor and tensor.quantization]


def _kind(tensor: StoredTensor) -> str:
    scheme = tensor.quantization
    assert scheme is not None
    role = "activations" if tensor.data is None or tensor.is_variable else "weights"
    grain = "blockwise" if scheme.block_size else "per tensor" if scheme.axis is None else "per axis"
    return f"{dtype_name(tensor.type.dtype)} {role} {grain}"
