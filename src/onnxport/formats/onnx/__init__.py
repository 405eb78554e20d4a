"""ONNX as a source format, at any opset."""

from onnxport.formats.onnx.reader import read
from onnxport.formats.onnx.rules import RULES

__all__ = ["RULES", "read"]
