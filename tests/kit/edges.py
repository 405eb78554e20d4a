"""A test's inputs again, with the values on which rules go wrong.

A kit wires them in so:

    variants = edges.variants(arrays, free)        # here
    answered = edges.answered(variants, run)       # in the framework's process, after the plain runs
    assert_converts(model, runs, edges=answered)   # compares, and tells the census

This file is sent to the frameworks' processes, so it imports only numpy.
"""

from typing import NamedTuple

import numpy as np

NON_FINITE = {"nan": np.nan, "inf": np.inf, "-inf": -np.inf}
KINDS = (*NON_FINITE, "-0", "extremes", "empty")
# No rule is asked for it: it has all the others at once, so that pairs such as inf - inf meet.
MIXED = "mixed"
# A short integer vector is mostly a shape or a count, and a huge one would exhaust the memory.
_LONGEST_SHAPE = 5


class Variant(NamedTuple):
    kind: str
    inputs: list
    changed: frozenset  # the positions of the inputs that have the edge
    outputs: list | None = None  # None if the framework refuses these inputs, or for each output that it does


def kinds_for(dtype):
    """The edges that an operand of this type has."""
    return (
        KINDS if np.dtype(dtype).kind in "fc" else KINDS[-2:] if np.dtype(dtype).kind in "iu" else KINDS[-1:]
    )


def variants(arrays, free, skip=(), given=None):
    """One for each kind that applies. `free` tells for each input whether its first axis is dynamic.

    `skip` names kinds that must not reach the framework, as when it would crash; they earn nothing.
    `given` has a test's own inputs for some kinds, as where an operand is a shape or a seed.
    """
    made = []
    for kind in (*KINDS, MIXED):
        rng = np.random.default_rng(0)
        edged = _emptied(arrays, free) if kind == "empty" else [_with(kind, x, rng) for x in arrays]
        if given and kind in given:
            pairs = zip(map(np.asarray, given[kind]), arrays)  # noqa: B905
            edged = [None if np.array_equal(new, x) else new.astype(x.dtype) for new, x in pairs]
        changed = frozenset(k for k, x in enumerate(edged) if x is not None)
        if changed and kind not in skip:
            made.append(Variant(kind, [x if e is None else e for x, e in zip(arrays, edged)], changed))  # noqa: B905
    return made


def answered(variants, run):
    """The variants with the outputs that `run(inputs)` gives."""

    def answer(variant):
        try:
            return variant._replace(outputs=run(variant.inputs))
        except Exception:
            return variant

    return list(map(answer, variants))


def _emptied(arrays, free):
    """Inputs that are as long as the first free one are taken to share its batch."""
    lengths = [len(x) if is_free and np.ndim(x) else None for x, is_free in zip(arrays, free)]  # noqa: B905
    batch = next(filter(None, lengths), -1)
    return [x[:0] if length == batch else None for x, length in zip(arrays, lengths)]  # noqa: B905


def _with(kind, array, rng):
    array = np.array(array)
    values = _values(kind, array)
    if not (values and array.size):
        return None
    # Few enough that a window or a row is left without one, and shows that it did not spread.
    count = array.size * 3 // 4 if kind == MIXED else max(len(values), min(array.size // 12, 3))
    places = rng.permutation(array.size)[: max(count, 1)]
    array.reshape(-1)[places] = np.resize(np.array(values, array.dtype), len(places))
    return array


def _values(kind, array):
    if array.dtype.kind in "iu" and array.size > _LONGEST_SHAPE and kind == "extremes":
        return [np.iinfo(array.dtype).max, np.iinfo(array.dtype).min]
    if array.dtype.kind not in "fc":
        return []
    limits = np.finfo(array.dtype)
    several = {
        "-0": [-0.0, 0.0],
        "extremes": [limits.max, limits.min, limits.tiny],
        MIXED: [*NON_FINITE.values(), -0.0, 0.0],
    }
    return several.get(kind) or [NON_FINITE[kind]]
