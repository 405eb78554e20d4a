"""From a model's file to the script that builds it again."""

from collections.abc import Mapping
from pathlib import Path

from onnxport.base.diagnostics import Level
from onnxport.conversion.reading import job_for, read
from onnxport.scripting.printing import WEIGHTS_SUFFIX, as_program
from onnxport.translation.options import ReadOptions
from onnxport.writer.files import replacing


def to_python(source: Path, output: Path | None, options: ReadOptions) -> tuple[str, Mapping[str, Level]]:
    """The script, and what was said on the way. With `output` it is written, beside its weights."""
    with job_for(options) as job:
        program = as_program(read(job, source).translate())
        if output is not None:
            weights = output.with_suffix(WEIGHTS_SUFFIX)
            job.paths.will_write(output, "the script")
            job.paths.will_write(weights, "the script's weights")
            with replacing(output) as script:
                script.write(program.source.encode("ascii"))
                if program.weights:
                    with replacing(weights) as file:
                        program.write_weights(file)
    return program.source, job.diagnostics.messages
