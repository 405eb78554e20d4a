"""`onnxport convert`"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxport.base.errors import VerificationError
from onnxport.cli import batch, flags
from onnxport.cli.terminal import echo, progress_bar, reporting_errors, table
from onnxport.cli.verify import as_record

if TYPE_CHECKING:
    from onnxport.api.converting import Conversion

_PATH = click.Path(path_type=Path)


@click.command(
    epilog="""\b
Examples:
  onnxport convert ch_PP-OCRv3_det/ -o det.onnx
  onnxport convert hand_landmark_lite.tflite --opset 13
  onnxport convert saved_model/ --shape image=1,224,224,3 --inputs-as-nchw image --fp16
  onnxport convert frozen.pb --inputs input:0 --outputs logits:0 --mean 127.5 --std 127.5
  onnxport convert models/*.tflite --output-dir onnx/"""
)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--output", type=_PATH, help="The file to write. [default: MODEL's name, with .onnx]")
@click.option("--output-dir", type=_PATH, help="The folder to write to. Several models convert in parallel.")
@flags.reading
@flags.editing
@flags.writing
@click.option(
    "--verify",
    is_flag=True,
    help="Then compare it with the source, in its framework. The next flags imply it.",
)
@flags.checking
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@flags.debug
def convert(
    models: Sequence[Path],
    output: Path | None,
    output_dir: Path | None,
    quiet: bool,
    as_json: bool,
    debug: bool,
    **given: Any,
) -> None:
    """Convert MODEL, a file, folder or archive, to ONNX. Its format is found from its content."""
    if output is not None and (len(models) > 1 or output_dir is not None):
        raise click.UsageError("-o names one file; for several models use --output-dir alone")
    if len(models) > 1 and any(given[name] for name in ("record", "report", "reproducer")):
        raise click.UsageError("--record, --report and --reproducer are for one model")
    options = flags.keywords(given)
    outputs = [output] if output else batch.output_paths(models, output_dir or Path())
    with reporting_errors(debug):
        if output_dir is not None:
            output_dir.mkdir(parents=True, exist_ok=True)
        if len(models) > 1:
            _report_each(models, list(batch.convert_each(models, outputs, options)), quiet, as_json)
            return
        with progress_bar(not quiet) as progress:
            from onnxport.api import converting as api

            try:
                result = api.convert(models[0], outputs[0], progress=progress, **options)
            except VerificationError as error:
                result = error.conversion
    for warning in result.warnings:
        echo(f"warning: {warning}", err=True)
    if as_json:
        click.echo(json.dumps(_record(result)))
    elif not quiet:
        echo(describe(result))
    if result.verification is not None:
        if not (as_json or (quiet and result.verification)):
            echo(str(result.verification), err=quiet)
        sys.exit(0 if result.verification else 1)


def _record(result: Conversion) -> dict[str, Any]:
    record = {"path": str(result.path), **dataclasses.asdict(result.summary), "warnings": result.warnings}
    return (
        record if result.verification is None else record | {"verification": as_record(result.verification)}
    )


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def describe(result: Conversion) -> str:
    summary = result.summary
    return "\n".join(
        [
            f"{summary.format} -> {result.path}",
            *(f"  input   {value}" for value in summary.inputs),
            *(f"  output  {value}" for value in summary.outputs),
            f"  opset {summary.opset}, {summary.nodes} nodes, {_size(summary.size)}, {summary.seconds:.2f} s",
        ]
    )


def _report_each(
    models: Sequence[Path], results: Sequence[Conversion | Exception], quiet: bool, as_json: bool
) -> None:
    rows, records = [["model", "result", "nodes", "size", "time"]], []
    for model, result in zip(models, results, strict=True):
        if isinstance(result, Exception):
            echo(f"error: {model}: {result}", err=True)
            rows.append([str(model), "failed", "", "", ""])
            records.append({"source": str(model), "error": str(result)})
            continue
        for warning in result.warnings:
            echo(f"warning: {model}: {warning}", err=True)
        summary = result.summary
        rows.append(
            [
                str(model),
                f"{result.path}{', verified' if result.verification else ''}",
                str(summary.nodes),
                _size(summary.size),
                f"{summary.seconds:.2f} s",
            ]
        )
        records.append({"source": str(model), **_record(result)})
    if as_json:
        click.echo(json.dumps(records))
    elif not quiet:
        echo(table(rows))
    if any("error" in record for record in records):
        sys.exit(1)
