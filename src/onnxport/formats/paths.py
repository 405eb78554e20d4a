"""Files that a model or an archive names."""

from pathlib import Path, PureWindowsPath

from onnxport.base.errors import InvalidModelError


def inside(folder: Path, name: str, what: str) -> Path:
    """The name may not leave the folder. A link in the folder may, as those of a download cache do."""
    relative = PureWindowsPath(name)  # which knows both kinds of separator
    if relative.anchor or ".." in relative.parts or "\0" in name:
        raise InvalidModelError(f"{what}, {name!r}, lies outside the model's folder")
    return folder.joinpath(*relative.parts)
