"""Just enough of protobuf's wire format to stream a message whose weights are not in memory."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple, TypeAlias, TypeVar

from onnxport.base.diagnostics import report_progress
from onnxport.graph.dtypes import bit_width
from onnxport.graph.weights import Data
from onnxport.writer.stream import Stream

_REPORTED_BYTES = 8 << 20


class Elements(NamedTuple):
    """A tensor's raw bytes, which are computed only as they are written."""

    data: Data


Part: TypeAlias = bytes | Elements
_Part = TypeVar("_Part", bound=Part)


def size_of(parts: Iterable[Part]) -> int:
    return sum(
        len(p) if isinstance(p, bytes) else -(-p.data.size * bit_width(p.data.dtype) // 8) for p in parts
    )


def field(number: int, parts: list[_Part]) -> list[_Part | bytes]:
    """A field that holds a message or bytes."""
    return [_varint(number << 3 | 2) + _varint(size_of(parts)), *parts]


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def write_parts(file: BinaryIO, parts: list[Part]) -> None:
    total, written, stream = size_of(parts), 0, Stream()
    for part in parts:
        for chunk in [part] if isinstance(part, bytes) else stream.chunks(part.data):
            before, written = written, written + file.write(chunk)
            if written // _REPORTED_BYTES > before // _REPORTED_BYTES:
                report_progress("Writing", written / total)
