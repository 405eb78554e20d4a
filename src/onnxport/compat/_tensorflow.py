"""A conversion as tf2onnx does it, for its functions and its command alike."""

import re
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import onnx

from onnxport.api.calls import ConvertCall
from onnxport.api.converting import Conversion
from onnxport.base.options import PathLike
from onnxport.compat._shared import Naming, Order, convert
from onnxport.conversion.paths import Paths
from onnxport.conversion.reading import job_for, locate
from onnxport.translation.options import ReadOptions
from onnxport.writer.files import replacing

DEFAULT_OPSET = 15
DEFAULT_DOMAIN = "ai.onnx.converters.tensorflow"
_LARGE_MODEL = "__MODEL_PROTO.onnx"

Result: TypeAlias = tuple[onnx.ModelProto, Any]


def graph_output_names(count: int) -> list[str]:
    """What TensorFlow calls a function's results."""
    return [f"Identity{f'_{index}' * bool(index)}:0" for index in range(count)]


def signature_keys(saved_model: Path, options: ReadOptions) -> Mapping[str, str]:
    """The signature's key for each name that tf2onnx knows, which is that of a tensor in its function."""
    with job_for(options) as job:
        found = locate(job, saved_model)
        inputs, outputs = found.format.survey(found.path, options).traced
    results = zip(graph_output_names(len(outputs)), outputs, strict=True)
    return {f"{argument_name(key)}:0": key for key in inputs} | dict(results)


def argument_name(key: str) -> str:
    """What TensorFlow calls the argument of a function that a signature has under this key."""
    return re.sub(r"\W", "_", key).lower()


def run(
    source: Path | bytes,
    output: PathLike | None,
    naming: Naming | None,
    *,
    opset: int | None,
    large_model: bool,
    order: Order | None = None,
    **options: Any,
) -> tuple[Conversion, Result]:
    """A conversion with tf2onnx's defaults. A large model is a zip of the graph and its weights."""
    call = ConvertCall(source, output, opset=opset or DEFAULT_OPSET, **options)
    if not large_model:
        result = convert(call, naming, opset is None, order=order)
        return result, (result.model, None)
    paths = Paths()
    if output is not None:
        paths.will_write(Path(output), "the archive of --large_model")
    with tempfile.TemporaryDirectory() as folder:
        unzipped = replace(call, output=Path(folder, _LARGE_MODEL), external_data=True)
        result = convert(unzipped, naming, opset is None, paths, order)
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
