"""From a translated model to the ONNX file: edits, passes, lowering and the writer."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnxport import passes
from onnxport.base import limits
from onnxport.base.diagnostics import notify
from onnxport.conversion import edits
from onnxport.conversion.options import ConvertOptions, EditOptions
from onnxport.conversion.reading import Job, Reading
from onnxport.conversion.summary import Summary, summarize
from onnxport.passes import Pass
from onnxport.passes.half import foretold_large, to_float16
from onnxport.passes.watching import log_stage
from onnxport.tensor.nodes import Model
from onnxport.writer import files
from onnxport.writer.messages import Skeleton, build_skeleton
from onnxport.writer.state import save_state, state_path

OUTPUT = "the output"


class Written(NamedTuple):
    summary: Summary
    serialized: bytes  # the model itself, if there was no file to write it to


def edited(model: Model, reading: Reading, options: EditOptions) -> Model:
    model = edits.normalized(model, options.mean, options.std, reading.format.channels_first)
    model = edits.as_nchw(model, options.inputs_as_nchw, options.outputs_as_nchw)
    return edits.renamed(model, options.rename)


def planned_passes(model: Model, options: EditOptions, *, optimize: bool = True) -> list[Pass]:
    """For an edited model."""
    planned = options.runtime.passes if optimize else []
    if options.fp16:
        # What foretells a large value, such as a stored variance, is gone once it is folded.
        planned.append(Pass("float16", partial(to_float16, large=foretold_large(model))))
    return planned


def compile_model(
    model: Model, reading: Reading, options: ConvertOptions, last: Sequence[Pass] = ()
) -> Skeleton:
    """The checked ONNX model, whose weights are still in the source's files. `last` follow the passes."""
    model = edited(model, reading, options)
    log_stage("rules", None, model)
    runtime, planned = options.runtime, planned_passes(model, options, optimize=options.optimize)
    skipped = runtime.float_tuning if options.quantize else frozenset()
    model = passes.run([*(step for step in planned if step.name not in skipped), *last], model)
    lowered, opset = runtime.lower(
        model, options.opset, without=options.without, primitives=options.primitives
    )
    log_stage(f"lowering to opset {opset}", model, lowered)
    skeleton = build_skeleton(lowered, opset, has_defaults=runtime.feeds_defaults)
    limits.check_constants(skeleton.weight_bytes)
    files.check(skeleton)
    return skeleton


def write(job: Job[ConvertOptions], skeleton: Skeleton, reading: Reading, path: Path | None) -> Written:
    if path is None:
        serialized = files.to_bytes(skeleton)
        size = len(serialized)
    else:
        serialized = b""
        if skeleton.state:
            job.paths.will_write(state_path(path), "the output's first state")
        written = files.save(
            skeleton, path, external_data=job.options.external_data, is_taken=job.paths.is_taken
        )
        size = sum(file.stat().st_size for file in written)
        if skeleton.state:
            save_state(skeleton.state, path)
            notify(f"the state is among the inputs, and its first values are in {state_path(path)}")
    sources, seconds = dict.fromkeys(map(job.shown, reading.stored.files)), time.perf_counter() - job.started
    return Written(
        summarize(reading.stored.description, list(sources), skeleton.proto, size, seconds), serialized
    )
