"""Reads a Lambda that is nothing but arithmetic and slicing, such as `x / 255 - 0.5`. It is never run.

Keras saves the function's code object, as `marshal` wrote it in any Python from 2.7 to 3.13.
"""

import base64
import binascii
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

_LONGEST = 4096
_REMEMBERED = 0x80  # marks an object that a later one may refer to
_COMMON = {11: "neg", 25: "getitem", 83: "return", 100: "const", 102: "tuple", 124: "argument", 133: "slice"}
_BEFORE_3_11 = _COMMON | {19: "pow", 20: "mul", 21: "truediv", 23: "add", 24: "sub", 27: "truediv"}
_FIRST_WITH_OPERAND = 90  # before 3.6, where the others take one byte
# By the opcode with which each function starts.
_RECENT = {
    151: _COMMON | {0: "", 26: "between", 122: "binary", 151: ""},
    149: {0: "", 4: "between", 5: "getitem", 36: "return", 42: "neg", 45: "binary", 50: "slice", 52: "tuple"}
    | {83: "const", 85: "argument", 88: "arguments", 149: ""},
}
_BINARY = {0: "add", 5: "mul", 8: "pow", 10: "sub", 11: "truediv"}


class Term(NamedTuple):
    """A function of Python's `operator` on terms and constants, a `tuple` of terms, or an `argument`."""

    operator: str
    operands: tuple[Any, ...]


def argument(position: int = 0) -> Term:
    return Term("argument", (position,))


class _NotPlainError(Exception):
    """It is more than arithmetic, or no code at all."""


def term_of(function: object, arity: int = 1) -> Term | None:
    """`function` is a Lambda's setting of that name, or a `lambda` that an operation is given."""
    match function:
        case {"config": {"code": code} | {"value": code}}:
            return term_of(code, arity)
        case [str(text), *_] | str(text) if len(text) < _LONGEST:
            with suppress(_NotPlainError, IndexError, struct.error, RecursionError):
                return _term(*_Code(_decoded(text)).parts(arity), arity)
    return None


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text.replace("\n", ""), validate=True)
    except (binascii.Error, ValueError):
        return text.encode("raw_unicode_escape")


class _Code:
    def __init__(self, data: bytes):
        self._data, self._at = data, 1
        self._remembered: list[object] = [None] * bool(data[0] & _REMEMBERED)

    def parts(self, arity: int) -> tuple[bytes, tuple[Any, ...]]:
        """The instructions and the constants, which follow four to six counts."""
        is_code = self._data[0] & ~_REMEMBERED == ord("c")
        counts = [n for n in (4, 5, 6) if self._data[1 + 4 * n] & ~_REMEMBERED == ord("s")]
        if not is_code or not counts or self._take("<i") != arity:
            raise _NotPlainError
        self._at = 1 + 4 * counts[0]
        code, constants = self._value(), self._value()
        if not isinstance(code, bytes) or not isinstance(constants, tuple):
            raise _NotPlainError
        return code, constants

    def _take(self, layout: str) -> Any:
        (value,) = struct.unpack_from(layout, self._data, self._at)
        self._at += struct.calcsize(layout)
        return value

    def _value(self) -> object:
        tag, place = self._take("B"), len(self._remembered)
        self._remembered += [None] * bool(tag & _REMEMBERED)
        match kind := chr(tag & ~_REMEMBERED):
            case "N" | ".":
                return None if kind == "N" else ...
            case "r":
                return self._remembered[self._take("<I")]
            case "i" | "g":
                value = self._take("<i" if kind == "i" else "<d")
            case "(" | ")":
                value = tuple(self._value() for _ in range(self._take("<I" if kind == "(" else "B")))
            case "s" | "t" | "u" | "a" | "A" | "z" | "Z":
                value = self._take(f"{self._take('B' if kind in 'zZ' else '<I')}s")
            case _:
                raise _NotPlainError
        if tag & _REMEMBERED:
            self._remembered[place] = value
        return value


def _instructions(code: bytes) -> Iterator[tuple[str, int]]:
    names: Mapping[int, str] = _RECENT.get(code[0], _BEFORE_3_11)
    is_ragged, at = code[0] not in _RECENT and code[-1] != 0, 0
    while at < len(code):
        size = 2 if not is_ragged else 3 if code[at] >= _FIRST_WITH_OPERAND else 1
        if code[at] not in names:
            raise _NotPlainError
        yield names[code[at]], int.from_bytes(code[at + 1 : at + size], "little")
        at += size


def _term(code: bytes, constants: tuple[Any, ...], arity: int) -> Term:
    stack: list[Any] = []

    def popped(count: int) -> list[Any]:
        return [stack.pop() for _ in range(count)][::-1]

    for name, operand in _instructions(code):
        if name == "return" and isinstance(stack[-1], Term):
            return stack[-1]
        if name == "return" and arity > 1 and _are_terms(stack[-1]):
            return Term("tuple", stack[-1])
        if name in ("argument", "arguments"):
            positions = divmod(operand, 16) if name == "arguments" else [operand]
            if max(positions) >= arity:
                raise _NotPlainError
            stack += map(argument, positions)
        elif name == "const":
            stack.append(constants[operand])
        elif name == "tuple":
            stack.append(tuple(popped(operand)))
        elif name in ("slice", "between") and operand < 4:
            stack.append(slice(*popped(3 if name == "slice" and operand == 3 else 2)))
            stack += [_applied("getitem", popped(2))] if name == "between" else []
        elif name:
            operator = _BINARY.get(operand, "") if name == "binary" else name
            stack.append(_applied(operator, popped(1 if name == "neg" else 2)))
    raise _NotPlainError


def _are_terms(value: object) -> bool:
    return type(value) is tuple and all(isinstance(item, Term) for item in value)


def _applied(operator: str, operands: list[Any]) -> Term:
    if operator == "getitem":
        fits = isinstance(operands[0], Term) and _is_index(operands[1])
    else:
        is_known = operator == "neg" or operator in _BINARY.values()
        fits = is_known and all(isinstance(x, Term | int | float) for x in operands)
    if not fits or not any(isinstance(x, Term) for x in operands):
        raise _NotPlainError
    return Term(operator, tuple(operands))


def _is_index(index: object) -> bool:
    if isinstance(index, slice):
        return all(isinstance(part, int | None) for part in (index.start, index.stop, index.step))
    return (
        all(map(_is_index, index)) if type(index) is tuple else index is ... or isinstance(index, int | None)
    )
