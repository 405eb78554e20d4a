"""Weights that stay in the source file until the writer streams them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.mapping import to_read

# Constants with at most this many elements are computed at once and compared by value.
SMALL = 4096

Indices: TypeAlias = range | Array  # a range has no step
# For each axis, the indices that are wanted.
Region: TypeAlias = tuple[Indices, ...]
Reader: TypeAlias = Callable[[Region], Array]


@dataclass(frozen=True, slots=True, eq=False)
class Weight:
    """An array that is computed each time that it is needed, and never kept."""

    shape: tuple[int, ...]
    dtype: DType
    compute: Callable[[], Array]
    steps: int = 1  # how many operations `compute` replays
    open: Callable[[], Reader] | None = None  # where a part can be computed without the whole

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Data: TypeAlias = Array | Weight


def load(data: Data) -> Array:
    if isinstance(data, Weight):
        return data.compute()
    return to_read(data) if data.size > SMALL else data


def reader(data: Data) -> Reader:
    """What gives parts of the data. If they cannot be computed one by one, it holds the whole."""
    if isinstance(data, Weight) and data.open:
        return data.open()
    array = load(data)
    return lambda region: _picked(to_read(_spanned(array, region)), region)


def take(array: Array, region: Region) -> Array:
    """A view, if the region has only ranges."""
    return _picked(_spanned(array, region), region)


def _spanned(array: Array, region: Region) -> Array:
    spans = (slice(i.start, i.stop) if isinstance(i, range) else slice(None) for i in region)
    return array[tuple(spans) or ...]


def _picked(array: Array, region: Region) -> Array:
    for axis, indices in enumerate(region):
        if not isinstance(indices, range):
            # `take` is the faster, but would first copy all of an array that has gaps.
            index = (slice(None),) * axis + (indices,)
            array = array.take(indices, axis) if array.flags.c_contiguous else array[index]
    return array


def view(buffer: memoryview | bytes, offset: int, dtype: DType, shape: tuple[int, ...], name: str) -> Array:
    """An array over part of a buffer, without a copy."""
    count = math.prod(shape)
    if min(shape, default=0) < 0 or not 0 <= offset <= len(buffer) - count * dtype.itemsize:
        raise InvalidModelError(
            f"the data of {name!r} ({dtype.name}{list(shape)}) does not fit in its file, "
            "which is truncated or belongs to another model"
        )
    return np.frombuffer(buffer, dtype, count, offset).reshape(shape)
