"""TFLite's schema, and the reader of its tables."""

import json
from pathlib import Path

from onnxport.formats.flatbuffer import Schema, Table, pick, span

__all__ = ["TFLITE", "Schema", "Table", "pick", "span"]


def _load_schema() -> Schema:
    stored = json.loads(Path(__file__).with_name("schema.json").read_bytes())
    return Schema(stored["tables"], {name: members.split() for name, members in stored["enums"].items()})


TFLITE = _load_schema()
