"""Every standard ONNX operator as a function: `op.Conv(x, w, strides=[2, 2])`.

Inputs go by position or name, attributes are keywords, and None leaves either out. A Python literal
takes the type of the tensor that shares its type variable. An operator whose later outputs are
optional returns only its first, unless `outputs=` asks for more. A subgraph is a Python function.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import BOOL, FLOAT32, INT64, STRING, UNKNOWN, as_dtype, to_onnx
from onnxport.graph.families import ALL_OUTPUTS, WITH_SUBGRAPHS
from onnxport.graph.nodes import AttributeReference
from onnxport.graph.schemas import Kind, Parameter, Schema, as_operator, placed, schema_of
from onnxport.tensor import builder, literals
from onnxport.tensor.core import Number, Operand, Tensor

_PLAIN: dict[int, Callable[[Any], Any]] = {
    Kind.FLOAT: float,
    Kind.INT: int,
    Kind.FLOATS: lambda values: tuple(map(float, values)),
    Kind.INTS: lambda values: tuple(map(int, values)),
    Kind.STRINGS: tuple,
    Kind.TYPE_PROTO: lambda value: _decoded(value),
    Kind.TENSOR: lambda value: _as_constant(value).numpy(),
}
_JUST_TENSOR = frozenset({Tensor})
_ELEMENT_TYPES = frozenset({"to", "dtype", "output_dtype", "output_datatype"})


def call(name: str, /, *operands: Operand | None, outputs: int | None = None, **attributes: Any) -> Any:
    if name == "Constant":
        return _constant(attributes)
    schema = schema_of(name)
    if attributes and not attributes.keys() <= schema.attribute_kinds.keys():
        operands = placed(schema, operands, attributes)
    if name in WITH_SUBGRAPHS:
        from onnxport.tensor.subgraphs import apply_with_functions  # which is written with this module

        made = apply_with_functions(name, operands, attributes, outputs)
        return made[0] if outputs is None and len(made) == 1 else made
    if name == "Split" and outputs is None:
        outputs = attributes.get("num_outputs") or len(literals.as_tensor(operands[1]))  # type: ignore[arg-type]
    count = outputs or (len(schema.outputs) if name in ALL_OUTPUTS else schema.output_counts.start)
    made = _results(schema, _attributes(schema, attributes), int(count), operands)
    return made[0] if outputs is None and count == 1 else made


def prepared(
    name: str, attributes: Mapping[str, Any], count: int
) -> Callable[[Sequence[Operand | None]], tuple[Tensor, ...]]:
    """An operator without subgraphs as a function of just its inputs, for many nodes that are alike."""
    schema = schema_of(name)
    return functools.partial(_results, schema, _attributes(schema, attributes), count)


def _attributes(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    if not given:
        return {}
    attrs = {key: _attribute(schema, key, value) for key, value in given.items() if value is not None}
    fill = attrs.get("value") if schema.op == "ConstantOfShape" else None
    return attrs | {"value": fill.reshape(1)} if isinstance(fill, np.ndarray) and fill.size == 1 else attrs


def _results(
    schema: Schema, attrs: Mapping[str, Any], count: int, operands: Sequence[Operand | None]
) -> tuple[Tensor, ...]:
    name, inputs = schema.op, _inputs(schema, operands)
    if name == "Range":  # as runtimes allow
        inputs = [x.reshape(()) if x is not None and x.dims == (1,) else x for x in inputs]
    elif name == "Dropout" and len(inputs) == 3:
        # One that may be training keeps the mask that it drew, without which it has no gradient.
        return builder.apply(name, inputs, attrs, 2)[:count]
    return builder.apply(name, inputs, attrs, count)


def _constant(attributes: dict[str, Any]) -> Tensor:
    if len(attributes) != 1 or not attributes.keys() <= schema_of("Constant").attribute_kinds.keys():
        raise InvalidModelError("Constant takes one attribute: value, value_float, value_ints or the like")
    ((name, value),) = attributes.items()
    return _as_constant(value, FLOAT32 if "float" in name else INT64 if "int" in name else None)


def _as_constant(value: Any, dtype: np.dtype[Any] | None = None) -> Tensor:
    return literals.as_tensor(_decoded(value), dtype)


def _decoded(value: Any) -> Any:
    """A caller may give a tensor or a type as ONNX's message."""
    if not hasattr(value, "SerializeToString"):
        return value
    from onnxport.graph.protos import plain  # which imports onnx

    return plain(value)


def _inputs(schema: Schema, operands: Sequence[Operand | None]) -> Sequence[Tensor | None]:
    if len(operands) not in schema.input_counts:
        raise InvalidModelError(f"{schema.op} does not take {len(operands)} inputs")
    if _JUST_TENSOR.issuperset(map(type, operands)):
        return operands  # type: ignore[return-value]
    inputs = [None if x is None or literals.is_weak(x) else literals.as_tensor(x) for x in operands]
    for index, operand in enumerate(operands):
        formal = schema.input(index)
        if operand is None and not formal.optional:
            raise InvalidModelError(f"{schema.op} needs its input {formal.name!r}")
        if operand is not None and inputs[index] is None:
            peers = (
                x
                for i, x in enumerate(inputs)
                if x is not None and schema.input(i).type_variable == formal.type_variable
            )
            base = inputs[0] if schema.op == "Pow" else None
            suits = base is not None and (base.dtype == UNKNOWN or literals.fits(operand, base.dtype))
            like = base if suits else next(peers, None)
            inputs[index] = literals.as_tensor(
                operand, _natural_type(formal, operand, schema) if like is None else like
            )
    return inputs


def _natural_type(formal: Parameter, literal: Operand, schema: Schema) -> np.dtype[Any] | None:
    array = np.zeros((), literal.dtype) if isinstance(literal, Number) else np.asarray(literal)
    if schema.op in ("Cast", "CastLike"):
        return array.dtype  # nothing may be rounded before the cast
    kind = array.dtype.kind if array.size else "i"
    preferred = {"b": [BOOL, INT64, FLOAT32], "i": [INT64, np.dtype(np.int32), FLOAT32], "U": [STRING]}
    return next((dtype for dtype in preferred.get(kind, [FLOAT32]) if formal.allows(dtype)), None)


def _attribute(schema: Schema, name: str, value: Any) -> Any:
    if name not in schema.attribute_kinds:
        raise InvalidModelError(f"{schema.op} has no attribute {name!r}")
    if isinstance(value, Number) and value.reference:
        value = value.reference
    if isinstance(value, AttributeReference):
        return value
    if name in _ELEMENT_TYPES and not isinstance(value, int):
        return to_onnx(as_dtype(value))
    plain = _PLAIN.get(schema.attribute_kinds[name])
    return value if plain is None else plain(value)


def __getattr__(name: str) -> Callable[..., Any]:
    if not name[:1].isupper():
        raise AttributeError(name)
    globals()[name] = function = as_operator(functools.partial(call, name), schema_of(name))
    return function
