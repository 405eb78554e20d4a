"""Convert PyTorch, PaddlePaddle, TensorFlow, TFLite, Keras and JAX models to ONNX, without them."""

import importlib
from typing import TYPE_CHECKING, Any

from onnxport._version import __version__
from onnxport.base.errors import (
    ConversionError,
    InternalError,
    InvalidModelError,
    OpsetError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from onnxport import ops
    from onnxport.api.converting import Conversion, VerificationError, convert
    from onnxport.api.loading import load
    from onnxport.api.verifying import verify
    from onnxport.conversion.user_rules import rule
    from onnxport.scripting import script
    from onnxport.scripting.differentiation import grad
    from onnxport.tensor import op
    from onnxport.verification.results import Verification

__all__ = [
    "Conversion",
    "ConversionError",
    "InternalError",
    "InvalidModelError",
    "OpsetError",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "VerificationError",
    "__version__",
    "convert",
    "grad",
    "load",
    "op",
    "ops",
    "rule",
    "script",
    "verify",
]

# Loaded on first use, so that `onnxport --help` and each command import only what they need.
_HOMES = {
    "Conversion": "api.converting",
    "Verification": "verification.results",
    "VerificationError": "api.converting",
    "convert": "api.converting",
    "grad": "scripting.differentiation",
    "load": "api.loading",
    "op": "tensor",
    "rule": "conversion.user_rules",
    "script": "scripting",
    "verify": "api.verifying",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module(f"{__name__}.ops")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value
