"""The tokens of MLIR's text, read straight from the file's bytes."""

import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.mapping import PAGE_BYTES, to_read

Item = TypeVar("Item")

NAME = re.compile(rb"[A-Za-z_][\w$.]*")
VALUE = re.compile(rb"%[\w$.-]+")
INTEGER = re.compile(rb"-?\d{1,40}")
NUMBER = re.compile(rb"[-+]?(?:0x[0-9A-Fa-f]{1,32}|\d{1,400}(?:\.\d*)?(?:[eE][-+]?\d+)?)")

_BLANKS = re.compile(rb"(?:\s+|//[^\n]*|\xef\xbb\xbf)*")
_STRING = re.compile(rb'"([^"\\]*(?:\\.[^"\\]*)*)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_IN_BRACKETS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|->|[^"<>()\[\]{}-]+|.', re.DOTALL)


class Scanner:
    """It always stands at the start of a token."""

    def __init__(self, data: memoryview):
        self.data = data
        self.move_to(0)

    def move_to(self, position: int) -> None:
        blanks = _BLANKS.match(self.data, position)
        self.position = blanks.end() if blanks else position

    @property
    def is_done(self) -> bool:
        return self.position >= len(self.data)

    def error(self, problem: str) -> InvalidModelError:
        line = 1 + np.count_nonzero(np.frombuffer(self.data[: self.position], np.uint8) == ord("\n"))
        found = str(self.data[self.position :][:24], errors="replace").partition("\n")[0]
        return InvalidModelError(f"line {line} of the module, at {found or 'its end'!r}: {problem}")

    def sees(self, text: bytes) -> bool:
        return self.data[self.position : self.position + len(text)] == text

    def takes(self, text: bytes) -> bool:
        if found := self.sees(text):
            self.move_to(self.position + len(text))
        return found

    def expect(self, text: bytes) -> None:
        if not self.takes(text):
            raise self.error(f"expected {text.decode()!r}")

    def peek(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        return pattern.match(self.data, self.position)

    def match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if found := self.peek(pattern):
            self.move_to(found.end())
        return found

    def need(self, pattern: re.Pattern[bytes], what: str) -> str:
        if (found := self.match(pattern)) is None:
            raise self.error(f"expected {what}")
        return found[0].decode()

    def name(self) -> str:
        return self.need(NAME, "a name")

    def integer(self) -> int:
        return int(self.need(INTEGER, "a whole number"))

    def string(self) -> str:
        if (found := self.match(_STRING)) is None:
            raise self.error("expected a string")
        return _ESCAPE.sub(_unescaped, found[1]).decode(errors="replace")

    def word(self) -> str:
        """A name, in quotes if it needs them."""
        return self.string() if self.sees(b'"') else self.name()

    def long_string(self) -> memoryview:
        """One without escapes, which may be most of the file, so its pages are given back on the way."""
        start = self.position + 1
        for offset in range(start, len(self.data), PAGE_BYTES):
            page = to_read(np.frombuffer(self.data[offset : offset + PAGE_BYTES], np.uint8))
            # Most are short, and are found without a copy of the whole page.
            if (length := page[:8192].tobytes().find(b'"')) < 0:
                length = page.tobytes().find(b'"')
            if length >= 0:
                self.move_to(offset + length + 1)
                return self.data[start : offset + length]
        raise self.error("a string does not end")

    def listed(self, opening: bytes, read: Callable[[], Item], closing: bytes) -> list[Item]:
        self.expect(opening)
        items = [] if self.sees(closing) else self.separated(read)
        self.expect(closing)
        return items

    def separated(self, read: Callable[[], Item]) -> list[Item]:
        items = [read()]
        while self.takes(b","):
            items.append(read())
        return items

    def skip_brackets(self) -> None:
        """From an opening bracket to past its partner."""
        depth = 0
        for piece in _IN_BRACKETS.finditer(self.data, self.position):
            depth += (piece[0] in (b"<", b"(", b"[", b"{")) - (piece[0] in (b">", b")", b"]", b"}"))
            if depth <= 0:
                return self.move_to(piece.end())
        raise self.error("a bracket is not closed")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 16)]) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)
