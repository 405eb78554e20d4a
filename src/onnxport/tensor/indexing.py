"""numpy's indexing, as Slice, Gather and Unsqueeze."""

from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dims import Dim
from onnxport.graph.dtypes import BOOL, INT64
from onnxport.tensor import literals, op
from onnxport.tensor.core import Size, Tensor

_FIRST, _LAST = -(2**63), 2**63 - 1


def getitem(x: Tensor, index: Any) -> Tensor:
    items = [_as_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    if len(items) == 1 and isinstance(mask := items[0], Tensor) and (mask.dtype, mask.dims) == (BOOL, ()):
        return x.unsqueeze(0)[mask.unsqueeze(0)]
    # Whether the array indices stand together is judged before masks and `...` are expanded.
    picking = [i for i, item in enumerate(items) if isinstance(item, Tensor)]
    adjacent = not picking or picking[-1] - picking[0] == len(picking) - 1
    axes = _axes(x, [part for item in items for part in _unmasked(item)])
    x = _slice(x, {axis: item for axis, item in axes if isinstance(item, slice)})
    # New axes go in first, so that every item has an axis of its own.
    items_by_axis = _with_new_axes([item for _, item in axes], [axis for axis, _ in axes])
    if new := [axis for axis, item in items_by_axis.items() if item is None]:
        x = x.unsqueeze(new)
    picks = {axis: item for axis, item in items_by_axis.items() if isinstance(item, Tensor)}
    arrays = [item for item in picks.values() if item.dims != ()]
    if len(arrays) > 1 or (arrays and not adjacent):
        return _gather_together(x, picks, adjacent)
    # An axis keeps its number as long as those nearer to the end that it counts from are untouched.
    for axis in sorted(picks, key=lambda axis: (axis >= 0, -abs(axis))):
        x = op.Gather(x, picks[axis], axis=axis)
    return x


def _as_item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    tensor = literals.as_tensor(np.array(item, INT64) if isinstance(item, list) and not item else item)
    if tensor.dtype.kind == "f":
        raise InvalidModelError(f"an index must be an integer or a mask, not {tensor.type}")
    return tensor if tensor.dtype in (BOOL, np.int32) else tensor.astype(INT64)


def _unmasked(item: Any) -> list[Any]:
    if isinstance(item, Tensor) and item.dtype == BOOL:
        positions = op.NonZero(item)
        return [op.Gather(positions, axis) for axis in range(item.rank)]
    return [item]


def _axes(x: Tensor, items: list[Any]) -> list[tuple[int, Any]]:
    """Each item with its axis of `x`. After `...` they count from the end, if the rank is unknown."""
    taken = sum(item is not None and item is not Ellipsis for item in items)
    if (x.dims is not None and taken > x.rank) or sum(item is Ellipsis for item in items) > 1:
        raise InvalidModelError(f"too many indices for a {x.type}")
    axis, result = 0, []
    for item in items:
        if item is Ellipsis:
            axis += (0 if x.dims is None else x.rank) - taken
            taken = -1 if x.dims is None else taken
        else:
            result.append((axis, item))
            axis += item is not None
    if taken == -1:
        # Mark what follows `...` as negative, a trailing None included.
        after = len(items) - 1 - next(i for i, item in enumerate(items) if item is Ellipsis)
        result = [(min(a, -1) if i >= len(result) - after else a, item) for i, (a, item) in enumerate(result)]
    return result


def _with_new_axes(items: list[Any], axes: list[int]) -> dict[int, Any]:
    result, inserted = {}, 0
    for position, (axis, item) in enumerate(zip(axes, items, strict=True)):
        result[axis + inserted if axis >= 0 else position - len(items)] = item
        inserted += item is None
    return result


def _slice(x: Tensor, slices: dict[int, slice]) -> Tensor:
    bounds = {
        axis: _bounds(x, axis, item)
        for axis, item in slices.items()
        if any(part is not None for part in (item.start, item.stop, item.step))
    }
    if not bounds:
        return x
    starts, ends, steps = (literals.vector(column) for column in zip(*bounds.values(), strict=True))
    unit = steps.known is not None and bool(np.all(steps.known == 1))
    return op.Slice(x, starts, ends, list(bounds), None if unit else steps)


def _bounds(x: Tensor, axis: int, item: slice) -> tuple[Size, Size, Size]:
    start, stop, step = (_plain(part) for part in (item.start, item.stop, item.step))
    step = 1 if step is None else step
    if isinstance(step, int) and step > 0:
        return 0 if start is None else start, _LAST if stop is None else stop, step
    dim: Dim | None = None if x.dims is None else x.dims[axis]
    if isinstance(dim, int) and not any(isinstance(part, Tensor) for part in (start, stop, step)):
        taken = range(dim)[start:stop:step]
        return (taken[0], taken[-1] - 1 if taken[-1] else _FIRST, step) if taken else (0, 0, 1)
    backwards = literals.as_tensor(step < 0)
    if stop is None:
        stop = op.Where(backwards, _FIRST, _LAST)
    else:
        # onnxruntime reads the largest int32 and int64 as "to the very start" when going backwards.
        stop = op.Where(backwards & (literals.as_tensor(stop) >= 2**31 - 1), _LAST - 1, stop)
    if start is None:
        return op.Where(backwards, -1, 0), stop, step
    if not isinstance(start, int) or start < -1:
        # From before the first element numpy takes nothing, where ONNX takes that element.
        stop = op.Where(backwards & (literals.as_tensor(start) < -x.shape[axis]), 0, stop)
    return start, stop, step


def _plain(bound: Any) -> Size | None:
    if isinstance(bound, Tensor) and not bound.is_constant:
        return bound.astype(INT64).reshape(())
    return None if bound is None else min(max(int(bound), _FIRST), _LAST)


def _gather_together(x: Tensor, picks: dict[int, Tensor], adjacent: bool) -> Tensor:
    """Several array indices broadcast against each other, and pick points rather than a grid."""
    axes = [x.axis(axis) for axis in picks]
    indices = [index.astype(INT64) for index in picks.values()]
    shape = op.Shape(op.Max(*indices))
    points = op.Concat(*(op.Expand(index, shape).unsqueeze(-1) for index in indices), axis=-1)
    picked = op.GatherND(x.transpose(axes + [a for a in range(x.rank) if a not in axes]), points)
    if not adjacent:
        return picked
    order, width = list(range(picked.rank)), points.rank - 1
    return picked.transpose(order[width : width + axes[0]] + order[:width] + order[width + axes[0] :])
