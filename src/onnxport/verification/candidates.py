"""The ONNX file that is being verified, in its runtime."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from onnxport.base.errors import ConversionError
from onnxport.oracles import Values
from onnxport.oracles.sessions import FileSession, read_proto
from onnxport.runtimes.runtime import Runtime
from onnxport.verification.witnesses import Witnesses, as_source, exposed, find_witnesses, sample
from onnxport.writer.names import label_of


class Candidate:
    """Its outputs come from the file as it is. Showing inner values would keep a runtime from fusing."""

    def __init__(self, path: Path, runtime: Runtime, tensors: Collection[str]):
        self.session = FileSession(path, runtime)
        proto = read_proto(path)
        self.witnesses: Witnesses = find_witnesses(proto, tensors)
        inner = sorted(self.witnesses.values.difference(self.session.output_names))
        self.tensors = {name: label_of(name).name for name in inner}  # the source's, by name in the file
        self._showing: FileSession | None = None
        if inner:
            with suppress(ConversionError):
                self._showing = FileSession(path, runtime, exposed(proto, inner))

    def outputs(self, calls: Sequence[Values]) -> list[Values]:
        return list(self.session.run(calls))

    def inner(self, calls: Sequence[Values]) -> list[Values]:
        """A sample of each witness, by the source's name for it."""
        if self._showing is not None:
            with suppress(ConversionError):
                return [
                    {tensor: sample(as_source(name, values[name])) for name, tensor in self.tensors.items()}
                    for values in self._showing.run(calls)
                ]
        return [{} for _ in calls]
