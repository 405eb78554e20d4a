"""Just enough of protobuf's wire format to stream a message whose weights are not in memory."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
from onnx import numpy_helper

from onnxport.diagnostics import report_progress
from onnxport.graph.dtypes import bit_width
from onnxport.graph.weights import Data, load, release_pages

_CHUNK_BYTES = 8 << 20


class Elements(NamedTuple):
    """A tensor's raw bytes, which are computed only as they are written."""

    data: Data


Part: TypeAlias = bytes | Elements


def size_of(parts: Iterable[Part]) -> int:
    return sum(
        len(p) if isinstance(p, bytes) else -(-p.data.size * bit_width(p.data.dtype) // 8) for p in parts
    )


def field(number: int, parts: list[Part]) -> list[Part]:
    """A field that holds a message or bytes."""
    return [_varint(number << 3 | 2) + _varint(size_of(parts)), *parts]


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def write_parts(file: BinaryIO, parts: list[Part]) -> None:
    total, written, released = size_of(parts), 0, 0
    for part in parts:
        for chunk in [part] if isinstance(part, bytes) else _chunks(part.data):
            written += file.write(chunk)
            if written - released >= _CHUNK_BYTES:
                released = written
                release_pages()
                report_progress("Writing", written / total)


def _chunks(data: Data) -> Iterator[bytes | memoryview]:
    array = np.atleast_1d(load(data))
    if bit_width(array.dtype) < 8:
        yield numpy_helper.from_array(array).raw_data
    elif array.nbytes > _CHUNK_BYTES and len(array) == 1:
        yield from _chunks(array[0])
    elif array.size:
        rows = max(_CHUNK_BYTES // array[:1].nbytes, 1)
        for start in range(0, len(array), rows):
            block = array[start : start + rows]
            if block.nbytes > _CHUNK_BYTES:
                yield from _chunks(block)
            else:
                little = np.ascontiguousarray(
                    block, block.dtype.newbyteorder("<") if block.dtype.kind in "iufc" else None
                )
                yield little.reshape(-1).view(np.uint8).data
