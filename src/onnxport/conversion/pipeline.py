"""From a translated model to the ONNX file: edits, passes, lowering and the writer."""

import time
from dataclasses import dataclass
from pathlib import Path

from onnxport.base import limits
from onnxport.conversion import edits
from onnxport.conversion.options import ConvertOptions
from onnxport.conversion.reading import Job, Reading
from onnxport.conversion.summary import Summary, summarize
from onnxport.lowering import lower
from onnxport.passes import optimize
from onnxport.passes.half import foretold_large, to_float16
from onnxport.tensor.nodes import Model
from onnxport.writer import files
from onnxport.writer.messages import Skeleton, build_skeleton

OUTPUT = "the output"


@dataclass(frozen=True)
class Written:
    summary: Summary
    serialized: bytes  # the model itself, if there was no file to write it to


def compile_model(model: Model, reading: Reading, options: ConvertOptions) -> Skeleton:
    """The checked ONNX model, whose weights are still in the source's files."""
    model = edits.normalized(model, options.mean, options.std, reading.format.channels_first)
    model = edits.renamed(
        edits.as_nchw(model, options.inputs_as_nchw, options.outputs_as_nchw), options.rename
    )
    large = foretold_large(model) if options.fp16 else set()
    model = optimize(model) if options.optimize else model
    model = to_float16(model, large) if options.fp16 else model
    skeleton = build_skeleton(
        *lower(model, options.opset, without=options.without, primitives=options.primitives)
    )
    limits.check_constants(sum(data.size * data.dtype.itemsize for data in skeleton.weights.values()))
    files.check(skeleton)
    return skeleton


def write(job: Job[ConvertOptions], skeleton: Skeleton, reading: Reading, path: Path | None) -> Written:
    if path is None:
        serialized = files.to_bytes(skeleton)
        size = len(serialized)
    else:
        serialized = b""
        written = files.save(
            skeleton, path, external_data=job.options.external_data, is_taken=job.paths.is_taken
        )
        size = sum(file.stat().st_size for file in written)
    sources, seconds = dict.fromkeys(map(job.shown, reading.stored.files)), time.perf_counter() - job.started
    return Written(
        summarize(reading.stored.description, list(sources), skeleton.proto, size, seconds), serialized
    )
