"""What a branch keeps for its gradient. An optional that has a value is just that value.

Only the gradient of the branch that ran reads it. So the branches share these results, whatever their
types, and one that has fewer gives empty optionals.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.sequences import TensorList
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.values import Shape
from onnxport.graph.dtypes import FLOAT64, STRING, UNKNOWN, DType
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, builder, op
from onnxport.translation import state
from onnxport.translation.source import Body

_NOTHING = object()  # an optional without a value


@rule("OptionalNone", "FakeParam", ignore=["dtype", "shape"])
def nothing() -> object:
    return _NOTHING


@rule("OptionalFromValue")
def from_value(values: Any) -> tuple[Any]:
    if len(values) != 1:
        raise UnsupportedError("an optional of several values is not supported")
    return (values[0],)


@rule("OptionalGetValue")
def get_value(value: Any, *, output_types: Sequence[DType], output_shapes: Sequence[Shape]) -> tuple[Any]:
    (dtype,), (shape,) = output_types, output_shapes
    if not isinstance(value, Tensor) or dtype == UNKNOWN:
        return (value,)
    if shape is None or value.known_rank == len(shape):
        return (value.astype(dtype),)
    # A new tensor takes the rank, since the other branch's gradient reads the same one with another.
    sizes = op.Shape(value)
    return (
        value.astype(dtype).reshape([sizes[axis] if size < 0 else size for axis, size in enumerate(shape)]),
    )


def agreeing(branches: Sequence[Body]) -> list[Body]:
    """Branches that give each result one type."""
    with builder.new_subgraph(), state.tentatively():
        results = list(zip(*(branch() for branch in branches), strict=True))

    def run(branch: Body) -> list[Any]:
        return list(map(_agreeing, branch(), results))

    return [partial(run, branch) for branch in branches]


def _agreeing(own: Any, of_each_branch: Sequence[Any]) -> Any:
    present = [x for x in of_each_branch if x is not _NOTHING]
    own = _stand_in(present[0]) if own is _NOTHING and present else own
    dtypes = {x.dtype for x in present if isinstance(x, Tensor)}
    if len(dtypes) < 2 or not isinstance(own, Tensor):
        return own
    if not all(dtype == FLOAT64 or (dtype != STRING and dtype.itemsize < 8) for dtype in dtypes):
        raise UnsupportedError("its branches keep values for their gradients that no one type can hold")
    return own.astype(FLOAT64)


def _stand_in(value: Any) -> Any:
    if isinstance(value, TensorList):
        return TensorList(value.dtype, 0)
    if isinstance(value, Complex):
        return value.map(_stand_in)
    if not isinstance(value, Tensor):
        return value
    # It keeps the fixed sizes, which the gradient's rules may need to know.
    return ops.zeros([size if isinstance(size, int) else 0 for size in value.dims or ()], value.dtype)
