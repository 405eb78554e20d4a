"""Finds the pass after which a conversion stops matching."""

import bisect
from pathlib import Path

from onnxport import passes
from onnxport.base.errors import ConversionError
from onnxport.conversion import pipeline
from onnxport.conversion.options import EditOptions
from onnxport.runtimes.runtime import Runtime
from onnxport.tensor.nodes import Model
from onnxport.verification.candidates import Candidate
from onnxport.verification.judging import judge
from onnxport.verification.measures import Limits
from onnxport.verification.records import Record
from onnxport.verification.sources import Source
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton
from onnxport.writer.state import save_state


def blame(
    source: Source, record: Record, options: EditOptions, limits: Limits, scratch: Path
) -> tuple[str | None, str]:
    """Converts the source again, stage by stage. Gives the pass at fault, if one is, and what was found."""
    runtime, first = options.runtime, pipeline.edited(source.model, source.reading, options)
    stages = [("", first), *passes.stages(pipeline.planned_passes(first, options), first)]

    def is_wrong(model: Model, runner: Runtime = runtime) -> bool:
        path = scratch / "stage.onnx"
        try:
            skeleton = build_skeleton(*runtime.lower(model), has_defaults=runtime.feeds_defaults)
            files.save(skeleton, path)
            save_state(skeleton.state, path)
            attempt = Candidate(path, runner, record.inner.names).attempt(record)
            return judge(attempt, record, limits).verdict == "mismatch"
        except ConversionError:
            return True

    if not is_wrong(stages[-1][1]):
        return None, "A fresh conversion matches, so it is from another model, other flags or other rules."
    if not is_wrong(stages[-1][1], runtime.literal):
        return None, f"It matches with {runtime.name}'s own optimiser off, so that is at fault."
    name, _ = stages[bisect.bisect_left(stages, True, hi=len(stages) - 1, key=lambda x: is_wrong(x[1]))]
    if not name:
        return None, f"It differs before any pass has run, so the fault is in lowering or in {runtime.name}."
    return name, f"The optimisation {name!r} is at fault; --no-optimize avoids it."
