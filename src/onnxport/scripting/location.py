"""Errors that point at the user's own line."""

import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from onnxport.base.errors import ConversionError, UnsupportedError


class ScriptError(UnsupportedError):
    """A line of a script function cannot be run or exported."""

    def __init__(self, reason: str, code: CodeType, line: int):
        text = linecache.getline(code.co_filename, line).strip()
        first, *rest = reason.split("\n")
        super().__init__(f"{code.co_filename}:{line}: {first}", *rest, *([f"    {text}"] if text else []))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return UnsupportedError, self.args


@contextmanager
def located(code: CodeType, line: int) -> Iterator[None]:
    """Blames an error on the last line that it passed in the file of `code`, or else on `line`."""
    try:
        yield
    except ScriptError:
        raise
    except RecursionError as error:
        raise ScriptError(
            "ONNX has no recursion, so its depth cannot depend on a tensor", code, line
        ) from error
    except (ConversionError, TypeError, AttributeError) as error:
        passed = traceback.walk_tb(error.__traceback__)
        lines = [number for frame, number in passed if frame.f_code.co_filename == code.co_filename]
        raise ScriptError(str(error), code, lines[-1] if lines else line) from error
