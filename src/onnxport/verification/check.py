"""One verification, from the inputs to the verdict, its cause and the files that tell of it."""

import math
import tempfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnxport.base.diagnostics import Diagnostics, collecting, report_progress
from onnxport.base.errors import ConversionError, UsageError
from onnxport.conversion.reading import Reading
from onnxport.oracles import UNVERIFIED
from onnxport.runtimes import HOST
from onnxport.runtimes.guest import Guest
from onnxport.tensor import Tensor
from onnxport.verification import page, seeking
from onnxport.verification.answers import Reference
from onnxport.verification.bisection import blame
from onnxport.verification.candidates import Attempt, Candidate
from onnxport.verification.diagnosis import diagnose, wrong_operator
from onnxport.verification.generation import Generator
from onnxport.verification.judging import judge
from onnxport.verification.measures import Limits
from onnxport.verification.miscomputing import first_miscomputed
from onnxport.verification.options import VerifyOptions
from onnxport.verification.ports import find_ports
from onnxport.verification.records import Record, fitted, load_data, load_record, save_record
from onnxport.verification.reproducer import save_reproducer
from onnxport.verification.results import Diagnosis, Step, Verification
from onnxport.verification.sources import Source
from onnxport.verification.tracing import Trace, file_values, trace
from onnxport.writer.files import replacing

# Both sides hold each inner tensor whole before it is sampled.
_LARGEST_INNER_TENSOR = 1 << 23


def check_conversion(reading: Reading, path: Path, options: VerifyOptions) -> Verification:
    """Verify the ONNX file at `path`, which was converted so from this source."""
    report_progress("Verifying")
    if options.expect is not None:
        return check_record(path, options)
    # The conversion has given its warnings already.
    with (
        collecting(Diagnostics(strict=False)),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        result, traced = _check_source(Source(reading, reading.translate()), path, options, Path(scratch))
    _write_report(result, traced, f"{path.name} against {reading.stored.files[0].name}", options)
    return result


def _limits(options: VerifyOptions) -> Limits:
    return Limits(options.rtol, options.atol, options.steps, options.fp16)


def _judged(attempt: Attempt, record: Record, path: Path, options: VerifyOptions) -> Verification:
    """With a diagnosis, if the file is right in our own runtime and the target is to blame."""
    result, runtime = judge(attempt, record, _limits(options)), options.runtime
    if result.verdict != "mismatch" or not isinstance(runtime, Guest):
        return result
    at_home = Candidate(path, HOST, record.inner.names).attempt(record)
    if judge(at_home, record, _limits(options)).verdict == "mismatch":
        return result
    culprits = (first_miscomputed(path, runtime, call, _limits(options)) for call in record.inputs)
    finding = f"The file is right in {HOST.title}"
    if (culprit := next(filter(None, culprits), None)) is None:
        explanation = f"{finding}, and {runtime.title} gets no single node wrong by more than the tolerance."
        return replace(result, diagnosis=Diagnosis("runtime", explanation))
    explanation = f"{finding}. The first operator that {runtime.title} gets wrong is {culprit}."
    return replace(result, diagnosis=Diagnosis("runtime", explanation, culprit.op, culprit.name))


def check_record(path: Path, options: VerifyOptions) -> Verification:
    if options.expect is None:
        raise UsageError("give the source model, or a record of its answers with --expect")
    record = load_record(options.expect)
    candidate = Candidate(path, options.runtime, record.inner.names)
    session = candidate.session
    _require_names("outputs", record.outputs.names, session.output_names, f"the record {options.expect}")
    inputs = [fitted(call, session.inputs, str(options.expect)) for call in record.inputs]
    record = replace(record, framework=f"the record of {record.framework}", inputs=inputs)
    result = _judged(candidate.attempt(record), record, path, options)
    if result.verdict == "mismatch" and result.diagnosis is None:
        result = replace(
            result, notes=["finding the cause takes the source and its framework, without --expect"]
        )
    _write_report(result, None, path.name, options)
    return result


def _check_source(
    source: Source, path: Path, options: VerifyOptions, scratch: Path
) -> tuple[Verification, Trace | None]:
    showable = [
        tensor for tensor, x in source.inner.items() if tensor not in source.outputs and _is_showable(x)
    ]
    candidate = Candidate(path, options.runtime, set(showable))
    inputs, outputs = find_ports(source, options)
    _require_names("inputs", [port.name for port in inputs], candidate.session.inputs, "the source")
    _require_names("outputs", [port.name for port in outputs], candidate.session.output_names, "the source")
    notes: list[str] = []
    with closing(source.oracle(options, scratch)) as oracle:
        inner = list(filter(set(candidate.tensors.values()).__contains__, showable))
        reference = Reference(source, oracle, inputs, outputs, inner)
        record = reference.with_wide(_answered(reference, candidate, options, notes))
        attempt = candidate.attempt(record)
        if options.record or judge(attempt, record, _limits(options)).verdict == "mismatch":
            record = reference.with_spreads(record)
        result = _judged(attempt, record, path, options)
        if options.record:
            save_record(record, options.record)
        if record.draws.names and result.verdict != "mismatch":
            notes.append("the ONNX model was given the random numbers that the framework drew")
        result = replace(result, notes=[*result.notes, *notes, *oracle.notes])
        if result.diagnosis is None and (result.verdict == "mismatch" or options.report):
            return _explained(result, reference, record, path, options, scratch)
        return result, None


def _is_showable(x: Tensor) -> bool:
    if x.dims is None:
        return False
    return math.prod(dim for dim in x.dims if isinstance(dim, int)) <= _LARGEST_INNER_TENSOR


def _answered(reference: Reference, candidate: Candidate, options: VerifyOptions, notes: list[str]) -> Record:
    session = candidate.session
    if options.data:
        declared = {x.name: session.inputs[x.name] for x in reference.inputs}
        return reference.on_data(load_data(options.data, declared, session.optional_inputs))
    generator = Generator(reference.source, reference.inputs, session.inputs, options.seed or 0)
    record, shapes = seeking.first_record(reference, generator, notes)
    return seeking.livelier(record, reference, generator, shapes, candidate)


def _require_names(what: str, wanted: Iterable[str], present: Iterable[str], origin: str) -> None:
    wanted, present = list(wanted), list(present)
    is_lacking = not set(wanted) <= set(present)
    if is_lacking or (what == "inputs" and len(present) > len(wanted)):
        theirs, ours = (", ".join(map(repr, names)) or "none" for names in (wanted, present))
        raise UsageError(
            f"the {what} of {origin} are {theirs}, but the ONNX model's are {ours}; "
            "give the flags that it was converted with"
        )


def _explained(
    result: Verification,
    reference: Reference,
    record: Record,
    path: Path,
    options: VerifyOptions,
    scratch: Path,
) -> tuple[Verification, Trace | None]:
    source, tensors = reference.source, {port.name: port.tensor for port in reference.outputs}
    failures = [output for output in result.outputs if output.verdict == "mismatch"]
    number = min((x.call for x in failures or result.wrong_inside), default=len(record.inputs) - 1)
    calls = record.inputs[0 if source.variables else number : number + 1]
    in_file = partial(file_values, path, options.runtime, calls)
    try:
        traced = trace(source, reference.oracle, list(map(reference.to_source, calls)), in_file, options.fp16)
    except ConversionError as error:
        reason = f"the inner tensors could not be compared: {str(error).removeprefix(UNVERIFIED)}"
        if result.verdict != "mismatch":
            return replace(result, notes=[*result.notes, reason]), None
        return replace(result, diagnosis=Diagnosis("unknown", f"The cause is unknown, since {reason}")), None
    if result.verdict != "mismatch":
        return result, traced
    first = {tensors[output.name]: output for output in failures if output.call == number}
    diagnosis, notes = diagnose(source, traced, first, record.outputs.spreads), list(result.notes)
    if diagnosis.cause == "file":
        name, finding = blame(source, record, options, _limits(options), scratch)
        diagnosis = replace(
            diagnosis,
            cause="optimisation" if name else "file",
            explanation=f"{diagnosis.explanation} {finding}",
            optimisation=name,
        )
    notes += filter(None, [reference.oracle.caveat()])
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
