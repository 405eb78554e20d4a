"""What stands around every rule, so that rules see real numbers and no fused activation.

integers -> DequantizeLinear -> rule -> activation -> QuantizeLinear -> integers
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.quantization import Quantization
from onnxport.formats.tflite.rules.activations import fused
from onnxport.formats.tflite.tensors import StoredTensor
from onnxport.ops.complex import holds_complex, on_each_part
from onnxport.tensor import Tensor
from onnxport.translation.source import SourceNode

Rule: TypeAlias = Callable[[list[Any]], list[Any]]

# These only move elements, so they work on integers as they are, and on each part of a complex number.
_MOVING = frozenset(
    """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DENSIFY DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE
    EMBEDDING_LOOKUP EXPAND_DIMS FILL GATHER GATHER_ND MIRROR_PAD PACK RESHAPE REVERSE_SEQUENCE REVERSE_V2
    SELECT SELECT_V2 SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK""".split()
)
# These pass values on, or look only at their shapes.
_PASSING = frozenset(
    "ASSIGN_VARIABLE IF RANK READ_VARIABLE SHAPE STABLEHLO_CASE STABLEHLO_COMPOSITE WHILE".split()
)
# These compute with the stored integers, and take no notice of scales.
_UNSCALED = frozenset({"BITCAST", "CAST"})
_PRODUCTS = frozenset({"BATCH_MATMUL", "FULLY_CONNECTED"})
_COMPLEX_AWARE = _PASSING | {"ADD", "CAST", "COMPLEX_ABS", "DIV", "Flex", "IMAG", "MUL", "REAL", "SUB"}


def around_quantized(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    if node.op in _UNSCALED or _keeps_encoding(node):
        return _compute(node, operands, rule)
    stored = node.facts["stored_operands"]
    is_dynamic_range = node.op in _PRODUCTS and stored[0] and not stored[0].quantization
    operands = _each(
        Quantization.dequantize_weights if is_dynamic_range else Quantization.dequantize, stored, operands
    )
    return _each(Quantization.quantize, node.facts["stored_results"], _compute(node, operands, rule))


def around_dequantized(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    """Every quantized tensor is float32. Its range still holds: converters drop a ReLU that it implies."""
    if _keeps_encoding(node):
        return _compute(node, operands, rule)
    if node.op in _UNSCALED:
        operands = _each(Quantization.quantize, node.facts["stored_operands"], operands)
        return _each(Quantization.to_floats, node.facts["stored_results"], rule(operands))
    return _each(Quantization.saturate, node.facts["stored_results"], _compute(node, operands, rule))


def _each(
    change: Callable[[Quantization, Tensor], Tensor], stored: Sequence[StoredTensor | None], values: list[Any]
) -> list[Any]:
    return [
        change(tensor.quantization, value) if tensor and tensor.quantization else value
        for tensor, value in zip(stored, values, strict=False)
    ]


def _keeps_encoding(node: SourceNode) -> bool:
    if node.op not in _MOVING:
        return node.op in _PASSING
    result: StoredTensor = node.facts["stored_results"][0]
    quantized = [x for x in node.facts["stored_operands"] if x and x.quantization]
    if node.op == "CONCATENATION":
        return node.facts.get("activation", "NONE") == "NONE" and all(
            x.quantization.same_as(result.quantization) for x in quantized
        )
    return all(x.type.dtype == result.type.dtype for x in quantized)


def _compute(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    if node.op not in _COMPLEX_AWARE and holds_complex(operands):
        if node.op not in _MOVING:
            raise UnsupportedError("it cannot take complex numbers")
        return on_each_part(rule, operands)
    results = rule(operands)
    if (activation := node.facts.get("activation", "NONE")) != "NONE":
        results[0] = fused(activation, results[0])
    return results
