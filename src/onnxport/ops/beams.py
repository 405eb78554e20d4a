"""CTC's beam search over prefixes, as TensorFlow does it. The last class is the blank."""

import math
from typing import NamedTuple

from onnxport.graph.dtypes import INT32, INT64
from onnxport.ops.arithmetic import logaddexp
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    concat,
    full,
    full_like,
    loop,
    minimum,
    op,
    vector,
    where,
)

NO_LABEL = -1
_NEVER = -math.inf


class Beams(NamedTuple):
    """The prefixes, likeliest first. A place that has none has no chance."""

    labels: Tensor  # [width, steps], filled up with NO_LABEL
    lengths: Tensor
    # The logarithms of the chances of the paths to a prefix that end in a blank, and in its last label.
    blank: Tensor
    label: Tensor

    @property
    def total(self) -> Tensor:
        return logaddexp(self.blank, self.label)


def ctc_beam_search(logits: Tensor, length: Size, width: int) -> Beams:
    """Over the first `length` rows of one sequence's [steps, classes]."""
    chances, never = op.LogSoftmax(logits), full(width, _NEVER, logits.dtype)
    first = Beams(
        full([width, logits.shape[0] + 1], NO_LABEL, INT32),
        full(width, 0, INT64),
        where(arange(width) == 0, 0, never),
        never,
    )
    return Beams(*loop(lambda t, *old: Step(_advanced(Beams(*old), chances[t], width)), first, trips=length))


def _advanced(old: Beams, chances: Tensor, width: int) -> Beams:
    count, total = chances.shape[0] - 1, old.total
    is_last = arange(old.labels.shape[1]) == old.lengths[:, None] - 1
    last = where(is_last, old.labels, NO_LABEL).max(1).astype(INT64)
    repeats = arange(count) == last[:, None]
    # A label that repeats the last needs a blank between the two.
    longer = where(repeats, old.blank[:, None], total[:, None]) + chances[:-1]

    # A prefix whose parent is in the beam takes over the paths that come from there.
    are_alive = (total > _NEVER) & (total > _NEVER)[:, None] & (old.lengths > 0)[:, None]
    parents = are_alive & (where(is_last, NO_LABEL, old.labels)[:, None] == old.labels).all(2)
    has_parent, parent = parents.any(1), op.ArgMax(parents.astype(INT32), axis=1, keepdims=False)
    inherited = where(repeats & has_parent[:, None], longer[parent], _NEVER).max(1)
    label = logaddexp(where(old.lengths > 0, old.label + chances[last], _NEVER), inherited)
    kept = old._replace(blank=total + chances[-1], label=label)
    is_taken = parents.T.astype(chances.dtype) @ repeats.astype(chances.dtype) > 0
    longer = where(is_taken, _NEVER, longer)
    longer = where(_passed_over(kept.total, longer, has_parent, parent, last, width)[:, None], _NEVER, longer)

    scores, picks = op.TopK(concat([kept.total, longer.reshape(-1)]), [width])
    is_new = picks >= width
    source = where(is_new, (picks - width) // count, picks)
    lengths = old.lengths[source]
    is_added = is_new[:, None] & (arange(old.labels.shape[1]) == lengths[:, None])
    return Beams(
        where(is_added, ((picks - width) % count).astype(INT32)[:, None], old.labels[source]),
        lengths + is_new.astype(INT64),
        where(is_new, _NEVER, kept.blank[source]),
        where(is_new, scores, kept.label[source]),
    )


def _passed_over(
    totals: Tensor, longer: Tensor, has_parent: Tensor, parent: Tensor, last: Tensor, width: int
) -> Tensor:
    """The prefixes that are not extended.

    TensorFlow extends them in turn, label by label, and each new one may push the least likely out of the
    beam. One that is out when its parent comes to its label is forgotten, and loses its own turn.
    """
    best = op.TopK(longer, vector(minimum(longer.shape[1], width)))[0]
    from_earlier = where(arange(width) < parent[:, None], (best > totals[:, None, None]).sum(2), 0)
    from_parent = (longer[parent] > totals[:, None]) & (arange(longer.shape[1]) < last[:, None])
    ahead = (totals > totals[:, None]).sum(1) + from_parent.sum(1)
    is_at_risk = has_parent & (parent < arange(width))

    def settle(_: Tensor, before: Tensor) -> Step:
        is_out = ahead + where(before, 0, from_earlier).sum(1) >= width
        after = is_at_risk & is_out & ~before[parent]
        return Step([after], proceed=(after ^ before).any())

    return loop(settle, [full_like(has_parent, False)], trips=width)[0]
