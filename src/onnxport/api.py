"""`convert`: from a model file to an ONNX file."""

from __future__ import annotations

import gc
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import onnx

from onnxport.diagnostics import Diagnostics, Progress, collecting, report_progress
from onnxport.errors import UsageError
from onnxport.frontends import front_end
from onnxport.frontends.cutting import cut
from onnxport.frontends.detect import find_model
from onnxport.frontends.source import ReadOptions, SourceModel
from onnxport.frontends.translate import translate
from onnxport.frontends.user_rules import RuleSource, extended, with_custom_ops
from onnxport.graph.nodes import Model
from onnxport.lowering import lower
from onnxport.passes import optimize as run_passes
from onnxport.summary import Summary, summarize
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    path: Path | None
    warnings: tuple[str, ...]
    summary: Summary
    _serialized: bytes = field(default=b"", repr=False)

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The ONNX model, loaded when first asked for."""
        if self.path is None:
            return onnx.ModelProto.FromString(self._serialized)
        return onnx.load(self.path, format="protobuf")


def convert(
    source: PathLike | bytes,
    output: PathLike | None = None,
    *,
    opset: int | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    signature: str | None = None,
    tag: str | None = None,
    member: str | None = None,
    weights: PathLike | None = None,
    paddle_version: str | None = None,
    dequantize: bool = False,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
    optimize: bool = True,
    without: Sequence[str] = (),
    primitives: bool = False,
    external_data: bool = False,
    strict: bool = False,
    progress: Progress | None = None,
) -> Conversion:
    """Convert a model, given as a file, a folder or a file's bytes.

    Without `output` nothing is written, and the result holds the model. The keywords are the flags
    of `onnxport convert`. Raises `ConversionError`.
    """
    started, path = time.perf_counter(), None if output is None else Path(output)
    options = ReadOptions(
        inputs=inputs,
        outputs=outputs,
        shapes=shapes or {},
        signature=signature,
        tag=tag,
        member=member,
        weights=None if weights is None else Path(weights),
        paddle_version=paddle_version,
        dequantize=dequantize,
    )
    with collecting(Diagnostics(strict, progress)) as diagnostics, on_disk(source) as location, _without_gc():
        stored, model = read_model(location, options, rules, custom_ops)
        if path is not None and path.exists() and any(map(path.samefile, stored.files)):
            raise UsageError(f"{path} is part of the source model; choose another output")
        model, opset = lower(
            run_passes(model) if optimize else model, opset, without=without, primitives=primitives
        )
        skeleton = build_skeleton(model, opset)
        files.check(skeleton)
        serialized = files.to_bytes(skeleton) if path is None else b""
        written = [] if path is None else files.save(skeleton, path, external_data=external_data)
    size = len(serialized) + sum(file.stat().st_size for file in written)
    summary = summarize(stored.description, skeleton.proto, size, time.perf_counter() - started)
    return Conversion(path, tuple(diagnostics.messages), summary, serialized)


def read_model(
    location: Path,
    options: ReadOptions,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
) -> tuple[SourceModel, Model]:
    """A model as its framework stored it, and as a graph."""
    report_progress("Reading")
    found = find_model(location)
    reader = front_end(found.format)
    stored = reader.read(found.path, options)
    stored.files = [found.path, *stored.files]
    stored, all_rules = with_custom_ops(stored, extended(reader.RULES, rules), custom_ops or {})
    stored = cut(stored, options, all_rules)
    return stored, translate(stored, all_rules)


@contextmanager
def on_disk(source: PathLike | bytes) -> Iterator[Path]:
    if not isinstance(source, bytes | bytearray | memoryview):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model")
        path.write_bytes(source)
        yield path


@contextmanager
def _without_gc() -> Iterator[None]:
    """A growing graph makes the collector walk it again and again, with nothing to free."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
