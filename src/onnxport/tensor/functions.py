"""numpy's commonest functions. Those that sizes need give a plain number for plain numbers."""

from collections.abc import Sequence
from typing import Any, overload

from onnxport.graph.dtypes import BOOL, INT64, STRING, UNKNOWN, DTypeLike, as_dtype
from onnxport.tensor import op
from onnxport.tensor.arithmetic import promote
from onnxport.tensor.core import Operand, Size, Sizes, Tensor
from onnxport.tensor.literals import as_tensor, vector


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    return op.Where(as_tensor(condition).astype(BOOL), *promote(a, b))


@overload
def maximum(a: int, b: int) -> int: ...
@overload
def maximum(a: Tensor, b: Operand) -> Tensor: ...
@overload
def maximum(a: Operand, b: Tensor) -> Tensor: ...
def maximum(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else op.Max(*promote(a, b))


@overload
def minimum(a: int, b: int) -> int: ...
@overload
def minimum(a: Tensor, b: Operand) -> Tensor: ...
@overload
def minimum(a: Operand, b: Tensor) -> Tensor: ...
def minimum(a: Any, b: Any) -> Any:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else op.Min(*promote(a, b))


def ceil_div(size: Size, divisor: Size) -> Size:
    """The quotient rounded up, for a size and a positive divisor."""
    padded = size + (divisor - 1)
    if isinstance(padded, int) and isinstance(divisor, int):
        return padded // divisor
    return op.Div(*promote(padded, divisor))


def clip(x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    """Where the bounds cross, `high` wins."""
    low, high = (None if bound is None else as_tensor(bound, x) for bound in (low, high))
    if all(bound is None or bound.dims == () for bound in (low, high)):
        return op.Clip(x, low, high)
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)


def arange(
    start: Operand, stop: Operand | None = None, step: Operand = 1, dtype: DTypeLike = INT64
) -> Tensor:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return op.Range(*(as_tensor(x, as_dtype(dtype)).astype(dtype).reshape(()) for x in bounds))


def full(shape: Size | Sizes, value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    fill = as_tensor(value) if dtype is None else as_tensor(value, as_dtype(dtype)).astype(dtype)
    if fill.known is None or fill.known.size != 1 or fill.dtype == STRING:
        return op.Expand(fill.reshape(()), vector(shape))
    return op.ConstantOfShape(vector(shape), value=fill.known.reshape(1))


def full_like(x: Tensor, value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    if dtype is None and x.dtype == UNKNOWN:
        return full(op.Shape(x), as_tensor(value, x))
    return full(op.Shape(x), value, x.dtype if dtype is None else dtype)


def broadcast_to(x: Operand, shape: Size | Sizes) -> Tensor:
    return op.Expand(as_tensor(x), vector(shape))


def concat(values: Sequence[Operand], axis: int = 0) -> Tensor:
    return op.Concat(*promote(*values), axis=axis)


def stack(values: Sequence[Operand], axis: int = 0) -> Tensor:
    return op.Concat(*(x.unsqueeze(axis) for x in promote(*values)), axis=axis)


def split(x: Tensor, sizes: int | Sizes | Tensor, axis: int = 0) -> list[Tensor]:
    """Into a number of equal parts, or into parts of the given sizes, of which one may be -1."""
    if isinstance(sizes, int):
        return [x] if sizes == 1 else list(op.Split(x, axis=axis, num_outputs=sizes))
    parts = vector(sizes)
    if len(parts) == 1:
        return [x]
    if parts.known is None or -1 in parts.known:
        parts = where(parts == -1, x.shape[axis] - (parts.sum() + 1), parts)
    return list(op.Split(x, parts, axis=axis))


def unstack(x: Tensor, axis: int = 0, count: int | None = None) -> list[Tensor]:
    count = int(x.shape[axis]) if count is None else count
    return [part.squeeze(axis) for part in split(x, count, axis)] if count else []


def pad(
    x: Tensor, widths: Sequence[Sizes] | Tensor, mode: str = "constant", value: Operand | None = None
) -> Tensor:
    """`widths` has a (before, after) pair for each axis. The modes are ONNX's; negative widths crop."""
    if isinstance(widths, Tensor):
        pads = vector(widths.T)
    else:
        pads = vector([width for side in zip(*widths, strict=True) for width in side])
    fill = None if value is None else as_tensor(value, x).reshape(())
    is_default = (
        fill is not None and fill.known is not None and fill.known.tobytes() == bytes(fill.dtype.itemsize)
    )
    return op.Pad(x, pads, None if is_default else fill, mode=mode)
