"""Source files as memory. Their pages are clean, yet count as ours until they are given back."""

import ctypes
import gc
import mmap
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxport.base import watching
from onnxport.base.errors import InvalidModelError
from onnxport.base.mistakes import not_the_file
from onnxport.graph.dtypes import Array

# Reading one byte may make the system map a whole huge page.
PAGE_BYTES = 2 << 20
_MOST_PAGES = 12
_HEAD_BYTES = 256

_lock = threading.RLock()  # a mapping may be finalised in the middle of anything
_mappings: dict[int, tuple[int, Path]] = {}  # by address, the size and the file
_pages: set[int] = set()
_locking: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def map_file(path: Path) -> memoryview:
    """A file's bytes, read by the system only when they are touched. It holds no descriptor."""
    with path.open("rb") as file:
        size = watching.watch(path, os.fstat(file.fileno())).st_size
        if reason := size and not_the_file(file.read(_HEAD_BYTES)):
            raise InvalidModelError(f"{path} {reason}")
        return _mapped(file.fileno(), size, path) if size else memoryview(b"")


@contextmanager
def letting_go() -> Iterator[None]:
    """Around a function that is done with its sources when it returns, so that its caller can change them."""
    try:
        yield
    finally:
        if _locking:
            gc.collect()  # a graph has cycles, so its weights outlive the last reference to it


def _mapped_on_windows(descriptor: int, size: int, path: Path) -> memoryview:
    """There a mapped file can be neither deleted nor replaced, so a temporary one is read instead."""
    if path.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve()):
        return memoryview(path.read_bytes())
    content = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
    _locking.add(content)
    return memoryview(content)


if sys.platform == "win32":
    _mapped = _mapped_on_windows

    def _give_back(address: int, size: int) -> None:
        pass

else:
    # Python's own mmap keeps a descriptor for each file, and a model may have thousands.
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]

    def _mapped(descriptor: int, size: int, path: Path) -> memoryview:
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        content = (ctypes.c_ubyte * size).from_address(address)
        with _lock:
            _mappings[address] = size, path
        weakref.finalize(content, _unmap, address).atexit = False
        return memoryview(content).cast("B").toreadonly()

    def _unmap(address: int) -> None:
        with _lock:
            _libc.munmap(address, _mappings.pop(address)[0])

    def _give_back(address: int, size: int) -> None:
        _libc.madvise(address, size, mmap.MADV_DONTNEED)


def _pages_of(array: Array, address: int) -> set[int]:
    """Not those in its gaps: a tile of a transposed kernel is a few rows from all over the weight."""
    starts, length = {address}, array.itemsize
    for size, stride in zip(array.shape, array.strides, strict=True):
        if abs(stride) > PAGE_BYTES:
            starts = {start + index * stride for start in starts for index in range(size)}
        elif size > 1:
            length += (size - 1) * abs(stride)
            starts = {start + (size - 1) * stride for start in starts} if stride < 0 else starts
    return {page for x in starts for page in range(x // PAGE_BYTES, (x + length) // PAGE_BYTES + 1)}


def to_read(array: Array) -> Array:
    """The array, once the pages read before are given back, if with its own they would be too many."""
    own = _pages_of(array, start := array.__array_interface__["data"][0])
    with _lock:
        if len(_pages) <= _MOST_PAGES and _pages.issuperset(own):
            return array
        _pages.update(own)
        is_full = len(_pages) > _MOST_PAGES
        for address, (size, path) in _mappings.copy().items():
            if address <= start < address + size:
                watching.require_unchanged(path)  # to read past a file's new end would kill the process
            if is_full and address in _mappings:
                _give_back(address, size)
        if is_full:
            _pages.intersection_update(own)
    return array
