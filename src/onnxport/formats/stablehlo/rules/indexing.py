"""Reading and writing slices at computed places. A read is moved until it fits, and a write is dropped."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.movement import sliced
from onnxport.formats.stablehlo.rules.regions import Reducer, Tensors, as_rows, only
from onnxport.formats.stablehlo.rules.sizes import difference, is_number, sizes_in
from onnxport.formats.stablehlo.rules.table import (
    MOVING,
    RULES,
    TAKING_COMPLEX,
    Number,
    Regions,
    for_each_axis,
    other_axes,
    require,
    rule_in,
)
from onnxport.graph.dtypes import BOOL, INT32, INT64, UINT64, is_float, is_integer
from onnxport.ops import gathering, slicing
from onnxport.tensor import (
    Size,
    Sizes,
    Step,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    clip,
    loop,
    minimum,
    op,
    pad,
    unstack,
    where,
)
from onnxport.tensor.simplify import is_all
from onnxport.tensor.sizes import as_size


def _as_index(x: Tensor) -> Tensor:
    require(is_integer(x.dtype), "its indices must be integers")
    return (minimum(x, 2**62) if x.dtype == UINT64 else x).astype(INT64)


def _clamped(start: Tensor, size: Size, width: Size) -> Tensor:
    return clip(_as_index(start), 0, size - width)


def _scalars(starts: Tensors, rank: int) -> Tensors:
    require(all(x.dims == () for x in for_each_axis(starts, rank)), "its starts must be scalars")
    return starts


@rule_in(MOVING, op="stablehlo.dynamic_slice")
def dynamic_slice(x: Tensor, *starts: Tensor, slice_sizes: Sequence[int]) -> Tensor:
    widths = for_each_axis(slice_sizes, x.rank)
    firsts = [
        0 if is_number(size, width) or is_all(start, 0) else as_size(_clamped(start, size, width))
        for start, size, width in zip(_scalars(starts, x.rank), x.shape, widths, strict=True)
    ]
    return sliced(x, firsts, list(map(operator.add, firsts, widths)), [1] * x.rank)


@rule_in(MOVING, op="stablehlo.dynamic_update_slice")
def dynamic_update_slice(x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    require(x.rank == update.rank, "its update must have the operand's rank")
    if 0 in update.ranked_dims:
        return x
    return slicing.dynamic_update_slice(x, update, [as_size(_as_index(s)) for s in _scalars(starts, x.rank)])


class _Slices(NamedTuple):
    """Where each slice of a gather or a scatter lies in the operand."""

    batch: Sizes  # the shape of the indices, but for the axis of their vectors
    starts: dict[int, Tensor]  # for the axes that indices give
    own: dict[int, Tensor]  # for those where a slice lies at its own place in the batch, or at 0
    kept: list[int]  # the axes that a slice keeps

    @staticmethod
    def of(
        rank: int,
        indices: Tensor,
        vector_axis: int,
        indexed: Sequence[int],
        dropped: Sequence[int],
        batched: Sequence[int],
        batches: Sequence[int],
    ) -> "_Slices":
        """`batched` are axes of the operand, which go with the `batches` of the indices."""
        other_axes(rank, indexed, batched)
        vectors = indices.unsqueeze(-1) if vector_axis == indices.rank else indices
        batch_axes = other_axes(vectors.rank, [vector_axis])
        other_axes(vectors.rank, [vector_axis], for_each_axis(batches, len(batched)))
        length = vectors.ranked_dims[vector_axis]
        require(
            length == len(indexed) or not isinstance(length, int),
            f"its indices are not vectors of {len(indexed)}",
        )
        batch = [vectors.shape[axis] for axis in batch_axes]
        own = {axis: as_tensor(0, INT64) for axis in dropped if axis not in indexed}
        for axis, place in zip(batched, map(batch_axes.index, batches), strict=True):
            own[axis] = arange(batch[place]).unsqueeze(range(1, len(batch) - place))
        starts = dict(zip(indexed, unstack(vectors, vector_axis, len(indexed)), strict=True))
        return _Slices(batch, starts, own, other_axes(rank, dropped, batched))

    def positions(self, coordinates: dict[int, Tensor], widths: dict[int, Size], shape: Sizes) -> Tensor:
        """Along the coordinates' axes, merged. It has the batch's axes, then one for each of `widths`."""
        total: Tensor | None = None
        for axis, coordinate in sorted(coordinates.items()):
            total = coordinate if total is None else total * shape[axis] + coordinate
        return broadcast_to(as_tensor(0, INT64) if total is None else total, [*self.batch, *widths.values()])


def _coordinates(starts: dict[int, Tensor], widths: dict[int, Size]) -> dict[int, Tensor]:
    """Where each element of each slice is along some axes. Slices keep those of `widths`."""
    coordinates = {axis: _for_each_element(start, widths) for axis, start in starts.items()}
    for later, (axis, width) in enumerate(reversed(widths.items())):
        coordinates[axis] += arange(width).unsqueeze(range(1, 1 + later))
    return coordinates


def _for_each_element(x: Tensor, widths: dict[int, Size]) -> Tensor:
    return x.unsqueeze(range(-len(widths), 0)) if widths and x.rank else x


def _order(slices: _Slices, slice_axes: Sequence[int]) -> list[tuple[str, int]]:
    """What each axis of a gather's result, or of a scatter's updates, stands for."""
    batch_axes = other_axes(len(slices.batch) + len(slices.kept), for_each_axis(slice_axes, len(slices.kept)))
    named = {axis: ("batch", k) for k, axis in enumerate(batch_axes)}
    named |= {axis: ("operand", kept) for axis, kept in zip(slice_axes, slices.kept, strict=True)}
    return [named[axis] for axis in sorted(named)]


def _layout(batch: int, before: Sequence[int], after: Sequence[int]) -> list[tuple[str, int]]:
    return [
        *(("operand", a) for a in before),
        *(("batch", k) for k in range(batch)),
        *(("operand", a) for a in after),
    ]


def _rearranged(x: Tensor, found: Sequence[tuple[str, int]], wanted: Sequence[tuple[str, int]]) -> Tensor:
    return x if found == wanted else x.transpose([found.index(axis) for axis in wanted])


@rule_in(MOVING, op="stablehlo.gather")
def gather(
    x: Tensor,
    indices: Tensor,
    *,
    slice_sizes: Sizes,
    offset_dims: Sequence[int] = (),
    collapsed_slice_dims: Sequence[int] = (),
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
    start_index_map: Sequence[int] = (),
    index_vector_dim: int = 0,
) -> Tensor:
    batching = operand_batching_dims, start_indices_batching_dims
    slices = _Slices.of(x.rank, indices, index_vector_dim, start_index_map, collapsed_slice_dims, *batching)
    sizes, shape, order = for_each_axis(slice_sizes, x.rank), x.shape, _order(slices, offset_dims)
    starts = slices.own | {
        axis: _clamped(start, shape[axis], sizes[axis])
        for axis, start in slices.starts.items()
        if axis not in slices.kept or difference(shape[axis], sizes[axis]) != 0
    }
    if _takes_along_an_axis(x, slices, *batching):
        return op.GatherElements(x, starts[start_index_map[0]], axis=start_index_map[0])
    whole = [axis for axis in slices.kept if axis not in starts]
    x = sliced(x, [0] * x.rank, [sizes[a] if a in whole else shape[a] for a in range(x.rank)], [1] * x.rank)
    widths = {axis: sizes[axis] for axis in slices.kept if axis in starts}
    positions = slices.positions(_coordinates(starts, widths), widths, shape)
    if len(starts) == 1:
        (axis,) = starts
        layout = _layout(len(slices.batch), whole[:axis], [*widths, *whole[axis:]])
        return _rearranged(op.Gather(x, positions, axis=axis), layout, order)
    layout = _layout(len(slices.batch), [], [*widths, *whole])
    return _rearranged(op.Gather(as_rows(x, sorted(starts)), positions), layout, order)


def _takes_along_an_axis(x: Tensor, slices: _Slices, batched: Sequence[int], batches: Sequence[int]) -> bool:
    is_batched_elsewhere = len(slices.starts) == 1 and len(batched) == x.rank - 1 > 0 and not slices.kept
    lines_up = len(slices.batch) == x.rank and list(batched) == list(batches)
    return is_batched_elsewhere and lines_up and all(slices.own[a].rank == x.rank - a for a in batched)


@rule_in(MOVING, op="stablehlo.dynamic_gather")
def dynamic_gather(x: Tensor, indices: Tensor, slice_sizes: Tensor, **attrs: Any) -> Tensor:
    axes = {name: value for name, value in attrs.items() if name not in RULES.harmless}
    require(axes.keys() <= set(gather.__kwdefaults__ or ()), "it has an attribute that a gather does not")
    return gather(x, indices, slice_sizes=sizes_in(slice_sizes, x.rank), **axes)


@rule_in(MOVING, op="stablehlo.torch_index_select")
def torch_index_select(x: Tensor, indices: Tensor, *, dim: int, batch_dims: int) -> Tensor:
    require(0 <= batch_dims <= min(x.axis(dim), indices.rank), "its batch does not come before its axis")
    return gathering.gather(x, _clamped(indices, x.shape[dim], 1), x.axis(dim), batch_dims)


@rule_in(TAKING_COMPLEX, op="stablehlo.scatter")
def scatter(
    *operands: Number,
    update_window_dims: Sequence[int] = (),
    inserted_window_dims: Sequence[int] = (),
    input_batching_dims: Sequence[int] = (),
    scatter_indices_batching_dims: Sequence[int] = (),
    scatter_dims_to_operand_dims: Sequence[int] = (),
    index_vector_dim: int = 0,
    unique_indices: bool = False,
    crops_slices: bool = False,
    regions: Regions,
    result_types: Sequence[Shaped],
) -> list[Number]:
    """XLA drops all of a slice that sticks out. What is dropped goes to one more row, which is cut off."""
    count = len(result_types)
    require(len(operands) == 2 * count + 1, "it needs its inputs, their indices and an update for each")
    reducer, indices = Reducer(only(regions), operands[:count], result_types), operands[count]
    xs, updates = reducer.tensors(operands[:count]), reducer.tensors(operands[count + 1 :])
    if not isinstance(indices, Tensor) or 0 in updates[0].ranked_dims:
        return reducer.values(xs)
    indexed, shape = scatter_dims_to_operand_dims, xs[0].shape
    batching = input_batching_dims, scatter_indices_batching_dims
    slices = _Slices.of(len(shape), indices, index_vector_dim, indexed, inserted_window_dims, *batching)
    order = _order(slices, update_window_dims)
    require(
        {x.rank for x in updates} == {len(order)} and len({x.rank for x in xs}) == 1, "its ranks do not agree"
    )
    sizes = {axis: updates[0].shape[order.index(("operand", axis))] for axis in slices.kept}
    given = {axis: _as_index(start) for axis, start in slices.starts.items()}
    partial = {axis: as_tensor(0, INT64) for axis in slices.kept if difference(shape[axis], sizes[axis]) != 0}
    starts = partial | slices.own | given
    widths = {axis: size for axis, size in sizes.items() if axis in starts}
    leading, whole = sorted(starts), [axis for axis in slices.kept if axis not in starts]
    coordinates = _coordinates(starts, widths)
    if crops_slices:
        bounded = [(coordinates[axis], shape[axis] - 1) for axis in given]
    else:
        bounded = [
            (_for_each_element(x, widths), shape[axis] - sizes.get(axis, 1)) for axis, x in given.items()
        ]
    fits = functools.reduce(operator.and_, ((x >= 0) & (x <= last) for x, last in bounded), as_tensor(True))
    positions, spare = slices.positions(coordinates, widths, shape), int(not is_all(fits, True))
    positions = where(fits, positions, math.prod(shape[axis] for axis in leading)) if spare else positions
    layout, picks = _layout(len(slices.batch), [], [*widths, *whole]), range(positions.rank)
    results = scattered_rows(
        reducer,
        [pad(as_rows(x, leading), [(0, spare), *[(0, 0)] * len(whole)]) for x in xs],
        positions.flatten(),
        [as_rows(_rearranged(x, order, layout), picks) for x in updates],
        are_distinct=unique_indices,
    )
    moved, plain = _layout(0, leading, whole), _layout(0, range(len(shape)), [])
    split = ((y[:-1] if spare else y).reshape([shape[axis] for axis in leading + whole]) for y in results)
    return reducer.values([_rearranged(y, moved, plain) for y in split])


def scattered_rows(
    reducer: Reducer, xs: Tensors, rows: Tensor, updates: Tensors, *, are_distinct: bool = False
) -> list[Tensor]:
    """`xs` with each update combined into its row."""
    places = rows.unsqueeze(-1)

    def updated(xs: Tensors, places: Tensor, updates: Tensors) -> list[Tensor]:
        combined = reducer([op.Gather(x, places.squeeze(-1)) for x in xs], updates)
        return [op.ScatterND(x, places, new) for x, new in zip(xs, combined, strict=True)]

    def turn(index: Tensor, *xs: Tensor) -> Step:
        return Step(updated(xs, places[index][None], [update[index][None] for update in updates]))

    if reducer.kinds:
        return [_scattered(*each, places) for each in zip(reducer.kinds, xs, updates, strict=True)]
    return updated(xs, places, updates) if are_distinct else loop(turn, xs, trips=rows.shape[0])


def _scattered(kind: str, x: Tensor, updates: Tensor, places: Tensor) -> Tensor:
    if x.dtype == BOOL and kind != "none":
        return _scattered(kind, x.astype(INT32), updates.astype(INT32), places).astype(BOOL)
    result = op.ScatterND(x, places, updates, reduction=kind)
    if kind in ("max", "min") and is_float(x.dtype):  # for which ONNX leaves NaN open
        return where(_scattered("max", op.IsNaN(x), op.IsNaN(updates), places), math.nan, result)
    return result
