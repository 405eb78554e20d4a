"""Slices, reversal and mirror padding, as TensorFlow and TFLite describe them."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.ops.movement import flip
from onnxport.tensor import Size, Sizes, Tensor, arange, clip, concat, op, pad, stack, vector, where
from onnxport.tensor.sizes import as_sizes


def strided_index(
    begin: Sizes,
    end: Sizes,
    strides: Sizes,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> tuple[Any, ...]:
    """The numpy index that a strided slice encodes. Bit i of each mask is about item i."""
    if not len(begin) == len(end) == len(strides):
        raise InvalidModelError("its begin, end and strides differ in length")
    items: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << position
        if ellipsis_mask & bit:
            items.append(Ellipsis)
        elif new_axis_mask & bit:
            items.append(None)
        elif shrink_axis_mask & bit:
            items.append(0 if begin_mask & bit else start)
        else:
            items.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return tuple(map(_plainest, items))


def _plainest(item: Any) -> Any:
    if not isinstance(item, slice) or not isinstance(item.step, int) or item.step != 1:
        return item
    return slice(None if isinstance(item.start, int) and item.start == 0 else item.start, item.stop)


def strided_slice(x: Tensor, begin: Sizes, end: Sizes, strides: Sizes, **masks: int) -> Tensor:
    if unknown := masks.keys() - inspect.signature(strided_index).parameters.keys():
        raise InvalidModelError(f"it has no attribute {min(unknown)!r}")
    return x[strided_index(begin, end, strides, **masks)]


def slice_by_size(x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    """A size of -1 takes all that is left."""

    def stop(start: Size, count: Size) -> Size | None:
        if isinstance(count, int):
            return None if count == -1 else start + count
        return where(count == -1, 2**63 - 1, start + count)

    index = tuple(
        _plainest(slice(start, stop(start, count), 1)) for start, count in zip(begin, size, strict=True)
    )
    return x[index].assume([count if isinstance(count, int) else None for count in size])


def dynamic_update_slice(x: Tensor, update: Tensor, starts: Sizes) -> Tensor:
    """`x` with `update` written at `starts`, which are first moved so that it fits."""
    partial = [axis for axis in range(x.rank) if x.ranked_dims[axis] != update.ranked_dims[axis]]
    if not partial:
        return update
    # Trailing axes that are written whole need no indices.
    depth, ranges = partial[-1] + 1, []
    for axis in range(depth):
        size = update.shape[axis]
        start = clip(vector(starts[axis]), 0, x.shape[axis] - size) if axis in partial else 0
        positions = (arange(size) + start).reshape(-1, *[1] * (depth - 1 - axis))
        ranges.append(op.Expand(positions, vector(update.shape[:depth])))
    return op.ScatterND(x, stack(ranges, -1), update)


def reverse(x: Tensor, axes: Sequence[int]) -> Tensor:
    return flip(x, list(axes))


def mirror_pad(x: Tensor, paddings: Tensor, mode: str) -> Tensor:
    """REFLECT mirrors around the edge element; SYMMETRIC repeats it."""
    if mode == "REFLECT":
        return pad(x, paddings, "reflect")
    if mode != "SYMMETRIC":
        raise InvalidModelError(f"the mode {mode!r} is neither REFLECT nor SYMMETRIC")
    if paddings.known is not None and np.all(paddings.known <= 1):
        return pad(x, paddings, "edge")
    for axis, (before, after) in enumerate(pairs_of(paddings)):
        if isinstance(before, int) and isinstance(after, int) and before == after == 0:
            continue
        size = x.shape[axis]
        positions = [arange(before - 1, -1, -1), arange(size), arange(size - 1, size - 1 - after, -1)]
        x = op.Gather(x, concat(positions), axis=axis)
    return x


def pairs_of(widths: Tensor) -> list[tuple[Size, Size]]:
    """The rows of an [n, 2] tensor of paddings or crops."""
    sizes = as_sizes(widths)
    return list(zip(sizes[::2], sizes[1::2], strict=True))
