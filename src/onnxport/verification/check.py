"""One verification, from the inputs to the verdict, its cause and the files that tell of it."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from onnxport.base.diagnostics import Diagnostics, collecting, report_progress
from onnxport.base.errors import ConversionError, UsageError
from onnxport.conversion.reading import PathLike, read_source
from onnxport.conversion.user_rules import RuleSource
from onnxport.translation.source import ReadOptions
from onnxport.translation.translate import translate
from onnxport.verification import page
from onnxport.verification.answers import Reference
from onnxport.verification.diagnosis import diagnose, wrong_operator
from onnxport.verification.generation import Generator
from onnxport.verification.measures import Limits, compare
from onnxport.verification.oracles import UNVERIFIED, open_oracle
from onnxport.verification.ports import Edits, find_ports
from onnxport.verification.records import Data, Record, fitted, load_data, load_record, save_record
from onnxport.verification.reproducer import save_reproducer
from onnxport.verification.results import Diagnosis, Step, Verification
from onnxport.verification.sessions import FileSession, RunError, Values, consecutively
from onnxport.verification.sources import Source
from onnxport.verification.tracing import Trace, trace
from onnxport.writer.files import replacing


@dataclass(frozen=True)
class Settings:
    """The keywords of `verify` that are not those of `convert` too."""

    limits: Limits
    data: Data | Sequence[Data]
    seed: int
    python: PathLike | None
    record: PathLike | None
    expect: PathLike | None
    report: PathLike | None
    reproducer: PathLike | None

    def __post_init__(self) -> None:
        if self.expect and (self.data or self.record):
            raise UsageError(
                "--expect has inputs and answers of its own, so it takes neither --data nor --record"
            )
        if not all(limit is None or limit >= 0 for limit in (*self.limits, self.seed)):
            raise UsageError("--rtol, --atol, --steps and --seed must not be negative")

    def protect(self, models: Iterable[Path]) -> None:
        """Refuse to write over anything that is read."""
        given = self.data if isinstance(self.data, list | tuple) else [self.data]
        read = [*models, *(Path(x) for x in (*given, self.expect) if isinstance(x, str | os.PathLike))]
        written = [Path(x) for x in (self.record, self.report) if x]
        if self.reproducer:
            written += [Path(self.reproducer, name) for name in ("operator.onnx", "case.npz")]
        for target in (target for target in written if target.exists()):
            if any(file.exists() and file.samefile(target) for file in read):
                raise UsageError(f"{target} is one of the files that are verified; choose another")


def check_conversion(
    location: Path,
    path: Path,
    options: ReadOptions,
    rules: RuleSource | Iterable[RuleSource],
    custom_ops: Mapping[str, str] | None,
    edits: Edits,
    settings: Settings,
) -> Verification:
    """Verify the ONNX file at `path`, which was converted so from the source at `location`."""
    report_progress("Verifying")
    if settings.expect is not None:
        settings.protect([location])
        return check_record(path, settings)
    with collecting(Diagnostics(strict=False)):  # the conversion has given its warnings already
        stored, all_rules = read_source(location, options, rules, custom_ops)
        settings.protect([path, *stored.files])
        source = Source(stored, all_rules, translate(stored, all_rules), options)
        return _check_source(source, path, edits, settings)


def check_record(path: Path, settings: Settings) -> Verification:
    if settings.expect is None:
        raise UsageError("give the source model, or a record of its answers with --expect")
    settings.protect([path])
    record, session = load_record(Path(settings.expect)), FileSession(path)
    _require_names("outputs", record.outputs[0], session.output_names, f"the record {settings.expect}")
    inputs = [fitted(call, session.inputs, str(settings.expect)) for call in record.inputs]
    record = replace(record, framework=f"the record of {record.framework}", inputs=inputs)
    result = _judge(record, _run(session, inputs), settings.limits)
    if result.verdict == "mismatch":
        result = replace(
            result, notes=["finding the cause takes the source and its framework, without --expect"]
        )
    _write_report(result, None, path.name, settings)
    return result


def _check_source(source: Source, path: Path, edits: Edits, settings: Settings) -> Verification:
    session, (inputs, outputs) = FileSession(path), find_ports(source, edits)
    _require_names("inputs", [port.name for port in inputs], session.inputs, "the source")
    _require_names("outputs", [port.name for port in outputs], session.output_names, "the source")
    notes: list[str] = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        closing(open_oracle(source, settings.python, Path(scratch))) as oracle,
    ):
        reference = Reference(source, oracle, inputs, outputs)
        if settings.data:
            record = reference.on_data(
                load_data(settings.data, {x.name: session.inputs[x.name] for x in inputs})
            )
        else:
            record = reference.on_generated(Generator(source, inputs, session.inputs, settings.seed), notes)
        answers = _run(session, record.inputs)
        if settings.record or _judge(record, answers, settings.limits).verdict == "mismatch":
            record = reference.with_spreads(record)
        if settings.record:
            save_record(record, Path(settings.record))
        result, traced = replace(_judge(record, answers, settings.limits), notes=notes), None
        if result.verdict == "mismatch" or settings.report:
            result, traced = _explained(result, reference, record, path, settings)
    _write_report(result, traced, f"{path.name} against {source.path.name}", settings)
    return result


def _require_names(what: str, wanted: Iterable[str], present: Iterable[str], origin: str) -> None:
    wanted, present = list(wanted), list(present)
    is_lacking = not set(wanted) <= set(present)
    if is_lacking or (what == "inputs" and len(present) > len(wanted)):
        theirs, ours = (", ".join(map(repr, names)) or "none" for names in (wanted, present))
        raise UsageError(
            f"the {what} of {origin} are {theirs}, but the ONNX model's are {ours}; "
            "give the flags that it was converted with"
        )


def _run(session: FileSession, calls: Sequence[Values]) -> Sequence[Values] | RunError:
    try:
        return list(consecutively(session.run, session.output_names, session.variables, calls))
    except RunError as error:
        return error


def _judge(record: Record, answers: Sequence[Values] | RunError, limits: Limits) -> Verification:
    if isinstance(answers, RunError):
        return Verification(
            record.framework, len(record.inputs), (), f"the ONNX model fails to run: {answers}"
        )
    comparisons = [
        compare(
            name,
            [values[name] for values in answers],
            [values[name] for values in record.outputs],
            limits.tolerance(first.dtype, record.steps.get(name), record.spreads.get(name, 0.0)),
        )
        for name, first in record.outputs[0].items()
    ]
    return Verification(record.framework, len(record.inputs), comparisons)


def _explained(
    result: Verification, reference: Reference, record: Record, path: Path, settings: Settings
) -> tuple[Verification, Trace | None]:
    source, tensors = reference.source, {port.name: port.tensor for port in reference.outputs}
    failures = [output for output in result.outputs if output.verdict == "mismatch"]
    number = min((output.call for output in failures), default=len(record.inputs) - 1)
    calls = record.inputs[0 if source.variables else number : number + 1]
    try:
        traced = trace(
            source, reference.oracle, list(map(reference.to_source, calls)), path, calls, settings.limits.fp16
        )
    except ConversionError as error:
        reason = f"the inner tensors could not be compared: {str(error).removeprefix(UNVERIFIED)}"
        if result.verdict != "mismatch":
            return replace(result, notes=[*result.notes, reason]), None
        return replace(result, diagnosis=Diagnosis("unknown", f"The cause is unknown, since {reason}")), None
    if result.verdict != "mismatch":
        return result, traced
    first = {tensors[output.name]: output for output in failures if output.call == number}
    diagnosis, notes = diagnose(source, traced, first, record.spreads), list(result.notes)
    notes += filter(None, [source.caveat(result.framework)])
    if settings.reproducer and (culprit := wrong_operator(traced)):
        save_reproducer(Path(settings.reproducer), traced, culprit, diagnosis, result.framework)
        notes.append(f"saved the wrong operator by itself in {settings.reproducer}")
    elif settings.reproducer:
        notes.append("saved no reproducer, since no operator is wrong by itself")
    return replace(result, diagnosis=diagnosis, notes=notes), traced


def _write_report(result: Verification, traced: Trace | None, title: str, settings: Settings) -> None:
    if not settings.report:
        return
    steps = [
        Step(
            x.node.op,
            x.node.name,
            x.tensor,
            x.alone.relative,
            x.accumulated.relative,
            x.in_file.relative if x.in_file else None,
        )
        for x in (traced.measurements if traced else ())
    ]
    with replacing(Path(settings.report)) as file:
        file.write(page.render(result, steps, title).encode())
