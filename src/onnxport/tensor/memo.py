"""Remembers what inference found, since a deep model asks the same few questions again and again."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from onnxport.graph.families import BROADCASTING
from onnxport.graph.nodes import Attributes, Value
from onnxport.graph.types import TensorType, Type, symbols

# The shapes of their results never depend on the elements of their operands.
_BLIND_TO_ELEMENTS = BROADCASTING | frozenset(
    """BatchNormalization Clip Conv ConvTranspose DequantizeLinear Gemm InstanceNormalization
    LayerNormalization MatMul PRelu QuantizeLinear Transpose""".split()
)


class Answer(NamedTuple):
    """What follows from an operator, its attributes and what is known of its operands."""

    attrs: Attributes  # with the defaults filled in, and in their canonical form
    frozen_attrs: Hashable
    types: Sequence[Type]
    operand_types: Sequence[Type]  # kept alive, since a question knows them by their addresses


def question(op: str, operands: Sequence[Value | None], attrs: Attributes, count: int) -> Hashable:
    """It cannot be hashed if an attribute is an array."""
    if op in _BLIND_TO_ELEMENTS:
        return op, count, *attrs.items(), *[None if x is None else id(x.type) for x in operands]
    known = [
        None if x is None else (id(x.type), x.contents if x.known is None else x.identity) for x in operands
    ]
    return op, count, *attrs.items(), *known


def may_be_kept(answer: Answer) -> bool:
    """A size that inference made up is not known to equal the one that it makes up next time."""
    # Python takes 0.0 and -0.0 for one key.
    has_zero = any(isinstance(value, float) and not value for value in answer.attrs.values())
    if has_zero or not all(isinstance(type, TensorType) for type in answer.types):
        return False
    return _factors(answer.types) <= _factors(answer.operand_types)


def _factors(types: Sequence[Type]) -> set[str]:
    return {factor for type in types for symbol in symbols(type) for factor in symbol.factors}
