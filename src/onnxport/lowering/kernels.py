"""Which element types an operator runs on: those that both its schema and the runtime have."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TypeAlias

from onnxport.graph.dtypes import FLOAT16, FLOAT32, UNKNOWN, DType, onnx_name
from onnxport.graph.nodes import Value
from onnxport.graph.schemas import Parameter, find_schema, schema_of
from onnxport.graph.types import OptionalType, SequenceType, Type
from onnxport.tensor.nodes import Node

Kernel: TypeAlias = Mapping[str, str]  # for each type variable, its types with spaces between
_TENSOR = "tensor({})"
_Operands: TypeAlias = tuple[tuple[str, DType] | None, ...]


class Kernels:
    """As it stands, every kernel that the standard has a schema for."""

    widens_float16 = False  # whether the runtime computes float16 in float32 by itself
    has_containers = True  # sequences and optionals

    def of(self, op: str, opset: int) -> Sequence[Kernel]:
        """A type variable that a kernel does not name may have any type."""
        return [{}]

    def passes(self, dtype: DType) -> bool:
        """Whether a model's inputs and outputs may have this type."""
        return True

    def lacking_form(self, node: Node) -> Sequence[str] | None:
        """Those of a node's traits with which its operator cannot run."""
        return None

    def lacking_types(
        self, node: Node, op: str, opset: int, retyped: Mapping[str, DType] = {}
    ) -> dict[str, DType]:
        """The type variables of a node, spelt as `op`, whose element types cannot run."""
        inputs, outputs = tuple(map(_operand, node.inputs)), tuple(map(_operand, node.outputs))
        return _lacking(self, node.op, op, opset, inputs, outputs, tuple(retyped.items()))

    def takes(self, kernel: Kernel, formal: Parameter, wrapper: str, dtype: DType) -> bool:
        if dtype == UNKNOWN:
            return True
        if wrapper.format(onnx_name(dtype)) not in formal.types:
            return False
        if wrapper != _TENSOR:
            return self.has_containers
        if formal.type_variable not in kernel:
            return True
        computed = FLOAT32 if dtype == FLOAT16 and self.widens_float16 else dtype
        return not {onnx_name(dtype), onnx_name(computed)}.isdisjoint(kernel[formal.type_variable].split())


class KernelTable(Kernels):
    """Those that a tool found in the real runtime: for each operator, the kernels from each version on."""

    def __init__(self, path: Path, *, expanded: Mapping[str, Kernel] = {}, widens_float16: bool = False):
        self._path, self._expanded, self.widens_float16 = path, expanded, widens_float16
        self._found: dict[tuple[str, int], Sequence[Kernel]] = {}

    @cached_property
    def _table(self) -> dict[str, dict[str, list[Kernel]]]:
        return dict(json.loads(self._path.read_bytes()))

    def of(self, op: str, opset: int) -> Sequence[Kernel]:
        if (op, opset) not in self._found:
            self._found[op, opset] = [self._expanded[op]] if op in self._expanded else self._listed(op, opset)
        return self._found[op, opset]

    def _listed(self, op: str, opset: int) -> Sequence[Kernel]:
        """For an opset that the runtime cannot load yet, the newest kernels stand in."""
        schema, versions = find_schema(op, opset), self._table.get(op, {})
        known = [version for version in versions if schema and int(version) <= schema.version]
        return versions[max(known, key=int)] if known else []


def _operand(x: Value | None) -> tuple[str, DType] | None:
    return None if x is None else (_TENSOR if x.dims is not None else _wrapper(x.type), x.dtype)


def _wrapper(type: Type) -> str:
    if isinstance(type, SequenceType | OptionalType):
        return f"{'seq' if isinstance(type, SequenceType) else 'optional'}({_wrapper(type.element)})"
    return _TENSOR


@cache
def _lacking(
    kernels: Kernels,
    pinned_op: str,
    op: str,
    opset: int,
    inputs: _Operands,
    outputs: _Operands,
    retyped: tuple[tuple[str, DType], ...],
) -> dict[str, DType]:
    pinned, target = schema_of(pinned_op), find_schema(op, opset)
    assert target is not None
    # Inputs past the target's own become attributes.
    limit = len(inputs) if target.inputs and target.inputs[-1].variadic else len(target.inputs)
    if pinned_op == "Resize" and opset < 11:
        limit = 1
    uses = [(pinned.input(i), target.input(i), x) for i, x in enumerate(inputs[:limit]) if x]
    uses += [(pinned.output(i), target.output(i), x) for i, x in enumerate(outputs) if x]
    typed = [
        (own.type_variable, formal, wrapper, dict(retyped).get(own.type_variable, dtype))
        for own, formal, (wrapper, dtype) in uses
    ]

    def missed_by(kernel: Kernel) -> dict[str, DType]:
        return {
            name: dtype
            for name, formal, wrapper, dtype in typed
            if not kernels.takes(kernel, formal, wrapper, dtype)
        }

    return min(map(missed_by, kernels.of(op, opset)), key=len)
