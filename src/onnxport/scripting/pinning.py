"""The operators of one opset, with that version's signatures and meanings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onnx import defs

from onnxport.base.errors import InvalidModelError
from onnxport.graph.families import ALL_OUTPUTS
from onnxport.graph.schemas import as_operator, find_schema, placed
from onnxport.lowering.upgrade import apply_at
from onnxport.tensor import Operand, as_tensor, op


@dataclass(frozen=True)
class Opset:
    version: int

    def __repr__(self) -> str:
        return f"opset{self.version}"

    def __dir__(self) -> list[str]:
        return [schema.name for schema in defs.get_all_schemas() if defs.has(schema.name, self.version)]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name[:1].isupper() or not defs.has(name, self.version):
            raise AttributeError(f"opset {self.version} has no operator {name!r}")
        schema = defs.get_schema(name, self.version)
        return as_operator(functools.partial(self._call, schema), schema)

    def _call(
        self, schema: defs.OpSchema, /, *inputs: Operand | None, outputs: int | None = None, **attributes: Any
    ) -> Any:
        name, subject = schema.name, f"{schema.name} of opset {self.version}"
        attrs = {key: value for key, value in attributes.items() if value is not None}
        inputs = placed(schema, inputs, attrs)
        for key in attrs.keys() - schema.attributes.keys():
            raise InvalidModelError(f"{subject} has no attribute {key!r}")
        if not schema.min_input <= len(inputs) <= schema.max_input:
            raise InvalidModelError(f"{subject} does not take {len(inputs)} inputs")
        newest = find_schema(name)
        if name == "Constant" or (newest is not None and newest.version == schema.since_version):
            return op.call(name, *inputs, outputs=outputs, **attrs)
        if name == "Split" and outputs is None:
            sizes = attrs.get("split", inputs[1] if len(inputs) > 1 else None)
            outputs = attrs.get("num_outputs") if sizes is None else len(as_tensor(sizes))
            if outputs is None:
                raise InvalidModelError(
                    f"{subject} needs the sizes of the parts, or their number as outputs="
                )
        count = outputs or (len(schema.outputs) if name in ALL_OUTPUTS else schema.min_output)
        results = apply_at(name, self.version, inputs, attrs, count)
        return results[0] if outputs is None and count == 1 else results
