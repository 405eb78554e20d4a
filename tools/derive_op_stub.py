"""Write the stub that shows editors and mypy the operators' signatures."""

import keyword
from pathlib import Path

from onnx import AttributeProto

from onnxport.graph.schemas import Schema, find_schema, operator_names

TARGET = Path(__file__).parent.parent / "src/onnxport/tensor/op.pyi"
HEADER = """\
# Written by tools/derive_op_stub.py.
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

from onnxport.graph.dtypes import DTypeLike
from onnxport.tensor.core import Operand, Tensor

def call(name: str, /, *operands: Operand | None, outputs: int | None = ..., **attributes: Any) -> Any: ...
def prepared(
    name: str, attributes: Mapping[str, Any], count: int
) -> Callable[[Sequence[Operand | None]], tuple[Tensor, ...]]: ...
"""
KINDS = {
    AttributeProto.FLOAT: "float",
    AttributeProto.INT: "int",
    AttributeProto.STRING: "str",
    AttributeProto.FLOATS: "Iterable[float]",
    AttributeProto.INTS: "Iterable[int]",
    AttributeProto.STRINGS: "Iterable[str]",
    AttributeProto.TENSOR: "Operand",
}
ELEMENT_TYPES = {"to", "dtype", "output_dtype", "output_datatype"}
SEVERAL = "tuple[Tensor, ...]"


def parameters(schema: Schema) -> list[str]:
    inputs = []
    for formal in schema.inputs:
        name = formal.name.replace(" ", "_")
        name += "_" * (keyword.iskeyword(name) or name in schema.attribute_kinds)
        optional = f"{name}: Operand | None" + " = ..." * (len(inputs) >= schema.input_counts.start)
        plain = optional if formal.optional else f"{name}: Operand"
        inputs.append(f"*{name}: Operand" if formal.variadic else plain)
    marks = [] if any(formal.variadic for formal in schema.inputs) else ["*"]
    attributes = []
    for name, code in schema.attribute_kinds.items():
        kind = "DTypeLike | int" if name in ELEMENT_TYPES else KINDS.get(code, "Any")
        attributes.append(f"{name}: {kind}" + ("" if name in schema.required else " | None = ..."))
    return inputs + marks + attributes


def signatures(schema: Schema) -> list[str]:
    def line(arguments: list[str], result: str) -> str:
        listed = ", ".join(arguments).removesuffix(", *")
        return f"def {schema.op}({listed}) -> {result}: ..."

    arguments = parameters(schema)
    if schema.output_counts[-1] == 1:
        return [line(arguments, "Tensor")]
    if schema.output_counts.start != 1 or schema.op in ("Split", "Unique"):
        return [line([*arguments, "outputs: int | None = ..."], SEVERAL)]
    counted = line([*arguments, "outputs: int"], SEVERAL)
    return ["@overload", line(arguments, "Tensor"), "@overload", counted]


def render() -> str:
    schemas = filter(None, map(find_schema, sorted(operator_names())))
    return HEADER + "".join(f"{line}\n" for schema in schemas for line in signatures(schema))


if __name__ == "__main__":
    TARGET.write_text(render())
