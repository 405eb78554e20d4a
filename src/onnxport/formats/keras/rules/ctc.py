"""Connectionist temporal classification, as keras.ops has it."""

import math

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.maths import tensor_of
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import FLOAT32, INT32, INT64
from onnxport.tensor import Operand, Tensor, arange, concat, full, op, scan, stack, where

_LOG_OF_ZERO = -724.0  # TensorFlow's, which keeps the loss of an impossible target finite


@rule("ops.CTCDecode")
def decode(
    scores: Tensor,
    lengths: Operand,
    *,
    strategy: str,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
    mask_index: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Paths of [paths, batch, steps], each filled up with -1, and their scores."""
    logits, counts = scores.astype(FLOAT32).swapaxes(0, 1), tensor_of(lengths).astype(INT32)
    blank = -1 if mask_index is None else mask_index
    if strategy == "greedy":
        *parts, totals = tensorflow_op(
            "CTCGreedyDecoder", logits, counts, merge_repeated=merge_repeated, blank_index=blank
        )
    elif strategy == "beam_search":
        # TensorFlow's search takes the last class for the blank.
        classes, blank = arange(scores.shape[2]), blank % int(scores.shape[2])
        order = concat([classes[:blank], classes[blank + 1 :], [blank]])
        settings = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": False}
        *parts, totals = tensorflow_op(
            "CTCBeamSearchDecoder", op.Gather(logits, order, axis=2), counts, **settings
        )
        parts[top_paths : 2 * top_paths] = [order[labels] for labels in parts[top_paths : 2 * top_paths]]
    else:
        raise UnsupportedError(f"the strategy {strategy!r} is not known")
    count, empty = len(parts) // 3, full(scores.shape[:2], -1, INT64)
    paths = [op.ScatterND(empty, parts[k], parts[count + k]) for k in range(count)]
    return stack(paths).astype(INT32), totals


@rule("ops.CTCLoss")
def loss(
    target: Operand, output: Tensor, target_length: Operand, output_length: Operand, *, mask_index: int = 0
) -> Tensor:
    """The forward algorithm, over the labels with a blank before, between and after them."""
    labels, sizes, lengths = (tensor_of(x).astype(INT64) for x in (target, target_length, output_length))
    blanks = ops.full_like(labels, mask_index)
    states = ops.pad(stack([blanks, labels], -1).flatten(1), [(0, 0), (0, 1)], value=mask_index)
    may_skip = states != _delayed(states, 2, mask_index)
    shares = op.LogSoftmax(output.astype(FLOAT32), axis=-1).swapaxes(0, 1)

    def advance(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (totals,), (step, emitted) = state, rows
        skipping = where(may_skip, _delayed(totals, 2, -math.inf), -math.inf)
        reached = ops.logaddexp(ops.logaddexp(totals, _delayed(totals, 1, -math.inf)), skipping)
        reached += op.GatherElements(emitted, states, axis=1)
        return [where((step < lengths).unsqueeze(1), reached, totals)], []

    places = arange(states.shape[1])
    first = op.Expand(where(places == 0, ops.zeros((), FLOAT32), _LOG_OF_ZERO), op.Shape(states))
    (totals,), _ = scan(advance, [first], [arange(shares.shape[0]), shares])
    is_last = (places <= 2 * sizes.unsqueeze(1)) & (places >= 2 * sizes.unsqueeze(1) - 1)
    return -ops.logsumexp(where(is_last, totals, -math.inf), 1).astype(output.dtype)


def _delayed(x: Tensor, steps: int, fill: float) -> Tensor:
    return ops.pad(x, [(0, 0), (steps, 0)], value=fill)[:, :-steps]
