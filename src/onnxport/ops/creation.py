"""New tensors. Floats are float32 unless a type is given."""

from onnxport.graph.dtypes import FLOAT32, FLOAT64, STRING, DTypeLike, as_dtype
from onnxport.ops.rounding import floor
from onnxport.tensor import (
    Operand,
    Size,
    Sizes,
    Tensor,
    arange,
    as_tensor,
    constant,
    full,
    full_like,
    maximum,
    where,
)
from onnxport.tensor.literals import is_literal


def asarray(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor from an array, from Python's numbers or from a list of tensors."""
    if dtype is None:
        return as_tensor(value)
    return constant(value, dtype) if is_literal(value) else as_tensor(value).astype(dtype)


def zeros(shape: Size | Sizes, dtype: DTypeLike = FLOAT32) -> Tensor:
    return full(shape, "" if as_dtype(dtype) == STRING else 0, dtype)


def ones(shape: Size | Sizes, dtype: DTypeLike = FLOAT32) -> Tensor:
    return full(shape, 1, dtype)


def zeros_like(x: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, "" if as_dtype(x.dtype if dtype is None else dtype) == STRING else 0, dtype)


def ones_like(x: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 1, dtype)


def eye(rows: Size, columns: Size | None = None, k: Size = 0, dtype: DTypeLike = FLOAT32) -> Tensor:
    """Ones on diagonal `k`, which is above the main one if it is positive."""
    return (arange(rows)[:, None] + k == arange(rows if columns is None else columns)).astype(dtype)


def linspace(
    start: Operand, stop: Operand, num: Size = 50, *, endpoint: bool = True, dtype: DTypeLike = FLOAT32
) -> Tensor:
    """Computed in float64, and ending on `stop` exactly."""
    first, last = asarray(start, FLOAT64), asarray(stop, FLOAT64)
    positions, steps = arange(num), as_tensor(maximum(num - 1 if endpoint else num, 1))
    points = where(positions == 0, first, first + positions.astype(FLOAT64) * ((last - first) / steps))
    points = where(positions == steps, last, points)
    return (floor(points) if as_dtype(dtype).kind in "iu" else points).astype(dtype)
