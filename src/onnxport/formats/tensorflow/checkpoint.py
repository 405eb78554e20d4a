"""Checkpoints. A bundle is `<prefix>.index`, which is a sorted table, and the data files beside it.

Before release 0.12 a checkpoint was one such table, with the values in it.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.protobuf import read_varint
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.values import dtype_of, full_shape, listed_values, packed_strings, shape_of
from onnxport.graph.dtypes import STRING, UNKNOWN, Array, DType
from onnxport.graph.mapping import PAGE_BYTES, map_file, to_read
from onnxport.graph.tiles import Box
from onnxport.graph.weights import SMALL, Data, Weight, view

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_SNAPPY = 1


class _Stored(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    pieces: Mapping[Box, Callable[[], Array]]


def open_checkpoint(table: Path) -> "Checkpoint":
    return _Bundle(table) if table.name.endswith(".index") else _SingleFile(table)


def is_single_file(path: Path) -> bool:
    return path.is_file() and _mapped(path)[-len(_MAGIC) :] == _MAGIC


class Checkpoint(ABC):
    names: Set[str]

    def __init__(self, index: Path):
        self._index = index
        self._entries = dict(_table(_mapped(index), index))

    @abstractmethod
    def _stored(self, name: str) -> _Stored: ...

    def read(self, name: str, part: str = "") -> Data:
        """A tensor, or the part of it that `10 16 0,5:-` names. Its checksum is checked on first use."""
        dtype, shape, pieces = self._stored(name)
        wanted = _box(_extents(part), shape, name) if part else tuple(map(range, shape))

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

    def _entry(self, key: bytes, name: str) -> memoryview:
        if key not in self._entries:
            raise self._lacking(name)
        return self._entries[key]

    def _lacking(self, name: str) -> InvalidModelError:
        return InvalidModelError(f"{self._index} has no variable {name!r}; it may belong to another model")

    def _slices(
        self, name: str, shape: Sequence[int], parts: Iterable[Any]
    ) -> Iterator[tuple[Box, memoryview]]:
        for part in parts:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in part.extent]
            numbers = b"".join(_ordered(number) for extent in extents for number in extent)
            count = b"\1%c" % (len(extents) % 256) if extents else b"\0"
            yield (
                _box(extents, shape, name),
                self._entry(b"\0%b\0\1%b%b" % (name.encode(), count, numbers), name),
            )


class _SingleFile(Checkpoint):
    def __init__(self, path: Path):
        super().__init__(path)
        listed = schema.parse("SavedSlices", self._entries.get(b"", b"")).contents.tensors
        self._tensors = {tensor.name: tensor for tensor in listed}
        self.names = self._tensors.keys()

    def _stored(self, name: str) -> _Stored:
        if (tensor := self._tensors.get(name)) is None:
            raise self._lacking(name)
        dtype, shape = dtype_of(tensor.dtype), full_shape(shape_of(tensor.shape), name)

        def load(box: Box, data: memoryview) -> Array:
            values = listed_values(schema.parse("SavedSlices", data).slice.values, dtype)
            if values.size != math.prod(map(len, box)):
                raise InvalidModelError(f"a slice of {name!r} in {self._index} has the wrong size")
            return values.reshape(list(map(len, box)))

        slices = self._slices(name, shape, tensor.slices)
        return _Stored(dtype, shape, {box: functools.partial(load, box, data) for box, data in slices})


class _Bundle(Checkpoint):
    def __init__(self, index: Path):
        super().__init__(index)
        header = schema.parse("BundleHeader", self._entries.get(b"", b""))
        if header.endianness:
            raise UnsupportedError(f"{index} was written on a big-endian machine")
        self._shard_count = header.num_shards
        self._shards: dict[int, memoryview] = {}
        # The header's key is empty, and those of slices start with a zero.
        self.names = {key.decode(errors="replace") for key in self._entries if key[:1] not in (b"", b"\0")}

    def _stored(self, name: str) -> _Stored:
        entry = schema.parse("BundleEntry", self._entry(name.encode(), name))
        dtype, shape = dtype_of(entry.dtype), full_shape(shape_of(entry.shape), name)
        if dtype == UNKNOWN:
            raise UnsupportedError(f"{name!r} in the checkpoint is not a plain tensor")
        pieces = {} if entry.slices else {tuple(map(range, shape)): self._loader(entry, name)}
        for box, data in self._slices(name, shape, entry.slices):
            piece = schema.parse("BundleEntry", data)
            if (piece.dtype, shape_of(piece.shape)) != (entry.dtype, tuple(map(len, box))):
                raise InvalidModelError(f"a slice of {name!r} in {self._index} has the wrong type or shape")
            pieces[box] = self._loader(piece, name)
        return _Stored(dtype, shape, pieces)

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
