"""The verdict: whether the file's answers are the framework's, and whether that proves anything."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxport.graph.dtypes import FLOAT16, FLOAT64, Array, is_float
from onnxport.oracles import Values
from onnxport.verification.candidates import Attempt
from onnxport.verification.measures import (
    Comparison,
    Limits,
    Tolerance,
    compare,
    describe,
    share_beyond,
    varies,
)
from onnxport.verification.records import Answers, Record
from onnxport.verification.results import Verification

# An error inside the graph may shrink again on its way out, so only one far past the tolerance counts.
_INNER_ROOM = 10
# Where a norm divides by nearly nothing, rounding decides a row. The other rows still show a wrong weight.
_FEW = 0.05
_WIDE = 0.1  # of a tensor's largest element
# What counts as evidence in a float16 model: as it is, and when both sides compute in float32.
_NARROW, _WIDENED = Tolerance(rtol=1e-2, share=2e-3), Tolerance(rtol=2e-3, share=2e-4)


def judge(attempt: Attempt, record: Record, limits: Limits) -> Verification:
    count = len(record.inputs)
    if attempt.failure:
        return Verification(record.framework, count, (), attempt.failure)
    outputs = {
        name: _output(name, [call[name] for call in attempt.outputs], record, limits)
        for name in record.outputs.names
    }
    inner, doubtful = _inside(attempt, record.inner, limits)

    # From here on, values go by their names in the file.
    telling = _telling(outputs, record.outputs, limits) | record.fixed
    telling |= _in_file(attempt, _telling(inner, record.inner, limits))
    compared = _in_file(attempt, inner).union(outputs)
    blurred = set[str]() if limits.fp16 or limits.are_chosen else _blurred(attempt, record)
    hidden = _hidden_weights(attempt, compared, telling - blurred, _in_file(attempt, doubtful))
    results = [
        _weighed(x, record.outputs.of(name), not telling.isdisjoint(attempt.witnesses.of_outputs[name]))
        for name, x in outputs.items()
    ]
    notes = []
    if hidden and blurred:
        notes.append(
            f"{len(blurred)} values, such as {min(blurred)!r}, match only as loosely as float16 allows"
        )
    return Verification(
        record.framework, count, results, notes=notes, inner=list(inner.values()), hidden=hidden
    )


def _inside(attempt: Attempt, answers: Answers, limits: Limits) -> tuple[dict[str, Comparison], set[str]]:
    """The inner tensors that count, and those that differ where a near tie could explain it."""
    # In a model of mixed precision, the float32 tensors carry the errors of the float16 ones.
    comparisons = _inner(attempt.inner, answers, Limits(fp16=limits.fp16 or _has_float16(answers)))
    wrong = {tensor for tensor, x in comparisons.items() if x.verdict == "mismatch"}
    if limits.are_chosen:  # they say what the user accepts of the whole model
        excused, doubtful = wrong, set[str]()
    else:
        excused = doubtful = wrong.intersection(map(attempt.tensors.get, attempt.witnesses.after_a_choice))
    return {tensor: x for tensor, x in comparisons.items() if tensor not in excused}, doubtful


def _has_float16(answers: Answers) -> bool:
    return any(answers.calls[0][name].dtype == FLOAT16 for name in answers.names)


def _blurred(attempt: Attempt, record: Record) -> set[str]:
    """The values of a float16 model that match only within that type's tolerance, as a wrong weight might."""
    if not (_has_float16(record.inner) or _has_float16(record.outputs)):
        return set()
    if attempt.wide:
        sides = [(attempt.wide, record.wide, _WIDENED)]
    else:
        sides = [(attempt.inner, record.inner, _NARROW), (attempt.outputs, record.outputs, _NARROW)]
    found = {
        name
        for calls, answers, tolerance in sides
        for name in filter(calls[0].__contains__, answers.names)
        if not _is_mostly_within([call[name] for call in calls], answers.of(name), tolerance)
    }
    return _in_file(attempt, found) | found.intersection(record.outputs.names)


def _is_mostly_within(gots: Sequence[Array], wants: Sequence[Array], tolerance: Tolerance) -> bool:
    if [x.shape for x in gots] != [x.shape for x in wants]:
        return False
    return not any(x.size for x in wants) or share_beyond(gots, wants, tolerance) <= _FEW


def _in_file(attempt: Attempt, tensors: Collection[str]) -> set[str]:
    return {name for name, tensor in attempt.tensors.items() if tensor in tensors}


def _hidden_weights(attempt: Attempt, compared: set[str], telling: set[str], doubtful: set[str]) -> list[str]:
    """A weight with no compared witness goes to a variable's next value, and shows in the calls after."""
    return [
        weight
        for weight, witnesses in attempt.witnesses.of_weights.items()
        if witnesses & doubtful or (witnesses & compared and not witnesses & telling)
    ]


def _tolerance(answers: Answers, name: str, limits: Limits) -> Tolerance:
    first = answers.calls[0][name]
    return limits.tolerance(first.dtype, answers.steps.get(name), answers.spreads.get(name, 0.0))


def _telling(comparisons: Mapping[str, Comparison], answers: Answers, limits: Limits) -> set[str]:
    """Those that matched, on inputs which moved them."""
    matched = (name for name, x in comparisons.items() if x.verdict != "inconclusive")
    usual = Limits(fp16=limits.fp16)
    return {name for name in matched if varies(answers.of(name), _tolerance(answers, name, usual))}


def _weighed(comparison: Comparison, wants: Sequence[Array], has_witness: bool) -> Comparison:
    """An output's verdict, given whether it or the tensor that it squashes was moved and matched."""
    if has_witness and comparison.is_noise:
        return replace(
            comparison, verdict="match", remark="is saturated, so the tensor before it was compared"
        )
    if has_witness or comparison.verdict != "match":
        return comparison
    is_zero = wants[0].dtype.kind != "U" and not any(want.any() for want in wants)
    remark = "is always zero on these inputs" if is_zero else "hardly varies on these inputs"
    return replace(comparison, verdict="inconclusive", remark=remark)


def _output(name: str, gots: Sequence[Array], record: Record, limits: Limits) -> Comparison:
    wants, tolerance = record.outputs.of(name), _tolerance(record.outputs, name, limits)
    if name not in record.scores.names or list(map(describe, gots)) != list(map(describe, wants)):
        return compare(name, gots, wants, tolerance)
    margin = _tolerance(record.scores, name, limits)
    ties = [_is_tied(got, scores, margin) for got, scores in zip(gots, record.scores.of(name), strict=True)]
    excused = sum(int((tie & (got != want)).sum()) for tie, got, want in zip(ties, gots, wants, strict=True))
    result = compare(name, list(map(np.where, ties, wants, gots)), wants, replace(tolerance, spread=0.0))
    if not excused or result.verdict != "match":
        return result
    remark = f"picks another class in {excused} of {sum(x.size for x in wants)} places, where the scores tie"
    return replace(result, remark=remark)


def _is_tied(chosen: Array, scores: Array, tolerance: Tolerance) -> Array:
    """Whether each index has a score that two right computations could both find the best."""
    scores, indices = scores.astype(FLOAT64), chosen.reshape(-1, 1).astype(np.int64)
    best = scores.max(-1, keepdims=True)
    allowed = np.maximum(tolerance.allowed(np.abs(best), np.abs(best).max(initial=0)), tolerance.spread)
    own = np.take_along_axis(scores, np.clip(indices, 0, scores.shape[-1] - 1), -1)
    is_a_class = (indices >= 0) & (indices < scores.shape[-1])
    return np.asarray(is_a_class & (best - own <= 2 * allowed)).reshape(chosen.shape)


def _inner(found: Sequence[Values], answers: Answers, limits: Limits) -> dict[str, Comparison]:
    comparisons = {}
    for tensor in filter(found[0].__contains__, answers.names):
        wants = answers.of(tensor)
        dtype = wants[0].dtype
        gots = [
            x[tensor].astype(dtype) if is_float(x[tensor].dtype) and is_float(dtype) else x[tensor]
            for x in found
        ]
        if list(map(describe, gots)) == list(map(describe, wants)):
            comparisons[tensor] = _inner_tensor(tensor, gots, wants, _tolerance(answers, tensor, limits))
    return comparisons


def _inner_tensor(
    name: str, gots: Sequence[Array], wants: Sequence[Array], tolerance: Tolerance
) -> Comparison:
    """A wrong weight shows in most calls. An odd input may make the framework itself lose digits in one."""
    strict = tolerance.scaled(_INNER_ROOM)
    result = compare(name, gots, wants, strict)
    if result.is_noise and share_beyond(gots, wants, tolerance) <= _FEW:
        return replace(result, verdict="match", remark="has a few elements that the framework cannot settle")
    if result.verdict == "match" and _leans_on_a_wide_spread(gots, wants, strict):
        return replace(result, verdict="inconclusive")
    if result.verdict != "mismatch":
        return result
    wrong = [compare(name, [x], [y], strict).verdict == "mismatch" for x, y in zip(gots, wants, strict=True)]
    return result if 2 * sum(wrong) >= len(wrong) else compare(name, gots, wants, strict.scaled(_INNER_ROOM))


def _leans_on_a_wide_spread(gots: Sequence[Array], wants: Sequence[Array], tolerance: Tolerance) -> bool:
    """Such a spread, which a few elements can cause, would excuse a wrong weight in all the others."""
    if tolerance.step is not None or not tolerance.spread:
        return False
    largest = max(float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in wants)
    return share_beyond(gots, wants, replace(tolerance, atol=_WIDE * largest)) > _FEW
