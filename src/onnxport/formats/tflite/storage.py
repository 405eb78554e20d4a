"""Where a model's bytes lie: in its file, in a bundle's member, past the flatbuffer or beside it."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.paths import inside
from onnxport.formats.tflite.flatbuffer import TFLITE, Table, pick, span
from onnxport.graph.mapping import map_file

_DEFAULT_CHOICE = "serving_default"
_DEEPEST_BUNDLE = 4
_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's; it ends in the lengths of two more fields


class Storage:
    """One flatbuffer, and the data that it refers to."""

    def __init__(self, path: Path, member: str | None):
        self.data = map_file(path)
        if not _is_flatbuffer(self.data):
            models = dict(_models_in(self.data))
            self.data = models[choose(list(models), member, "model", "--member")]
        elif member is not None:
            raise UsageError(f"--member is for bundles, but {path.name} is a single model")
        self.model = TFLITE.root(self.data, "Model")
        self._path = path
        self._buffers = self.model.buffers
        self._external: dict[Path, memoryview] = {}

    @property
    def files(self) -> list[Path]:
        return [self._path, *self._external]

    def buffer(self, index: int) -> memoryview:
        if index == 0 and not self._buffers:
            return memoryview(b"")
        buffer: Table = pick(self._buffers, index, "buffer")
        return self._inline_or_at(buffer.data.data, buffer.offset, buffer.size)

    def custom_options(self, operator: Table) -> bytes:
        offset, size = operator.large_custom_options_offset, operator.large_custom_options_size
        return bytes(self._inline_or_at(operator.custom_options.data, offset, size))

    def tensor_data(self, tensor: Table) -> memoryview:
        if not tensor.external_buffer:
            return self.buffer(tensor.buffer)
        entry = next((e for e in self.model.external_buffers if e.id == tensor.external_buffer), None)
        if entry is None:
            raise InvalidModelError(f"external buffer {tensor.external_buffer} is not in the model")
        group: Table = pick(self.model.external_buffer_groups, entry.group, "buffer group")
        return span(self._file_beside(group.name), entry.offset, entry.length)

    def _inline_or_at(self, inline: memoryview, offset: int, size: int) -> memoryview:
        # An offset of 1 is what the converter leaves where it has no data to place.
        return span(self.data, offset, size) if offset > 1 else inline

    def _file_beside(self, name: str) -> memoryview:
        path = inside(self._path.parent, name, "a weights file")
        if not path.is_file():
            raise InvalidModelError(f"the weights are in {name!r}, which is not a file in the model's folder")
        if path not in self._external:
            self._external[path] = map_file(path)
        return self._external[path]


def members_of(path: Path) -> tuple[str, ...]:
    """The names of a bundle's models. A single model has none."""
    data = map_file(path)
    return () if _is_flatbuffer(data) else tuple(name for name, _ in _models_in(data))


def choose(names: Sequence[str], wanted: str | None, what: str, flag: str) -> str:
    """The one that the user asked for, or the one that needs no asking."""
    if not names:
        raise UsageError(f"the file has no {what}s")
    if wanted is None:
        defaults = [name for name in names if name.removesuffix(".tflite") == _DEFAULT_CHOICE]
        if len(names) > 1 and not defaults:
            raise UsageError(f"the file has several {what}s; pick one with {flag}: {', '.join(names)}")
        return (defaults or names)[0]
    if wanted not in names:
        raise UsageError(f"there is no {what} {wanted!r}; the file has: {', '.join(names)}")
    return wanted


@contextmanager
def opened_zip(data: memoryview) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(_Reader(data)) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InvalidModelError(f"the zip archive cannot be read: {error}") from error


class _Reader(io.RawIOBase):
    """A file over mapped bytes, which `io.BytesIO` would copy."""

    def __init__(self, data: memoryview):
        self._data = data
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, len(self._data))[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        chunk = self._data[self._position :][: None if size < 0 else size]
        self._position += len(chunk)
        return bytes(chunk)


def _is_flatbuffer(data: memoryview) -> bool:
    return bytes(data[4:8]) == b"TFL3"


def _models_in(bundle: memoryview, depth: int = 0) -> Iterator[tuple[str, memoryview]]:
    """A model in a bundle within the bundle is named by its path through both."""
    with opened_zip(bundle) as archive:
        for entry in archive.infolist():
            if not entry.filename.endswith((".tflite", ".task")):
                continue
            data = _member_data(archive, entry, bundle)
            if _is_flatbuffer(data):
                yield entry.filename, data
            elif entry.filename.endswith(".task") and depth < _DEEPEST_BUNDLE:
                yield from (
                    (f"{entry.filename}/{name}", model) for name, model in _models_in(data, depth + 1)
                )


def _member_data(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, bundle: memoryview) -> memoryview:
    if entry.compress_type != zipfile.ZIP_STORED:
        return memoryview(archive.read(entry))
    lengths = _LOCAL_HEADER.unpack(span(bundle, entry.header_offset, _LOCAL_HEADER.size))
    return span(bundle, entry.header_offset + _LOCAL_HEADER.size + sum(lengths), entry.file_size)
