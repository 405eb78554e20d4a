"""An ONNX source's framework is the host runtime, which rewrites the graph only as `optimised`."""

from collections.abc import Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.onnx.contents import OnnxContents
from onnxport.graph.protos import type_proto
from onnxport.oracles import Oracle, Subject, Values
from onnxport.oracles.sessions import FileSession, between, read_proto
from onnxport.runtimes import HOST


class OnnxOracle(Oracle):
    def __init__(self, subject: Subject):
        self.framework = HOST.title
        self.kernel_sets = ["optimised"] if OnnxContents(subject.stored).has_quantized_kernels else []
        self._path = subject.path
        self._inputs = {tensor: type_proto(type) for tensor, type in subject.inputs.items()}

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        proto = read_proto(self._path)
        between(proto, self._inputs, tensors)
        try:
            session = FileSession(self._path, HOST if variant == "optimised" else HOST.literal, proto)
        except UnsupportedError as error:
            raise UnsupportedError(f"the source cannot be run: {error}") from error
        return list(session.run(calls))
