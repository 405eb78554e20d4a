"""`onnxport convert`"""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxport.cli import values
from onnxport.cli.terminal import echo, progress_bar, reporting_errors

if TYPE_CHECKING:
    from onnxport.api import Conversion


@click.command(
    epilog="""\b
Examples:
  onnxport convert ch_PP-OCRv3_det/ -o det.onnx
  onnxport convert hand_landmark_lite.tflite --opset 13"""
)
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write. [default: MODEL's name with .onnx, in this folder]",
)
@click.option("--opset", type=int, help="The target opset. [default: 18, or higher if the model needs it]")
@click.option("--inputs", metavar="NAMES", help="Tensors to take as the inputs: a,b[1,-1,3].")
@click.option("--outputs", metavar="NAMES", help="Tensors to take as the outputs.")
@click.option("--shape", multiple=True, metavar="NAME=DIMS", help="Fix or free an input's dims: x=1,3,H,W.")
@click.option("--signature", metavar="KEY", help="The signature of a SavedModel or TFLite model.")
@click.option("--tag", help="The tags of a SavedModel's graph, with commas between.")
@click.option("--member", metavar="NAME", help="The model inside a .task bundle.")
@click.option(
    "--weights", type=click.Path(path_type=Path), help="The weights, if they are not beside the graph."
)
@click.option(
    "--paddle-version", metavar="VERSION", help="The Paddle release that wrote the file, if it doesn't say."
)
@click.option(
    "--rules",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="A Python file of your own rules.",
)
@click.option("--custom-ops", metavar="NAME:DOMAIN,...", help="Pass these operators on as custom nodes.")
@click.option("--without", metavar="OPERATORS", help="Decompose these: HardSigmoid,Gelu.")
@click.option("--primitives", is_flag=True, help="Decompose all that can be into a small set of operators.")
@click.option("--dequantize", is_flag=True, help="Turn a quantized model into a plain float32 one.")
@click.option("--optimize/--no-optimize", default=True, help="Run the graph passes. [default: on]")
@click.option(
    "--external-data", is_flag=True, help="Put the weights in a second file, as happens anyway past 2 GB."
)
@click.option("--strict", is_flag=True, help="Refuse, rather than warn, where the result may be inexact.")
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def convert(
    model: Path,
    output: Path | None,
    inputs: str | None,
    outputs: str | None,
    shape: tuple[str, ...],
    custom_ops: str | None,
    without: str | None,
    quiet: bool,
    as_json: bool,
    debug: bool,
    **options: Any,
) -> None:
    """Convert MODEL, a file or a folder, to ONNX. Its format is found from its content."""
    input_names, shapes = values.tensor_list(inputs)
    shapes.update(map(values.named_shape, shape))
    domains = values.domains(custom_ops)
    with reporting_errors(debug), progress_bar(not quiet) as progress:
        from onnxport import api

        result = api.convert(
            model,
            output or _default_output(model),
            inputs=input_names,
            outputs=values.tensor_list(outputs)[0],
            shapes=shapes,
            custom_ops=domains,
            without=values.tensor_list(without)[0],
            progress=progress,
            **options,
        )
    for warning in result.warnings:
        echo(f"warning: {warning}", err=True)
    if as_json:
        click.echo(
            json.dumps(
                {"path": str(result.path), **dataclasses.asdict(result.summary), "warnings": result.warnings}
            )
        )
    elif not quiet:
        echo(_describe(result))


def _default_output(model: Path) -> Path:
    return Path(f"{model.absolute().resolve().name if model.is_dir() else model.stem}.onnx")


def _describe(result: Conversion) -> str:
    summary = result.summary
    size = f"{summary.size / 1e6:.1f} MB" if summary.size >= 1e6 else f"{summary.size / 1e3:.1f} kB"
    return "\n".join(
        [
            f"{summary.format} -> {result.path}",
            *(f"  input   {value}" for value in summary.inputs),
            *(f"  output  {value}" for value in summary.outputs),
            f"  opset {summary.opset}, {summary.nodes} nodes, {size}, {summary.seconds:.2f} s",
        ]
    )
