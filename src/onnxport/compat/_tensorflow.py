"""A conversion as tf2onnx does it, for its functions and its command alike."""

import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import onnx

from onnxport.api.converting import Conversion
from onnxport.compat._shared import Naming, convert_from, renaming
from onnxport.conversion.reading import PathLike
from onnxport.writer.files import replacing

DEFAULT_OPSET = 15
DEFAULT_DOMAIN = "ai.onnx.converters.tensorflow"
_LARGE_MODEL = "__MODEL_PROTO.onnx"

Result: TypeAlias = tuple[onnx.ModelProto, Any]


def graph_output_names(count: int) -> list[str]:
    """What TensorFlow calls a function's results."""
    return [f"Identity{f'_{index}' * bool(index)}:0" for index in range(count)]


def run(
    source: Path | bytes,
    output: PathLike | None,
    naming: Naming | None,
    *,
    opset: int | None,
    large_model: bool,
    **options: Any,
) -> tuple[Conversion, Result]:
    """A conversion with tf2onnx's defaults. A large model is a zip of the graph and its weights."""
    if naming is not None:
        options["rename"] = rename = renaming(source, naming, **options)
        own = {new: old for old, new in rename.items()}
        for flag in ("inputs_as_nchw", "outputs_as_nchw"):
            options[flag] = [
                own.get(name, own.get(name.removesuffix(":0"), name)) for name in options.get(flag, ())
            ]
    if not large_model:
        result = convert_from(opset or DEFAULT_OPSET, opset is None, source, output, **options)
        return result, (result.model, None)
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, _LARGE_MODEL)
        result = convert_from(
            opset or DEFAULT_OPSET, opset is None, source, graph, external_data=True, **options
        )
        files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
    if output is not None:
        with replacing(Path(output)) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    model = onnx.ModelProto.FromString(files.pop(_LARGE_MODEL))
    return replace(result, path=None if output is None else Path(output)), (
        model,
        SimpleNamespace(name_to_tensor_data=files),
    )
