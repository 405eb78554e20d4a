"""ONNX as a source format, at any opset."""

from onnxport.frontends.onnx.reader import read
from onnxport.frontends.onnx.rules import RULES

__all__ = ["RULES", "read"]
