"""A module, or one operator, inside a model of another format."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError
from onnxport.formats.stablehlo.bytecode import read_bytecode
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.reader import Stored, source_model
from onnxport.formats.stablehlo.rules import RULES
from onnxport.graph.types import TensorType, Type
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor
from onnxport.translation.translate import run_model


def run_module(bytecode: memoryview, platforms: Sequence[str], operands: Sequence[Any]) -> list[Any]:
    model = source_model(Stored(read_bytecode(bytecode), "StableHLO", platforms))
    types = [model.graph.types[name] for name in model.graph.inputs]
    if len(types) != len(operands):
        raise InvalidModelError(f"its module takes {len(types)} tensors, not {len(operands)}")
    return run_model(model, RULES, list(map(_fitted, operands, types)))


def run_operator(name: str, operands: Sequence[Tensor], attributes: Mapping[str, Any]) -> Any:
    """One whose result has the element type of its first operand."""
    rule = RULES.rules[name]
    for attribute in attributes:
        if not rule.heeds(attribute) and attribute not in RULES.harmless:
            warn(f"the attribute {attribute!r} of {name} is not understood, and was ignored")
    return rule(operands, attributes, {"result_types": [Shaped(operands[0].dtype)]})


def _fitted(operand: Any, type: Type) -> Any:
    """The other format may know less of a shape than the module, which takes no other."""
    assert isinstance(type, TensorType) and type.dims is not None
    dims = type.dims
    if not isinstance(operand, Tensor | Complex) or operand.dtype != type.dtype:
        raise InvalidModelError(f"its module takes a {type}, which it is not given")
    if isinstance(operand, Complex):
        return operand.map(lambda part: _fitted(part, TensorType(part.dtype, dims)))
    known = (None,) * len(dims) if operand.dims is None else operand.dims
    pairs = list(zip(known, dims, strict=False))
    if len(known) != len(dims) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        raise InvalidModelError(f"its module takes a {type}, but is given a {operand.type}")
    if operand.dims is not None and all(isinstance(a, int) or not isinstance(b, int) for a, b in pairs):
        return operand
    return operand.reshape(
        [size if isinstance(size, int) else operand.shape[k] for k, size in enumerate(dims)]
    )
