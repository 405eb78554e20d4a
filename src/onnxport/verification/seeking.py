"""Looks for made-up inputs that the source takes, and that move every value which is to be compared."""

import itertools
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array, is_float
from onnxport.oracles import UNVERIFIED, RunError, Values
from onnxport.verification.answers import Reference
from onnxport.verification.candidates import Candidate
from onnxport.verification.generation import FURTHER_STYLES, POSITIVE, SIGNED, Generator
from onnxport.verification.measures import NOISE_OF_ZERO, Limits, varies
from onnxport.verification.records import Record
from onnxport.verification.sizes import Shapes

_STATEFUL_CALLS = 4
_MOST_FURTHER_ROUNDS, _MOST_FURTHER_SIZES = 6, 9
_MOST_REFUSALS, _MOST_REPEATS = 40, 12


def first_record(reference: Reference, generator: Generator, notes: list[str]) -> tuple[Record, Shapes]:
    """Two calls, at the first two sizes that the source takes. State needs more, all of one size."""
    is_stateful = bool(reference.source.variables)
    count = _STATEFUL_CALLS if is_stateful else 1 if generator.is_dynamic else 2
    calls, refusals, taken = list[Values](), list[str](), list[Shapes]()
    record = None
    for shapes in generator.shapes(refusals, taken):
        # Every other call has zeros and negative numbers, unless the source takes none with them.
        bold = [SIGNED if (len(calls) + k) % 2 == 0 else POSITIVE for k in range(count)]
        for styles in [bold, [POSITIVE] * count] if SIGNED in bold else [bold]:
            try:
                record = reference.extended(record, [generator.call(shapes, style) for style in styles])
            except RunError as error:
                refusals.append(str(error))
                continue
            if SIGNED in styles and not is_stateful and not _is_finite(record.outputs.calls[0]):
                # Negative numbers are outside what this model is for, as with a logarithm.
                with suppress(RunError):
                    record = reference.record([generator.call(shapes, POSITIVE) for _ in record.inputs])
            calls = list(record.inputs)
            taken.append(shapes)
            break
        if len(calls) > 1 or _is_hopeless(refusals):
            break
    if record is None:
        raise UsageError(
            f"{UNVERIFIED}{reference.oracle.framework} takes none of the made-up inputs; "
            f"give real ones with --data. It says: {refusals[0]}"
        )
    if len(calls) == 1:
        notes.append("the source took only one of the sizes that were tried; give others with --data")
        with suppress(RunError):
            record = reference.extended(record, [generator.call(taken[0], POSITIVE)])
    return record, taken[0]


def _is_hopeless(refusals: Sequence[str]) -> bool:
    """A refusal that never changes is not about sizes, and the later ones are large and slow."""
    return len(refusals) >= _MOST_REFUSALS or (len(refusals) >= _MOST_REPEATS and len(set(refusals)) == 1)


def livelier(
    record: Record, reference: Reference, generator: Generator, shapes: Shapes, candidate: Candidate
) -> Record:
    """With further calls that move what the first ones left still. The file is quick, so it tries them."""
    is_stateful = bool(reference.source.variables)
    steps = {**record.inner.steps, **record.outputs.steps}

    def still(seen: Sequence[Values], names: set[str]) -> set[str]:
        return {name for name in names if not _moves([x[name] for x in seen], steps.get(name))}

    calls = list(record.inputs)
    with suppress(RunError):
        seen = candidate.glance(calls)
        dull = still(seen, {*record.inner.names, *record.outputs.names}.intersection(seen[0]) - record.fixed)
        empty = {name for name in dull if not any(call[name].size for call in seen)}
        if empty and not is_stateful:
            shapes = _fruitful(generator, candidate, empty) or shapes
        rounds = 0
        for style in FURTHER_STYLES:
            if not dull or rounds == _MOST_FURTHER_ROUNDS:
                break
            tried = [generator.call(shapes, style) for _ in range(_STATEFUL_CALLS if is_stateful else 1)]
            with suppress(RunError):
                grown = (
                    candidate.glance([*calls, *tried]) if is_stateful else [*seen, *candidate.glance(tried)]
                )
                if (remaining := still(grown, dull)) != dull and _is_finite(grown[-1]):
                    calls, seen, dull, rounds = [*calls, *tried], grown, remaining, rounds + 1
        if rounds:
            return reference.extended(record, calls[len(record.inputs) :])
    return record


def _moves(values: Sequence[Array], step: float | None) -> bool:
    """A probability that stays all but zero does not, however much its digits change."""
    tolerance = Limits().tolerance(values[0].dtype, step)
    return varies(values, replace(tolerance, atol=max(tolerance.atol, NOISE_OF_ZERO)))


def _fruitful(generator: Generator, candidate: Candidate, empty: Collection[str]) -> Shapes | None:
    """Sizes at which one of these values has elements, as a detector's have only in a large enough image."""
    for shapes in itertools.islice(generator.shapes([], []), _MOST_FURTHER_SIZES):
        with suppress(RunError):
            (values,) = candidate.glance([generator.call(shapes, FURTHER_STYLES[0])])
            if any(values[name].size for name in empty if name in values):
                return shapes
    return None


def _is_finite(values: Values) -> bool:
    return not any(np.isnan(x).any() for x in values.values() if is_float(x.dtype))
