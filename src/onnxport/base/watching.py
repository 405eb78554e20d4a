"""Notices a source file that is saved again while it is being converted, since weights are read late."""

import os
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path

from onnxport.base.contexts import holding
from onnxport.base.errors import UsageError

_first_seen: ContextVar[dict[Path, os.stat_result] | None] = ContextVar("first_seen", default=None)


def watching() -> AbstractContextManager[object]:
    """For the length of a conversion."""
    return holding(_first_seen, {})


def watch(path: Path, status: os.stat_result) -> os.stat_result:
    if (files := _first_seen.get()) is not None:
        files.setdefault(path, status)
    return status


def require_unchanged(only: Path | None = None) -> None:
    """A file that was deleted does no harm: its bytes last as long as they are mapped."""
    files = _first_seen.get() or {}
    for path in files if only is None else files.keys() & {only}:
        if path.exists() and _version(path.stat()) != _version(files[path]):
            raise UsageError(f"{path} changed while it was being read; try again once it is saved")


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
