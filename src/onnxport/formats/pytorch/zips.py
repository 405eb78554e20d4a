"""The members of a zip file as memory. PyTorch compresses none, so they stay in the mapped file."""

import io
import struct
import zipfile
import zlib
from typing import Any

from onnxport.base import limits
from onnxport.base.errors import InvalidModelError

_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and of the extra field
_DAMAGE = (zipfile.BadZipFile, EOFError, zlib.error, struct.error, ValueError, RuntimeError)


class _File(io.RawIOBase):
    """What `io.BytesIO` would be, but for its copy."""

    def __init__(self, data: memoryview):
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(offset + (0, self._position, len(self._data))[whence], 0)
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        part = self._data[self._position : self._position + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


class Zip:
    def __init__(self, data: memoryview, what: str):
        self._data, self._what, self._inflated = data, what, 0
        self._members: dict[str, memoryview] = {}
        try:
            self._zip = zipfile.ZipFile(_File(data))
        except _DAMAGE as error:
            raise InvalidModelError(f"{what} is truncated or damaged ({error})") from error
        self.names = self._zip.namelist()

    def __getitem__(self, name: str) -> memoryview:
        if name not in self._members:
            try:
                self._members[name] = self._read(self._zip.getinfo(name))
            except KeyError:
                raise InvalidModelError(f"{self._what} lacks its member {name!r}") from None
            except _DAMAGE as error:
                raise InvalidModelError(f"{name!r} of {self._what} is damaged ({error})") from error
        return self._members[name]

    def _read(self, info: zipfile.ZipInfo) -> memoryview:
        if info.compress_type != zipfile.ZIP_STORED:
            self._inflated += info.file_size
            limits.check_constants(self._inflated)
            with self._zip.open(info) as member:
                return memoryview(member.read(info.file_size))
        self._zip.open(info).close()  # which checks that its header is where the directory says
        lengths = _LOCAL_HEADER.unpack_from(self._data, info.header_offset)
        start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
        return self._data[start : start + info.file_size]
