"""Notices, warnings and progress, collected for the conversion that is running."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from onnxport.base.contexts import holding
from onnxport.base.errors import UnsupportedError, callers_code
from onnxport.base.watching import require_unchanged

Progress: TypeAlias = Callable[[str, float], None]
Level: TypeAlias = Literal["notice", "warning"]


@dataclass
class Diagnostics:
    strict: bool = True
    progress: Progress | None = None
    # A dict keeps the order, and drops the repeats that tracing a loop twice makes.
    messages: dict[str, Level] = field(default_factory=dict)
    stage: str = ""


_current: ContextVar[Diagnostics | None] = ContextVar("diagnostics", default=None)


def collecting(diagnostics: Diagnostics) -> AbstractContextManager[Diagnostics]:
    return holding(_current, diagnostics)


def notify(message: str) -> None:
    """Tell the user of a choice that leaves the result exact."""
    if diagnostics := _current.get():
        diagnostics.messages[message] = "notice"
    else:
        warnings.warn(message, stacklevel=2)


def accepts_differences() -> bool:
    diagnostics = _current.get()
    return diagnostics is not None and not diagnostics.strict


def warn(message: str) -> None:
    """Tell the user that the result may differ from the source's. It is a refusal unless they accept that."""
    diagnostics = _current.get()
    if diagnostics is None or diagnostics.strict:
        raise UnsupportedError(f"{message}; to accept the difference, give --no-strict")
    diagnostics.messages[message] = "warning"


def report_progress(stage: str, fraction: float = 0.0) -> None:
    if (diagnostics := _current.get()) is None:
        return
    if diagnostics.progress:
        with callers_code():
            diagnostics.progress(stage, fraction)
    if stage != diagnostics.stage:
        diagnostics.stage = stage
        require_unchanged()
