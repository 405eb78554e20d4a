"""From any of TensorFlow's files to the source graph."""

from pathlib import Path

from onnxport.formats.format import Found, Glimpse
from onnxport.formats.tensorflow import files
from onnxport.formats.tensorflow.model import source_model
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel


def is_json(path: Path) -> bool:
    return Glimpse(path).begins(rb'(\xef\xbb\xbf)?\s*\{\s*"')


def read(path: Path, options: ReadOptions) -> SourceModel:
    if is_json(path):
        from onnxport.formats.tensorflow import tfjs

        return source_model(tfjs.read_stored(path, options), options)
    return source_model(files.read_stored(path, map_file(path), options), options)


def with_weights(found: Found, named: Path) -> Found | None:
    if is_json(found.path) != (named.suffix.lower() == ".bin") and named.is_file():
        return None
    if named.name in ("checkpoint", "fingerprint.pb") or named.is_dir():
        # A MetaGraph is often written at the first step alone, and its folder means the last.
        folder = named if named.is_dir() else named.parent
        has_other_steps = files.own_index(found.path).is_file() and len(list(folder.glob("*.index"))) > 1
        return found._replace(weights=folder) if has_other_steps else found
    return found._replace(weights=named)
