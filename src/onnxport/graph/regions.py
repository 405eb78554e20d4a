"""Computes part of a folded weight from the matching parts of its operands, so that none is ever whole."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from onnxport.graph.dims import matching_runs
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.families import BROADCASTING, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.nodes import Attributes
from onnxport.graph.weights import Data, Indices, Reader, Region, Weight, load, reader, take

# The result in some type, given arrays in place of the operands.
Evaluate: TypeAlias = Callable[[DType, Sequence[Array | None]], Array]


@dataclass(frozen=True, slots=True)
class Folded:
    """One result of an operator on constants."""

    operands: Sequence[Data | None]
    attrs: Attributes
    shape: tuple[int, ...]
    dtype: DType
    evaluate: Evaluate

    def __getitem__(self, index: int) -> Data:
        operand = self.operands[index]
        assert operand is not None
        return operand


Opener: TypeAlias = Callable[[Folded], Reader]
OPENERS: dict[str, Opener] = {}


def _opens(*ops: str) -> Callable[[Opener], Opener]:
    def register(opener: Opener) -> Opener:
        OPENERS.update(dict.fromkeys(ops, opener))
        return opener

    return register


def _listed(indices: Indices) -> Array:
    return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices


def _packed(indices: Array) -> Indices:
    return range(indices[0], indices[-1] + 1) if np.all(np.diff(indices) == 1) else indices


@_opens(*SHAPE_PRESERVING, *BROADCASTING)
def _elementwise(folded: Folded) -> Reader:
    readers = [None if data is None else _broadcast(data) for data in folded.operands]
    return lambda region: folded.evaluate(folded.dtype, [read(region) if read else None for read in readers])


def _broadcast(data: Data) -> Reader:
    read = reader(data)

    def read_part(region: Region) -> Array:
        aligned = zip(region[len(region) - len(data.shape) :], data.shape, strict=True)
        return read(tuple(range(1) if size == 1 else indices for indices, size in aligned))

    return read_part


@_opens("Transpose")
def _transpose(folded: Folded) -> Reader:
    read, perm = reader(folded[0]), folded.attrs.get("perm") or range(len(folded.shape))[::-1]
    inverse = np.argsort(perm).tolist()
    return lambda region: read(tuple(region[axis] for axis in inverse)).transpose(perm)


@_opens(*RESHAPING)
def _reshape(folded: Folded) -> Reader:
    read, before, after = reader(folded[0]), folded[0].shape, folded.shape
    runs = matching_runs(before, after)
    assert runs is not None

    def read_part(region: Region) -> Array:
        source: list[Indices] = [range(1)] * len(before)
        wanted, sizes = [], []
        for old, new in runs:
            cover, places = _covering(
                [region[a] for a in new], [after[a] for a in new], [before[a] for a in old]
            )
            for axis, indices in zip(old, cover, strict=True):
                source[axis] = indices
            wanted.append(places)
            sizes.append(math.prod(map(len, cover)))
        return take(read(tuple(source)).reshape(sizes), tuple(wanted)).reshape(list(map(len, region)))

    return read_part


def _covering(region: Sequence[Indices], shape: list[int], other: list[int]) -> tuple[Region, Indices]:
    """The smallest region of the other shape that holds the same elements, and their flat indices in it."""
    if shape == other:
        return tuple(region), range(len(region[0]))
    flat = np.ravel_multi_index(np.ix_(*map(_listed, region)), shape).ravel()
    if len(other) == 1:
        return (_packed(flat),), range(len(flat))
    distinct = (np.unique(along, return_inverse=True) for along in np.unravel_index(flat, other))
    cover, places = zip(*distinct, strict=True)
    return tuple(map(_packed, cover)), _packed(np.ravel_multi_index(places, list(map(len, cover))))


@_opens("Slice", "Split")
def _slice(folded: Folded) -> Reader:
    """Along each axis it picks the indices that it would pick from a grid of them."""
    source, others = folded[0], [None if data is None else load(data) for data in folded.operands[1:]]
    if not (isinstance(source, Weight) and source.open):
        return reader(folded.evaluate(folded.dtype, [load(source), *others]))  # a view
    read, picked = reader(source), []
    for axis, indices in enumerate(np.indices(source.shape, sparse=True)):
        grid = folded.evaluate(indices.dtype, [np.broadcast_to(indices, source.shape), *others])
        picked.append(np.moveaxis(grid, axis, -1)[(0,) * (grid.ndim - 1)])

    def read_part(region: Region) -> Array:
        return read(tuple(_packed(kept[_listed(i)]) for kept, i in zip(picked, region, strict=True)))

    return read_part


@_opens("Gather")
def _gather(folded: Folded) -> Reader:
    read, indices, axis = reader(folded[0]), load(folded[1]), folded.attrs["axis"]
    end, rows = axis + indices.ndim, np.arange(folded[0].shape[axis])[indices]

    def read_part(region: Region) -> Array:
        wanted = _packed(take(np.asarray(rows), region[axis:end]).ravel())
        return read((*region[:axis], wanted, *region[end:])).reshape(list(map(len, region)))

    return read_part


@_opens("Concat")
def _concat(folded: Folded) -> Reader:
    axis, pieces = folded.attrs["axis"], [data for data in folded.operands if data is not None]
    readers, starts = list(map(reader, pieces)), np.cumsum([0, *(data.shape[axis] for data in pieces)])

    def read_part(region: Region) -> Array:
        result = np.empty(list(map(len, region)), pieces[0].dtype)
        indices = _listed(region[axis])
        owners = np.searchsorted(starts, indices, "right") - 1
        for owner in set(owners.tolist()):
            places = np.flatnonzero(owners == owner)
            own = (*region[:axis], _packed(indices[places] - starts[owner]), *region[axis + 1 :])
            run = _packed(places)  # a slice is many times faster to fill
            target = slice(run.start, run.stop) if isinstance(run, range) else run
            result[(slice(None),) * axis + (target,)] = readers[owner](own)
        return result

    return read_part
