"""`onnxport convert`"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxport.api.calls import ConvertCall
from onnxport.base.errors import UsageError
from onnxport.base.options import given
from onnxport.base.text import byte_size, table
from onnxport.cli import batch, flags
from onnxport.cli.terminal import echo, explanation, progress_bar, reporting_errors
from onnxport.cli.verify import as_record, finite

if TYPE_CHECKING:
    from onnxport.api.converting import Conversion

_PATH = click.Path(path_type=Path)
_MOST_FILES_NAMED = 8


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
@flags.of(ConvertCall)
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
    **texts: Any,
) -> None:
    """Convert MODEL, a file, folder or archive, to ONNX. Its format is found from its content."""
    if output is not None and (len(models) > 1 or output_dir is not None):
        raise click.UsageError("-o names one file; for several models use --output-dir alone")
    options = flags.keywords(ConvertCall, texts)
    outputs = [output] if output else batch.output_paths(models, output_dir or Path())
    with reporting_errors(debug):
        calls = [ConvertCall(*pair, **options) for pair in zip(models, outputs, strict=True)]
        for option, _ in given(calls[0]):
            if option.writes and len(calls) > 1:
                raise UsageError(f"{option.flag} is for one model")
        if output_dir is not None:
            output_dir.mkdir(parents=True, exist_ok=True)
        if len(calls) == 1:
            _convert_one(calls[0], quiet, as_json)
        else:
            _convert_batch(models, outputs, calls, quiet, as_json)


def _convert_one(call: ConvertCall, quiet: bool, as_json: bool) -> None:
    with progress_bar(not quiet) as progress:
        result, error = batch.attempt(dataclasses.replace(call, progress=progress))
    if result is not None:
        echo_messages(result, quiet=quiet)
        if as_json:
            click.echo(json.dumps(_record(result)))
        elif not quiet:
            echo(*describe(result))
    if error is not None:
        raise error
    if result is not None and result.verification is not None:
        if not (as_json or (quiet and result.verification)):
            echo(*result.verification.lines(), err=quiet)
        sys.exit(0 if result.verification else 1)


def _convert_batch(
    models: Sequence[Path], outputs: Sequence[Path], calls: Sequence[ConvertCall], quiet: bool, as_json: bool
) -> None:
    outcomes = []
    with progress_bar(not quiet) as progress:
        for outcome in batch.convert_each(calls, batch.checked_paths(models, outputs)):
            outcomes.append(outcome)
            if progress:
                progress(f"{len(outcomes)} of {len(calls)} models", len(outcomes) / len(calls))
    rows, records = [["model", "result", "nodes", "size", "time"]], []
    for model, (result, error) in zip(models, outcomes, strict=True):
        record = {"source": str(model), **(_record(result) if result else {})}
        failure = _failure(result, error)
        if result:
            echo_messages(result, f"{model}: ", quiet)
        if failure:
            echo(f"error: {model}: {failure[0]}", *failure[1:], err=True)
            record["error"] = "\n".join(failure)
        rows.append([str(model), *_cells(result, bool(failure))])
        records.append(record)
    if as_json:
        click.echo(json.dumps(records))
    elif not quiet:
        echo(*table(rows))
    if any("error" in record for record in records):
        sys.exit(1)


def _failure(result: Conversion | None, error: Exception | None) -> list[str]:
    if error is not None:
        return explanation(error)
    if result is not None and result.verification is not None and not result.verification:
        return ["the converted model was not verified:", *result.verification.lines()]
    return []


def _cells(result: Conversion | None, has_failed: bool) -> list[str]:
    if result is None:
        return ["failed", "", "", ""]
    verdict = ", not verified" if has_failed else ", verified" if result.verification else ""
    summary = result.summary
    return [
        f"{result.path}{verdict}",
        str(summary.nodes),
        byte_size(summary.size),
        f"{summary.seconds:.2f} s",
    ]


def echo_messages(result: Conversion, prefix: str = "", quiet: bool = False) -> None:
    for message in result.warnings:
        if message not in result.notices:
            echo(f"warning: {prefix}{message}", err=True)
        elif not quiet:
            echo(f"notice: {prefix}{message}", err=True)


def _record(result: Conversion) -> dict[str, Any]:
    record = {"path": str(result.path), **dataclasses.asdict(result.summary)}
    record |= {"warnings": result.warnings, "notices": result.notices}
    if result.quantization is not None:
        record["quantization"] = dataclasses.asdict(result.quantization, dict_factory=finite)
    return (
        record if result.verification is None else record | {"verification": as_record(result.verification)}
    )


def describe(result: Conversion) -> list[str]:
    summary = result.summary
    unnamed = len(summary.sources) - _MOST_FILES_NAMED
    return [
        f"{summary.format} -> {result.path}",
        *(f"  read    {path}" for path in summary.sources[:_MOST_FILES_NAMED]),
        *([f"  read    {unnamed} more files, which --json lists"] if unnamed > 0 else []),
        *(f"  input   {value}" for value in summary.inputs),
        *(f"  output  {value}" for value in summary.outputs),
        f"  opset {summary.opset}, {summary.nodes} nodes, {byte_size(summary.size)}, {summary.seconds:.2f} s",
        *(result.quantization.lines() if result.quantization else []),
    ]
