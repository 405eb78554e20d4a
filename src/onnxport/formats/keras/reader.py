"""From any of Keras's files to the source graph."""

from pathlib import Path

from onnxport.formats.keras.files import read_stored
from onnxport.formats.keras.graph import source_model
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel


def read(path: Path, options: ReadOptions) -> SourceModel:
    return source_model(read_stored(path, options), options)
