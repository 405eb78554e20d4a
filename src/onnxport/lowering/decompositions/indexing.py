"""Gathers, scatters and the other operators that take positions."""

import math
from collections.abc import Callable

import numpy as np

from onnxport.graph.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT64, is_integer
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Size, Sizes, Tensor, arange, broadcast_to, full_like, op, scan, stack, where

_COMBINE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": op.Add,
    "mul": op.Mul,
    "max": op.Max,
    "min": op.Min,
}


def from_front(indices: Tensor, size: Size) -> Tensor:
    indices = indices.astype(INT64)
    return indices + (indices < 0).astype(INT64) * size


def _positions(sizes: Sizes, axis: int, rank: int) -> Tensor:
    """0, 1, 2... along one axis of a tensor of this rank."""
    return arange(sizes[axis]).unsqueeze(range(1, rank - axis))


def _element_coordinates(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    along = from_front(indices, x.shape[axis])
    return [along if a == axis else _positions(indices.shape, a, x.rank) for a in range(x.rank)]


def _flat_index(coordinates: list[Tensor], sizes: Sizes) -> Tensor:
    index = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=False):
        index = index * size + coordinate
    return index


@decomposes("Gather")
def gather_from_front(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return op.Gather(x, from_front(indices, op.Shape(x)[axis]), axis=axis)


@decomposes("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return op.Gather(x.flatten(), _flat_index(_element_coordinates(x, indices, axis), x.shape))


@decomposes("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int) -> Tensor | None:
    if indices.dims is None or x.dims is None or not isinstance(depth := indices.dims[-1], int) or not depth:
        return None
    coordinates = [_positions(x.shape, axis, indices.rank - 1) for axis in range(batch_dims)]
    coordinates += [from_front(indices[..., i], x.shape[batch_dims + i]) for i in range(depth)]
    return op.Gather(x.flatten(0, batch_dims + depth - 1), _flat_index(coordinates, x.shape))


@decomposes("ScatterElements")
def scatter_in_float32(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str
) -> Tensor | None:
    if x.dtype not in (FLOAT16, BFLOAT16):
        return None
    wide = op.ScatterElements(
        x.astype(FLOAT32), indices, updates.astype(FLOAT32), axis=axis, reduction=reduction
    )
    return wide.astype(x.dtype)


@decomposes("ScatterElements")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str) -> Tensor:
    points = stack([broadcast_to(c, indices.shape) for c in _element_coordinates(x, indices, axis)], -1)
    return op.ScatterND(x, points, updates, reduction=reduction)


@decomposes("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str) -> Tensor | None:
    if indices.dims is None or x.dims is None or not isinstance(depth := indices.dims[-1], int):
        return None
    if reduction == "mean":
        counts = op.ScatterND(full_like(x, 1), indices, full_like(updates, 1), reduction="add")
        totals = op.ScatterND(x, indices, updates, reduction="add")
        return totals // counts if is_integer(x.dtype) else totals / counts
    if depth == 0:
        first = broadcast_to(0, [*indices.shape[:-1], 1])
        return op.ScatterND(x.unsqueeze(0), first, updates, reduction=reduction).squeeze(0)
    points = indices.astype(INT64).reshape(-1, 1, depth)
    rows = updates.reshape(points.shape[0], 1, *x.shape[depth:])
    flat = _flat_index([from_front(points[:, 0, i], x.shape[i]) for i in range(depth)], x.shape)
    width = math.prod(x.shape[depth:])
    elements = (flat[:, None] * width + arange(width)).flatten()
    return op.ScatterElements(x.flatten(), elements, rows.flatten(), reduction=reduction).reshape(x.shape)


@decomposes("ScatterND")
def scatter_nd_in_turn(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str) -> Tensor | None:
    """One update at a time, since indices may repeat."""
    depth = indices.dims[-1] if indices.dims else None
    if x.dims is None or not isinstance(depth, int) or not depth or reduction not in _COMBINE:
        return None
    points = indices.astype(INT64).reshape(-1, 1, depth)
    rows = updates.reshape(points.shape[0], 1, *x.shape[depth:])

    def update(state: list[Tensor], pair: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (data,), (point, row) = state, pair
        return [op.ScatterND(data, point, _COMBINE[reduction](op.GatherND(data, point), row))], []

    return scan(update, [x], [points, rows])[0][0]


@decomposes("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return op.Gather(x.flatten() if axis is None else x, op.NonZero(condition)[0], axis=axis or 0)


@decomposes("NonZero")
def non_zero(x: Tensor) -> Tensor | None:
    return (
        None
        if x.dtype == BOOL
        else op.NonZero(x != np.zeros((), x.dtype) if x.dtype.kind != "O" else x != "")
    )


@decomposes("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    count = depth.astype(INT64).reshape(())
    trailing = -axis - 1 if axis < 0 else indices.rank - axis
    classes = arange(count).unsqueeze(range(1, trailing + 1))
    return op.Gather(values, (from_front(indices, count).unsqueeze(axis) == classes).astype(INT64))


@decomposes("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    steps = _positions(x.shape, time_axis, x.rank)
    ends = lengths.unsqueeze(range(1, x.rank - batch_axis))
    return op.GatherElements(
        x, broadcast_to(where(steps < ends, ends - 1 - steps, steps), x.shape), axis=time_axis
    )
