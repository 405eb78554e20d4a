"""What a file is, by its content: a model's graph, or something that is often mistaken for one."""

import re
import zipfile
from pathlib import Path

from onnxport.graph.mapping import GIT_LFS_ADVICE, GIT_LFS_MARK

_HEAD_BYTES = 1 << 16
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_TEXT_START = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*"
_TEXT_PROTO_FIELDS = rb"(node|library|versions|meta_graphs|meta_info_def|saved_model_schema_version)"
# The first that matches a file's head decides. Protobufs have no magic, so go by their first fields.
_SIGNATURES = [
    ("tflite", rb"....TFL3"),
    ("keras", rb"\x89HDF\r\n\x1a\n"),
    ("paddle", rb"\x0a" + _LENGTH + rb"\x08\x00\x10\xff"),  # block 0, whose parent is -1
    ("tensorflow", rb"\x08\x01\x12" + _LENGTH + rb"\x0a"),  # a SavedModel's first MetaGraphDef
    ("onnx", rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"),
    ("tensorflow", _TEXT_START + _TEXT_PROTO_FIELDS + rb"\s*[:{]"),
    ("paddle", _TEXT_START + rb'\{.*"(base_code|program)"\s*:\s*\{'),
    ("keras", _TEXT_START + rb'\{.*("class_name"\s*:|"layers-model")'),
    ("tensorflow", _TEXT_START + rb'\{.*"(modelTopology|weightsManifest)"\s*:'),
    ("tensorflow", rb"\x0a" + _LENGTH + rb"(\x0a" + _LENGTH + rb"[\w.]|\x12" + _LENGTH + rb"\x0a)"),
]
_PYTORCH = "is a PyTorch file; export it with torch.onnx.export"
_MISTAKES = [
    (rb"\Z", "is empty; download it again"),
    (GIT_LFS_MARK, GIT_LFS_ADVICE),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|\?xml)",
        "is a web page, probably a download's error page; fetch the raw file",
    ),
    (rb"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19|PK\x03\x04.{26}[^\0]{0,200}data\.pkl", _PYTORCH),
    (rb'.{4}\0{4}\{\s*"', "holds safetensors weights, with no graph; export the model from its framework"),
    (
        rb"[\x01\x02]\0(v?\d+\.\d+|[0-9a-f]{7})",
        "is a Paddle Lite model, compiled for one device; convert the inference model that it was made from",
    ),
]
_PADDLE_CHECKPOINT = (
    "is a Paddle training checkpoint, with no graph; export an inference model with "
    "paddle.jit.save(layer, 'model', input_spec=[...]) or your toolkit's export_model.py"
)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def format_of(path: Path) -> str | None:
    """The format of a file that holds a graph."""
    head = _head(path)
    for format, signature in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return format
    # A zip is found from its end, so a tar whose last member is one would pass for it.
    if not re.match(rb"\0{0,3}PK", head):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if "/" not in name]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None
    if "config.json" in names and any(name.startswith("model.weights.") for name in names):
        return "keras"
    return "tflite" if any(name.endswith((".tflite", ".task")) for name in names) else None


def mistake_in(path: Path) -> str | None:
    """Why a file is no model, and the way out, if it is of a kind that people mistake for one."""
    head = _head(path)
    reason = next((reason for pattern, reason in _MISTAKES if re.match(pattern, head, re.DOTALL)), None)
    if reason is None and path.suffix.lower() in (".pdparams", ".pdopt"):
        reason = _PADDLE_CHECKPOINT
    if reason is None and head.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(path):
        reason = "is a truncated zip file; download it again"
    return reason and f"{path} {reason}"
