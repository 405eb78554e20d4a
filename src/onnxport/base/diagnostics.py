"""Warnings and progress, collected for the conversion that is running."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from onnxport.base.errors import UnsupportedError

Progress = Callable[[str, float], None]


@dataclass
class Diagnostics:
    strict: bool = True
    progress: Progress | None = None
    # A dict keeps the order, and drops the repeats that tracing a loop twice makes.
    messages: dict[str, None] = field(default_factory=dict)


_current: ContextVar[Diagnostics | None] = ContextVar("diagnostics", default=None)


@contextmanager
def collecting(diagnostics: Diagnostics) -> Iterator[Diagnostics]:
    token = _current.set(diagnostics)
    try:
        yield diagnostics
    finally:
        _current.reset(token)


def notify(message: str) -> None:
    """Tell the user of a choice that leaves the result exact."""
    if diagnostics := _current.get():
        diagnostics.messages[message] = None
    else:
        warnings.warn(message, stacklevel=2)


def accepts_differences() -> bool:
    diagnostics = _current.get()
    return diagnostics is not None and not diagnostics.strict


def warn(message: str) -> None:
    """Tell the user that the result may differ from the source's. It is a refusal unless they accept that."""
    if not accepts_differences():
        raise UnsupportedError(f"{message}; to accept the difference, give --no-strict")
    notify(message)


def report_progress(stage: str, fraction: float = 0.0) -> None:
    if (diagnostics := _current.get()) and diagnostics.progress:
        diagnostics.progress(stage, fraction)


def printable(text: str) -> str:
    """Text from a model with its control characters spelt out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
