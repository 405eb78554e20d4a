"""Quantized types. An operator on them means: dequantize, compute, and quantize the result."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from onnxport.formats.stablehlo.module import Quantization, Shaped
from onnxport.formats.stablehlo.rules.table import ELEMENTWISE, MOVING, RULES, require, rule_in
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT8, UINT8, Array, DType, is_float
from onnxport.tensor import Tensor, clip, op, where
from onnxport.translation.source import SourceNode

_KEEPING_NUMBERS = {f"stablehlo.{name}" for name in "add clamp maximum minimum multiply subtract".split()}


def apply(node: SourceNode, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    before, after = node.facts["operand_types"], node.facts["result_types"]
    schemes = {type.quantization for type in (*before, *after) if type.quantization}
    if not schemes or _takes_them_as_stored(node, schemes):
        return rule(operands)
    floats = [
        _dequantized(x, type.quantization) if type.quantization else x
        for x, type in zip(operands, before, strict=True)
    ]
    may_give_nan = node.op in ELEMENTWISE and node.op not in _KEEPING_NUMBERS
    pairs = zip(rule(floats), after, strict=False)
    return [_quantized(y, type, may_give_nan) if type.quantization else y for y, type in pairs]


def _takes_them_as_stored(node: SourceNode, schemes: set[Quantization]) -> bool:
    """A region's own operators dequantize what it is given."""
    only_moves = node.op in MOVING and len(schemes) == 1 and next(iter(schemes)).axis is None
    return (
        only_moves
        or "regions" in node.facts
        or node.op == "stablehlo.bitcast_convert"
        or node.op not in RULES.rules
    )


def computed_type(type: Shaped) -> DType:
    """The element type in which a rule gives a result that is declared so."""
    return type.quantization.expressed if type.quantization else type.dtype


def _parameters(scheme: Quantization, storage: DType) -> tuple[Array, Array]:
    shape = () if scheme.axis is None else (-1,)
    with np.errstate(over="ignore"):
        scales = np.array(scheme.scales, scheme.expressed)
    return scales.reshape(shape), np.array(scheme.zero_points, storage).reshape(shape)


def _along_axis(scheme: Quantization, storage: DType, rank: int) -> list[Array]:
    trailing = () if scheme.axis is None else (1,) * (rank - 1 - scheme.axis)
    return [x.reshape(x.shape + trailing) for x in _parameters(scheme, storage)]


def _has_operators(scheme: Quantization, storage: DType) -> bool:
    return storage in (INT8, UINT8) and scheme.expressed == FLOAT32


def _dequantized(x: Tensor, scheme: Quantization) -> Tensor:
    if _has_operators(scheme, x.dtype):
        return op.DequantizeLinear(x, *_parameters(scheme, x.dtype), axis=scheme.axis)
    scales, zeros = _along_axis(scheme, x.dtype, x.rank)
    return (x.astype(FLOAT64) - zeros.astype(FLOAT64)).astype(scheme.expressed) * scales


def _quantized(x: Any, type: Shaped, may_be_nan: bool) -> Tensor:
    """NaN is stored as 0, which ONNX leaves open."""
    scheme, whole = type.quantization, ml_dtypes.iinfo(type.dtype)  # type: ignore[no-untyped-call]
    assert scheme is not None
    require(isinstance(x, Tensor) and is_float(x.dtype), "only floats can be quantized")
    scales, zeros = _along_axis(scheme, type.dtype, x.rank)
    if may_be_nan:
        x = where(op.IsNaN(x), (-zeros.astype(FLOAT64) * scales).astype(x.dtype), x)
    if _has_operators(scheme, type.dtype):
        stored = op.QuantizeLinear(x.astype(FLOAT32), *_parameters(scheme, type.dtype), axis=scheme.axis)
        is_narrowed = (scheme.lowest, scheme.highest) != (whole.min, whole.max)
        return clip(stored, scheme.lowest, scheme.highest) if is_narrowed else stored
    steps = op.Round((x / scales).astype(FLOAT64)) + zeros.astype(FLOAT64)
    return clip(steps, scheme.lowest, scheme.highest).astype(type.dtype)


@rule_in(ELEMENTWISE, op="stablehlo.uniform_quantize stablehlo.uniform_dequantize")
def requantize(x: Tensor) -> Tensor:
    """Its types say it all."""
    return x
