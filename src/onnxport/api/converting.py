"""`convert`: from a model file to an ONNX file."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from onnxport.base import limits
from onnxport.base.diagnostics import Diagnostics, Progress, collecting
from onnxport.base.errors import VerificationError
from onnxport.conversion import edits
from onnxport.conversion.reading import PathLike, on_disk, read_model, scratch
from onnxport.conversion.summary import Summary, summarize
from onnxport.conversion.user_rules import RuleSource
from onnxport.formats import live
from onnxport.lowering import lower
from onnxport.passes import optimize as run_passes
from onnxport.passes.half import foretold_large, to_float16
from onnxport.translation.source import ReadOptions
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton

if TYPE_CHECKING:
    from onnxport.verification import Verification
    from onnxport.verification.records import Data


@dataclass(frozen=True)
class Conversion:
    """The result of `convert`."""

    path: Path | None
    warnings: tuple[str, ...]
    summary: Summary
    _serialized: bytes = field(default=b"", repr=False)
    verification: Verification | None = None

    @cached_property
    def model(self) -> onnx.ModelProto:
        """The ONNX model, loaded when first asked for."""
        if self.path is None:
            return onnx.ModelProto.FromString(self._serialized)
        return onnx.load(self.path, format="protobuf")


def convert(
    source: PathLike | bytes | object,
    output: PathLike | None = None,
    *,
    opset: int | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    input_signature: Sequence[object] | None = None,
    signature: str | None = None,
    tag: str | None = None,
    member: str | None = None,
    weights: PathLike | None = None,
    paddle_version: str | None = None,
    dequantize: bool = False,
    rules: RuleSource | Iterable[RuleSource] = (),
    custom_ops: Mapping[str, str] | None = None,
    rename: Mapping[str, str] | None = None,
    inputs_as_nchw: bool | Sequence[str] = False,
    outputs_as_nchw: bool | Sequence[str] = False,
    mean: edits.Statistic | None = None,
    std: edits.Statistic | None = None,
    fp16: bool = False,
    optimize: bool = True,
    without: Sequence[str] = (),
    primitives: bool = False,
    external_data: bool = False,
    strict: bool = True,
    verify: bool = False,
    data: Data | Sequence[Data] = (),
    seed: int = 0,
    python: PathLike | None = None,
    record: PathLike | None = None,
    expect: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    steps: float | None = None,
    report: PathLike | None = None,
    reproducer: PathLike | None = None,
    progress: Progress | None = None,
) -> Conversion:
    """Convert a model, given as a file, a folder, an archive or a file's bytes.

    It may also be a live Keras model, `tf.function` or Paddle layer, with its `input_signature`.
    Without `output` nothing is written, and the result holds the model. The keywords are the flags
    of `onnxport convert`. Raises `ConversionError`. `verify`, which the keywords after it imply, raises
    `VerificationError` unless every output matches the framework's; the file is written even so.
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
    with ExitStack() as stack:
        diagnostics = stack.enter_context(collecting(Diagnostics(strict, progress)))
        if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
            saved = live.save(source, scratch(stack), input_signature)
            options = replace(options, inputs=inputs or saved.inputs, outputs=outputs or saved.outputs)
            source = saved.path
        stack.enter_context(limits.enforced())
        location = stack.enter_context(on_disk(source))
        stack.enter_context(_without_gc())
        stored, model = read_model(location, options, rules, custom_ops)
        model = edits.normalized(model, mean, std, channels_first=stored.format in edits.CHANNELS_FIRST)
        model = edits.renamed(edits.as_nchw(model, inputs_as_nchw, outputs_as_nchw), rename or {})
        large = foretold_large(model) if fp16 else set()
        model = run_passes(model) if optimize else model
        model, opset = lower(
            to_float16(model, large) if fp16 else model, opset, without=without, primitives=primitives
        )
        skeleton = build_skeleton(model, opset)
        limits.check_constants(sum(data.size * data.dtype.itemsize for data in skeleton.weights.values()))
        files.check(skeleton)
        serialized = files.to_bytes(skeleton) if path is None else b""
        sources = [*stored.files, *([Path(source)] if isinstance(source, str | os.PathLike) else [])]
        written = (
            [] if path is None else files.save(skeleton, path, external_data=external_data, protected=sources)
        )
        size = len(serialized) + sum(file.stat().st_size for file in written)
        summary = summarize(stored.description, skeleton.proto, size, time.perf_counter() - started)
        result = Conversion(path, tuple(diagnostics.messages), summary, serialized)
        checks = (data, seed, python, record, expect, report, reproducer)
        if not (verify or any(checks) or (rtol, atol, steps) != (None, None, None)):
            return result

        from onnxport.verification.check import Settings, check_conversion
        from onnxport.verification.measures import Limits
        from onnxport.verification.ports import Edits

        if path is None:
            path = scratch(stack) / "model.onnx"
            path.write_bytes(serialized)
        edited = Edits(rename, inputs_as_nchw, outputs_as_nchw, mean, std)
        settings = Settings(Limits(rtol, atol, steps, fp16), *checks)
        verification = check_conversion(location, path, options, rules, custom_ops, edited, settings)
    result = replace(result, verification=verification)
    if not verification:
        raise VerificationError(result)
    return result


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
