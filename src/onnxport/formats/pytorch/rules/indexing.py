"""Reading and writing elements by their positions."""

from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.formats.pytorch.rules.elementwise import scaled
from onnxport.formats.pytorch.rules.movement import along
from onnxport.formats.pytorch.rules.table import (
    ALONG,
    MOVING,
    Scalar,
    cast,
    is_number,
    require,
    rule,
    same_as,
    wide,
)
from onnxport.graph.dtypes import BOOL, INT64, UINT8, highest, is_float, lowest
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Size, Tensor, op, where

_REDUCTIONS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


def _nonzero(x: Tensor) -> Tensor:
    """A row for each axis."""
    return op.NonZero(x.astype(BOOL))


def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = ops.broadcast_arrays(x, mask)
    return op.Compress(x.reshape(-1), mask.reshape(-1), axis=0)


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = ops.broadcast_arrays(x, mask)
    positions = _nonzero(mask.reshape(-1))[0]
    return put(x, positions, source.reshape(-1)[: positions.shape[0]])


same_as(
    {
        "nonzero": lambda x: _nonzero(x).T if x.rank else _nonzero(x.reshape(1)).T[:, :0],
        "nonzero_numpy": lambda x: ops.unstack(_nonzero(x if x.rank else x.reshape(1))),
        "masked_select": _masked_select,
        "masked_scatter": _masked_scatter,
        "take": lambda x, index: op.Gather(x.reshape(-1), index),
    }
)


@rule("nonzero_static")
def nonzero_static(x: Tensor, *, size: Size, fill_value: int = -1) -> Tensor:
    found = _nonzero(x).T[:size]
    return ops.pad(found, [(0, size - found.shape[0]), (0, 0)], value=fill_value)


@rule("embedding", ignore="padding_idx scale_grad_by_freq sparse")
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return op.Gather(weight, indices)


@rule("embedding_renorm")
def embedding_renorm(weight: Tensor, indices: Tensor, *, max_norm: float, norm_type: float) -> Tensor:
    """What an embedding with `max_norm` does to the rows that it is about to read."""
    rows = op.Gather(weight, indices.reshape(-1))
    sizes = ops.vector_norm(wide(rows), 1, ord=norm_type, keepdims=True)
    factors = where(sizes > max_norm, max_norm / (sizes + 1e-7), 1)
    return _put_rows(weight, 0, indices, rows * factors.astype(weight.dtype))


@rule("embedding_bag", ignore="scale_grad_by_freq sparse")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    *,
    mode: int = 0,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The modes are sum, mean and maximum. Its other results serve only training."""
    count = offsets.shape[0] - include_last_offset
    bags = ops.searchsorted(offsets.astype(INT64)[:count], ops.arange(indices.shape[0]), "right") - 1
    if padding_idx is not None:
        bags = where(indices == padding_idx % weight.shape[0], -1, bags)
    rows = op.Gather(weight, indices)
    rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(1)
    totals = unsorted_segment("max" if mode == 2 else "sum", rows, bags, count)
    if mode == 0:
        return totals
    sizes = unsorted_segment("sum", ops.ones_like(bags, weight.dtype), bags, count).unsqueeze(1)
    return where(sizes > 0, totals / sizes if mode == 1 else totals, 0)


@rule("_embedding_bag _embedding_bag_forward_only")
def core_embedding_bag(
    weight: Tensor, indices: Tensor, offsets: Tensor, *, padding_idx: int = -1, **settings: Any
) -> Tensor:
    """Here a negative index pads nothing."""
    settings = {
        name: value for name, value in settings.items() if name not in ("scale_grad_by_freq", "sparse")
    }
    return embedding_bag(
        weight, indices, offsets, padding_idx=None if padding_idx < 0 else padding_idx, **settings
    )


@rule("index_select", MOVING, ALONG)
def index_select(x: Tensor, *, dim: int, index: Tensor) -> Tensor:
    return op.Gather(x, index.reshape(-1), axis=dim)


@rule("gather", MOVING, ALONG, ignore="sparse_grad")
def gather(x: Tensor, *, dim: int, index: Tensor) -> Tensor:
    return op.GatherElements(x, index if index.rank else index.reshape(1), axis=dim)


@rule("take_along_dim")
def take_along_dim(x: Tensor, indices: Tensor, *, dim: int | None = None) -> Tensor:
    return (
        op.Gather(x.reshape(-1), indices.reshape(-1)) if dim is None else ops.take_along_axis(x, indices, dim)
    )


def _as_index(index: Tensor) -> Tensor:
    return index.astype(BOOL) if index.dtype == UINT8 else index


@rule("index", MOVING)
def indexed(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return x[tuple(slice(None) if index is None else _as_index(index) for index in indices)]


def _clamped(x: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    pairs = zip(indices, x.shape, strict=False)
    return [
        None if index is None else ops.clip(index.astype(INT64), -size, size - 1) for index, size in pairs
    ]


@rule("_unsafe_masked_index")
def masked_index(x: Tensor, mask: Tensor, indices: Sequence[Tensor | None], *, fill: Scalar) -> Tensor:
    """Where the mask is false, an index may be out of range."""
    return where(mask, indexed(x, _clamped(x, indices)), cast(fill, x.dtype))


@rule("_unsafe_masked_index_put_accumulate")
def masked_index_add(x: Tensor, mask: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> Tensor:
    return index_put(x, _clamped(x, indices), where(mask, values, 0), accumulate=True)


@rule("index_put", ignore="unsafe")
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, *, accumulate: bool = False
) -> Tensor:
    given = [(axis, _as_index(index)) for axis, index in enumerate(indices) if index is not None]
    (first, mask), values = given[0], values.astype(x.dtype)
    if len(given) == 1 and mask.dtype == BOOL and set(values.ranked_dims) <= {1}:
        mask = mask.reshape(*mask.shape, *[1] * (x.rank - first - mask.rank))
        return where(mask, x + values.reshape(()) if accumulate else values.reshape(()), x)
    positions: list[Tensor | None] = []
    for index in indices:
        is_mask = index is not None and _as_index(index).dtype == BOOL
        positions += ops.unstack(_nonzero(index)) if index is not None and is_mask else [index]
    picks = {axis: index.astype(INT64) for axis, index in enumerate(positions) if index is not None}
    return _put_points(x, picks, values, "add" if accumulate else "none")


def _put_points(x: Tensor, picks: dict[int, Tensor], values: Tensor, reduction: str) -> Tensor:
    """`values` broadcast to the shape that reading with these indices would give."""
    axes = list(picks)
    order = axes + [axis for axis in range(x.rank) if axis not in picks]
    points = ops.stack(ops.broadcast_arrays(*picks.values()), -1)
    others, width = [x.shape[axis] for axis in order[len(axes) :]], points.rank - 1
    place = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    shape = [*others[:place], *points.shape[:-1], *others[place:]]
    values = ops.broadcast_to(values.squeeze(range(max(values.rank - len(shape), 0))), shape)
    values = ops.moveaxis(values, range(place, place + width), range(width)) if place and width else values
    y = op.ScatterND(x.transpose(order), points.unsqueeze(0), values.unsqueeze(0), reduction=reduction)
    return y.transpose([order.index(axis) for axis in range(x.rank)])


@rule("put")
def put(x: Tensor, index: Tensor, source: Tensor, *, accumulate: bool = False) -> Tensor:
    reduction = "add" if accumulate else "none"
    return op.ScatterElements(
        x.reshape(-1), index.reshape(-1), source.reshape(-1), reduction=reduction
    ).reshape(x.shape)


def _put_rows(x: Tensor, dim: int, index: Tensor, source: Tensor, reduction: str = "none") -> Tensor:
    return _put_points(x, {x.axis(dim): index.astype(INT64).reshape(-1)}, source, reduction)


@rule("index_copy", ALONG)
def index_copy(x: Tensor, *, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _put_rows(x, dim, index, source)


@rule("index_add", ALONG)
def index_add(x: Tensor, *, dim: int, index: Tensor, source: Tensor, alpha: Scalar = 1) -> Tensor:
    return _put_rows(x, dim, index, scaled(source, alpha), "add")


@rule("index_fill", ALONG)
def index_fill(x: Tensor, *, dim: int, index: Tensor, value: Scalar) -> Tensor:
    return _put_rows(x, dim, index, cast(value, x.dtype))


@rule("index_reduce", ALONG)
def index_reduce(
    x: Tensor, *, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    source = source if source.rank else source.reshape(1)
    spread = ops.broadcast_to(index.reshape(-1, *[1] * (x.rank - 1 - x.axis(dim))), source.shape)
    return scatter(x, dim=dim, index=spread, src=source, reduce=reduce, include_self=include_self)


@rule("scatter scatter_reduce", ALONG)
def scatter(
    x: Tensor,
    *,
    dim: int,
    index: Tensor,
    src: Tensor | None = None,
    value: Scalar = 0,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if 0 in index.ranked_dims:
        return x
    index, reduction = index if index.rank else index.reshape(1), _REDUCTIONS[reduce] if reduce else "none"

    def into(base: Tensor, updates: Scalar, reduction: str) -> Tensor:
        updates = cast(updates, x.dtype)
        if updates.dims != index.dims:
            is_one = updates.rank == 0
            updates = (
                ops.broadcast_to(updates, index.shape) if is_one else updates[tuple(map(slice, index.shape))]
            )
        return op.ScatterElements(base, index, updates, axis=dim, reduction=reduction)

    if not include_self:
        x = into(x, {"add": 0, "mul": 1, "max": lowest(x.dtype), "min": highest(x.dtype)}[reduction], "none")
    y = into(x, value if src is None else src, reduction)
    if reduce != "mean":
        return y
    counts = ops.maximum(into(ops.full_like(x, int(include_self)), 1, "add"), 1)
    return y / counts if is_float(x.dtype) else y // counts


@rule("scatter_add", ALONG)
def scatter_add(x: Tensor, *, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return scatter(x, dim=dim, index=index, src=src, reduce="sum")


@rule("slice_scatter")
def slice_scatter(
    x: Tensor, src: Tensor, *, dim: int = 0, start: Size = 0, end: Size | None = None, step: Size = 1
) -> Tensor:
    src = src.astype(x.dtype)
    if not is_number(step, 1):
        return _put_rows(x, dim, ops.arange(x.shape[dim])[start:end:step], src)
    before = along(x, dim, slice(start))
    after = along(x, dim, slice(before.shape[dim] + src.shape[dim], None))
    return ops.concat(
        [part for part in (before, src, after) if part is src or part.ranked_dims[dim] != 0], dim
    )


@rule("select_scatter")
def select_scatter(x: Tensor, src: Tensor, *, dim: int, index: Size) -> Tensor:
    return slice_scatter(x, src.unsqueeze(x.axis(dim)), dim=dim, start=index)


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, src: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return put(x, ops.diagonal(ops.arange(x.size).reshape(x.shape), offset, dim1, dim2), src)


@rule("fill_diagonal")
def fill_diagonal(x: Tensor, *, fill_value: Scalar, wrap: bool = False) -> Tensor:
    require(x.rank == 2, "for more than two axes")
    rows, columns = ops.arange(x.shape[0]).unsqueeze(1), ops.arange(x.shape[1])
    return where((rows % (x.shape[1] + 1) if wrap else rows) == columns, cast(fill_value, x.dtype), x)
