"""The numbers, lists and sections that MLIR's bytecode is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from onnxport.base.errors import InvalidModelError

Item = TypeVar("Item")


def damaged(what: str) -> InvalidModelError:
    return InvalidModelError(f"the StableHLO bytecode is truncated or damaged: {what}")


class Cursor:
    """A position in one part of a file. It never reads past that part's end."""

    __slots__ = ("_data", "_end", "_position")

    def __init__(self, data: memoryview, start: int = 0, end: int | None = None):
        self._data, self._position, self._end = data, start, len(data) if end is None else end

    @property
    def left(self) -> int:
        return self._end - self._position

    def copy(self) -> Cursor:
        return Cursor(self._data, self._position, self._end)

    def _advance(self, count: int) -> int:
        start = self._position
        if count > self._end - start:
            raise damaged("a length reaches past the end of its part")
        self._position += count
        return start

    def take(self, count: int) -> memoryview:
        return self._data[self._advance(count) : self._position]

    def part(self, count: int) -> Cursor:
        return Cursor(self._data, self._advance(count), self._position)

    def byte(self) -> int:
        return self._data[self._advance(1)]

    def number(self) -> int:
        """The trailing zeros of the first byte count the bytes that follow it."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.take(8), "little")
        length = (first & -first).bit_length()
        return (int.from_bytes(self.take(length - 1), "little") << 8 | first) >> length

    def signed(self) -> int:
        zigzag = self.number()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def flagged(self) -> tuple[int, bool]:
        number = self.number()
        return number >> 1, bool(number & 1)

    def several(self, read: Callable[[], Item]) -> list[Item]:
        return [read() for _ in range(self.number())]

    def pick(self, items: Sequence[Item]) -> Item:
        return picked(items, self.number())

    def section(self) -> tuple[int, Cursor]:
        is_aligned, kind = divmod(self.byte(), 0x80)
        length = self.number()
        if is_aligned:
            alignment = max(self.number(), 1)
            self._advance(-self._position % alignment)
        return kind, self.part(length)


def picked(items: Sequence[Item], index: int) -> Item:
    if index >= len(items):
        raise damaged(f"it refers to entry {index} of a table of {len(items)}")
    return items[index]
