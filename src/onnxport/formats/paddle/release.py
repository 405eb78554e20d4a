"""Which Paddle wrote a file, for the operators whose meaning has changed."""

import re
from typing import NamedTuple, TypeAlias

from onnxport.base.diagnostics import warn
from onnxport.base.errors import UsageError

Version: TypeAlias = tuple[int, ...]


class Release(NamedTuple):
    """The oldest and the newest release that may have written the file."""

    oldest: Version
    newest: Version

    def is_before(self, version: Version, change: str) -> bool:
        """Ask only where the answer matters: if the file does not tell, the model is refused."""
        if self.oldest < version <= self.newest:
            warn(
                f"{change} in Paddle {'.'.join(map(str, version))}, and the file does not say which release "
                "wrote it; give --paddle-version, or it can only be taken for the newer"
            )
        return self.newest < version


def chosen_release(text: str) -> Release:
    """A release as users write it: "2", "2.4" or "2.4.2"."""
    if not re.fullmatch(r"\d{1,3}(\.\d{1,3}){0,2}", text):
        raise UsageError(f"the Paddle version {text!r} is not like 2.4 or 2.4.2")
    version = tuple(map(int, text.split(".")))
    return Release((*version, 0, 0)[:3], (*version, 999, 999)[:3])
