"""TFLite (LiteRT) flatbuffers, and MediaPipe's bundles of them."""

from onnxport.frontends.tflite.reader import read
from onnxport.frontends.tflite.rules import RULES

__all__ = ["RULES", "read"]
