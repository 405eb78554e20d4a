"""Reading and writing elements by their indices."""

import math

from onnxport.graph.dtypes import BOOL, INT32, INT64, DTypeLike
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, as_tensor, broadcast_to, full, op, where
from onnxport.tensor.arithmetic import promote


def as_indices(indices: Tensor) -> Tensor:
    return indices if indices.dtype in (INT32, INT64) else indices.astype(INT64)


def gather(x: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """The first `batch_dims` axes of `x` and `indices` go together."""
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if batch == 0:
        return op.Gather(x, as_indices(indices), axis=axis)
    axis = x.axis(axis)
    # One index into the merged batch and gathered axes picks within the right batch entry.
    batch_shape, size, picks = x.shape[:batch], x.shape[axis], indices.rank - batch
    entries = math.prod(batch_shape)
    offsets = (arange(entries) * size).reshape([*batch_shape, *[1] * picks])
    x = x.transpose(*range(batch, axis), *range(batch), *range(axis, x.rank))
    between = axis - batch
    picked = op.Gather(x.flatten(between, axis), indices.astype(INT64) + offsets, axis=between)
    return picked.transpose(*range(between, axis), *range(between), *range(axis, picked.rank))


def take(x: Tensor, indices: Operand, axis: int | None = None) -> Tensor:
    return gather(x.flatten() if axis is None else x, as_tensor(indices), axis or 0)


def take_along_axis(x: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    """Along the other axes, the two broadcast."""
    x, axis = (x.flatten(), 0) if axis is None else (x, x.axis(axis))

    def broadcast_beside(a: Tensor, b: Tensor) -> Tensor:
        return broadcast_to(a, [1 if along == axis else size for along, size in enumerate(b.shape)])

    return op.GatherElements(
        broadcast_beside(x, indices), as_indices(broadcast_beside(indices, x)), axis=axis
    )


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    if indices.dims and indices.dims[-1] == 0:
        return broadcast_to(x, [*indices.shape[:-1], *x.shape])
    return op.GatherND(x, indices.astype(INT64))


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sizes | Tensor) -> Tensor:
    """Zeros, to which the updates are added. Repeated indices add up."""
    if updates.dtype == BOOL:
        return scatter_nd(indices, updates.astype(INT32), shape).astype(BOOL)
    return op.ScatterND(full(shape, 0, updates.dtype), indices.astype(INT64), updates, reduction="add")


def sparse_to_dense(indices: Tensor, shape: Sizes | Tensor, values: Tensor, default: Tensor) -> Tensor:
    """Indices of rank 0 or 1 are positions in a vector. One value may stand for all."""
    points = (indices if indices.rank == 2 else indices.reshape(-1, 1)).astype(INT64)
    return op.ScatterND(full(shape, default), points, broadcast_to(values, [points.shape[0]]))


def one_hot(indices: Tensor, depth: Size, on: Operand = 1.0, off: Operand = 0.0, axis: int = -1) -> Tensor:
    """An index outside [0, depth) is off everywhere; ONNX's OneHot would count it from the end."""
    trailing = 0 if axis == -1 else indices.rank - axis % (indices.rank + 1)
    indices = as_indices(indices)
    classes = arange(depth, dtype=indices.dtype).reshape([-1, *[1] * trailing])
    return where(indices.unsqueeze(axis) == classes, *(value.reshape(()) for value in promote(on, off)))


def unique(x: Tensor, index_dtype: DTypeLike) -> tuple[Tensor, Tensor]:
    """A vector's values in the order in which they first appear, and each element's place among them."""
    values, _, places, _ = op.Unique(x, sorted=False)
    return values, places.astype(index_dtype).assume(x.assume([None]).ranked_dims)
