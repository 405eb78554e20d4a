"""Finds a model's graph from whatever names it: a file, a folder, or one of the model's other files."""

import re
import shlex
from pathlib import Path

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats import FORMATS
from onnxport.formats.detect import format_of, mistake_in
from onnxport.formats.format import Format, Found

_LOOKALIKES = ("weights.h5", "keras_metadata.pb", "_conf.stream.prototxt")  # the last is Paddle Serving's
_DEEPEST_FOLDER = 4


def find_model(path: Path) -> Found:
    """Links are not resolved: in a download cache, a model's files are neighbours only by their links."""
    try:
        if path.is_dir():
            return _in_folder(path)
        if not path.exists() and path.with_name(f"{path.name}.index").exists():
            path = path.with_name(f"{path.name}.index")  # a checkpoint's prefix
        return _from_file(path)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from error


def _companions(format: Format) -> re.Pattern[str]:
    return re.compile(f"(?i)({format.companions or '(?!)'})$")


def _from_file(path: Path) -> Found:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is neither a file nor a folder")
    format, is_member = format_of(path), any(_companions(each).search(path.name) for each in FORMATS)
    owners = _owners(path) if is_member else []
    if len(owners) == 1:
        return owners[0]
    if len(owners) > 1:
        commands = (shlex.join(["onnxport", "convert", str(x.path), "--weights", str(path)]) for x in owners)
        raise UsageError(
            f"{path} holds only weights, and several graphs lie beside it; use one of:",
            *(f"  {command}" for command in commands),
        )
    if format is not None:
        return Found(format, path)
    lone = f"{path} holds only weights; give the model's graph, with --weights {path.name}"
    *others, last = (format.title for format in FORMATS)
    unknown = f"{path} is not a {', '.join(others)} or {last} model"
    raise InvalidModelError(mistake_in(path) or (lone if is_member else unknown))


def _owners(member: Path) -> list[Found]:
    """The models that a weights file or the like may belong to. One of its own name is the only one."""
    if format_of(member) and member.suffix.lower() not in (".pb", ".h5"):
        return []
    folder = member.absolute().parent
    graphs = _graphs_in(folder) or (_graphs_in(folder.parent) if folder.name == "variables" else [])
    graphs = [found for found in graphs if _companions(found.format).search(member.name)]
    graphs = [x for x in graphs if x.path.stem == _companions(x.format).sub("", member.name)] or graphs
    meant = (x if x.path == member.absolute() else x.format.with_weights(x.path, member) for x in graphs)
    return list(filter(None, meant))


def _entries(folder: Path) -> list[Path]:
    """Without what macOS and version control leave behind. A checkpoint's prefix may be empty."""
    is_clutter = re.compile(r"\.(?!meta$)|__MACOSX").match
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def _graphs_in(folder: Path) -> list[Found]:
    found = [
        Found(format, path) for path in _entries(folder) if path.is_file() and (format := format_of(path))
    ]
    # An earlier conversion's output, or a model's separate weights, is not a second model.
    found = [f for f in found if not f.format.is_a_result] or found
    return [f for f in found if not f.path.name.endswith(_LOOKALIKES)] or found


def _graphs_under(folder: Path, depth: int = _DEEPEST_FOLDER) -> list[Found]:
    if (found := _graphs_in(folder)) or not depth:
        return found
    inner = {path: _graphs_under(path, depth - 1) for path in _entries(folder) if path.is_dir()}
    holders = [path for path, graphs in inner.items() if graphs]
    if holders and all(path.name.isdecimal() for path in holders):
        newest = max(holders, key=lambda path: int(path.name))
        notify(f"took version {newest.name}, the newest in {folder.absolute().name}")
        return inner[newest]
    return [graph for graphs in inner.values() for graph in graphs]


def _in_folder(folder: Path) -> Found:
    found = _graphs_under(folder)
    if not found and folder.absolute().name in ("variables", "assets"):
        found = _graphs_in(folder.absolute().parent)
    if len(found) > 1:
        names = ", ".join(str(f.path.absolute().relative_to(folder.absolute().parent)) for f in found[:10])
        raise UsageError(f"{folder} holds several models; name one: {names}{', ...' * (len(found) > 10)}")
    if not found:
        files = (
            path
            for pattern in ("*", "*/*", "*/*/*", "*/*/*/*")
            for path in sorted(folder.glob(pattern))
            if path.is_file()
        )
        mistakes = (
            mistake_in(path) for path in files if path.stat().st_size and not path.name.startswith(".")
        )
        raise UsageError(next(filter(None, mistakes), f"there is no model in {folder}"))
    format, graph, _ = found[0]
    return format.with_weights(graph, graph.parent) or found[0]
