"""Ragged tensors: flat values, and for each ragged axis the splits at which its rows start."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.indexing import selected
from onnxport.formats.tensorflow.rules.reductions import counted
from onnxport.formats.tensorflow.rules.sequences import TensorList
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import INT64, DType, is_float
from onnxport.ops.run_time import unravelled
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    arange,
    broadcast_to,
    concat,
    full,
    full_like,
    maximum,
    op,
    pad,
    vector,
    where,
)
from onnxport.tensor.sizes import as_size, as_sizes


@dataclass(frozen=True, eq=False)
class Ragged:
    """What a variant holds when `tf.map_fn` runs over a ragged tensor."""

    splits: Sequence[Tensor]
    values: Tensor

    @property
    def shape(self) -> Sizes:
        return [self.splits[0].shape[0] - 1]

    def row(self, index: Size) -> Ragged | Tensor:
        start, end, inner = self.splits[0][index], self.splits[0][index + 1], []
        for splits in self.splits[1:]:
            inner.append(splits[start : end + 1] - splits[start])
            start, end = splits[start], splits[end]
        return Ragged(inner, self.values[start:end]) if inner else self.values[start:end]


def splits_of(lengths: Tensor) -> Tensor:
    return op.CumSum(pad(lengths.astype(INT64), [(1, 0)]), 0)


def lengths_of(splits: Tensor) -> Tensor:
    return (splits[1:] - splits[:-1]).astype(INT64)


def rows_and_places(splits: Tensor) -> tuple[Tensor, Tensor]:
    """For each value, its row and its place in that row."""
    splits = splits.astype(INT64)
    ends, total = splits[1:], splits[-1]
    steps = op.ScatterElements(full(total + 1, 0, INT64), ends, full_like(ends, 1), reduction="add")
    rows = op.CumSum(steps, 0)[:-1]
    return rows, arange(total) - splits[rows]


def _longest(lengths: Tensor) -> Tensor:
    return concat([lengths, [0]]).max()


@rule("RaggedRange")
def ragged_range(starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: DType) -> tuple[Tensor, Tensor]:
    spans = limits - starts
    counts = (op.Ceil(spans / deltas) if is_float(spans.dtype) else -(-spans // deltas)).reshape(-1)
    splits = splits_of(maximum(counts, 0))
    rows, places = rows_and_places(splits)
    starts, deltas = (broadcast_to(x, op.Shape(counts))[rows] for x in (starts, deltas))
    return splits.astype(Tsplits), starts + places.astype(starts.dtype) * deltas


@rule("RaggedGather", ignore=["OUTPUT_RAGGED_RANK"])
def ragged_gather(nested: list[Tensor], values: Tensor, indices: Tensor) -> list[Tensor]:
    shape, dtype = indices.shape, nested[0].dtype
    results = [arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, indices.rank)]
    picks = indices.reshape(-1).astype(INT64)
    for splits in nested:
        results.append(splits_of(lengths_of(splits)[picks]))
        rows, places = rows_and_places(results[-1])
        picks = splits.astype(INT64)[picks][rows] + places
    return [*(splits.astype(dtype) for splits in results), op.Gather(values, picks)]


def _coordinates(partitions: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """Of each value on the ragged axes, from each level's rows and places."""
    points = arange(0)[:, None]
    for level, (rows, places) in enumerate(partitions):
        points = concat([op.Gather(points, rows) if level else rows[:, None], places[:, None]], 1)
    return points


@rule("RaggedTensorToSparse")
def to_sparse(nested: list[Tensor], values: Tensor) -> list[Tensor]:
    points, inner = _coordinates(list(map(rows_and_places, nested))), values.shape[1:]
    if inner:
        within = unravelled(arange(values.size), op.Shape(values))
        points = concat([op.Gather(points, within[:, 0]), within[:, 1:]], 1)
    widths = [_longest(lengths_of(splits)) for splits in nested]
    return [points, values.reshape(-1), vector([nested[0].shape[0] - 1, *widths, *inner])]


@rule("RaggedTensorToTensor")
def to_dense(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    partitions: list[Tensor],
    *,
    row_partition_types: Sequence[str],
) -> Tensor:
    """A negative size, or a scalar `shape`, takes what the longest row needs. A smaller one cuts rows off."""
    nested, count = list[Tensor](), None
    for kind, partition in zip(row_partition_types, partitions, strict=True):
        if kind == "FIRST_DIM_SIZE":
            count = as_size(partition)
        elif kind in ("ROW_SPLITS", "VALUE_ROWIDS"):
            rows = nested[-1][-1] if nested else count
            nested.append(
                partition
                if kind == "ROW_SPLITS"
                else splits_of(counted(partition, as_size(rows), vector([]), False))
            )
        else:
            raise UnsupportedError(f"rows given by {kind} are not supported")
    needed = [nested[0].shape[0] - 1, *(_longest(lengths_of(splits)) for splits in nested), *values.shape[1:]]
    given = [-1] * len(needed) if shape.dims == () else as_sizes(shape)
    sizes = [_unless_negative(size, otherwise) for size, otherwise in zip(given, needed, strict=True)]
    outer, inner = sizes[: len(nested) + 1], values.shape[1:]
    points = _coordinates(list(map(rows_and_places, nested)))
    fits = (points < vector(outer)).all(1)
    return op.ScatterND(
        broadcast_to(default, [*outer, *inner]), selected(points, fits), selected(values, fits)
    )


def _unless_negative(size: Size, otherwise: Size) -> Size:
    if isinstance(size, int):
        return otherwise if size < 0 else size
    return where(size < 0, otherwise, size)


@rule("RaggedBincount")
def bincount(splits: Tensor, values: Tensor, size: Size, weights: Tensor, *, binary_output: bool) -> Tensor:
    return counted(values, size, weights, binary_output, (rows_and_places(splits)[0], splits.shape[0] - 1))


@rule("RaggedTensorToVariant", ignore=["batched_input"])
def to_variant(nested: list[Tensor], values: Tensor) -> Ragged | Tensor:
    return Ragged(nested, values) if nested else values


@rule("RaggedTensorFromVariant", ignore=["input_ragged_rank", "Tvalues"])
def from_variant(encoded: Any, *, output_ragged_rank: int, Tsplits: DType) -> list[Tensor]:
    if isinstance(encoded, TensorList):
        values, lengths = encoded.joined()
        encoded = Ragged([splits_of(lengths)], values)
    ragged = encoded if isinstance(encoded, Ragged) else Ragged([], encoded)
    if len(ragged.splits) != output_ragged_rank:
        raise UnsupportedError(
            f"it gives {output_ragged_rank} ragged axes, from rows that have {len(ragged.splits)}"
        )
    return [*(splits.astype(Tsplits) for splits in ragged.splits), ragged.values]
