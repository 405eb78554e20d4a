"""The functions whose signature in the standard is not that of `ops`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from onnxport import ops
from onnxport.graph.dtypes import DType
from onnxport.ops.reductions import for_totals
from onnxport.tensor import Operand, Size, Sizes, Tensor, as_tensor
from onnxport.tensor.arithmetic import promote
from onnxport.tensor.core import Axes


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    return tuple(ops.broadcast_arrays(*arrays))


def broadcast_shapes(*shapes: Sizes) -> tuple[Size, ...]:
    if all(isinstance(size, int) for shape in shapes for size in shape):
        return np.broadcast_shapes(*(tuple(map(int, shape)) for shape in shapes))
    return ops.broadcast_arrays(*map(ops.zeros, shapes))[0].shape


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    return ops.concat(list(map(ops.ravel, arrays))) if axis is None else ops.concat(arrays, axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return ops.stack(arrays, axis)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(ops.unstack(x, axis))


def expand_dims(x: Tensor, /, axis: int | Sequence[int] = 0) -> Tensor:
    axes = [axis] if isinstance(axis, int) else axis
    rank = x.rank + len(axes)
    if len({new % rank for new in axes if -rank <= new < rank}) < len(axes):
        raise IndexError(f"{axis} must be different axes among the {rank} of the result")
    return x.unsqueeze(axes) if axes else x


def squeeze(x: Tensor, /, axis: int | Sequence[int]) -> Tensor:
    sizes = [x.shape[along] for along in ([axis] if isinstance(axis, int) else axis)]
    if any(isinstance(size, int) and size != 1 for size in sizes):
        raise ValueError(f"only an axis of size 1 can be squeezed, unlike {axis} of {x.type}")
    return x.squeeze(axis)


def reshape(x: Tensor, /, shape: Sizes, *, copy: bool | None = None) -> Tensor:
    return x.reshape(shape)


def matrix_transpose(x: Tensor, /) -> Tensor:
    return x.mT


def searchsorted(x1: Tensor, x2: Operand, /, *, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    ordered, values = promote(x1 if sorter is None else x1[sorter], x2)
    return ops.searchsorted(ordered, values, side)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    found = ops.isin(*promote(x1, x2))
    return ~found if invert else found


class Counts(NamedTuple):
    values: Tensor
    counts: Tensor


class Inverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_counts(x: Tensor, /) -> Counts:
    distinct = ops.unique_all(x)
    return Counts(distinct.values, distinct.counts)


def unique_inverse(x: Tensor, /) -> Inverse:
    distinct = ops.unique_all(x)
    return Inverse(distinct.values, distinct.inverse_indices)


def unique_values(x: Tensor, /) -> Tensor:
    return ops.unique_all(x).values


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    return ops.sort(x, axis, descending=descending)


def argsort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    return ops.argsort(x, axis, descending=descending)


def sum(x: Tensor, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Tensor:
    return for_totals(x, dtype).sum(axis, keepdims)


def prod(x: Tensor, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Tensor:
    return for_totals(x, dtype).prod(axis, keepdims)


def var(x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    return ops.var(x, axis, ddof=correction, keepdims=keepdims)


def std(x: Tensor, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    return ops.std(x, axis, ddof=correction, keepdims=keepdims)


def _cumulative(running: Callable[[Tensor, int], Tensor], identity: int) -> Callable[..., Tensor]:
    def cumulative(
        x: Tensor, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
    ) -> Tensor:
        if axis is None and x.rank > 1:
            raise ValueError(f"an axis must be given for a {x.type}")
        totals = running(for_totals(x, dtype), axis or 0)
        if not include_initial:
            return totals
        widths = [(int(along == totals.axis(axis or 0)), 0) for along in range(totals.rank)]
        return ops.pad(totals, widths, value=identity)

    return cumulative


cumulative_sum, cumulative_prod = _cumulative(ops.cumsum, 0), _cumulative(ops.cumprod, 1)


def diff(
    x: Tensor, /, *, axis: int = -1, n: int = 1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    return ops.diff(
        ops.concat([as_tensor(part) for part in (prepend, x, append) if part is not None], axis), n, axis
    )
