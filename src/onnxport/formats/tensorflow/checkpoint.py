"""A checkpoint bundle: `<prefix>.index`, which is a sorted table, and the data files beside it."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.protobuf import read_varint
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.values import dtype_of, full_shape, packed_strings, shape_of
from onnxport.graph.dtypes import STRING, UNKNOWN, Array
from onnxport.graph.mapping import PAGE_BYTES, map_file, to_read
from onnxport.graph.tiles import Box
from onnxport.graph.weights import SMALL, Data, Weight, view

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_SNAPPY = 1


class Checkpoint:
    def __init__(self, index: Path):
        self._index = index
        self._entries = dict(_table(_mapped(index), index))
        header = schema.parse("BundleHeader", self._entries.get(b"", b""))
        if header.endianness:
            raise UnsupportedError(f"{index} was written on a big-endian machine")
        self._shard_count = header.num_shards
        self._shards: dict[int, memoryview] = {}

    @functools.cached_property
    def names(self) -> set[str]:
        """The header's key is empty, and those of slices start with a zero."""
        return {key.decode(errors="replace") for key in self._entries if key[:1] not in (b"", b"\0")}

    def read(self, name: str, part: str = "") -> Data:
        """A tensor, or the part of it that `10 16 0,5:-` names. Its checksum is checked on first use."""
        entry = self._entry(name.encode(), name)
        dtype, shape = dtype_of(entry.dtype), full_shape(shape_of(entry.shape), name)
        if dtype == UNKNOWN:
            raise UnsupportedError(f"{name!r} in the checkpoint is not a plain tensor")
        whole = tuple(map(range, shape))
        wanted = _box(_extents(part), shape, name) if part else whole
        pieces = (
            dict(self._slices(entry, shape, name)) if entry.slices else {whole: self._loader(entry, name)}
        )

        def assemble() -> Array:
            result = np.empty(list(map(len, wanted)), dtype)
            for box, load in pieces.items():
                if all(overlap := _overlap(box, wanted)):
                    result[_within(overlap, wanted)] = load()[_within(overlap, box)]
            return result

        sizes = tuple(map(len, wanted))
        if sum(math.prod(map(len, _overlap(box, wanted))) for box in pieces) != math.prod(sizes):
            raise InvalidModelError(f"the slices of {name!r} in {self._index} do not make up the whole")
        load = pieces.get(wanted, assemble)
        return load() if math.prod(sizes) <= SMALL else Weight(sizes, dtype, load)

    def _entry(self, key: bytes, name: str) -> Any:
        if key not in self._entries:
            raise InvalidModelError(f"{self._index} has no variable {name!r}; it may belong to another model")
        return schema.parse("BundleEntry", self._entries[key])

    def _slices(
        self, entry: Any, shape: Sequence[int], name: str
    ) -> Iterator[tuple[Box, Callable[[], Array]]]:
        for part in entry.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in part.extent]
            box = _box(extents, shape, name)
            numbers = b"".join(_ordered(number) for extent in extents for number in extent)
            piece = self._entry(b"\0%b\0\1\1%c%b" % (name.encode(), len(extents) % 256, numbers), name)
            if (piece.dtype, shape_of(piece.shape)) != (entry.dtype, tuple(map(len, box))):
                raise InvalidModelError(f"a slice of {name!r} in {self._index} has the wrong type or shape")
            yield box, self._loader(piece, name)

    def _loader(self, entry: Any, name: str) -> Callable[[], Array]:
        prefix = self._index.name.removesuffix(".index")
        path = self._index.with_name(f"{prefix}.data-{entry.shard_id:05}-of-{self._shard_count:05}")
        if entry.shard_id not in self._shards:
            self._shards[entry.shard_id] = _mapped(path)
        data = view(self._shards[entry.shard_id], entry.offset, np.dtype(np.uint8), (entry.size,), name).data
        dtype, shape = dtype_of(entry.dtype), full_shape(shape_of(entry.shape), name)
        if dtype == STRING:
            array, checked = _strings(data, shape)
        else:
            array, checked = view(data, 0, dtype, shape, name), [data]

        @functools.cache
        def load() -> Array:
            if _checksum(*checked) != entry.crc32c:
                raise InvalidModelError(f"{name!r} in {path} is damaged: its checksum does not match")
            return array

        return load


def _mapped(path: Path) -> memoryview:
    try:
        return map_file(path)
    except OSError as error:
        raise InvalidModelError(f"the model's variables need {path}: {error.strerror}") from error


def _strings(data: memoryview, shape: tuple[int, ...]) -> tuple[Array, list[memoryview]]:
    """The strings, and the bytes that their checksum covers."""
    texts, lengths = packed_strings(data, math.prod(shape), gap=4)  # the lengths have a checksum of their own
    return texts.reshape(shape), [np.array(lengths, "<u4").view(np.uint8).data, data[-sum(lengths) - 4 :]]


def _checksum(*parts: memoryview) -> int:
    """CRC32C, rotated and offset as the format stores it."""
    crc = 0
    for part in parts:
        for start in range(0, len(part), PAGE_BYTES):
            crc = google_crc32c.extend(crc, to_read(np.asarray(part[start : start + PAGE_BYTES])))
    return int(((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _table(data: memoryview, path: Path) -> Iterator[tuple[bytes, memoryview]]:
    def block(handle: memoryview, position: int = 0) -> memoryview:
        start, position = read_varint(handle, position)
        end = start + read_varint(handle, position)[0]
        # A block is followed by the kind of its compression, and the checksum of both.
        if _checksum(data[start : end + 1]).to_bytes(4, "little") != data[end + 1 : end + 5]:
            raise InvalidModelError(f"{path} is damaged: a checksum does not match")
        return _decompressed(data[start:end], path) if data[end] == _SNAPPY else data[start:end]

    footer = data[-_FOOTER_BYTES:]
    if footer[-len(_MAGIC) :] != _MAGIC:
        raise InvalidModelError(f"{path} is truncated, or is not the index of a checkpoint")
    after_first_handle = read_varint(footer, read_varint(footer, 0)[1])[1]
    for _, handle in _block_entries(block(footer, after_first_handle)):
        yield from _block_entries(block(handle))


def _decompressed(data: memoryview, path: Path) -> memoryview:
    import cramjam

    try:
        return memoryview(bytes(cramjam.snappy.decompress_raw(data)))
    except cramjam.DecompressionError as error:
        raise InvalidModelError(f"{path} is damaged: {error}") from error


def _block_entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each key is stored as what it adds to the start of the one before."""
    restart_count = int.from_bytes(block[-4:], "little")
    key, position = b"", 0
    while position < len(block) - 4 * (restart_count + 1):
        shared, position = read_varint(block, position)
        added, position = read_varint(block, position)
        length, position = read_varint(block, position)
        key = key[:shared] + block[position : position + added]
        position += added + length
        yield key, block[position - length : position]


def _ordered(number: int) -> bytes:
    """A number in the code that sorts as numbers do: as many leading ones as bytes, then its bits."""
    width = (max(number, ~number).bit_length() + 7) // 7
    marker = ((1 << width) - 1) << 7 * width
    return ((number % (1 << 8 * width)) ^ marker).to_bytes(width, "big")


def _extents(part: str) -> list[tuple[int, int]]:
    pairs = [text.replace("-", "0,-1").split(",") for text in part.split()[-1].split(":")]
    return [(int(start), int(length)) for start, length in pairs]


def _box(extents: Sequence[tuple[int, int]], shape: Sequence[int], name: str) -> Box:
    """A length of -1 takes the whole axis."""
    if len(extents) != len(shape):
        raise InvalidModelError(f"a slice of {name!r} has {len(extents)} axes, not {len(shape)}")
    pairs = zip(extents, shape, strict=True)
    return tuple(
        range(size) if length < 0 else range(start, start + length) for (start, length), size in pairs
    )


def _overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def _within(part: Box, box: Box) -> tuple[slice, ...]:
    return tuple(slice(p.start - b.start, p.stop - b.start) for p, b in zip(part, box, strict=True))
