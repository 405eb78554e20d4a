"""Reads a portable artifact: MLIR's bytecode, of version 0 to 6, in the VHLO dialect."""

from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.base.limits import DEEPEST_NESTING
from onnxport.formats.stablehlo.cursor import Cursor, damaged, picked
from onnxport.formats.stablehlo.module import Block, Module, Operation, Value
from onnxport.formats.stablehlo.vhlo import OPERATORS, Entry, Operator, Tables

MAGIC = b"ML\xefR"
_PRODUCER = "StableHLO_v"
_NEWEST = 6

_STRINGS, _DIALECTS, _ENTRIES, _OFFSETS, _CODE, _PROPERTIES = 0, 1, 2, 3, 4, 8
# Which parts an operation has.
_HAS_ATTRIBUTES, _HAS_RESULTS, _HAS_OPERANDS, _HAS_SUCCESSORS = 0x01, 0x02, 0x04, 0x08
_HAS_REGIONS, _HAS_USE_ORDERS, _HAS_PROPERTIES = 0x10, 0x20, 0x40


def read_bytecode(data: memoryview) -> Module:
    file = Cursor(data)
    if file.take(len(MAGIC)) != MAGIC:
        raise damaged("it does not begin as MLIR's bytecode does")
    version, producer = file.number(), bytes(iter(file.byte, 0)).decode(errors="replace")
    if not producer.startswith(_PRODUCER):
        raise UnsupportedError(
            f"this MLIR bytecode is from {producer[:40]!r}, and has no stable form; "
            "write it with `stablehlo-translate --serialize`, or as text"
        )
    if version > _NEWEST:
        raise UnsupportedError(f"MLIR's bytecode of version {version} is newer than this release can read")
    sections = {_PROPERTIES: Cursor(memoryview(b"\1"))}
    while file.left:
        kind, sections[kind] = file.section()
    if not sections.keys() >= {_STRINGS, _DIALECTS, _ENTRIES, _OFFSETS, _CODE}:
        raise damaged("a section is missing")
    top = _Reader(version, sections).block(sections[_CODE], _Scope(0, 0, {}))
    return Module.of(top.operations, f"StableHLO {producer.removeprefix(_PRODUCER)}")


class _Scope:
    """The numbers of a region's values. Those of the regions around it come first, unless it is isolated."""

    def __init__(self, first: int, count: int, values: dict[int, Value], depth: int = 0):
        self.first, self.next, self.end, self.values, self.depth = first, first, first + count, values, depth

    def define(self, value: Value) -> Value:
        if self.next == self.end:
            raise damaged("a region has more values than it says")
        self.values[self.next] = value
        self.next += 1
        return value

    def use(self, number: int) -> Value:
        if number not in self.values:
            raise damaged("a value is used before it is made")
        return self.values[number]

    def close(self) -> None:
        for number in range(self.first, self.next):
            del self.values[number]


class _Reader:
    def __init__(self, version: int, sections: dict[int, Cursor]):
        self._version = version
        strings = _strings(sections[_STRINGS])
        dialects, self._operators = self._names(sections[_DIALECTS], strings)
        self._tables = Tables(strings, *_entries(sections[_OFFSETS], sections[_ENTRIES], dialects))
        properties = sections[_PROPERTIES]
        self._properties = properties.several(lambda: properties.part(properties.number()))

    def _names(self, data: Cursor, strings: list[str]) -> tuple[list[str], list[Operator]]:
        def dialect() -> str:
            index, has_version = data.flagged() if self._version >= 1 else (data.number(), False)
            if has_version:
                data.section()
            return picked(strings, index)

        dialects, operators = data.several(dialect), []
        if self._version >= 4:
            data.number()  # how many operators follow
        while data.left:
            prefix = data.pick(dialects)
            for number in data.several(data.number):
                name = f"{prefix:.200}.{picked(strings, number >> (self._version >= 5)):.200}"
                operators.append(OPERATORS.get(name) or Operator(name))
        return dialects, operators

    def block(self, data: Cursor, scope: _Scope) -> Block:
        def argument() -> Value:
            type, is_located = data.flagged() if self._version >= 4 else (data.number(), True)
            label = self._tables.label(data.number()) if is_located else ""
            return scope.define(Value(self._tables.type(type), label))

        count, has_arguments = data.flagged()
        arguments = data.several(argument) if has_arguments else []
        if has_arguments and self._version >= 3 and data.byte():
            _skip_use_orders(data, len(arguments))
        return Block(arguments, [self._operation(data, scope) for _ in range(count)])

    def _operation(self, data: Cursor, scope: _Scope) -> Operation:
        operator, parts = data.pick(self._operators), data.byte()
        operation = Operation(operator.name, label=self._tables.label(data.number()))
        attrs = self._tables.attribute(data.number()) if parts & _HAS_ATTRIBUTES else {}
        if not isinstance(attrs, dict) or parts & _HAS_SUCCESSORS:
            raise damaged(f"{operator.name} is not in StableHLO's form")
        operation.attrs = (
            attrs | self._named(data.pick(self._properties), operator) if parts & _HAS_PROPERTIES else attrs
        )
        if parts & _HAS_RESULTS:
            operation.results = data.several(lambda: Value(self._tables.type(data.number())))
        if parts & _HAS_OPERANDS:
            operation.operands = data.several(lambda: scope.use(data.number()))
        if parts & _HAS_USE_ORDERS:
            _skip_use_orders(data, len(operation.results))
        if parts & _HAS_REGIONS:
            operation.regions = self._regions(data, scope)
        for result in operation.results:
            scope.define(result)
        return operation

    def _named(self, properties: Cursor, operator: Operator) -> dict[str, Any]:
        data = properties.copy()
        return {name: self._tables.attribute(data.number()) for name in operator.attributes or ()}

    def _regions(self, data: Cursor, outer: _Scope) -> list[Block]:
        if outer.depth > DEEPEST_NESTING:
            raise UnsupportedError(f"regions are nested more than {DEEPEST_NESTING} deep")
        count, is_isolated = data.flagged()
        data = data.section()[1] if is_isolated and self._version >= 2 else data
        first, values = (0, {}) if is_isolated else (outer.end, outer.values)
        regions = []
        for _ in range(count):
            if (blocks := data.number()) > 1:
                raise damaged("a region has several blocks")
            if blocks:
                scope = _Scope(first, data.number(), values, outer.depth + 1)
                regions.append(self.block(data, scope))
                scope.close()
        return regions


def _strings(data: Cursor) -> list[str]:
    """Their lengths come first, in reverse, and count a closing zero."""
    return [str(data.take(length)[:-1], errors="replace") for length in reversed(data.several(data.number))]


def _entries(offsets: Cursor, data: Cursor, dialects: list[str]) -> tuple[list[Entry], list[Entry]]:
    """Of the attributes, and of the types."""
    attribute_count, _, entries = offsets.number(), offsets.number(), []
    while offsets.left:
        dialect = offsets.pick(dialects)
        entries += [Entry(dialect, flag, data.part(size)) for size, flag in offsets.several(offsets.flagged)]
    return entries[:attribute_count], entries[attribute_count:]


def _skip_use_orders(data: Cursor, values: int) -> None:
    for _ in range(data.number() if values > 1 else 1):
        if values > 1:
            data.number()
        for _ in range(data.flagged()[0]):
            data.number()
