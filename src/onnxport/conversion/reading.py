"""From whatever names a model to its source graph, and on to a graph of ours."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

from onnxport import formats
from onnxport.base import limits
from onnxport.base.diagnostics import Diagnostics, Progress, collecting, report_progress
from onnxport.base.errors import ConversionError, UsageError, accounted_for
from onnxport.base.options import PathLike, given
from onnxport.base.watching import watching
from onnxport.conversion.paths import Paths
from onnxport.conversion.user_rules import extended, loaded, with_custom_ops
from onnxport.formats.archives import is_archive, unpack
from onnxport.formats.format import Format, Found, Saved
from onnxport.formats.locate import find_model
from onnxport.tensor import surrogates
from onnxport.tensor.nodes import Model
from onnxport.translation.cutting import cut
from onnxport.translation.options import ReadOptions
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import SourceGraph, SourceModel
from onnxport.translation.translate import translate
from onnxport.translation.weights import Weights

Bytes: TypeAlias = bytes | bytearray | memoryview
Options = TypeVar("Options", bound=ReadOptions, covariant=True)
_SOURCE = "part of the source model"


@dataclass(frozen=True)
class Job(Generic[Options]):
    """One call of a public function: what it was asked, and what it keeps until it returns."""

    options: Options
    diagnostics: Diagnostics
    paths: Paths
    cleanup: ExitStack
    started: float = field(default_factory=time.perf_counter)
    _scratch_folders: list[Path] = field(default_factory=list)

    def scratch(self) -> Path:
        """A new folder that lasts as long as the job."""
        folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self._scratch_folders.append(folder)
        return folder

    def shown(self, path: Path) -> str:
        """As the user knows it: a member of an archive goes by the archive's name and its own."""
        folder = next(filter(path.is_relative_to, self._scratch_folders), None)
        return str(path if folder is None else path.relative_to(folder))


_Chosen = TypeVar("_Chosen", bound=ReadOptions)


@contextmanager
def job_for(
    options: _Chosen, progress: Progress | None = None, paths: Paths | None = None
) -> Iterator[Job[_Chosen]]:
    """`paths` has those that the command has entered already."""
    diagnostics = Diagnostics(options.strict, progress)
    with accounted_for(), collecting(diagnostics), limits.enforced(), watching(), ExitStack() as cleanup:
        job = Job(options, diagnostics, paths or Paths(), cleanup)
        job.paths.enter_options(options)
        yield job


@dataclass(frozen=True)
class Reading:
    """The chosen part of a model as its framework stored it, and the rules that convert it."""

    format: Format
    stored: SourceModel
    rules: RuleSet
    options: ReadOptions

    def translate(self, *, differentiable: bool = False, weights: Weights | None = None) -> Model:
        with surrogates.kept(differentiable):
            return translate(self.stored, self.rules, weights)

    def without_graph(self) -> "Reading":
        """All that is needed once the rules have run. The passes can use the source graph's memory."""
        return replace(self, stored=replace(self.stored, graph=SourceGraph([], [], [])))


def read(job: Job[ReadOptions], source: object, input_signature: object = None) -> Reading:
    """`source` is a path, a file's bytes or a live model, whose inputs `input_signature` describes."""
    options = job.options
    if not isinstance(source, str | os.PathLike | Bytes):
        saved = formats.save_live(source, job.scratch(), input_signature)
        source, options = saved.path, _with_interface(options, saved)
    return read_found(job, locate(job, source), options)


def _with_interface(options: ReadOptions, saved: Saved) -> ReadOptions:
    return replace(options, inputs=options.inputs or saved.inputs, outputs=options.outputs or saved.outputs)


def locate(job: Job[ReadOptions], source: PathLike | Bytes) -> Found:
    """The file that holds the graph. Bytes are written out first, and an archive is unpacked."""
    if isinstance(source, Bytes):
        path = job.scratch() / "model"
        path.write_bytes(source)
    else:
        path = Path(source)
        job.paths.will_read([path], _SOURCE)
    # A path may lead on into an archive, to choose one of its models.
    archive = next(filter(is_archive, [path, *path.parents]), None)
    if archive is None:
        return find_model(path)
    job.paths.will_read([archive], _SOURCE)
    folder = job.scratch() / archive.name
    folder.mkdir()
    report_progress("Unpacking")
    unpack(archive, folder)
    try:
        return find_model(folder / path.relative_to(archive))
    except ConversionError as error:
        error.args = tuple(str(line).replace(str(folder), str(archive)) for line in error.args)
        raise


def read_found(job: Job[ReadOptions], found: Found, options: ReadOptions) -> Reading:
    report_progress("Reading")
    _refuse_foreign_options(found.format, options)
    if found.weights and options.weights and found.weights.is_file():
        raise UsageError(
            f"{job.shown(found.weights)} and --weights both give the weights; name the graph instead"
        )
    options = replace(options, weights=options.weights or found.weights)
    if options.trace or options.custom_objects:
        job.paths.will_read([found.path], _SOURCE)
        report_progress("Tracing")
        saved = found.format.trace(found.path, options, job.scratch())
        options = replace(_with_interface(options, saved), trace=False, custom_objects=None, weights=None)
        return read_found(job, find_model(saved.path), options)
    limits.allow_for([found.path])
    functions = loaded(options.rules)
    stored = found.format.read(found.path, replace(options, rules=functions))
    stored.files = [found.path, *stored.files]
    job.paths.will_read(stored.files, _SOURCE)
    limits.allow_for(stored.files)
    stored, rules = with_custom_ops(stored, extended(found.format.rules, functions), options.custom_ops)
    return Reading(found.format, cut(stored, options, rules), rules, options)


def _refuse_foreign_options(format: Format, options: ReadOptions) -> None:
    for option, _ in given(options, ReadOptions):
        if option.needs_format and option.name not in format.options:
            users = " and ".join(other.title for other in formats.FORMATS if option.name in other.options)
            raise UsageError(
                f"{option.flag} does not apply to {format.title} models, only to those of {users}"
            )
