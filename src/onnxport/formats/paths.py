"""Files that a model or an archive names."""

import re
from pathlib import PurePath, PureWindowsPath
from typing import TypeVar

from onnxport.base.errors import InvalidModelError

_Path = TypeVar("_Path", bound=PurePath)
# On Windows these lead to another drive, a hidden stream, a device or, once trimmed, the folder above.
_ELSEWHERE_ON_WINDOWS = re.compile(r"(?is).*:.*|(con|prn|aux|nul|com\d|lpt\d|con(in|out)\$) *(\..*)?|[. ]+")


def inside(folder: _Path, name: str, what: str) -> _Path:
    """The name may not leave the folder. A link in the folder may, as those of a download cache do."""
    relative = PureWindowsPath(name)  # which knows both kinds of separator
    is_special = isinstance(folder, PureWindowsPath) and any(
        map(_ELSEWHERE_ON_WINDOWS.fullmatch, relative.parts)
    )
    if relative.anchor or ".." in relative.parts or "\0" in name or is_special:
        raise InvalidModelError(f"{what}, {name!r}, lies outside the model's folder")
    return folder.joinpath(*relative.parts)
