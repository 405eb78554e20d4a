"""From any of TensorFlow's files to the source graph."""

import re
from pathlib import Path

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow import files
from onnxport.formats.tensorflow.model import source_model
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel


def read(path: Path, options: ReadOptions) -> SourceModel:
    data = map_file(path)
    try:
        if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', data):
            from onnxport.formats.tensorflow import tfjs

            return source_model(tfjs.read_stored(path, options), options)
        return source_model(files.read_stored(path, data, options), options)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Any attribute can hold any kind of value, so a damaged one shows only where it is used.
        raise InvalidModelError(f"{path} is damaged: {type(error).__name__}: {error}") from error
