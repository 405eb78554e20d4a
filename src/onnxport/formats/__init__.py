"""Readers and rules. Each format is a package with `read(path, options)`, loaded on demand."""

import importlib.util
from pathlib import Path
from typing import Protocol

from onnxport.base.errors import UnsupportedError
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import ReadOptions, SourceModel

FORMATS = ("paddle", "tflite", "tensorflow", "keras", "onnx")


class FrontEnd(Protocol):
    RULES: RuleSet

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        """`path` is the file that holds the graph; weights and assets are found from there."""


def front_end(format: str) -> FrontEnd:
    if importlib.util.find_spec(f"{__name__}.{format}") is None:
        raise UnsupportedError(f"{format} models cannot be read")
    return importlib.import_module(f"{__name__}.{format}")
