"""A conversion as paddle2onnx does it, for its functions and its command alike."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxport.api.calls import ConvertCall
from onnxport.api.converting import Conversion
from onnxport.base.errors import UsageError
from onnxport.base.options import PathLike
from onnxport.compat._shared import convert

_CUSTOM_DOMAIN = "Paddle"


def run(
    model: Path,
    output: PathLike | None,
    *,
    opset: int,
    may_rise: bool,
    backend: str,
    custom_ops: Mapping[str, str],
    output_names: Sequence[str] | Mapping[str, str] | None,
    **options: Any,
) -> Conversion:
    """Without `output_names` the interface is that of paddle2onnx 2; an empty one keeps the model's."""
    # Release 2 has Paddle translate an older program, and saves that again if it has weights.
    is_translated = output_names is None and model.suffix == ".pdmodel"
    if output_names is None and not (is_translated and options.get("weights")):
        output_names = []
    if backend.lower() != "onnxruntime":
        raise UsageError(
            f"deploy_backend {backend!r} is not supported: quantized models always come out as QDQ"
        )
    if any(name != exported for name, exported in custom_ops.items()):
        raise UsageError("a custom operator keeps its name here; to rename one, write a rule")
    options["custom_ops"] = dict.fromkeys(custom_ops, _CUSTOM_DOMAIN)

    def naming(inputs: list[str], outputs: list[str]) -> tuple[Sequence[str], Sequence[str]]:
        if output_names is None:
            return inputs, [f"fetch_name_{index}" for index in range(len(outputs))]
        if len(output_names) != len(outputs):
            raise UsageError(f"output_names has {len(output_names)} names for {len(outputs)} outputs")
        return inputs, list(output_names)

    if isinstance(output_names, Mapping):
        options["rename"] = output_names
    renames = output_names is None or (bool(output_names) and "rename" not in options)
    call = ConvertCall(model, output, opset=opset, **options)
    # A program feeds its last input first, and its translation keeps that order.
    return convert(call, naming if renames else None, may_rise, reverses_inputs=is_translated)
