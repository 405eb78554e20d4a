"""HDF5 files. Their datasets stay in the mapped file, and nothing outside it is ever opened."""

import atexit
import io
import itertools
import math
import os
import signal
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import BFLOAT16, Array
from onnxport.graph.weights import Data, Weight, view

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_PATIENCE_SECONDS = 6  # of processor time
_BEST_COMPRESSION = 2000  # deflate's is about 1,000


class _Reader(io.RawIOBase):
    """A file over a buffer. BytesIO would copy it."""

    def __init__(self, buffer: memoryview):
        self._buffer = buffer
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._buffer))[whence]
        return self._position

    def readinto(self, target: Any) -> int:
        piece = self._buffer[self._position : self._position + len(target)]
        memoryview(target)[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def _survives_reading(buffer: memoryview) -> bool:
    """The HDF5 library can hang or crash on a damaged file, so a child process tries it first."""
    if not hasattr(os, "fork"):
        return True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()  # other threads don't matter, as the child only reads and exits
    if child:
        return os.waitpid(child, 0)[1] == 0
    try:
        os.close(2)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, _PATIENCE_SECONDS)
        _read_structure(h5py.File(_Reader(buffer), "r"))
    finally:
        os._exit(0)


def _read_structure(file: Any) -> None:
    """All but the weights. An ordinary error is left for the real reading to meet."""
    links: dict[bytes, int] = {}
    file.id.links.visit(lambda path, link: links.update({path: link.type}), info=True)
    for path in [b"/", *(path for path, kind in links.items() if kind == h5py.h5l.TYPE_HARD)]:
        with suppress(Exception):
            item = file[path]
            for key in item.attrs:
                with suppress(Exception):
                    item.attrs[key]


_open_files: "weakref.WeakSet[Hdf5]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """The library would close them only once Python has gone, and crash as it calls their readers."""
    for opened in list(_open_files):
        opened.close()


class Hdf5:
    def __init__(self, buffer: memoryview, name: str):
        if not _survives_reading(buffer):
            raise InvalidModelError(f"{name} is truncated or damaged: the HDF5 library cannot read it")
        self._buffer = buffer
        self._name = name
        self.paths: set[str] = set()  # of groups and datasets
        with self._reading():
            self._file = h5py.File(_Reader(buffer), "r")
            _open_files.add(self)
            link = self._file.id.links.visit(self._enter, info=True)
        if link is not None:
            raise InvalidModelError(f"{name} has a link at {link!r}; Keras writes none, and we follow none")

    def close(self) -> None:
        self._file.close()

    def _enter(self, path: bytes, link: Any) -> str | None:
        self.paths.add(path.decode())
        return None if link.type == h5py.h5l.TYPE_HARD else path.decode()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise InvalidModelError(f"{self._name} is truncated or damaged: {error}") from error

    def text(self, attribute: str, group: str = "/") -> str | None:
        with self._reading():
            value = self._file[group].attrs.get(attribute)
        return None if value is None else _text(value)

    def names(self, group: str, attribute: str) -> list[str] | None:
        """A list of names, which Keras spreads over numbered attributes when it is long."""
        with self._reading():
            attrs = self._file[group or "/"].attrs
            keys = list(
                itertools.takewhile(attrs.__contains__, (f"{attribute}{n}" for n in itertools.count()))
            )
            keys = [attribute] if attribute in attrs else keys
            return [_text(name) for key in keys for name in attrs[key]] if keys else None

    def dataset(self, path: str) -> Data | None:
        """None for a group."""
        with self._reading():
            dataset = h5py.h5o.open(self._file.id, path.encode())
            return self._data(dataset, path) if isinstance(dataset, h5py.h5d.DatasetID) else None

    def _data(self, dataset: Any, path: str) -> Data:
        storage = dataset.get_create_plist()
        if storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count():
            raise InvalidModelError(f"{self._name} keeps {path!r} in another file, which we never open")
        shape, dtype, offset = tuple(dataset.shape), dataset.dtype, dataset.get_offset()
        if dtype.kind == "V" and dtype.itemsize == BFLOAT16.itemsize:
            dtype = BFLOAT16
        if offset is not None and dtype.isnative and not dtype.hasobject:
            return view(self._buffer, offset, dtype, shape, path)
        if math.prod(shape) * dtype.itemsize > len(self._buffer) * _BEST_COMPRESSION:
            raise InvalidModelError(f"{self._name} is too small to hold {path!r}, of shape {list(shape)}")

        def compute() -> Array:
            with self._reading():
                values = np.asarray(self._file[path][()])
            return values.view(dtype) if dtype == BFLOAT16 else values.astype(dtype.newbyteorder("="))

        return Weight(shape, dtype.newbyteorder("="), compute)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
