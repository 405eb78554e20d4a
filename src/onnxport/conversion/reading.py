"""From whatever names a model to its source graph, and on to a graph of ours."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from onnxport.base import limits
from onnxport.base.diagnostics import report_progress
from onnxport.conversion.user_rules import RuleSource, extended, with_custom_ops
from onnxport.formats import front_end
from onnxport.formats.archives import is_archive, unpack
from onnxport.formats.locate import find_model
from onnxport.tensor import surrogates
from onnxport.tensor.nodes import Model
from onnxport.translation.cutting import cut
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import ReadOptions, SourceModel
from onnxport.translation.translate import translate

PathLike = str | os.PathLike[str]


def read_source(
    location: Path,
    options: ReadOptions,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
) -> tuple[SourceModel, RuleSet]:
    """The chosen part of a model as its framework stored it, and the rules that convert it."""
    report_progress("Reading")
    found = find_model(location)
    reader = front_end(found.format)
    limits.allow_for([found.path])
    with limits.reading(found.path):
        stored = reader.read(found.path, options)
    stored.files = [found.path, *stored.files]
    limits.allow_for(stored.files)
    stored, all_rules = with_custom_ops(stored, extended(reader.RULES, rules), custom_ops or {})
    return cut(stored, options, all_rules), all_rules


def read_model(
    location: Path,
    options: ReadOptions,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
    *,
    differentiable: bool = False,
) -> tuple[SourceModel, Model]:
    """A model as its framework stored it, and as a graph."""
    stored, all_rules = read_source(location, options, rules, custom_ops)
    with surrogates.kept(differentiable):
        return stored, translate(stored, all_rules)


@contextmanager
def on_disk(source: PathLike | bytes | bytearray | memoryview) -> Iterator[Path]:
    """A source as plain files: bytes are written out, and an archive is unpacked."""
    with ExitStack() as cleanup:
        if isinstance(source, bytes | bytearray | memoryview):
            path = scratch(cleanup) / "model"
            path.write_bytes(source)
        else:
            path = Path(source)
        if is_archive(path):
            archive, path = path, scratch(cleanup) / path.name
            path.mkdir()
            report_progress("Unpacking")
            unpack(archive, path)
        yield path


def scratch(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
