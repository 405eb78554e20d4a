"""A conversion as tf2onnx does it, for its functions and its command alike."""

import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import onnx

from onnxport.api.calls import ConvertCall
from onnxport.api.converting import Conversion
from onnxport.base.options import PathLike
from onnxport.compat._shared import Naming, convert
from onnxport.conversion.paths import Paths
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
    call = ConvertCall(source, output, opset=opset or DEFAULT_OPSET, **options)
    if not large_model:
        result = convert(call, naming, opset is None)
        return result, (result.model, None)
    paths = Paths()
    if output is not None:
        paths.will_write(Path(output), "the archive of --large_model")
    with tempfile.TemporaryDirectory() as folder:
        unzipped = replace(call, output=Path(folder, _LARGE_MODEL), external_data=True)
        result = convert(unzipped, naming, opset is None, paths)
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
