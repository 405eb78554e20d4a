"""Python functions as ONNX: run at once on arrays, or traced into the graph."""

from onnxport.scripting.function import Function
from onnxport.scripting.scripts import Script, script

__all__ = ["Function", "Script", "script"]
