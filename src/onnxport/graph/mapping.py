"""Source files as memory. Their pages are clean, yet count as ours until they are given back."""

import mmap
import weakref
from pathlib import Path

from numpy.lib.array_utils import byte_bounds

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import Array

GIT_LFS_MARK = b"version https://git-lfs"
GIT_LFS_ADVICE = "is a Git LFS pointer, not the file itself; run `git lfs pull`"
# Reading one byte may make the system map a whole huge page.
PAGE_BYTES = 2 << 20
_MOST_PAGES = 12

_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()
_pages: set[int] = set()


def map_file(path: Path) -> memoryview:
    """A file's bytes, read by the system only when they are touched."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            return memoryview(b"")
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if mapping[: len(GIT_LFS_MARK)] == GIT_LFS_MARK:
        raise InvalidModelError(f"{path} {GIT_LFS_ADVICE}")
    _mappings.add(mapping)
    return memoryview(mapping)


def to_read(array: Array) -> Array:
    """The array, once the pages read before are given back, if with its own they would be too many."""
    start, end = byte_bounds(array)
    own = range(start // PAGE_BYTES, end // PAGE_BYTES + 1)
    _pages.update(own)
    if len(_pages) > _MOST_PAGES and hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)
        _pages.intersection_update(own)
    return array
