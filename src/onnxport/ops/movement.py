"""Operations that only move elements."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import INT64
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    as_tensor,
    broadcast_to,
    concat,
    full,
    maximum,
    op,
    pad,
    split,
    vector,
    where,
)
from onnxport.tensor.core import Axes
from onnxport.tensor.sizes import as_scalars, as_sizes


def reshape(x: Tensor, shape: Size | Sizes) -> Tensor:
    return x.reshape(shape)


def ravel(x: Tensor) -> Tensor:
    return x.flatten()


def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    return x.squeeze(axis)


def expand_dims(x: Tensor, axis: int | Iterable[int]) -> Tensor:
    return x.unsqueeze(axis)


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return x.transpose(() if axes is None else axes)


def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    return x.swapaxes(axis1, axis2)


def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    moved = dict(zip(_axes(x, destination), _axes(x, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return x.transpose([moved[place] if place in moved else next(others) for place in range(x.rank)])


def _axes(x: Tensor, axis: int | Sequence[int]) -> list[int]:
    return list(map(x.axis, as_scalars(axis)))


def flip(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    flipped = range(x.rank) if axis is None else _axes(x, axis)
    return x[tuple(slice(None, None, -1 if along in flipped else None) for along in range(x.rank))]


def roll(x: Tensor, shift: Size | Sizes, axis: int | Sequence[int] | None = None) -> Tensor:
    """A single shift or axis goes with each of the others."""
    if axis is None:
        return roll(x.flatten(), shift, 0).reshape(x.shape)
    shifts, axes = as_sizes(shift), _axes(x, axis)
    if len(shifts) == 1:
        shifts *= len(axes)
    for steps, along in zip(shifts, axes * len(shifts) if len(axes) == 1 else axes, strict=True):
        cut, leading = -steps % maximum(x.shape[along], 1), (slice(None),) * along
        x = concat([x[(*leading, slice(cut, None))], x[(*leading, slice(cut))]], along).assume(x.ranked_dims)
    return x


def tile(x: Tensor, repeats: Size | Sizes) -> Tensor:
    """The shorter of `repeats` and the shape of `x` is led by ones."""
    counts = as_sizes(repeats)
    missing = len(counts) - x.rank
    x = x.unsqueeze(range(missing)) if missing > 0 else x
    return op.Tile(x, vector([*[1] * -missing, *counts])) if counts else x


def repeat(x: Tensor, repeats: Size | Sizes, axis: int | None = None) -> Tensor:
    """Each element several times over: one count for all, or a count for each."""
    x, axis = (x.flatten(), 0) if axis is None else (x, x.axis(axis))
    counts = vector(repeats)
    if counts.dims == (1,):
        copies = broadcast_to(x.unsqueeze(axis + 1), [counts[0], *[1] * (x.rank - 1 - axis)])
        return copies.reshape([*x.shape[:axis], counts[0] * x.shape[axis], *x.shape[axis + 1 :]])
    counts = broadcast_to(counts, [x.shape[axis]])
    if counts.is_constant:
        return op.Gather(x, np.arange(len(counts)).repeat(counts.numpy()), axis=axis)
    # The source of each position is the number of runs that have ended by then.
    ends, ones = op.CumSum(counts, 0), full([x.shape[axis]], 1, INT64)
    marks = op.ScatterElements(full([counts.sum() + 1], 0, INT64), ends, ones, reduction="add")
    return op.Gather(x, op.CumSum(marks, 0)[:-1], axis=axis)


def split_at(x: Tensor, indices: int | Sizes, axis: int = 0) -> list[Tensor]:
    """numpy's `split`: into a number of equal parts, or before each of the indices."""
    if isinstance(indices, int):
        if isinstance(size := x.shape[x.axis(axis)], int) and (indices <= 0 or size % indices):
            raise InvalidModelError(f"a size of {size} does not make {indices} equal parts")
        return split(x, indices, axis)
    leading = (slice(None),) * x.axis(axis)
    return [x[(*leading, slice(*ends))] for ends in itertools.pairwise([None, *as_sizes(indices), None])]


def hstack(values: Sequence[Tensor]) -> Tensor:
    tensors = [_with_rank(as_tensor(x), 1) for x in values]
    return concat(tensors, min(tensors[0].rank - 1, 1))


def vstack(values: Sequence[Tensor]) -> Tensor:
    return concat([_with_rank(as_tensor(x), 2) for x in values])


def _with_rank(x: Tensor, least: int) -> Tensor:
    return x.unsqueeze(range(least - x.rank)) if x.rank < least else x


def broadcast_arrays(*values: Tensor) -> list[Tensor]:
    if not values:
        return []
    shape = op.Shape(functools.reduce(lambda a, b: op.Expand(a, op.Shape(b)), values))
    return [op.Expand(x, shape) for x in values]


def broadcast_shapes(a: Tensor, b: Tensor) -> Tensor:
    """Of two shapes that are vectors."""
    rank = maximum(a.shape[0], b.shape[0])
    a, b = (pad(shape, [(rank - shape.shape[0], 0)], value=1) for shape in (a, b))
    return where(a == 1, b, a)


def reverse_sequences(x: Tensor, lengths: Tensor, axis: int, batch_axis: int) -> Tensor:
    """Each entry of the batch with its first `lengths` steps reversed."""
    leading = [x.axis(axis), x.axis(batch_axis)]
    order = leading + [other for other in range(x.rank) if other not in leading]
    # Reversing one element changes nothing, whereas ONNX leaves a length of 0 open.
    y = op.ReverseSequence(x.transpose(order), maximum(lengths.astype(INT64), 1))
    return y.transpose(np.argsort(order).tolist())


def meshgrid(*vectors: Tensor, indexing: str = "xy") -> list[Tensor]:
    """With "xy" the first two axes of each grid are swapped, and with "ij" they are not."""
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        x.reshape([x.size if along == axis else 1 for along in range(len(axes))])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return broadcast_arrays(*lines)
