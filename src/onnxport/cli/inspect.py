"""`onnxport inspect`"""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxport.base.text import table
from onnxport.cli import flags
from onnxport.cli.terminal import echo, reporting_errors
from onnxport.translation.options import ReadOptions

if TYPE_CHECKING:
    from onnxport.inspection import Inspection


@click.command(
    epilog="""\b
Examples:
  onnxport inspect saved_model/
  onnxport inspect model.tflite --tensors
  onnxport inspect model.onnx --target all
  onnxport inspect inference.json --json"""
)
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--tensors", is_flag=True, help="List the tensors that --inputs and --outputs can name.")
@click.option("--target", metavar="NAME", help="Say whether this runtime, or `all`, can take the model.")
@click.option("--json", "as_json", is_flag=True, help="Print it all as JSON.")
@flags.of(ReadOptions)
@flags.debug
def inspect(model: Path, tensors: bool, target: str | None, as_json: bool, debug: bool, **given: Any) -> None:
    """Show what MODEL holds and whether its operators are supported, without converting it."""
    options = flags.keywords(ReadOptions, given)
    with reporting_errors(debug):
        from onnxport.inspection import inspect_model

        found = inspect_model(model, ReadOptions(**options), with_tensors=tensors, target=target)
    echo(*[json.dumps(dataclasses.asdict(found))] if as_json else describe(found))


def describe(found: Inspection) -> list[str]:
    def choices(names: tuple[str, ...], shown: str | None) -> str:
        return ", ".join(f"{name} (shown)" if name == shown and len(names) > 1 else name for name in names)

    by_type = ", ".join(f"{count:,} {dtype}" for dtype, count in found.parameters_by_type.items())
    facts = [
        ["format", found.format],
        ["written by", found.version],
        ["members", choices(found.members, found.member)],
        ["tags", " | ".join(found.tags)],
        ["signatures", choices(found.signatures, found.signature)],
        *(["input", str(x)] for x in found.inputs),
        *(["output", str(x)] for x in found.outputs),
        [
            "parameters",
            f"{found.parameters:,} ({by_type})" if len(found.parameters_by_type) > 1 else by_type or "0",
        ],
        ["quantization", found.quantization or "none"],
        *(["note", note] for note in found.notes),
    ]
    operators = [[x.name, str(x.count), "" if x.supported else "UNSUPPORTED"] for x in found.operators]
    lacking = sum(not x.supported for x in found.operators)
    total = f"{sum(x.count for x in found.operators):,} operators of {len(operators)} kinds"
    lines = [*table([[label, text] for label, text in facts if text]), ""]
    lines += [
        f"{total}, {f'{lacking} of them unsupported' if lacking else 'all supported'}",
        *table(operators),
    ]
    if found.targets:
        rows = [["target", "takes it", "why"]]
        for fit in found.targets:
            first, *others = fit.reasons or [""]
            rows += [[fit.target, fit.verdict, first], *(["", "", reason] for reason in others)]
        lines += ["", *table(rows)]
    if found.tensors is not None:
        tensors = [[x.op, x.type or "", x.name] for x in found.tensors]
        lines += ["", *table([["operator", "type", "tensor"], *tensors])]
    return lines
