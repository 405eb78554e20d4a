"""LiteRT as the judge of a conversion."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from onnxport.base.errors import ConversionError, UnsupportedError
from onnxport.formats.tflite.contents import TFLiteContents
from onnxport.formats.tflite.reader import entry_subgraph
from onnxport.formats.tflite.storage import Storage
from onnxport.formats.tflite.tensors import read_tensors
from onnxport.graph.dtypes import INT8
from onnxport.oracles import UNVERIFIED, RunError, Subject, Values
from onnxport.oracles.process import ProcessOracle
from onnxport.translation.source import SourceNode

_LACKING = {
    r"Select TensorFlow op": "LiteRT has no Flex operators; name a Python with TensorFlow 2.13 with --python",
    r"unresolved custom op: (\S+)\.": r"LiteRT has no kernel for \1; --delegate takes a library with one",
}


class LiteRT(ProcessOracle):
    framework, packages = "LiteRT", "ai-edge-litert"
    runner = Path(__file__).with_name("runner.py")

    def __init__(self, subject: Subject):
        self._storage = Storage(subject.path, subject.options.member)
        self._subgraph = entry_subgraph(self._storage.model, subject.options.signature)
        tensors = read_tensors(self._storage.model.subgraphs[self._subgraph], self._storage)
        self._indices = {tensor.name: index for index, tensor in enumerate(tensors)}
        self._is_micro = any(map(_needs_micro, subject.stored.graph.walk()))
        self._has_text_operators = any(map(_is_of_tensorflow_text, subject.stored.graph.walk()))
        if self._has_text_operators:
            self.packages += " tensorflow-text"
        if self._is_micro:
            self.framework, self.packages = "TFLite Micro", "ai-edge-litert tflite-micro"
        elif TFLiteContents(subject.stored).has_quantized_kernels:
            self.kernel_sets = ["optimised", "reference"]
            self.idealised = ["ideal", "unrounded"] if subject.options.dequantize else ["ideal"]
        super().__init__(subject)

    def describe(self, subject: Subject) -> dict[str, object]:
        path, signatures = subject.path, self._storage.model.signature_defs
        if len(self._storage.data) != path.stat().st_size:
            path = subject.scratch / "member.tflite"
            path.write_bytes(self._storage.data)
        keys = (entry.signature_key for entry in signatures if entry.subgraph_index == self._subgraph)
        signature = next(keys, None)
        return {
            "path": str(path),
            "subgraph": self._subgraph,
            "signature": signature,
            "is_micro": self._is_micro,
            "has_text_operators": self._has_text_operators,
            "delegate": subject.delegate and str(subject.delegate.absolute()),
        }

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        try:
            return super().run(calls, tensors, variant)
        except RunError as error:
            # A missing kernel shows only in a call, but no other inputs would help.
            for symptom, reason in _LACKING.items():
                if found := re.search(symptom, str(error)):
                    raise UnsupportedError(UNVERIFIED + found.expand(reason)) from error
            raise

    def key(self, tensor: str) -> str | int:
        return self._indices[tensor]

    def trace(
        self, calls: Sequence[Values], tensors: Sequence[str], constants: Collection[str]
    ) -> list[Values]:
        # Each float kernel is within a step of the right answer, which integer ones need not be.
        with suppress(ConversionError):
            return self.run(calls, tensors, "ideal" if self.idealised else "optimised")
        # XNNPACK, the last resort, keeps the constants that it computes to itself.
        return self.run(calls, [name for name in tensors if name not in constants])


def _is_of_tensorflow_text(node: SourceNode) -> bool:
    return node.op.startswith("TFText>") or node.op in ("RaggedTensorToTensor", "TFSentencepieceTokenizeOp")


def _needs_micro(node: SourceNode) -> bool:
    """LiteRT lacks the signal library, and writes past the end of an SVDF's state that has only 8 bits."""
    if node.op == "SVDF":
        return bool(node.facts["stored_operands"][-1].type.dtype == INT8)
    return node.op.startswith("Signal")
