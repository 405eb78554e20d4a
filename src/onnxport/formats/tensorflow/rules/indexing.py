"""Slicing, gathering and scattering."""

import functools
from collections.abc import Sequence

from onnxport import ops
from onnxport.formats.tensorflow.rules.arrays import zero_of
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import INT64, DType
from onnxport.ops import gathering, slicing
from onnxport.ops.run_time import along, unravelled
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    arange,
    broadcast_to,
    concat,
    constant,
    full,
    full_like,
    op,
    vector,
)

_REDUCTIONS = {"Update": "none", "Add": "add", "Mul": "mul", "Min": "min", "Max": "max"}


@rule("Slice")
def slice_by_size(x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    return slicing.slice_by_size(x, begin, size)


@rule("StridedSlice")
def strided_slice(x: Tensor, begin: Sizes, end: Sizes, strides: Sizes, **masks: int) -> Tensor:
    return slicing.strided_slice(x, begin, end, strides, **masks)


@rule("TensorStridedSliceUpdate")
def update_slice(x: Tensor, begin: Sizes, end: Sizes, strides: Sizes, value: Tensor, **masks: int) -> Tensor:
    positions = strided_slice(arange(x.size).reshape(x.shape), begin, end, strides, **masks)
    updates = broadcast_to(value, op.Shape(positions)).reshape(-1)
    return op.ScatterElements(x.reshape(-1), positions.reshape(-1), updates).reshape(x.shape)


@rule("StridedSliceGrad")
def unslice(shape: Tensor, begin: Sizes, end: Sizes, strides: Sizes, value: Tensor, **masks: int) -> Tensor:
    return update_slice(full(shape, 0, value.dtype), begin, end, strides, value, **masks)


@rule("Gather", "GatherV2")
def gather(x: Tensor, indices: Tensor, axis: Size = 0, *, batch_dims: int = 0) -> list[Tensor]:
    return along(
        axis,
        x,
        lambda axis: [gathering.gather(x, indices, max(axis, batch_dims) if axis >= 0 else axis, batch_dims)],
    )


@rule("OneHot")
def one_hot(indices: Tensor, depth: Size, on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    return gathering.one_hot(indices, depth, on, off, axis)


def scatter(kind: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Each of the updates to a repeated index counts."""
    points = (indices.unsqueeze(-1) if indices.rank == 1 and updates.rank == x.rank else indices).astype(
        INT64
    )
    if kind == "Sub":
        return op.ScatterND(x, points, -updates, reduction="add")
    if kind == "Div":
        return op.Div(x, op.ScatterND(full_like(x, 1), points, updates, reduction="mul"))
    return op.ScatterND(x, points, updates, reduction=_REDUCTIONS[kind])


def scatter_rows(kind: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    rows = broadcast_to(updates, [*indices.shape, *x.shape[1:]]).reshape([indices.size, *x.shape[1:]])
    return scatter(kind, x, indices.reshape(-1, 1), rows)


same_as(
    {f"TensorScatter{kind}": functools.partial(scatter, kind) for kind in "Update Add Sub Min Max".split()}
)
same_as({f"Inplace{kind}": functools.partial(scatter_rows, kind) for kind in "Update Add Sub".split()})
same_as(
    {
        "GatherNd": gathering.gather_nd,
        "ScatterNd": gathering.scatter_nd,
        "ScatterNdNonAliasingAdd": functools.partial(scatter, "Add"),
    }
)


@rule("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    if x.known is not None:  # for a Transpose, which needs a constant
        return constant(x.known.argsort(), x.dtype)
    return op.ScatterElements(x, x, arange(x.shape[0], dtype=x.dtype))


@rule("Where")
def true_positions(x: Tensor) -> Tensor:
    return op.NonZero(x.astype(bool)).assume([None if x.dims is None else x.rank, None]).T


@rule("UnravelIndex")
def unravel_index(flat: Tensor, shape: Tensor) -> Tensor:
    return unravelled(flat, shape).T


@rule("DynamicPartition")
def partition(data: Tensor, partitions: Tensor, *, num_partitions: int) -> list[Tensor]:
    rows = data.reshape([partitions.size, *data.shape[partitions.rank :]])
    return [selected(rows, partitions.reshape(-1) == k) for k in range(num_partitions)]


def selected(rows: Tensor, mask: Tensor) -> Tensor:
    return op.Gather(rows, op.NonZero(mask).reshape(-1))


@rule("DynamicStitch", "ParallelDynamicStitch")
def stitch(indices: list[Tensor], data: list[Tensor]) -> Tensor:
    """Of rows with the same index, the last wins."""
    rows = concat([x.reshape([i.size, *x.shape[i.rank :]]) for i, x in zip(indices, data, strict=True)])
    targets = concat([i.reshape(-1) for i in indices]).astype(INT64)
    if targets.known is not None:  # shape arithmetic, whose result must stay a constant
        last = {target: row for row, target in enumerate(targets.known.tolist())}
        if sorted(last) == list(range(len(last))):
            return op.Gather(rows, vector([last[target] for target in range(len(last))]))
    missing = full(concat([targets, [-1]]).max() + 1, -1, INT64)
    sources = op.ScatterElements(missing, targets, arange(targets.shape[0]), reduction="max")
    return op.Gather(concat([rows, full([1, *rows.shape[1:]], zero_of(rows.dtype), rows.dtype)]), sources)


@rule("Unique", "UniqueWithCounts")
def unique(x: Tensor, *, out_idx: DType) -> list[Tensor]:
    values, _, places, counts = op.Unique(x, sorted=False)
    places = places.astype(out_idx).assume(x.assume([None]).ranked_dims)
    return [values.assume([None]), places, counts.astype(out_idx).assume([None])]


@rule("UniqueV2", "UniqueWithCountsV2")
def unique_along(x: Tensor, axis: Sequence[int], *, out_idx: DType) -> list[Tensor]:
    if not axis or x.rank == 1:
        return unique(x, out_idx=out_idx)
    values, _, places, counts = op.Unique(x, sorted=False, axis=x.axis(axis[0]))
    return [values.assume([None] * x.rank), *(y.astype(out_idx).assume([None]) for y in (places, counts))]


@rule("ListDiff")
def list_difference(x: Tensor, y: Tensor, *, out_idx: DType) -> tuple[Tensor, Tensor]:
    if x.known is not None and y.known is not None:  # tensordot's axes, which must stay constants
        kept = vector([k for k, item in enumerate(x.known.tolist()) if item not in y.known])
    else:
        kept = op.NonZero(~ops.isin(x, y)).reshape(-1)
    return op.Gather(x, kept), kept.astype(out_idx)
