"""Operator signatures in every opset, from a table that tools/derive_schemas.py writes.

The installed onnx may be older than our opset, so it is asked only for inference and function bodies.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from onnxport.graph.dtypes import DType, onnx_name

# Every graph is in this opset. Only lowering and the ONNX reader know of any other.
OPSET = 29


class Kind:
    """ONNX's codes for the kinds of attribute."""

    FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS = range(1, 9)
    TYPE_PROTO = 13


class Parameter(NamedTuple):
    name: str
    type_variable: str
    types: frozenset[str]
    optional: bool
    variadic: bool
    homogeneous: bool

    def allows(self, dtype: DType) -> bool:
        return f"tensor({onnx_name(dtype)})" in self.types


@dataclass(frozen=True, eq=False, slots=True)
class Schema:
    op: str
    version: int
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attribute_kinds: Mapping[str, int]
    defaults: Mapping[str, Any]
    required: frozenset[str]  # the attributes that a node must have
    input_counts: range
    output_counts: range
    is_deprecated: bool

    def input(self, index: int) -> Parameter:
        """The last parameter repeats."""
        return self.inputs[index if index < len(self.inputs) else -1]

    def output(self, index: int) -> Parameter:
        return self.outputs[index if index < len(self.outputs) else -1]


@cache
def schema_at(op: str, opset: int) -> Schema | None:
    """Of a deprecated operator too, which a file may still hold."""
    history = _entry(op) if op in operator_names() else {}
    facts: dict[str, Any] = {}
    for version, changes in history.items():
        if int(version) <= opset:
            facts |= changes | {"version": int(version)}
    return _schema(op, facts) if facts else None


@cache
def find_schema(op: str, opset: int = OPSET) -> Schema | None:
    schema = schema_at(op, opset)
    return None if schema is None or schema.is_deprecated else schema


@cache
def schema_of(op: str) -> Schema:
    schema = find_schema(op)
    if schema is None:
        raise AttributeError(f"ONNX has no operator {op!r}")
    return schema


@cache
def operator_names() -> frozenset[str]:
    """Those of any opset."""
    return frozenset(key for key in _lines() if not key.startswith("#"))


def first_release(opset: int) -> str:
    """The oldest onnx that knows an opset."""
    return str(_entry("#releases")[str(opset)]).removesuffix(".0")


def placed(schema: Schema, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """A call's inputs in order, with those that it gives by name moved out of `keywords`."""
    for index, formal in enumerate(schema.inputs):
        if index >= len(inputs) and formal.name in keywords and formal.name not in schema.attribute_kinds:
            inputs = (*inputs, *[None] * (index - len(inputs)), keywords.pop(formal.name))
    return inputs


def as_operator(function: Callable[..., Any], schema: Schema) -> Callable[..., Any]:
    """The function of an operator, marked with how many results `outputs=` can ask of it."""
    vars(function)["most_outputs"] = schema.output_counts[-1]
    return function


@cache
def _lines() -> dict[str, str]:
    """The table has one entry on each line, so that only those in use are ever parsed."""
    lines = Path(__file__).with_name("schemas.json").read_text("ascii").splitlines()[1:-1]
    return {key[1:]: text for key, _, text in (line.partition('": ') for line in lines)}


@cache
def _entry(key: str) -> Any:
    return json.loads(_lines()[key].removesuffix(","))


def _schema(op: str, facts: Mapping[str, Any]) -> Schema:
    fewest_inputs, most_inputs, fewest_outputs, most_outputs = facts["counts"]
    return Schema(
        op,
        facts["version"],
        tuple(_parameter(*formal) for formal in facts.get("inputs", ())),
        tuple(_parameter(*formal) for formal in facts["outputs"]),
        facts.get("kinds", {}),
        {name: tuple(x) if isinstance(x, list) else x for name, x in facts.get("defaults", {}).items()},
        frozenset(facts.get("required", ())),
        range(fewest_inputs, most_inputs + 1),
        range(fewest_outputs, most_outputs + 1),
        facts.get("deprecated", False),
    )


def _parameter(name: str, type_variable: str, type_set: str, *marks: str) -> Parameter:
    types = frozenset(_entry(type_set).split())
    return Parameter(
        name, type_variable, types, "optional" in marks, "variadic" in marks, "mixed" not in marks
    )
