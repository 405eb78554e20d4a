"""One verification, from the inputs to the verdict, its cause and the files that tell of it."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from onnxport.base.diagnostics import Diagnostics, collecting, report_progress
from onnxport.base.errors import ConversionError, UsageError
from onnxport.conversion.reading import Reading
from onnxport.verification import page
from onnxport.verification.answers import Reference
from onnxport.verification.diagnosis import diagnose, wrong_operator
from onnxport.verification.generation import Generator
from onnxport.verification.measures import Limits, compare
from onnxport.verification.options import VerifyOptions
from onnxport.verification.oracles import UNVERIFIED, open_oracle
from onnxport.verification.ports import find_ports
from onnxport.verification.records import Record, fitted, load_data, load_record, save_record
from onnxport.verification.reproducer import save_reproducer
from onnxport.verification.results import Diagnosis, Step, Verification
from onnxport.verification.sessions import FileSession, RunError, Values, consecutively
from onnxport.verification.sources import Source
from onnxport.verification.tracing import Trace, trace
from onnxport.writer.files import replacing


def check_conversion(reading: Reading, path: Path, options: VerifyOptions) -> Verification:
    """Verify the ONNX file at `path`, which was converted so from this source."""
    report_progress("Verifying")
    if options.expect is not None:
        return check_record(path, options)
    with collecting(Diagnostics(strict=False)):  # the conversion has given its warnings already
        source = Source(reading.format, reading.stored, reading.rules, reading.translate(), reading.options)
        return _check_source(source, path, options)


def _limits(options: VerifyOptions) -> Limits:
    return Limits(options.rtol, options.atol, options.steps, options.fp16)


def check_record(path: Path, options: VerifyOptions) -> Verification:
    if options.expect is None:
        raise UsageError("give the source model, or a record of its answers with --expect")
    record, session = load_record(options.expect), FileSession(path)
    _require_names("outputs", record.outputs[0], session.output_names, f"the record {options.expect}")
    inputs = [fitted(call, session.inputs, str(options.expect)) for call in record.inputs]
    record = replace(record, framework=f"the record of {record.framework}", inputs=inputs)
    result = _judge(record, _run(session, inputs), _limits(options))
    if result.verdict == "mismatch":
        result = replace(
            result, notes=["finding the cause takes the source and its framework, without --expect"]
        )
    _write_report(result, None, path.name, options)
    return result


def _check_source(source: Source, path: Path, options: VerifyOptions) -> Verification:
    session, (inputs, outputs) = FileSession(path), find_ports(source, options)
    _require_names("inputs", [port.name for port in inputs], session.inputs, "the source")
    _require_names("outputs", [port.name for port in outputs], session.output_names, "the source")
    notes: list[str] = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        closing(open_oracle(source, options.python, Path(scratch))) as oracle,
    ):
        reference = Reference(source, oracle, inputs, outputs)
        if options.data:
            record = reference.on_data(
                load_data(options.data, {x.name: session.inputs[x.name] for x in inputs})
            )
        else:
            record = reference.on_generated(
                Generator(source, inputs, session.inputs, options.seed or 0), notes
            )
        answers = _run(session, record.inputs)
        if options.record or _judge(record, answers, _limits(options)).verdict == "mismatch":
            record = reference.with_spreads(record)
        if options.record:
            save_record(record, options.record)
        result, traced = replace(_judge(record, answers, _limits(options)), notes=notes), None
        if result.verdict == "mismatch" or options.report:
            result, traced = _explained(result, reference, record, path, options)
    _write_report(result, traced, f"{path.name} against {source.path.name}", options)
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
    result: Verification, reference: Reference, record: Record, path: Path, options: VerifyOptions
) -> tuple[Verification, Trace | None]:
    source, tensors = reference.source, {port.name: port.tensor for port in reference.outputs}
    failures = [output for output in result.outputs if output.verdict == "mismatch"]
    number = min((output.call for output in failures), default=len(record.inputs) - 1)
    calls = record.inputs[0 if source.variables else number : number + 1]
    try:
        traced = trace(
            source, reference.oracle, list(map(reference.to_source, calls)), path, calls, options.fp16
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
    if options.reproducer and (culprit := wrong_operator(traced)):
        save_reproducer(options.reproducer, traced, culprit, diagnosis, result.framework)
        notes.append(f"saved the wrong operator by itself in {options.reproducer}")
    elif options.reproducer:
        notes.append("saved no reproducer, since no operator is wrong by itself")
    return replace(result, diagnosis=diagnosis, notes=notes), traced


def _write_report(result: Verification, traced: Trace | None, title: str, options: VerifyOptions) -> None:
    if not options.report:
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
    with replacing(options.report) as file:
        file.write(page.render(result, steps, title).encode())
