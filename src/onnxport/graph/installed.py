"""What the installed onnx knows. It may be older than our opset, or newer."""

from functools import cache

import onnx
from onnx import defs

from onnxport.base.errors import UnsupportedError
from onnxport.graph.schemas import OPSET, first_release

INSTALLED_OPSET: int = min(OPSET, defs.onnx_opset_version())


def require_opset(opset: int, subject: str) -> None:
    """A file is never written unless ONNX's checker has passed it."""
    if opset > INSTALLED_OPSET:
        raise UnsupportedError(
            f"{subject} needs onnx {first_release(opset)} or later, and {onnx.__version__} is installed"
        )


@cache
def installed_schema(op: str) -> defs.OpSchema | None:
    """That of the newest version which both it and we know."""
    return defs.get_schema(op, INSTALLED_OPSET) if defs.has(op, INSTALLED_OPSET) else None


@cache
def input_types(schema: defs.OpSchema) -> list[frozenset[str]]:
    """Those that each input allows. In onnx 1.20, asking an input itself is an error."""
    allowed = {x.type_param_str: x.allowed_type_strs for x in schema.type_constraints}
    return [frozenset(allowed.get(formal.type_str, [formal.type_str])) for formal in schema.inputs]
