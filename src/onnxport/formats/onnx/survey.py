"""What an ONNX file says of itself, for `inspect`."""

from pathlib import Path

from onnx import ModelProto

from onnxport.formats.format import Survey
from onnxport.formats.protobuf import parse
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions


def survey(path: Path, _: ReadOptions) -> Survey:
    model = parse(ModelProto, map_file(path), path.name)
    producer = f"{model.producer_name} {model.producer_version}".strip()
    return Survey(", ".join(filter(None, [producer, f"IR version {model.ir_version}"])))
