"""Remembers what inference found, since a deep model asks the same few questions again and again."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from onnxport.graph.families import BROADCASTING
from onnxport.graph.nodes import Attributes, Form, Value
from onnxport.graph.types import TensorType, Type, symbols

# The shapes of their results never depend on the elements of their operands.
_BLIND_TO_ELEMENTS = BROADCASTING | frozenset(
    """BatchNormalization Clip Conv ConvTranspose DequantizeLinear Gemm InstanceNormalization
    LayerNormalization MatMul PRelu QuantizeLinear Transpose""".split()
)


@dataclass(slots=True)
class Answer:
    """What follows from an operator, its attributes and what is known of its operands."""

    attrs: Attributes  # with the defaults filled in, and in their canonical form
    form: Form
    types: Sequence[Type]
    operand_types: Sequence[Type]  # kept alive, since a question knows them by their addresses
    may_have_contents: bool


def question(op: str, operands: Sequence[Value | None], attrs: Attributes, count: int) -> Hashable:
    """It cannot be hashed if an attribute is an array."""
    asked: list[object] = [op, count, len(attrs), *attrs, *attrs.values()] if attrs else [op, count, 0]
    for x in operands:
        if x is None:
            asked.append(None)
        elif op in _BLIND_TO_ELEMENTS or (x.known is None and x.contents is None):
            asked.append(id(x.type))
        else:
            asked.append((id(x.type), x.contents if x.known is None else x.identity))
    return tuple(asked)


def may_be_kept(answer: Answer, asked: Attributes) -> bool:
    """A size that inference made up is not known to equal the one that it makes up next time."""
    # Python takes 0.0 and -0.0 for one key.
    has_zero = any(isinstance(value, float) and not value for value in asked.values())
    if has_zero or not all(isinstance(type, TensorType) for type in answer.types):
        return False
    own = _factors(answer.types)
    return not own or own <= _factors(answer.operand_types)


def _factors(types: Sequence[Type]) -> set[str]:
    return {factor for type in types for symbol in symbols(type) for factor in symbol.factors}
