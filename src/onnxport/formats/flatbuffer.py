"""Reads flatbuffer tables by a compact schema, checking every offset against the file."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onnxport.base.errors import InvalidModelError

Item = TypeVar("Item")
_LAYOUTS = {letter: struct.Struct(f"<{letter}") for letter in "?bBhHiIqQfd"}
_OUTSIDE = "the file is truncated or damaged: an offset points outside it"


class Schema(NamedTuple):
    # Each field's slot, kind and default. A kind is one of `struct`'s letters, "string", "union" or
    # a table's name, in brackets for a vector.
    tables: Mapping[str, Mapping[str, Sequence[Any]]]
    enums: Mapping[str, Sequence[str]]

    def root(self, data: memoryview, table: str) -> Table:
        return Table(self, table, data, _follow(data, 0))

    def member(self, enum: str, value: int) -> str:
        """A newer schema's member gets a name that says so, and is refused where it is used."""
        members = self.enums[enum]
        return members[value] if 0 <= value < len(members) else f"{enum} {value}"


class Table:
    """Its fields are attributes. An absent vector or string is empty, and an absent table is None."""

    __slots__ = ("_data", "_fields", "_offsets", "_position", "_schema", "kind")

    def __init__(self, schema: Schema, kind: str, data: memoryview, position: int):
        self.kind = kind
        self._schema = schema
        self._fields = schema.tables.get(kind, {})
        self._data = data
        self._position = position
        vtable = position - _scalar(data, "i", position)
        self._offsets = span(data, vtable + 4, _scalar(data, "H", vtable) // 2 * 2 - 4).cast("H")

    def __getattr__(self, name: str) -> Any:
        slot, kind, default = self._fields[name]
        position = self._locate(slot)
        if kind[0] == "[":
            return self._vector(kind[1:-1], position)
        if position is None:
            return "" if kind == "string" else default
        return self._value(kind, position)

    def union(self, name: str, enum: str) -> Table | None:
        position, tag = self._locate(self._fields[name][0]), getattr(self, f"{name}_type")
        return self._value(self._schema.member(enum, tag), position) if tag and position else None

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def newer_slots(self) -> list[int]:
        """Of the fields that it has, and that a later schema than ours added."""
        known = max((field[0] for field in self._fields.values()), default=-1)
        return [slot for slot, offset in enumerate(self._offsets) if offset and slot > known]

    def _locate(self, slot: int) -> int | None:
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._position + offset if offset else None

    def _value(self, kind: str, position: int) -> Any:
        if len(kind) == 1:
            return _scalar(self._data, kind, position)
        if kind == "string":
            return str(self._elements(position, 1), errors="replace")
        return Table(self._schema, kind, self._data, _follow(self._data, position))

    def _vector(self, kind: str, position: int | None) -> Any:
        if len(kind) == 1:
            dtype = np.dtype(f"<{kind}")
            return np.frombuffer(b"" if position is None else self._elements(position, dtype.itemsize), dtype)
        if position is None:
            return []
        first, length = _follow(self._data, position) + 4, len(self._elements(position, 4))
        return [self._value(kind, item) for item in range(first, first + length, 4)]

    def _elements(self, position: int, width: int) -> memoryview:
        start = _follow(self._data, position)
        return span(self._data, start + 4, _scalar(self._data, "I", start) * width)


def span(data: memoryview, start: int, length: int) -> memoryview:
    if start < 0 or not 0 <= length <= len(data) - start:
        raise InvalidModelError(_OUTSIDE)
    return data[start : start + length]


def pick(items: Sequence[Item], index: int, what: str) -> Item:
    """The item that an index in the file refers to."""
    if not 0 <= index < len(items):
        raise InvalidModelError(f"the model refers to {what} {index}, but has only {len(items)}")
    return items[index]


def _scalar(data: memoryview, letter: str, position: int) -> Any:
    layout = _LAYOUTS[letter]
    if not 0 <= position <= len(data) - layout.size:
        raise InvalidModelError(_OUTSIDE)
    return layout.unpack_from(data, position)[0]


def _follow(data: memoryview, position: int) -> int:
    return position + int(_scalar(data, "I", position))
