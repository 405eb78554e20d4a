"""Finds a model and its format by content, whatever the files are called."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from onnxport.errors import InvalidModelError, UsageError

_HEAD_BYTES = 1 << 16
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_TEXT_START = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*"
# The first that matches a file's head decides. Protobufs have no magic, so go by their first fields.
_SIGNATURES = [
    ("tflite", rb"....TFL3"),
    ("keras", rb"\x89HDF\r\n\x1a\n"),
    ("paddle", rb"\x0a" + _LENGTH + rb"\x08\x00\x10\xff"),  # block 0, whose parent is -1
    ("tensorflow", rb"\x08\x01\x12" + _LENGTH + rb"\x0a"),  # a SavedModel's first MetaGraphDef
    ("onnx", rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),
    ("tensorflow", rb"\x0a" + _LENGTH + rb"(\x0a" + _LENGTH + rb"[\w.]|\x12" + _LENGTH + rb"\x0a)"),
    (
        "tensorflow",
        _TEXT_START + rb"(node|library|versions|meta_graphs|meta_info_def|saved_model_schema_version)\s*[:{]",
    ),
    ("paddle", _TEXT_START + rb'\{.*"(base_code|program)"\s*:\s*\{'),
    ("keras", _TEXT_START + rb'\{.*"class_name"\s*:'),
    ("tensorflow", _TEXT_START + rb'\{.*"(modelTopology|weightsManifest)"\s*:'),
]


class Found(NamedTuple):
    format: str
    path: Path  # the file that holds the graph


def find_model(path: Path) -> Found:
    """The model that a file is, or that a folder holds."""
    try:
        if path.is_dir():
            return _find_in_folder(path)
        format = format_of(path)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if format is None:
        _refuse_paddle_weights([path])
        raise InvalidModelError(f"{path} is not a Paddle, TFLite, TensorFlow, Keras or ONNX model")
    return Found(format, path)


def format_of(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for format, signature in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return format
    return _format_of_zip(path) if zipfile.is_zipfile(path) else None


def _format_of_zip(path: Path) -> str | None:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "config.json" in names:
        return "keras"
    return "tflite" if any(name.endswith((".tflite", ".task")) for name in names) else None


def _find_in_folder(folder: Path) -> Found:
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    found = [Found(format, path) for path in files if (format := format_of(path))]
    # An earlier conversion's output, or a model's separate weights, is not a second model.
    found = [f for f in found if f.format != "onnx"] or found
    found = [f for f in found if not f.path.name.endswith(("weights.h5", "keras_metadata.pb"))] or found
    if not found:
        _refuse_paddle_weights(files)
        raise UsageError(f"there is no model in {folder}")
    if len(found) > 1:
        raise UsageError(f"{folder} holds several models; name one: {', '.join(f.path.name for f in found)}")
    return found[0]


def _refuse_paddle_weights(files: list[Path]) -> None:
    for path in files:
        if path.suffix in (".pdparams", ".pdopt"):
            raise UsageError(
                f"{path} is a Paddle training checkpoint, with no graph; export an inference model with "
                "paddle.jit.save(layer, 'model', input_spec=[...]) or your toolkit's export_model.py"
            )
        if path.suffix == ".pdiparams":
            raise UsageError(f"{path} holds only weights; give the .json or .pdmodel file that goes with it")
