"""What the two stand-ins have in common."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxport.api import converting as api
from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.base.errors import OpsetError
from onnxport.conversion.reading import on_disk, read_model
from onnxport.translation.source import ReadOptions

# Given the names that onnxport would use for the inputs and the outputs, the ones to use instead.
Naming = Callable[[list[str], list[str]], tuple[Sequence[str], Sequence[str]]]


def renaming(source: Path | bytes, naming: Naming, **options: Any) -> dict[str, str]:
    """`options` are those of `convert`."""
    chosen = {
        name: value for name, value in options.items() if name in ReadOptions.__dataclass_fields__ and value
    }
    with collecting(Diagnostics(strict=False)), on_disk(source) as location:
        _, model = read_model(location, ReadOptions(**chosen), custom_ops=options.get("custom_ops"))
    state = len(model.defaults)
    inputs, outputs = (list(names[: len(names) - state]) for names in (model.input_names, model.output_names))
    new_inputs, new_outputs = naming(inputs, outputs)
    return dict(zip([*inputs, *outputs], [*new_inputs, *new_outputs], strict=True))


def convert_from(opset: int, may_rise: bool, source: Any, output: Any, **options: Any) -> api.Conversion:
    """At `opset`, or at the lowest above it that works."""
    try:
        return api.convert(source, output, opset=opset, **options)
    except OpsetError as error:
        if not may_rise or error.working_opset is None:
            raise
        result = api.convert(source, output, opset=error.working_opset, **options)
        notice = f"the opset is {error.working_opset}, since {opset} cannot express the model"
        return replace(result, warnings=(notice, *result.warnings))


def pass_on(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
