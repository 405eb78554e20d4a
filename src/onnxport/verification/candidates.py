"""The ONNX file that is being verified, in its runtime."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from onnxport.base.errors import ConversionError
from onnxport.graph.dtypes import Array
from onnxport.graph.protos import type_proto
from onnxport.graph.types import tensor_type
from onnxport.oracles import RunError, Values
from onnxport.oracles.sessions import FileSession, between, read_proto
from onnxport.runtimes.runtime import Runtime
from onnxport.verification.records import Record
from onnxport.verification.widening import widen, widened
from onnxport.verification.witnesses import Witnesses, as_source, exposed, find_witnesses, sample
from onnxport.writer.names import label_of


class Attempt(NamedTuple):
    """What a file makes of a record's inputs."""

    witnesses: Witnesses
    tensors: Mapping[str, str]  # the source's name for each inner witness
    outputs: Sequence[Values] = ()
    inner: Sequence[Values] = ()
    failure: str | None = None
    wide: Sequence[Values] = ()  # as a record's


class Candidate:
    """Its outputs come from the file as it is. Showing inner values would keep a runtime from fusing.

    `draws` are random values, which are then fed to it like inputs.
    """

    def __init__(self, path: Path, runtime: Runtime, tensors: Collection[str], draws: Values | None = None):
        self._path, self._runtime, self._comparable = path, runtime, tensors
        proto = read_proto(path)
        self._fed = _feed(proto, draws or {})
        self.session = FileSession(path, runtime, proto if self._fed else None, parsed=proto)
        self.witnesses = find_witnesses(proto, tensors)
        inner = sorted(self.witnesses.values.difference(self.session.output_names))
        self.tensors = {name: label_of(name).name for name in inner}  # the source's, by name in the file
        self._showing: FileSession | None = None
        if inner:
            with suppress(ConversionError):
                self._showing = FileSession(path, runtime, exposed(proto, inner))

    def attempt(self, record: Record) -> Attempt:
        if not record.draws.names:
            attempt = self._attempt(record.inputs)
            return attempt._replace(wide=self._wide(record.inputs)) if record.wide.names else attempt
        steered = Candidate(self._path, self._runtime, self._comparable, record.draws.calls[0])
        pairs = zip(record.inputs, record.draws.calls, strict=True)
        return steered._attempt([{**call, **{x: draws[x] for x in steered._fed}} for call, draws in pairs])

    def _attempt(self, calls: Sequence[Values]) -> Attempt:
        try:
            outputs = list(self.session.run(calls))
        except RunError as error:
            return Attempt(self.witnesses, self.tensors, failure=f"the ONNX model fails to run: {error}")
        return Attempt(self.witnesses, self.tensors, outputs, self._shown(calls) or [{} for _ in calls])

    def _wide(self, calls: Sequence[Values]) -> list[Values]:
        """A sample of each witness and output, with float32 in the place of float16."""
        proto, outputs = exposed(read_proto(self._path), list(self.tensors)), self.session.output_names
        widen(proto.graph)
        with suppress(ConversionError):
            results = FileSession(self._path, self._runtime, proto).run(list(map(widened, calls)))
            return [self._samples(values) | {y: sample(values[y]) for y in outputs} for values in results]
        return []

    def glance(self, calls: Sequence[Values]) -> Sequence[Values]:
        """The outputs and the witnesses, from one run."""
        return self._shown(calls, self.session.output_names) or list(self.session.run(calls))

    def _shown(self, calls: Sequence[Values], outputs: Sequence[str] = ()) -> list[Values] | None:
        """A sample of each witness, by the source's name for it."""
        if self._showing is not None:
            with suppress(ConversionError):
                return [
                    self._samples(values) | {name: values[name] for name in outputs}
                    for values in self._showing.run(calls)
                ]
        return None

    def _samples(self, values: Values) -> dict[str, Array]:
        return {tensor: sample(as_source(name, values[name])) for name, tensor in self.tensors.items()}


def _feed(proto: ModelProto, examples: Values) -> list[str]:
    """Make inputs of those values that the file computes under these names. An output proves nothing so."""
    outputs = [value.name for value in proto.graph.output]
    inner = {name for node in proto.graph.node for name in node.output}.difference(outputs)
    types = {
        name: type_proto(tensor_type(x.dtype, [None] * x.ndim))
        for name, x in examples.items()
        if name in inner and proto.producer_name == "onnxport"
    }
    if types:
        between(proto, {value.name: value.type for value in proto.graph.input} | types, outputs)
    return list(types)
