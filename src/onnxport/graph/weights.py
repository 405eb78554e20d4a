"""Weights that stay in the source file until the writer streams them."""

import math
import mmap
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from onnxport.errors import InvalidModelError
from onnxport.graph.dtypes import Array, DType

# Constants with at most this many elements are computed at once and compared by value.
SMALL = 4096

# For each axis, the indices that are wanted.
Region: TypeAlias = tuple[Array, ...]
Reader: TypeAlias = Callable[[Region], Array]

_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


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
    return data.compute() if isinstance(data, Weight) else data


def reader(data: Data) -> Reader:
    """What gives parts of the data. If they cannot be computed one by one, it holds the whole."""
    return data.open() if isinstance(data, Weight) and data.open else partial(take, load(data))


def take(array: Array, region: Region) -> Array:
    """A view where the indices are consecutive, so that it reads nothing yet."""
    scattered = [axis for axis, i in enumerate(region) if len(i) > 1 and (i[1:] - i[:-1] != 1).any()]
    spans = (slice(None) if axis in scattered else slice(i[0], i[-1] + 1) for axis, i in enumerate(region))
    array = array[tuple(spans) or ...]
    for axis in scattered:
        array = array[(slice(None),) * axis + (region[axis],)]
    return array


def map_file(path: Path) -> memoryview:
    """A file's bytes, read by the system only when they are touched."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            return memoryview(b"")
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if mapping[:23] == b"version https://git-lfs":
        raise InvalidModelError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    _mappings.add(mapping)
    return memoryview(mapping)


def view(buffer: memoryview | bytes, offset: int, dtype: DType, shape: tuple[int, ...], name: str) -> Array:
    """An array over part of a buffer, without a copy."""
    count = math.prod(shape)
    if min(shape, default=0) < 0 or not 0 <= offset <= len(buffer) - count * dtype.itemsize:
        raise InvalidModelError(
            f"the data of {name!r} ({dtype.name}{list(shape)}) does not fit in its file, "
            "which is truncated or belongs to another model"
        )
    return np.frombuffer(buffer, dtype, count, offset).reshape(shape)


def release_pages() -> None:
    """Give back the pages read so far. They are clean, yet count as our memory while mapped."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)
