"""The operators of one opset, with that version's signatures and meanings."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, defs, helper

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.graph.encoding import tensor_proto
from onnxport.graph.families import ALL_OUTPUTS, WITH_SUBGRAPHS
from onnxport.graph.nodes import Domain
from onnxport.graph.schemas import Schema, as_operator, find_schema, operator_names, placed, schema_at
from onnxport.lowering.upgrade import apply_at
from onnxport.scripting.annotations import Annotation
from onnxport.tensor import Operand, Tensor, as_tensor, builder, op


@dataclass(frozen=True)
class Opset:
    """The standard operators have the domain "". Those of any other are written out as they are called."""

    domain: str
    version: int

    def __repr__(self) -> str:
        return f"Opset({self.domain!r}, {self.version})" if self.domain else f"opset{self.version}"

    def __dir__(self) -> list[str]:
        if self.domain:
            return [x.name for x in defs.get_all_schemas() if defs.has(x.name, self.version, self.domain)]
        return [name for name in operator_names() if schema_at(name, self.version)]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if self.domain and not name.startswith("_"):
            return self[name]
        if (schema := schema_at(name, self.version)) is None:
            raise AttributeError(f"opset {self.version} has no operator {name!r}")
        return as_operator(functools.partial(self._call, schema), schema)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        """For a name that Python cannot spell as an attribute."""
        return functools.partial(self._call_foreign, name) if self.domain else getattr(self, name)

    def _call_foreign(
        self,
        name: str,
        /,
        *inputs: Operand | None,
        output_types: Sequence[Annotation] = (),
        **attributes: object,
    ) -> Tensor | tuple[Tensor, ...]:
        if not output_types or not all(isinstance(type, Annotation) for type in output_types):
            raise InvalidModelError(f'{name} of {self} needs output_types, such as [FLOAT["N", 3]]')
        attrs = {
            key: _foreign_attribute(key, value) for key, value in attributes.items() if value is not None
        }
        operands = [None if x is None else as_tensor(x) for x in inputs]
        types = [type.input_type() for type in output_types]
        results = builder.declare(name, operands, attrs, types, Domain(self.domain, self.version))
        return results[0] if len(results) == 1 else results

    def _call(
        self, schema: Schema, /, *inputs: Operand | None, outputs: int | None = None, **attributes: Any
    ) -> Any:
        name, subject = schema.op, f"{schema.op} of opset {self.version}"
        attrs = {key: value for key, value in attributes.items() if value is not None}
        inputs = placed(schema, inputs, attrs)
        for key in attrs.keys() - schema.attribute_kinds.keys():
            raise InvalidModelError(f"{subject} has no attribute {key!r}")
        if len(inputs) not in schema.input_counts:
            raise InvalidModelError(f"{subject} does not take {len(inputs)} inputs")
        newest = find_schema(name)
        is_current = newest is not None and newest.version == schema.version
        if name == "Scan" and self.version < 9:
            raise UnsupportedError(f"{subject} has a batch axis; write that of opset 9 or later")
        if is_current or name == "Constant" or name in WITH_SUBGRAPHS:
            return op.call(name, *inputs, outputs=outputs, **attrs)
        if name == "Split" and outputs is None:
            sizes = attrs.get("split", inputs[1] if len(inputs) > 1 else None)
            outputs = attrs.get("num_outputs") if sizes is None else len(as_tensor(sizes))
            if outputs is None:
                raise InvalidModelError(
                    f"{subject} needs the sizes of the parts, or their number as outputs="
                )
        count = outputs or (len(schema.outputs) if name in ALL_OUTPUTS else schema.output_counts.start)
        results = apply_at(name, self.version, inputs, attrs, count)
        return results[0] if outputs is None and count == 1 else results


def _foreign_attribute(name: str, value: object) -> AttributeProto:
    if isinstance(value, AttributeProto):
        return value
    is_array = isinstance(value, np.ndarray | Tensor)
    return helper.make_attribute(name, tensor_proto(np.asarray(value)) if is_array else value)
