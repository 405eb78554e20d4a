"""The operators of onnxruntime-extensions, for text that ONNX's own cannot handle."""

from collections.abc import Sequence
from typing import Any

from onnxport.base.diagnostics import notify
from onnxport.graph.dtypes import INT64, STRING, DType
from onnxport.graph.nodes import Domain
from onnxport.graph.types import TensorType, tensor_type
from onnxport.tensor import Operand, Tensor, as_tensor, builder

_DOMAIN = Domain("ai.onnx.contrib", 1)
INTEGERS, STRINGS = (INT64, 1), (STRING, 1)


def extension(
    name: str, operands: Sequence[Operand], results: Sequence[tuple[DType, int]], **attrs: Any
) -> Sequence[Tensor]:
    """`results` has each one's element type and rank."""
    return _declared(name, operands, [tensor_type(dtype, [None] * rank) for dtype, rank in results], attrs)


def elementwise(name: str, x: Tensor, *settings: Operand, dtype: DType = STRING, **attrs: Any) -> Tensor:
    return _declared(name, [x, *settings], [TensorType(dtype, x.dims)], attrs)[0]


def _declared(
    name: str, operands: Sequence[Operand], types: Sequence[TensorType], attrs: Any
) -> Sequence[Tensor]:
    notify(
        "the model uses text operators of onnxruntime-extensions: install onnxport[text], and load it after "
        "`options.register_custom_ops_library(onnxruntime_extensions.get_library_path())`"
    )
    return builder.declare(name, list(map(as_tensor, operands)), attrs, types, _DOMAIN)
