"""`onnxport verify`"""

from __future__ import annotations

import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxport.cli import flags
from onnxport.cli.terminal import echo, reporting_errors
from onnxport.verification.options import VerifyOptions

if TYPE_CHECKING:
    from onnxport.verification.results import Verification


@click.command(
    epilog="""\b
Examples:
  onnxport verify saved_model/ model.onnx
  onnxport verify model.tflite model.onnx --data photo.npz --report report.html
  onnxport verify inference.pdmodel det.onnx --python paddle2/bin/python --record case.npz
  onnxport verify det.onnx --expect case.npz"""
)
@click.argument(
    "models", metavar="[SOURCE] MODEL.onnx", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@flags.of(VerifyOptions)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@flags.debug
def verify(models: Sequence[Path], as_json: bool, debug: bool, **given: Any) -> None:
    """Run SOURCE in its own framework and MODEL.onnx in its runtime, and compare their outputs.

    Give the flags from --inputs to --target as convert had them. The exit status is 0 only for a match.
    """
    if len(models) > 2 or (len(models) == 1 and not given["expect"]):
        raise click.UsageError("give SOURCE and MODEL.onnx, or MODEL.onnx and --expect")
    options = flags.keywords(VerifyOptions, given)
    with reporting_errors(debug):
        from onnxport.api import verifying

        result = verifying.verify(models[0] if len(models) == 2 else None, models[-1], **options)
    echo(*[json.dumps(as_record(result))] if as_json else result.lines())
    sys.exit(0 if result else 1)


def as_record(result: Verification) -> dict[str, Any]:
    return {"verdict": result.verdict, **dataclasses.asdict(result, dict_factory=finite)}


def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity, so an endless error is null."""
    return {key: None if isinstance(x, float) and not math.isfinite(x) else x for key, x in fields}
