"""Variables: TensorFlow 2's handles, and TensorFlow 1's references, which stand for their value too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow.checkpoint import Checkpoint
from onnxport.formats.tensorflow.nodes import RESTORES
from onnxport.formats.tensorflow.rules.indexing import scatter, scatter_rows, update_slice
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.weights import Data
from onnxport.ops.complex import Complex
from onnxport.ops.gathering import gather, gather_nd
from onnxport.tensor import Sizes, Tensor, constant, op
from onnxport.translation import state

_TAKE_REFERENCES = ("Assign", "Scatter", "Ref", "StridedSliceAssign", "IsVariableInitialized")


@dataclass(frozen=True)
class Variable:
    name: str
    is_reference: bool
    is_complex: bool

    def read(self) -> Any:
        try:
            value = state.read(self.name)
        except InvalidModelError as error:
            hint = "freeze the graph, or give its checkpoint with --weights"
            raise InvalidModelError(f"{error}; {hint}") from error
        return Complex.from_pairs(value) if self.is_complex else value

    def assign(self, value: Tensor | Complex) -> "Variable":
        if not isinstance(value, Tensor | Complex):
            raise UnsupportedError(f"a variable cannot hold a {type(value).__name__}")
        state.assign(self.name, value.pairs() if isinstance(value, Complex) else value)
        return self


def value_of(operand: Any) -> Any:
    return operand.read() if isinstance(operand, Variable) and operand.is_reference else operand


def dereferenced(operator: str, operands: list[Any]) -> list[Any]:
    """A reference is read when it is used, except where it is what an operator assigns."""
    if operator == "LoopCond":  # its Enters have read those that it does not assign
        return operands
    kept = int(
        operator.startswith(_TAKE_REFERENCES) and operator not in ("ScatterNd", "ScatterNdNonAliasingAdd")
    )
    return operands[:kept] + [
        list(map(value_of, x)) if type(x) is list else value_of(x) for x in operands[kept:]
    ]


@rule("VarHandleOp", ignore=["shape"])
def handle(*, resource: str, dtype: DType) -> Variable:
    return Variable(resource, is_reference=False, is_complex=dtype.kind == "c")


@rule("Variable", "VariableV2", ignore=["shape"])
def reference(*, resource: str, dtype: DType) -> Variable:
    return Variable(resource, is_reference=True, is_complex=dtype.kind == "c")


@rule(*RESTORES, ignore=["dtypes", "dt", "preferred_shard"])
def restore(
    checkpoint: object, names: Array, parts: Array | None = None, *, wanted: Sequence[object]
) -> list[Data | None]:
    if not callable(checkpoint):
        raise UnsupportedError("the model reads a checkpoint as it runs")
    opened: Checkpoint = checkpoint()
    entries = zip(names.flat, [""] if parts is None else parts.flat, wanted, strict=True)
    return [opened.read(name, part) if is_wanted else None for name, part, is_wanted in entries]


same_as(
    {
        "ReadVariableOp": Variable.read,
        "Assign": Variable.assign,
        "AssignVariableOp": Variable.assign,
        **dict.fromkeys(["AssignAdd", "AssignAddVariableOp"], lambda v, x: v.assign(v.read() + x)),
        **dict.fromkeys(["AssignSub", "AssignSubVariableOp"], lambda v, x: v.assign(v.read() - x)),
        # Loading gives every variable a value, or the conversion fails.
        **dict.fromkeys(["VarIsInitializedOp", "IsVariableInitialized"], lambda _: constant(np.True_)),
        "ResourceGatherNd": lambda v, indices: gather_nd(v.read(), indices),
    },
    ignore=["dtype"],
)


@rule("VariableShape")
def variable_shape(variable: Variable, *, out_type: DType) -> Tensor:
    return op.Shape(variable.read()).astype(out_type)


@rule("ResourceGather", ignore=["dtype"])
def resource_gather(variable: Variable, indices: Tensor, *, batch_dims: int) -> Tensor:
    return gather(variable.read(), indices, batch_dims, batch_dims)


@rule("StridedSliceAssign", "ResourceStridedSliceAssign")
def assign_slice(
    variable: Variable, begin: Sizes, end: Sizes, strides: Sizes, value: Tensor, **masks: int
) -> Variable:
    return variable.assign(update_slice(variable.read(), begin, end, strides, value, **masks))


def _assigning(update: Callable[..., Tensor], kind: str) -> Callable[..., Variable]:
    return lambda variable, indices, updates: variable.assign(update(kind, variable.read(), indices, updates))


for _prefix in ("Scatter", "ResourceScatter"):
    same_as(
        {_prefix + kind: _assigning(scatter_rows, kind) for kind in "Update Add Sub Mul Div Min Max".split()}
    )
    same_as({f"{_prefix}Nd{kind}": _assigning(scatter, kind) for kind in "Update Add Sub Min Max".split()})
