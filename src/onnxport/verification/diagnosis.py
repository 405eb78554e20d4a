"""Reads the cause of a mismatch from the errors along the graph."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxport.graph.families import RANDOM
from onnxport.graph.nodes import Origin
from onnxport.translation.source import SourceGraph, names_in
from onnxport.verification.measures import Comparison, describe
from onnxport.verification.results import Cause, Diagnosis
from onnxport.verification.sources import Source
from onnxport.verification.tracing import Measurement, Trace

# Two orders of the same arithmetic give errors within about this factor of each other.
_SAME_ORDER = 10
# As shares of a tensor's scale: what one rounding does, and what integer kernels do along a graph.
_FLOAT32_NOISE, _QUANTIZED_NOISE = 1e-6, 0.1
_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = 12
_SHORT.maxstring = _SHORT.maxother = 60


def wrong_operator(trace: Trace) -> Measurement | None:
    """The first that is plainly wrong, or else the first that is further off than one operator rounds."""
    suspects = [x for x in trace.measurements if x.alone.verdict == "mismatch"]
    return next((x for x in suspects if x.is_far_off), next(iter(suspects), None))


def diagnose(
    source: Source, trace: Trace, failures: Mapping[str, Comparison], spreads: Mapping[str, float]
) -> Diagnosis:
    """`failures` has the outputs that mismatch, by tensor. `spreads` are the framework's own, by output."""
    certain = [x for x in trace.measurements if x.tensor not in source.draws]
    culprit = wrong_operator(replace(trace, measurements=certain)) or wrong_operator(trace)
    # By name alone, since a Flex operator's nodes come from the TensorFlow operator inside it.
    random = {node.origin.name for node in source.model.graph.walk() if node.op in RANDOM and node.origin}
    if culprit and culprit.node.name in random:
        advice = "which no two runtimes share; verify the parts around it, with --outputs and --inputs"
        return _at(source, trace, culprit, "operator", f"{_subject(culprit)} draws random numbers, {advice}.")
    if culprit:
        return _at(
            source,
            trace,
            culprit,
            "operator",
            f"The first wrong operator is {_subject(culprit)}: given the framework's own operands, "
            f"its result {_error(culprit.alone)}.",
        )
    measurements = trace.measurements
    sound = (
        f"Each of the {len({x.node for x in measurements})} operators that were compared is right by itself"
    )
    rebuilt = {x.tensor: x.accumulated for x in measurements}
    if failures and all(
        _is_rounding(x, rebuilt.get(tensor), spreads.get(x.name, 0)) for tensor, x in failures.items()
    ):
        first = next((x for x in measurements if x.accumulated.verdict == "mismatch"), None)
        where = f", and pass the tolerance at {_subject(first)}" if first else ""
        return Diagnosis(
            "rounding",
            f"{sound}, so this is accumulated rounding: small errors grow along the graph{where}. "
            "If that is acceptable, allow it with --rtol, --atol or --steps.",
        )
    if departure := _departure(
        measurements, _QUANTIZED_NOISE if source.contents.has_quantized_kernels else 0
    ):
        assert departure.in_file is not None
        where = (
            f"the ONNX file first diverges at {_subject(departure)}, whose result {_error(departure.in_file)}"
        )
        return _at(source, trace, departure, "file", f"{sound}, but {where}.")
    return Diagnosis("file", f"{sound}, so the fault is in the ONNX file and not in the rules.")


def _is_rounding(in_file: Comparison, rebuilt: Comparison | None, spread: float) -> bool:
    """Whether operators that are each right come to an error as large as the file's."""
    if rebuilt is None:
        return False
    explained = max(rebuilt.absolute * _SAME_ORDER, spread * 2)
    return in_file.absolute <= explained or in_file.relative <= _FLOAT32_NOISE


def _departure(measurements: Sequence[Measurement], noise: float = 0) -> Measurement | None:
    for x in (x for x in measurements if x.in_file and x.in_file.relative > noise):
        if x.in_file and x.in_file.verdict == "mismatch" and not _is_rounding(x.in_file, x.accumulated, 0):
            return x
    return None


def _subject(measurement: Measurement) -> str:
    return str(Origin(measurement.node.op, measurement.node.name))


def _error(comparison: Comparison) -> str:
    if comparison.remark:
        return comparison.remark
    if comparison.steps is not None:
        return f"is off by {comparison.steps:.3g} quantization steps"
    return f"is off by {comparison.absolute:.3g}, which is {comparison.relative:.2g} of its scale"


def _at(source: Source, trace: Trace, measurement: Measurement, cause: Cause, explanation: str) -> Diagnosis:
    node, graph = measurement.node, source.stored.graph
    attrs = {**node.attrs, **({"activation": node.facts["activation"]} if "activation" in node.facts else {})}

    def operand(name: str) -> str:
        value = trace.values.get(name)
        type = graph.types.get(name) if value is None else describe(value)
        return name if type is None else f"{name} ({type})"

    return Diagnosis(
        cause,
        explanation,
        node.op,
        node.name,
        {name: _spelt(value) for name, value in attrs.items() if name not in source.reading.rules.harmless},
        list(map(operand, names_in([*node.inputs, *node.keywords.values()]))),
    )


def _spelt(value: object) -> str:
    if isinstance(value, np.ndarray):
        return _SHORT.repr(value.tolist()) if value.size <= _SHORT.maxlist else describe(value)
    if isinstance(value, SourceGraph) or callable(value):
        return "..."
    if isinstance(value, float):
        return f"{value:.7g}"
    return str(value) if isinstance(value, np.dtype) else _SHORT.repr(value)
