"""`convert`: from a model file to an ONNX file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

from onnxport.api.calls import ConvertCall
from onnxport.base.errors import ConversionError
from onnxport.base.options import takes
from onnxport.conversion import pipeline
from onnxport.conversion.paths import Paths
from onnxport.conversion.reading import Job, Reading, job_for, read
from onnxport.conversion.summary import Summary
from onnxport.graph.dtypes import Array
from onnxport.graph.mapping import letting_go
from onnxport.graph.weights import load
from onnxport.passes import Pass
from onnxport.tensor.nodes import Model
from onnxport.writer.messages import Skeleton
from onnxport.writer.state import save_state

if TYPE_CHECKING:
    from onnxport.quantization.report import Quantization
    from onnxport.verification.results import Verification


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    path: Path | None
    warnings: tuple[str, ...]  # the notices too
    notices: tuple[str, ...]
    summary: Summary
    _serialized: bytes = field(default=b"", repr=False)
    verification: Verification | None = None
    quantization: Quantization | None = None
    # The first values of the state, for a target that takes it as plain inputs.
    state: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The ONNX model, loaded when first asked for."""
        if self.path is None:
            return onnx.ModelProto.FromString(self._serialized)
        return onnx.load(self.path, format="protobuf")


class VerificationError(ConversionError):
    """The model was converted, but did not prove to match its source."""

    def __init__(self, conversion: Conversion):
        super().__init__(
            "the converted model was not verified:",
            *(conversion.verification.lines() if conversion.verification is not None else []),
        )
        self.conversion = conversion

    def __reduce__(self) -> tuple[type, tuple[Conversion]]:
        return VerificationError, (self.conversion,)


@takes(ConvertCall)
def convert(call: ConvertCall) -> Conversion:
    """Convert a model, given as a file, a folder, an archive or a file's bytes.

    It may also be a live Keras model, `tf.function` or Paddle layer, with its `input_signature`.
    Without `output` nothing is written, and the result holds the model. The keywords are the flags
    of `onnxport convert`. Raises `ConversionError`. `verify`, which the keywords of `onnxport.verify` imply,
    raises `VerificationError` unless every output matches the framework's; the file is written even so.
    """
    result = run(call)
    if result.verification is not None and not result.verification:
        raise VerificationError(result)
    return result


@letting_go()
def run(
    call: ConvertCall, paths: Paths | None = None, on_written: Callable[[Conversion], None] | None = None
) -> Conversion:
    """`on_written` gets the result before its verification, which may be unable to run."""
    with begun(call, paths) as (job, reading):
        model = reading.translate()
        if not call.verifies:
            reading = reading.without_graph()
        result = (_quantized if call.quantize else _exact)(job, reading, model)
        if on_written:
            on_written(result)
        return _verified(job, reading, result) if call.verifies else result


@contextmanager
def begun(call: ConvertCall, paths: Paths | None = None) -> Iterator[tuple[Job[ConvertCall], Reading]]:
    """A conversion whose paths are checked, and whose source is read."""
    with job_for(call, call.progress, paths) as job:
        if call.output is not None:
            job.paths.will_write(Path(call.output), pipeline.OUTPUT)
        yield job, read(job, call.source, call.input_signature)


def finish(job: Job[ConvertCall], reading: Reading, skeleton: Skeleton) -> Conversion:
    path = None if job.options.output is None else Path(job.options.output)
    written, messages = pipeline.write(job, skeleton, reading, path), job.diagnostics.messages
    notices = tuple(message for message, level in messages.items() if level == "notice")
    state = {name: np.array(load(data)) for name, data in skeleton.state.items()}
    return Conversion(path, tuple(messages), notices, written.summary, written.serialized, state=state)


def _exact(job: Job[ConvertCall], reading: Reading, model: Model) -> Conversion:
    return finish(job, reading, pipeline.compile_model(model, reading, job.options))


def _quantized(job: Job[ConvertCall], reading: Reading, model: Model) -> Conversion:
    from onnxport.quantization.quantizer import Quantizer

    quantizer = Quantizer(job.options, job.options.data)
    skeleton = pipeline.compile_model(model, reading, job.options, [Pass("quantize", quantizer)])
    return replace(finish(job, reading, skeleton), quantization=quantizer.report)


def _verified(job: Job[ConvertCall], reading: Reading, result: Conversion) -> Conversion:
    from onnxport.verification.check import check_conversion

    path = result.path
    if path is None:
        path = job.scratch() / "model.onnx"
        path.write_bytes(result._serialized)
        save_state(result.state, path)
    return replace(result, verification=check_conversion(reading, path, job.options))
