"""The kernels of a runtime that has no list of them, as tools/derive_gaps.py found by running tiny models."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from typing_extensions import NotRequired, TypedDict

from onnxport.graph.dtypes import DType, onnx_name
from onnxport.graph.schemas import Parameter, Schema, find_schema
from onnxport.lowering.kernels import Kernel, Kernels
from onnxport.lowering.traits import traits_of
from onnxport.tensor.nodes import Node


class Findings(TypedDict):
    """Of one operator. A form is a list of traits."""

    types: str  # those of `main_operand` that it runs on
    fails: NotRequired[list[list[str]]]  # a node with all the traits of such a form fails...
    unless: NotRequired[list[list[str]]]  # ...unless it has those of a larger form that is listed here


def main_operand(schema: Schema) -> Parameter:
    """The one whose element type says which kernel runs."""
    if schema.op in ("If", "Loop") or not schema.inputs:
        return schema.output(0)
    return schema.input({"OneHot": 2, "Where": 1}.get(schema.op, 0))


class GapTable(Kernels):
    """An operator that was not tried is missing. With `listed`, the runtime's own list speaks for types."""

    def __init__(self, path: Path, listed: Kernels | None = None):
        self._path, self._listed = path, listed
        self.widens_float16 = listed is not None and listed.widens_float16
        self.has_containers = listed is not None

    @cached_property
    def _table(self) -> dict[str, Findings]:
        return dict(json.loads(self._path.read_bytes()))

    def of(self, op: str, opset: int) -> Sequence[Kernel]:
        if self._listed is not None:
            return self._listed.of(op, opset)
        schema, findings = find_schema(op, opset), self._table.get(op)
        if schema is None or findings is None or not findings["types"]:
            return []
        return [{main_operand(schema).type_variable: findings["types"]}]

    def passes(self, dtype: DType) -> bool:
        # That float64 loses digits on its way is for the nodes that compute with it to tell.
        types = [*self._table["Identity"]["types"].split(), "double", "undefined"]
        return self._listed is not None or onnx_name(dtype) in types

    def lacking_form(self, node: Node) -> Sequence[str] | None:
        findings = self._table.get(node.op)
        if findings is None or "fails" not in findings:
            return None
        traits = traits_of(node)
        excused = [set(form) for form in findings.get("unless", ()) if traits.issuperset(form)]
        failing = (form for form in findings["fails"] if traits.issuperset(form))
        return next((form for form in failing if not any(other > set(form) for other in excused)), None)
