"""Goes through a weight in tiles, so that little of it is in memory."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from onnxport.graph.dtypes import Array
from onnxport.graph.weights import Data, reader

Box: TypeAlias = tuple[range, ...]  # a part of each axis

TILE_ELEMENTS = 1 << 17  # its operands fit in a core's cache


class Tiling:
    """A transposed weight needs every stored row for each of its own, so its tiles are square."""

    def __init__(self, data: Data):
        self.whole: Box = tuple(map(range, data.shape))
        self._read, self._choose_axis = reader(data), outermost
        if data.size > TILE_ELEMENTS and is_transposed(self._read(tuple(span[:2] for span in self.whole))):
            self._choose_axis = _longest

    def over(self, box: Box) -> Iterator[tuple[Box, Array]]:
        for place in pieces(box, TILE_ELEMENTS, self._choose_axis):
            yield place, self._read(place)


def tiles(data: Data) -> Iterator[Array]:
    """Every element once, in no order."""
    if data.size:
        tiling = Tiling(data)
        yield from (tile for _, tile in tiling.over(tiling.whole))


def is_transposed(array: Array) -> bool:
    steps = [abs(stride) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return bool(steps) and min(steps) < steps[-1]


def pieces(box: Box, most: int, choose_axis: Callable[[Box], int]) -> Iterator[Box]:
    """A box, halved until no piece has more than so many elements."""
    if math.prod(map(len, box)) <= most:
        yield box
        return
    axis = choose_axis(box)
    middle = len(box[axis]) // 2
    for half in (box[axis][:middle], box[axis][middle:]):
        yield from pieces((*box[:axis], half, *box[axis + 1 :]), most, choose_axis)


def outermost(box: Box) -> int:
    return next(axis for axis, span in enumerate(box) if len(span) > 1)


def _longest(box: Box) -> int:
    return max(range(len(box)), key=lambda axis: len(box[axis]))
