"""Every path that a command reads or writes, so that it writes over none that it needs."""

import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from onnxport.base.errors import UsageError
from onnxport.base.options import given


class Paths:
    """Each path is checked against all the others as it is entered, which is before any is written."""

    def __init__(self) -> None:
        self._read: dict[Hashable, str] = {}
        self._written: dict[Hashable, str] = {}

    def will_read(self, paths: Iterable[Path], role: str) -> None:
        for path in paths:
            if writer := self._written.get(_identity(path)):
                raise _clash(path, role, writer)
            self._read.setdefault(_identity(path), role)

    def will_write(self, path: Path, role: str) -> None:
        """Entering a path again in the same role changes nothing, as when a batch hands one model on."""
        key = _identity(path)
        if (other := self._read.get(key) or self._written.get(key, role)) != role:
            raise _clash(path, other, role)
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is a folder or a device; name a file to write")
        self._written[key] = role

    def enter_options(self, options: object) -> None:
        for option, value in given(options):
            self.will_read(option.reads(value) if option.reads else (), f"the file of {option.flag}")
            for path in option.writes(value) if option.writes else ():
                self.will_write(path, f"the result of {option.flag}")

    def is_taken(self, path: Path) -> bool:
        return _identity(path) in self._read or _identity(path) in self._written


def _identity(path: Path) -> Hashable:
    """Equal for two names of one file, through links too. Some file systems ignore case."""
    # Some network drives on Windows give every file the number 0.
    if path.exists() and (status := path.stat()).st_ino:
        return status.st_dev, status.st_ino
    return os.path.realpath(path).lower()


def _clash(path: Path, first: str, second: str) -> UsageError:
    return UsageError(f"{path} is {first}, so it cannot be {second} too; choose another name")
