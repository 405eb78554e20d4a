"""Operator signatures, from the onnx package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from onnx import AttributeProto, defs

from onnxport.graph.dtypes import DType, onnx_name
from onnxport.graph.protos import attribute_value

# Every graph is in this opset. Only lowering and the ONNX reader know of any other.
OPSET = 29

_Option = defs.OpSchema.FormalParameterOption


class Parameter(NamedTuple):
    name: str
    type_variable: str
    types: frozenset[str]
    optional: bool
    variadic: bool
    homogeneous: bool

    def allows(self, dtype: DType) -> bool:
        return f"tensor({onnx_name(dtype)})" in self.types


@dataclass(frozen=True, eq=False)
class Schema:
    op: str
    version: int
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attribute_kinds: Mapping[str, int]
    defaults: Mapping[str, Any]
    native: defs.OpSchema

    @cached_property
    def input_counts(self) -> range:
        return range(self.native.min_input, self.native.max_input + 1)

    def input(self, index: int) -> Parameter:
        """The last parameter repeats."""
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output(self, index: int) -> Parameter:
        return self.outputs[min(index, len(self.outputs) - 1)]


@cache
def find_schema(op: str, opset: int = OPSET) -> Schema | None:
    try:
        native = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    if native.deprecated:
        return None
    attributes = native.attributes
    return Schema(
        op,
        native.since_version,
        tuple(map(_parameter, native.inputs)),
        tuple(map(_parameter, native.outputs)),
        {name: int(attribute.type) for name, attribute in attributes.items()},  # type: ignore[call-overload]
        {
            name: attribute_value(attribute.default_value)
            for name, attribute in sorted(attributes.items())
            if attribute.default_value.type != AttributeProto.UNDEFINED
        },
        native,
    )


@cache
def schema_of(op: str) -> Schema:
    schema = find_schema(op)
    if schema is None:
        raise AttributeError(f"ONNX has no operator {op!r}")
    return schema


def placed(schema: defs.OpSchema, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """A call's inputs in order, with those that it gives by name moved out of `keywords`."""
    for index, formal in enumerate(schema.inputs):
        if index >= len(inputs) and formal.name in keywords and formal.name not in schema.attributes:
            inputs = (*inputs, *[None] * (index - len(inputs)), keywords.pop(formal.name))
    return inputs


def _parameter(formal: defs.OpSchema.FormalParameter) -> Parameter:
    return Parameter(
        formal.name,
        formal.type_str,
        frozenset(formal.types),
        formal.option == _Option.Optional,
        formal.option == _Option.Variadic,
        formal.is_homogeneous,
    )


def as_operator(function: Callable[..., Any], schema: defs.OpSchema) -> Callable[..., Any]:
    """The function of an operator, marked with how many results `outputs=` can ask of it."""
    vars(function)["most_outputs"] = schema.max_output
    return function
