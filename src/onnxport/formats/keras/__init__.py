"""Keras: `.keras` and `.h5` files of Keras 2 and 3, and TensorFlow.js layers models."""

from pathlib import Path

from onnxport.base.errors import InvalidModelError
from onnxport.formats.keras.files import read_stored
from onnxport.formats.keras.graph import source_model
from onnxport.formats.keras.rules import RULES
from onnxport.translation.source import ReadOptions, SourceModel

__all__ = ["RULES", "read"]


def read(path: Path, options: ReadOptions) -> SourceModel:
    try:
        return source_model(read_stored(path, options), options)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise InvalidModelError(f"{path} is not a sound Keras model: {error!r:.200}") from error
