"""TensorFlow Text's tokenizers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from onnxport import ops
from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.rules.extensions import INTEGERS, STRINGS, extension
from onnxport.formats.tensorflow.rules.indexing import selected
from onnxport.formats.tensorflow.rules.ragged import lengths_of, rows_and_places, splits_of
from onnxport.formats.tensorflow.rules.strings import code_points, from_code_points, join, length, replace
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.rules.tables import Table
from onnxport.graph.dtypes import INT32, INT64, STRING, Array, DType
from onnxport.ops.lookup import positions_among
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import (
    Step,
    Tensor,
    arange,
    as_tensor,
    concat,
    constant,
    full_like,
    loop,
    maximum,
    minimum,
    op,
    stack,
    where,
    while_loop,
)

# Unicode's property of that name.
_WHITE_SPACE = [*map(ord, "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"), *range(0x2000, 0x200B)]
_FIRST_OF_EACH_WIDTH = np.array([0, 0x80, 0x800, 0x10000], INT32)  # in UTF-8


@dataclass(frozen=True)
class Sentencepiece:
    model: bytes

    @property
    def pieces(self) -> Tensor:
        return constant([piece.piece for piece in schema.parse("Sentencepiece", self.model).pieces], STRING)


@rule("SentencepieceOp")
def sentencepiece(*, model: str | bytes) -> Sentencepiece:
    return Sentencepiece(model.encode() if isinstance(model, str) else model)


@rule("SentencepieceTokenizeOp")
def tokenize(
    tokenizer: Sentencepiece,
    texts: Tensor,
    best_count: Tensor,
    alpha: Tensor,
    add_start: Tensor,
    add_end: Tensor,
    reverse: Tensor,
    *,
    out_type: DType,
    Tsplits: DType,
    return_nbest: bool,
) -> tuple[Tensor, Tensor]:
    if return_nbest or not (best_count.is_constant and set(best_count.numpy().flat) <= {0, 1}):
        raise UnsupportedError("only the best split into pieces is supported")
    settings = [x.reshape(1) for x in (add_start, add_end, reverse)]
    ids, splits = extension(
        "SentencepieceTokenizer",
        [texts, [0], [0.0], *settings],
        [(INT32, 1), INTEGERS],
        model=tokenizer.model,
    )
    if out_type == STRING:
        warn("text that SentencePiece has no piece for comes out as the unknown piece, not as itself")
        return op.Gather(tokenizer.pieces, ids), splits.astype(Tsplits)
    return ids, splits.astype(Tsplits)


@rule("SentencepieceVocabSizeOp")
def vocabulary_size(tokenizer: Sentencepiece) -> Tensor:
    return constant(len(tokenizer.pieces), INT32)


@rule("SentencepieceIdToStringOp")
def id_to_string(tokenizer: Sentencepiece, ids: Tensor) -> Tensor:
    return op.Gather(tokenizer.pieces, ids)


@rule("RegexSplitWithOffsets")
def regex_split(texts: Tensor, delimiter: Tensor, kept_delimiter: Tensor) -> list[Tensor]:
    """The pieces, where each starts and ends in bytes, and the splits between the texts."""
    operands = [texts, delimiter.reshape(1), kept_delimiter.reshape(1)]
    return list(extension("StringRegexSplitWithOffsets", operands, [STRINGS, INTEGERS, INTEGERS, INTEGERS]))


def escaped(points: Iterable[int]) -> str:
    """Code points, for a regular expression."""
    return "".join(rf"\x{{{point:x}}}" for point in points)


@rule("TFText>NgramsStringJoin")
def joined_ngrams(
    tokens: Tensor, nested: list[Tensor], *, width: int, axis: int, string_separator: str
) -> list[Tensor]:
    """Along the last axis. That is the innermost of the ragged ones, if there are `nested` splits."""
    if axis != -1 or width < 1:
        raise InvalidModelError(f"there are no n-grams of width {width} along axis {axis}")
    if not nested:
        starts = arange(tokens.shape[-1] - width + 1)
        return [
            join([op.Gather(tokens, starts + k, axis=-1) for k in range(width)], separator=string_separator)
        ]
    *outer, splits = nested
    new_splits = splits_of(maximum(lengths_of(splits) - width + 1, 0))
    rows, places = rows_and_places(new_splits)
    starts = splits[rows] + places
    return [join([tokens[starts + k] for k in range(width)], separator=string_separator), *outer, new_splits]


@rule("TFText>WhitespaceTokenizeWithOffsetsV2")
def split_at_white_space(texts: Tensor, bitmap: Array) -> list[Tensor]:
    """The bitmap has a bit for each code point. A word keeps all but the last byte of the space after it."""
    stored = bitmap.item()
    bits = np.unpackbits(
        np.frombuffer(stored if isinstance(stored, bytes) else stored.encode(), np.uint8), bitorder="little"
    )
    spaces = escaped(np.flatnonzero(bits))
    word = f"[^{spaces}]+[{spaces}]"
    ended = replace(texts, constant("$"), constant(" "), replace_global=False)
    pieces, starts, ends, splits = regex_split(ended, constant(f"({word}|[{spaces}]+)"), constant(word))
    words = replace(pieces, constant(r"\C$"), constant(""), replace_global=False)
    return [words, splits, starts.astype(INT32), (ends - 1).astype(INT32)]


@rule("WhitespaceTokenizeWithOffsets")
def split_code_points(points: Tensor, splits: Tensor) -> list[Tensor]:
    """The words' code points and splits, where each word starts and ends, and the texts' splits."""
    rows, places = rows_and_places(splits)
    is_word = ~ops.isin(points, constant(_WHITE_SPACE, points.dtype))
    is_first = is_word & ((places == 0) | ~concat([[False], is_word])[:-1])
    is_last = is_word & ((places == lengths_of(splits)[rows] - 1) | ~concat([is_word, [False]])[1:])
    starts, ends = selected(places, is_first), selected(places, is_last) + 1
    partitions = splits_of(ends - starts), starts, ends, splits_of(is_first)[splits]
    return [selected(points, is_word), *(x.astype(splits.dtype) for x in partitions)]


@rule("TokenizerFromLogits")
def split_by_scores(texts: Tensor, logits: Tensor, splits_at_spaces: Tensor) -> list[Tensor]:
    """A character starts a word where its first score is the larger. White space is in no word."""
    splits, points, offsets = code_points(texts, input_encoding="UTF-8", Tsplits=INT64)
    rows, places = rows_and_places(splits)
    is_kept = ~ops.isin(points, constant(_WHITE_SPACE, points.dtype))
    scores = op.GatherND(logits, stack([rows, places], 1))
    is_wanted = (scores[:, 0] > scores[:, 1]) | (splits_at_spaces & ~concat([[True], is_kept])[:-1])
    points, rows, offsets, is_wanted = (selected(x, is_kept) for x in (points, rows, offsets, is_wanted))
    is_first = is_wanted | (rows != concat([[-1], rows])[:-1])
    bounds = concat([selected(arange(rows.shape[0]), is_first), op.Shape(rows)])
    words = from_code_points(points, bounds, output_encoding="UTF-8", replacement_char=0xFFFD)
    ends = offsets + (points.unsqueeze(1) >= _FIRST_OF_EACH_WIDTH).astype(INT64).sum(1)
    word_splits = splits_of(is_first)[splits_of(is_kept)[splits]]
    return [words, word_splits, offsets[bounds[:-1]], ends[bounds[1:] - 1]]


@rule("WordpieceTokenizeWithOffsets")
def wordpiece(
    words: Tensor,
    table: Table,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: str,
    output_row_partition_type: str,
) -> list[Tensor]:
    """Takes the longest known piece again and again. A word that cannot be finished so is one unknown piece.

    The extension of this name keeps the start of such a word, and has no offsets.
    """
    vocabulary, any_character = table.entries()[0], constant("((?s:.))")
    characters, starts, ends, splits = regex_split(words, any_character, any_character)
    rows, places = rows_and_places(splits)
    longest = max_chars_per_token or max(map(len, vocabulary.numpy()), default=1)
    prefixes = where(places > 0, suffix_indicator, "")
    pieces, widths = _longest_pieces(vocabulary, prefixes, characters, splits[1:][rows], longest)
    taken = chained(widths, splits)

    sizes = length(words, unit="BYTE").astype(INT64)
    is_long = sizes > max_bytes_per_word
    is_stuck = unsorted_segment("sum", (taken & (widths == 0)).astype(INT64), rows, words.shape[0]) > 0
    unknown = (is_stuck | is_long)[rows]
    if use_unknown_token:
        sizes = where(is_long, len(unknown_token.encode()), sizes)
    pieces = where(unknown, unknown_token if use_unknown_token else words[rows], pieces)
    ends = where(unknown, sizes[rows], ends[arange(rows.shape[0]) + maximum(widths - 1, 0)])
    taken = (unknown & (places == 0)) | (~unknown & taken)
    counts = unsorted_segment("sum", taken.astype(INT64), rows, words.shape[0])
    partition = counts if output_row_partition_type == "row_lengths" else splits_of(counts)
    return [selected(pieces, taken), partition, selected(starts, taken), selected(ends, taken)]


def _longest_pieces(
    vocabulary: Tensor, prefixes: Tensor, characters: Tensor, word_ends: Tensor, longest: int
) -> list[Tensor]:
    """For each character, the longest piece that starts with it, and that piece's width, or 0."""
    positions = arange(characters.shape[0])

    def extend(added: Tensor, candidates: Tensor, pieces: Tensor, widths: Tensor) -> Step:
        candidates += characters[minimum(positions + added, word_ends - 1)]
        known = (positions + added < word_ends) & (positions_among(vocabulary, candidates) < len(vocabulary))
        carried = [candidates, where(known, candidates, pieces), where(known, added + 1, widths)]
        return Step(carried, proceed=(positions + added + 1 < word_ends).sum() > 0)

    return loop(extend, [prefixes, characters, full_like(positions, 0)], trips=longest)[1:]


def chained(widths: Tensor, splits: Tensor) -> Tensor:
    """The places that are reached from the start of their row, by steps of their widths."""

    def unfinished(positions: Tensor, ends: Tensor) -> list[Tensor]:
        return [selected(x, positions < ends) for x in (positions, ends)]

    def step(positions: Tensor, ends: Tensor, taken: Tensor) -> list[Tensor]:
        taken = op.ScatterElements(taken, positions, full_like(positions, 1))
        return [*unfinished(positions + maximum(widths[positions], 1), ends), taken]

    initial = [*unfinished(splits[:-1], splits[1:]), full_like(widths, 0)]
    return while_loop(lambda positions, *_: as_tensor(positions.size) > 0, step, initial)[2] > 0
