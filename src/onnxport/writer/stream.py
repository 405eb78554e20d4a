"""A weight's bytes in order, with only a band of it in memory.

A band is a stretch of the output. It is filled in tiles that are about as wide as they are long, so
that a transposed weight, whose every row is needed for each band, is read a few rows at a time.
"""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from onnx import numpy_helper

from onnxport.graph.dtypes import UINT8, Array, bit_width
from onnxport.graph.weights import Data, Reader, Weight, load, reader, release_pages

Box: TypeAlias = tuple[range, ...]

_BAND_BYTES = 32 << 20
_TILE_ELEMENTS = 1 << 17  # its operands fit in a core's cache
_HELD_BYTES = 4 << 20  # how much is computed before the source's pages are given back


class Stream:
    def __init__(self) -> None:
        # One for every band, since fresh memory costs more than the arithmetic does.
        self._buffer = np.empty(_BAND_BYTES, UINT8)
        self._held = 0

    def chunks(self, data: Data) -> Iterator[bytes | memoryview]:
        """Each is valid until the next is asked for."""
        if bit_width(data.dtype) < 8:
            yield numpy_helper.from_array(np.asarray(load(data))).raw_data
            return
        stored = data if isinstance(data, Weight) and data.open else np.asarray(load(data))
        little = data.dtype.newbyteorder("<") if data.dtype.kind in "iufc" else data.dtype
        if isinstance(stored, np.ndarray) and stored.flags.c_contiguous and stored.dtype == little:
            yield from self._copied(stored.reshape(-1).view(UINT8))
        elif data.size:
            read, whole = reader(stored), tuple(map(range, data.shape))
            for band in _pieces(whole, _BAND_BYTES // little.itemsize, _outermost):
                raw = self._buffer[: _size(band) * little.itemsize]
                self._fill(raw.view(little).reshape(list(map(len, band))), band, read)
                yield raw.data

    def _copied(self, raw: Array) -> Iterator[memoryview]:
        for start in range(0, len(raw), _HELD_BYTES):
            yield (chunk := raw[start : start + _HELD_BYTES]).data
            self._account(chunk)

    def _fill(self, result: Array, band: Box, read: Reader) -> None:
        for tile in _pieces(tuple(map(range, result.shape)), _TILE_ELEMENTS, _longest):
            target = result[tuple(slice(span.start, span.stop) for span in tile) or ...]
            region = (
                np.arange(span.start, span.stop) + at.start for span, at in zip(tile, band, strict=True)
            )
            target[...] = read(tuple(region))
            self._account(target)

    def _account(self, done: Array) -> None:
        self._held += done.nbytes
        if self._held >= _HELD_BYTES:
            self._held = 0
            release_pages()


def _pieces(box: Box, most: int, choose_axis: Callable[[Box], int]) -> Iterator[Box]:
    """A box, halved until no piece has more than so many elements."""
    if _size(box) <= most:
        yield box
        return
    axis = choose_axis(box)
    middle = len(box[axis]) // 2
    for half in (box[axis][:middle], box[axis][middle:]):
        yield from _pieces((*box[:axis], half, *box[axis + 1 :]), most, choose_axis)


def _size(box: Box) -> int:
    return math.prod(map(len, box))


def _outermost(box: Box) -> int:
    return next(axis for axis, span in enumerate(box) if len(span) > 1)


def _longest(box: Box) -> int:
    return max(range(len(box)), key=lambda axis: len(box[axis]))
