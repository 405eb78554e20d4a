"""The operators of the domain ai.onnx.contrib, for text that ONNX's own cannot handle."""

from collections.abc import Mapping, Sequence

from onnxport.base.diagnostics import notify
from onnxport.graph.dtypes import INT64, STRING, DType
from onnxport.graph.nodes import Domain, Origin
from onnxport.graph.types import TensorType, tensor_type
from onnxport.tensor import Operand, Tensor, as_tensor, builder, concat, op

_DOMAIN = Domain("ai.onnx.contrib", 1)
# The error of a run shows the name of the node that fails.
_ZERO_BYTE = "a string holds a zero byte, which onnxruntime-extensions cannot take"
INTEGERS, STRINGS = (INT64, 1), (STRING, 1)


def extension(
    name: str, operands: Sequence[Operand], results: Sequence[tuple[DType, int]], **attrs: object
) -> Sequence[Tensor]:
    """`results` has each one's element type and rank."""
    return _declared(name, operands, [tensor_type(dtype, [None] * rank) for dtype, rank in results], attrs)


def elementwise(name: str, x: Tensor, *settings: Operand, dtype: DType = STRING, **attrs: object) -> Tensor:
    return _declared(name, [x, *settings], [TensorType(dtype, x.dims)], attrs)[0]


def _declared(
    name: str, operands: Sequence[Operand], types: Sequence[TensorType], attrs: Mapping[str, object]
) -> Sequence[Tensor]:
    notify(
        "the model uses text operators of onnxruntime-extensions: install onnxport[text], and load it after "
        "`options.register_custom_ops_library(onnxruntime_extensions.get_library_path())`"
    )
    texts, *settings = map(as_tensor, operands)
    return builder.declare(name, [_without_zero_bytes(texts), *settings], attrs, types, _DOMAIN)


def _without_zero_bytes(texts: Tensor) -> Tensor:
    """The extensions would end a string at its first zero byte, so the run fails on such a string."""
    if texts.node is not None and texts.node.domain == _DOMAIN:
        return texts
    with builder.originating(Origin("Gather", _ZERO_BYTE)):
        no_change = [texts, as_tensor(["x^"]), as_tensor([""])]
        (copies,) = builder.declare("StringRegexReplace", no_change, {}, [texts.type], _DOMAIN)
        # A string that was cut short is one more kind. Unique asks less of the target than Equal of strings.
        kinds = [op.Unique(x.reshape(-1))[0].size for x in (concat([texts[None], copies[None]]), copies)]
        return op.Gather(texts[None], as_tensor(kinds[0] - kinds[1]))
