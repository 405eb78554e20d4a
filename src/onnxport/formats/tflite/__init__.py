"""TFLite (LiteRT) flatbuffers, and MediaPipe's bundles of them."""

from onnxport.formats.tflite.reader import read
from onnxport.formats.tflite.rules import RULES

__all__ = ["RULES", "read"]
