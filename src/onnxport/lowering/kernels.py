"""Which element types an operator runs on: those that both its schema and onnxruntime have."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

from onnxport.graph.dtypes import FLOAT16, FLOAT32, UNKNOWN, DType, onnx_name
from onnxport.graph.schemas import Parameter, find_schema, schema_of
from onnxport.graph.types import OptionalType, SequenceType, Type
from onnxport.tensor.nodes import Node

Kernel: TypeAlias = Mapping[str, str]  # for each type variable, its types with spaces between

# onnxruntime has no kernel for these, but expands them well.
_EXPANDED: dict[str, list[Kernel]] = {"HardSwish": [{"T": "float"}], "CastLike": [{}]}


@cache
def _table() -> dict[str, dict[str, list[Kernel]]]:
    table: dict[str, dict[str, list[Kernel]]] = json.loads(
        Path(__file__).with_name("kernels.json").read_bytes()
    )
    return table


@cache
def _kernels(op: str, opset: int) -> list[Kernel]:
    """For an opset that onnxruntime cannot load yet, the newest kernels stand in."""
    schema, versions = find_schema(op, opset), _table().get(op, {})
    known = [version for version in versions if schema and int(version) <= schema.version]
    return _EXPANDED.get(op) or (versions[max(known, key=int)] if known else [])


def exists(op: str, opset: int) -> bool:
    return bool(_kernels(op, opset))


def lacking_types(node: Node, op: str, opset: int, retyped: Mapping[str, DType] = {}) -> dict[str, DType]:
    """The type variables of a node, spelt as `op`, whose element types cannot run."""
    inputs = tuple(None if x is None else (_wrapper(x.type), x.dtype) for x in node.inputs)
    outputs = tuple((_wrapper(x.type), x.dtype) for x in node.outputs)
    return _lacking(node.op, op, opset, inputs, outputs, tuple(retyped.items()))


def _wrapper(type: Type) -> str:
    if isinstance(type, SequenceType | OptionalType):
        return f"{'seq' if isinstance(type, SequenceType) else 'optional'}({_wrapper(type.element)})"
    return "tensor({})"


_Operands: TypeAlias = tuple[tuple[str, DType] | None, ...]


@cache
def _lacking(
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
    return min(
        (
            {
                variable: dtype
                for variable, formal, wrapper, dtype in typed
                if not _runs(kernel, formal, wrapper, dtype)
            }
            for kernel in _kernels(op, opset)
        ),
        key=len,
    )


def _runs(kernel: Kernel, formal: Parameter, wrapper: str, dtype: DType) -> bool:
    if dtype == UNKNOWN:
        return True
    if wrapper.format(onnx_name(dtype)) not in formal.types:
        return False
    if formal.type_variable not in kernel or wrapper != "tensor({})":
        return True
    # onnxruntime computes float16 in float32 by itself.
    names = {onnx_name(dtype), onnx_name(FLOAT32 if dtype == FLOAT16 else dtype)}
    return not names.isdisjoint(kernel[formal.type_variable].split())
