"""`onnxport script`"""

from pathlib import Path
from typing import Any

import click

from onnxport.cli import flags
from onnxport.cli.terminal import echo, reporting_errors
from onnxport.translation.options import ReadOptions


@click.command(
    epilog="""\b
Examples:
  onnxport script model.onnx
  onnxport script model.onnx -o rebuild.py && python rebuild.py again.onnx"""
)
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE.py",
    help="Write the script here and its weights to FILE.weights.npz. [default: print the script]",
)
@flags.of(ReadOptions)
@flags.debug
def script(model: Path, output: Path | None, debug: bool, **given: Any) -> None:
    """Turn MODEL into a Python script that builds it again."""
    options = flags.keywords(ReadOptions, given)
    with reporting_errors(debug):
        from onnxport.api.printing import to_python

        source, messages = to_python(model, output, ReadOptions(**options))
    for message, level in messages.items():
        echo(f"{level}: {message}", err=True)
    if output is None:
        echo(*source.splitlines())
