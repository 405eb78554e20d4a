"""onnxscript's decorators. Under them `/` and `%` are always ONNX's Div and Mod, as they are there."""

import os
from collections.abc import Iterable

import onnx

from onnxport.scripting import Function
from onnxport.scripting.pinning import Opset
from onnxport.scripting.scripts import Decorator, Settings, decorator

__all__ = ["export_onnx_lib", "graph", "script"]


def script(opset: Opset | None = None, default_opset: Opset | None = None, **properties: object) -> Decorator:
    return decorator(Settings(opset, default_opset, properties, onnx_arithmetic=True))


def graph() -> Decorator:
    """Marks a nested function as the body of an operator."""
    return script()


def export_onnx_lib(functions: Iterable[Function], filename: str | os.PathLike[str]) -> None:
    """Write a model that holds the functions, and has no graph of its own."""
    protos = [function.to_function_proto() for function in functions]
    library = onnx.helper.make_model(onnx.GraphProto(), functions=protos, producer_name="onnxport")
    onnx.save(library, filename, format="protobuf")
