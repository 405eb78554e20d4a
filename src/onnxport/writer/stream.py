"""A weight's bytes in order, with only one band of them in memory."""

from collections.abc import Iterator

import numpy as np

from onnxport.graph.dtypes import UINT8, Array, bit_width
from onnxport.graph.encoding import little_endian, raw_bytes
from onnxport.graph.mapping import PAGE_BYTES, to_read
from onnxport.graph.tiles import TILE_ELEMENTS, Box, Tiling, is_transposed, outermost, pieces
from onnxport.graph.weights import Data, Weight, load, take

# A transposed weight's pages are all mapped again for each band, so the bands are few.
_BAND_BYTES = 32 << 20
_CACHE_LINE, _CACHE_WAYS = 64, 8


class Stream:
    def __init__(self) -> None:
        # These are used again and again, since fresh memory costs more than the arithmetic does.
        self._band = np.empty(_BAND_BYTES, UINT8)
        self._staging = np.empty(2 * TILE_ELEMENTS, np.complex128)

    def chunks(self, data: Data) -> Iterator[bytes | memoryview]:
        """Each is valid until the next is asked for."""
        if bit_width(data.dtype) == 4:
            yield from _in_pairs(self._elements(data))
        elif bit_width(data.dtype) < 8:
            yield raw_bytes(np.asarray(load(data)))
        else:
            yield from self._elements(data)

    def _elements(self, data: Data) -> Iterator[memoryview]:
        stored = data if isinstance(data, Weight) and data.open else np.asarray(load(data))
        little = little_endian(data.dtype)
        if isinstance(stored, np.ndarray) and stored.flags.c_contiguous and stored.dtype == little:
            yield from _copied(stored.reshape(-1).view(UINT8))
        elif data.size:
            tiling = Tiling(stored)
            for box in pieces(tiling.whole, _BAND_BYTES // little.itemsize, outermost):
                band: Array = np.ndarray(list(map(len, box)), little, self._band)
                for place, tile in tiling.over(box):
                    take(band, _within(place, box))[...] = self._staggered(tile)
                yield self._band[: band.nbytes].data

    def _staggered(self, tile: Array) -> Array:
        """A transposed tile with a gap after each stored row, which makes it three times faster to copy.

        Rows whose length is a multiple of a large power of two compete for the same few cache lines.
        """
        if not is_transposed(tile) or tile.squeeze().shape[-1] <= _CACHE_WAYS:
            return tile
        order = sorted(range(tile.ndim), key=lambda axis: (tile.shape[axis] > 1, -abs(tile.strides[axis])))
        stored = tile.transpose(order)
        *rows, length = stored.shape
        if length * tile.itemsize % (4 * _CACHE_LINE):
            return tile
        wide = (*rows, length + _CACHE_LINE // tile.itemsize)
        result: Array = np.ndarray(wide, tile.dtype, self._staging)[..., :length]
        result[...] = stored
        return np.transpose(result, np.argsort(order))


def _in_pairs(chunks: Iterator[memoryview]) -> Iterator[bytes]:
    """Two elements to a byte, with the first in its low half."""
    left_over = np.empty(0, UINT8)
    for chunk in chunks:
        for start in range(0, len(chunk), TILE_ELEMENTS):
            halves = np.concatenate(
                [left_over, np.frombuffer(chunk[start : start + TILE_ELEMENTS], UINT8) & 15]
            )
            left_over = halves[len(halves) & ~1 :]
            yield (halves[:-1:2] | halves[1::2] << 4).tobytes()
    yield left_over.tobytes()


def _copied(raw: Array) -> Iterator[memoryview]:
    for start in range(0, len(raw), PAGE_BYTES):
        yield to_read(raw[start : start + PAGE_BYTES]).data


def _within(inner: Box, outer: Box) -> Box:
    return tuple(range(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
