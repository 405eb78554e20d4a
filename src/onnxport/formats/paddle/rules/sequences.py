"""Paddle 1's sequence operators, for one sequence at a time, and the decoding of tag sequences.

A batch of sequences is their steps one after another, with offsets (the LoD) that no tensor carries.
"""

from collections.abc import Sequence

import numpy as np

from onnxport import ops
from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.graph.dtypes import INT32, INT64
from onnxport.tensor import (
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    concat,
    constant,
    full,
    maximum,
    op,
    pad,
    scan,
    vector,
    where,
)


def as_batch_of_one(x: Tensor) -> Tensor:
    """Where Paddle would start a sequence for each item of a batch, a larger batch must fail to run."""
    if isinstance(batch := x.shape[0], int) and batch != 1:
        raise UnsupportedError(
            f"it needs a LoD to tell a batch of {batch} apart; give a batch of 1 with --shape"
        )
    if isinstance(batch, int):
        return x
    notify("the model uses sequences, so the ONNX model takes a batch of 1")
    return x.reshape(1, *x.shape[1:])


@rule("sequence_pool(X)", ignore=["pad_value"])  # for an empty sequence, which Paddle takes only in a batch
def sequence_pool(x: Tensor, *, pooltype: str = "AVERAGE") -> Tensor:
    match pooltype:
        case "FIRST":
            return x[:1]
        case "LAST":
            return x[-1:]
        case "MAX":
            return x.max(0, keepdims=True)
        case "AVERAGE":
            return x.mean(0, keepdims=True)
        case "SUM":
            return x.sum(0, keepdims=True)
        case "SQRT":
            return x.sum(0, keepdims=True) / op.Sqrt(as_tensor(x.shape[0]).astype(x.dtype))
    raise InvalidModelError(f"{pooltype!r} is not a way to pool a sequence")


@rule(
    "sequence_conv(X, PaddingData, Filter, context_length=contextLength, context_start=contextStart,"
    "context_stride=contextStride, padding_trainable=paddingTrainable)"
)
def sequence_conv(
    x: Tensor,
    padding: Tensor | None,
    kernel: Tensor,
    *,
    context_length: int,
    context_start: int = 0,
    context_stride: int = 1,
    padding_trainable: bool = False,
) -> Tensor:
    if context_stride != 1:
        raise InvalidModelError("Paddle has no context stride but 1")
    before, after = max(-context_start, 0), max(context_start + context_length - 1, 0)
    if padding_trainable and padding is not None:
        padded = concat([padding[:before], x, padding[before:]])
    else:
        padded = pad(x, [(before, after), (0, 0)])
    windows = arange(x.shape[0]).unsqueeze(1) + (arange(context_length) + context_start + before)
    return padded[windows].flatten(1) @ kernel


@rule("sequence_softmax(X)", ignore=["data_format"])
def sequence_softmax(x: Tensor) -> Tensor:
    return op.Softmax(x, axis=0)


@legacy_rule("sequence_reverse(X) -> Y")
def sequence_reverse(x: Tensor) -> Tensor:
    return x[::-1]


@legacy_rule("sequence_concat(X*)")
def sequence_concat(parts: list[Tensor]) -> Tensor:
    return concat(parts)


@legacy_rule("sequence_reshape(X)")
def sequence_reshape(x: Tensor, *, new_dim: int) -> Tensor:
    return x.reshape(-1, new_dim)


@legacy_rule("sequence_expand(X, Y)", "sequence_expand_as(X, Y)", ignore=["ref_level"])
def sequence_expand_as(x: Tensor, steps: Tensor) -> Tensor:
    return op.Tile(x, vector([steps.shape[0], *[1] * (x.rank - 1)]))


@legacy_rule("sequence_pad(X, PadValue) -> Out, Length")
def sequence_pad(x: Tensor, value: Tensor, *, padded_length: int = -1) -> tuple[Tensor, Tensor]:
    length = x.shape[0]
    if padded_length >= 0:
        x = concat([x, broadcast_to(value, [padded_length - length, *x.shape[1:]])]).assume(
            [padded_length, *x.ranked_dims[1:]]
        )
    return x.unsqueeze(0), vector(length)


@legacy_rule("sequence_unpad(X, Length)")
def sequence_unpad(x: Tensor, length: Tensor) -> Tensor:
    steps = as_batch_of_one(x)[0][: length.flatten()[0]]
    return steps.unsqueeze(1) if x.rank == 2 else steps


def _viterbi(
    emissions: Tensor, transitions: Tensor, start: Tensor, end: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """The best score and tags for [batch, steps, tags] emissions. Past its length a path is 0."""
    steps, lengths = arange(emissions.shape[1]), lengths.reshape(-1, 1)

    def advance(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (scores,), (step, emitted) = state, rows
        moves, is_inside = scores.unsqueeze(2) + transitions, step < lengths
        reached = where(step == 0, start, moves.max(1)) + emitted
        origins = where(is_inside, op.ArgMax(moves, axis=1, keepdims=False), arange(emissions.shape[2]))
        return [where(is_inside, reached, scores).assume(scores.ranked_dims)], [origins]

    def retrace(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return [op.GatherElements(rows[0], state[0], axis=1)], state

    initial = full([emissions.shape[0], emissions.shape[2]], 0, emissions.dtype)
    (scores,), origins = scan(advance, [initial], [steps, emissions.swapaxes(0, 1)])
    _, (tags,) = scan(retrace, [op.ArgMax(scores + end, axis=1)], origins, reverse=True)
    return (scores + end).max(1), where(steps < lengths, tags.squeeze(2).T, 0)


@rule("crf_decoding(Emission, Transition, Label, Length) -> ViterbiPath")
def crf_decoding(
    emissions: Tensor, transitions: Tensor, label: Tensor | None = None, lengths: Tensor | None = None
) -> Tensor:
    """With labels, it tells which of them the best path has."""
    batch = emissions.unsqueeze(0) if lengths is None else emissions
    counts = vector(batch.shape[1] if lengths is None else lengths)
    _, path = _viterbi(batch, transitions[2:], transitions[0], transitions[1], counts)
    if label is not None:
        is_inside = arange(batch.shape[1]) < counts.unsqueeze(1)
        path = ((path == label.reshape(batch.shape[:2])) & is_inside).astype(INT64)
    return path.reshape(emissions.shape[0], 1) if lengths is None else path


@rule("viterbi_decode(Input, Transition, Length) -> Scores, Path")
def viterbi_decode(
    emissions: Tensor, transitions: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool = True
) -> tuple[Tensor, Tensor]:
    nothing = as_tensor(0, transitions)
    start, end = (transitions[-1], transitions[-2]) if include_bos_eos_tag else (nothing, nothing)
    return _viterbi(emissions[:, : lengths.max()], transitions, start, end, lengths)


@rule("gather_tree(Ids, Parents)")
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    def retrace(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        tokens, origins = (op.GatherElements(row, state[0], axis=1) for row in rows)
        return [origins], [tokens]

    beams = broadcast_to(arange(ids.shape[2], dtype=ids.dtype), ids.shape[1:])
    return scan(retrace, [beams], [ids, parents], reverse=True)[1][0]


@legacy_rule("lod_reset(X, Y)", ignore=["append"])
def lod_reset(x: Tensor, like: Tensor | None = None, *, target_lod: Sequence[int] = ()) -> Tensor:
    """`like` is another sequence, or else the offsets."""
    has_offsets = like is not None and like.dtype == INT32 and like.rank == 1
    if len(target_lod) > 2 or (like is not None and has_offsets and like.ranked_dims != (2,)):
        raise UnsupportedError("it divides its operand into several sequences")
    return x


@legacy_rule("sequence_slice(X, Offset, Length)")
def sequence_slice(x: Tensor, offset: Tensor, length: Tensor) -> Tensor:
    start = offset.reshape(())
    return x[start : start + length.reshape(())]


@legacy_rule("sequence_erase(X)")
def sequence_erase(x: Tensor, *, tokens: Sequence[int]) -> Tensor:
    is_erased = ops.isin(x.flatten(), constant(tokens, x.dtype))
    return op.Compress(x, ~is_erased, axis=0)


@legacy_rule("sequence_enumerate(X)", ignore=["@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@"])
def sequence_enumerate(x: Tensor, *, win_size: int, pad_value: int = 0) -> Tensor:
    padded = concat([x.flatten(), full(win_size - 1, pad_value, x.dtype)])
    return padded[arange(x.shape[0]).unsqueeze(1) + arange(win_size)]


@rule("row_conv(X, Filter)")
def row_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """Each step with those that follow it."""
    width = kernel.shape[0]
    padded = pad(x, [*[(0, 0)] * (x.rank - 2), (0, width - 1), (0, 0)])
    return (op.Gather(padded, arange(x.shape[-2]).unsqueeze(1) + arange(width), axis=-2) * kernel).sum(-2)


@rule("add_position_encoding(X)")
def add_position_encoding(x: Tensor, *, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    half = int(x.shape[-1]) // 2
    periods = 10000.0 ** (np.arange(half) / (half - 1)) if half > 1 else np.array([10000.0])
    angles = arange(x.shape[-2]).astype(x.dtype).unsqueeze(1) / constant(periods, x.dtype)
    return x * alpha + concat([op.Sin(angles), op.Cos(angles)], 1) * beta


@rule("ctc_align(Input, InputLength) -> Output, OutputLength")
def ctc_align(
    x: Tensor,
    lengths: Tensor | None = None,
    *,
    blank: int = 0,
    merge_repeated: bool = True,
    padding_value: int = 0,
) -> tuple[Tensor, Tensor | None]:
    rows = x.T if lengths is None else x
    is_kept = rows != blank
    if merge_repeated:
        is_kept &= rows != pad(rows, [(0, 0), (1, 0)], value=-1)[:, :-1]
    if lengths is None:  # a sequence that decodes to nothing gives -1
        tokens = concat([op.Compress(x, is_kept[0], axis=0), full([1, 1], -1, x.dtype)])
        return tokens[: maximum(tokens.shape[0] - 1, 1)], None
    steps = arange(x.shape[1])
    is_kept &= steps < lengths.reshape(-1, 1).astype(INT64)
    counts, order = is_kept.sum(1, keepdims=True), ops.argsort((~is_kept).astype(INT64), 1)
    return where(steps < counts, op.GatherElements(x, order, axis=1), padding_value), counts.astype(x.dtype)
