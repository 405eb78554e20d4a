"""Strings. TensorFlow's regular expressions are RE2's, as are ONNX's and those of the extensions."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.extensions import INTEGERS, STRINGS, elementwise, extension
from onnxport.formats.tensorflow.rules.ragged import lengths_of, rows_and_places, splits_of
from onnxport.formats.tensorflow.rules.sparse import ascending, sparse_of
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, STRING, Array, DType, is_float
from onnxport.ops.lookup import positions_among
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    concat,
    constant,
    full,
    full_like,
    loop,
    maximum,
    op,
    pad,
    where,
)

_SPACE = r"[\t\n\v\f\r ]"
_UNITS = {"BYTE": r"\C", "UTF8_CHAR": "(?s:.)"}
_MOST_REPEATS = 1000  # in one of RE2's counted repetitions


def _joined(parts: Sequence[Tensor], separator: str) -> Tensor:
    return functools.reduce(lambda text, part: (text + separator if separator else text) + part, parts)


@rule("StringJoin")
def join(parts: list[Tensor], *, separator: str) -> Tensor:
    return _joined(parts, separator)


@rule("ReduceJoin")
def reduce_join(x: Tensor, axes: Sequence[int], *, keep_dims: bool, separator: str) -> Tensor:
    """The axis that is named first varies fastest."""
    reduced = [x.axis(axis) for axis in reversed(axes)]
    kept = [axis for axis in range(x.rank) if axis not in reduced]
    rows = x.transpose(reduced + kept).flatten(0, len(reduced) - 1) if reduced else x[None]

    def append(index: Tensor, text: Tensor) -> Step:
        return Step([text + where(index > 0, separator, "") + rows[index]])

    (text,) = loop(append, [full(rows.shape[1:], "")], trips=rows.shape[0])
    return text.unsqueeze(reduced) if keep_dims else text


@rule("UnsortedSegmentJoin")
def segment_join(x: Tensor, ids: Tensor, count: Size, *, separator: str) -> Tensor:
    rows, ids = x.reshape([ids.size, *x.shape[ids.rank :]]), ids.reshape(-1).astype(INT64)

    def append(index: Tensor, texts: Tensor) -> Step:
        own = ids[index]
        text = texts[own] + where((ids[:index] == own).sum() > 0, separator, "") + rows[index]
        return Step([op.ScatterND(texts, own.reshape(1, 1), text[None])])

    return loop(append, [full([count, *rows.shape[1:]], "")], trips=rows.shape[0])[0]


@rule("RegexFullMatch", "StaticRegexFullMatch")
def full_match(x: Tensor, pattern: str) -> Tensor:
    return op.RegexFullMatch(x, pattern=pattern)


@rule("RegexReplace", "StaticRegexReplace")
def replace(x: Tensor, pattern: Tensor, rewrite: Tensor, *, replace_global: bool = True) -> Tensor:
    # The extension refuses an empty pattern, but not an empty group.
    settings = (
        "(?:" + pattern + ")" if not pattern.is_constant else constant(pattern.item() or "(?:)"),
        rewrite,
    )
    return elementwise(
        "StringRegexReplace", x, *(text.reshape(1) for text in settings), global_replace=int(replace_global)
    )


def _replaced(x: Tensor, pattern: str, rewrite: str) -> Tensor:
    return replace(x, constant(pattern), constant(rewrite))


@rule("StringStrip")
def strip(x: Tensor) -> Tensor:
    return _replaced(x, f"^{_SPACE}+|{_SPACE}+$", "")


@rule("StringLength")
def length(x: Tensor, *, unit: str) -> Tensor:
    characters = _replaced(x, _UNITS[unit], "x") if unit == "BYTE" else x
    return elementwise("StringLength", characters, dtype=INT64).astype(INT32)


@rule("Substr")
def substring(x: Tensor, start: Array, count: Array, *, unit: str) -> Tensor:
    if start.ndim or max(abs(start), count) > _MOST_REPEATS:
        raise UnsupportedError(f"the position and the length must be scalars of at most {_MOST_REPEATS}")
    one = _UNITS[unit]
    if start < 0:
        x = _replaced(x, rf"^\C*?({one}{{{-start}}})$", r"\1")
    taken = "*" if count < 0 else f"{{0,{count}}}"
    return replace(
        x, constant(rf"^{one}{{{max(start, 0)}}}({one}{taken})\C*"), constant(r"\1"), replace_global=False
    )


def _changing_case(action: str) -> Callable[..., Tensor]:
    def change(x: Tensor, *, encoding: str) -> Tensor:
        if encoding:
            warn("a change of case maps each character to one other, so that ß does not become SS")
        # Without an encoding only ASCII letters change. The operator cannot take an empty vector.
        padded = concat([x.reshape(-1), ["a"]])
        changed = op.StringNormalizer(
            padded, case_change_action=action, locale="C.UTF-8" if encoding else "C"
        )
        return changed.assume([None])[:-1].reshape(x.shape)

    return change


rule("StringLower")(_changing_case("LOWER"))
rule("StringUpper")(_changing_case("UPPER"))


@rule("StringToNumber")
def to_number(x: Tensor, *, out_type: DType) -> Tensor:
    return x.astype(out_type)


@rule("AsString")
def as_string(
    x: Tensor, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Tensor:
    if scientific or shortest or fill not in ("", " ", "0"):
        raise UnsupportedError("only fixed notation, filled with spaces or zeros, is supported")
    if x.dtype == BOOL:
        return where(x, "true", "false")
    text = _fixed_notation(x, 6 if precision < 0 else precision) if is_float(x.dtype) else x.astype(STRING)
    if width <= 0:
        return text
    if width > _MOST_REPEATS:
        raise UnsupportedError(f"a width over {_MOST_REPEATS} is not supported")
    fills = constant([(fill or " ") * count for count in range(width + 1)])
    text = fills[maximum(width - length(text, unit="UTF8_CHAR").astype(INT64), 0)] + text
    return _replaced(text, "^(0+)-", r"-\1") if fill == "0" else text


def _fixed_notation(x: Tensor, digits: int) -> Tensor:
    if digits > 12:
        raise UnsupportedError("more than 12 decimals are not supported")
    size = where(abs(x) < np.inf, abs(x), 0).astype(FLOAT64)
    decimals = op.Round((size % 1) * 10.0**digits) if digits else op.Round(size) - op.Floor(size)
    whole = _whole_number(op.Floor(size) + (decimals == 10.0**digits).astype(FLOAT64), x.dtype)
    places = [(decimals.astype(INT64) // 10**place % 10).astype(STRING) for place in reversed(range(digits))]
    text = _joined([whole, _joined(places, "")], ".") if digits else whole
    text = where(op.IsInf(x), "inf", where(op.IsNaN(x), "nan", text))
    return where((x < 0) | (1 / x < 0), "-", "") + text


def _whole_number(x: Tensor, dtype: DType) -> Tensor:
    """All its digits, also past the range of an integer: those of its bytes' place values, added up."""
    places = [256**k for k in range(np.finfo(FLOAT64 if dtype == FLOAT64 else FLOAT32).maxexp // 8)]
    width = len(str(places[-1] * 256))
    table = np.array([list(map(int, f"{place:0{width}}"[::-1])) for place in places], FLOAT64)
    sums = (op.Floor(x.unsqueeze(-1) / np.array(places, FLOAT64)) % 256) @ table

    def prepend(place: Tensor, carry: Tensor, digits: Tensor, text: Tensor) -> Step:
        total = carry + sums[..., place].astype(INT64)
        digits = (total % 10).astype(STRING) + digits
        return Step([total // 10, digits, where(total % 10 > 0, digits, text)])

    return loop(prepend, [full_like(x, 0, INT64), full(x.shape, ""), full(x.shape, "0")], trips=width)[2]


@rule("StringSplit")
def split_at_any(x: Tensor, delimiters: Tensor, *, skip_empty: bool) -> list[Tensor]:
    """Each byte of `delimiters` splits. With none, every byte is a piece."""
    results = [(INT64, 2), STRINGS, INTEGERS]
    indices, values, shape = extension("StringSplit", [x, delimiters.reshape(1), [skip_empty]], results)
    return [indices.assume([None, 2]), values, shape.assume([2])]


def _single_bytes() -> Tensor:
    return constant(np.array([bytes([code]) for code in range(256)], STRING))


def byte_values(texts: Tensor) -> Tensor:
    """The bytes of a vector of strings, one after another, as int64."""
    return positions_among(_single_bytes(), split_at_any(texts, constant(""), skip_empty=False)[1])


@rule("UnicodeDecode", "UnicodeDecodeWithOffsets", ignore=["errors", "replacement_char"])
def code_points(x: Tensor, *, input_encoding: str, Tsplits: DType) -> list[Tensor]:
    """ONNX's strings are sound UTF-8, so no character needs replacing."""
    _require_utf8(input_encoding)
    codes = pad(byte_values(x.reshape(-1)), [(0, 3)], value=0x80)
    is_first = codes // 64 != 2
    starts = op.NonZero(is_first).reshape(-1)
    first = codes[starts]
    followers = (first[:, None] >= np.array([0xC0, 0xE0, 0xF0])).sum(1)
    points = first % constant([128, 32, 16, 8])[followers]
    for k in range(1, 4):
        points = where(k <= followers, points * 64 + codes[starts + k] % 64, points)
    byte_splits = splits_of(length(x.reshape(-1), unit="BYTE"))
    splits = splits_of(is_first)[byte_splits]
    return [splits.astype(Tsplits), points.astype(INT32), starts - byte_splits[rows_and_places(splits)[0]]]


@rule("UnicodeEncode")
def from_code_points(
    points: Tensor, splits: Tensor, *, output_encoding: str, replacement_char: int
) -> Tensor:
    _require_utf8(output_encoding)
    points = points.astype(INT64)
    is_sound = (points >= 0) & (points < 0x110000) & (points // 0x800 != 0xD800 // 0x800)
    points, singles = where(is_sound, points, replacement_char), _single_bytes()
    followers = (points[:, None] >= np.array([0x80, 0x800, 0x10000])).sum(1)
    weights = constant([1, 64, 64**2, 64**3])
    characters = singles[points // weights[followers] + constant([0, 0xC0, 0xE0, 0xF0])[followers]]
    for k in (2, 1, 0):
        characters += where(k < followers, singles[points // 64**k % 64 + 0x80], "")
    starts, counts, characters = splits[:-1].astype(INT64), lengths_of(splits), concat([characters, [""]])

    def append(place: Tensor, texts: Tensor) -> Step:
        return Step([texts + characters[where(place < counts, starts + place, -1)]])

    return loop(append, [full(counts.shape, "")], trips=concat([counts, [0]]).max())[0]


def _require_utf8(encoding: str) -> None:
    if encoding.upper().replace("-", "") != "UTF8":
        raise UnsupportedError(f"strings must be UTF-8, not {encoding}")


@rule("StringSplitV2")
def split(x: Tensor, separator: str, *, maxsplit: int) -> list[Tensor]:
    """Like Python's `str.split`. ONNX's knows no white space but the space, and finds nothing in ''."""
    if separator:
        pieces, counts = op.StringSplit(x, delimiter=separator, maxsplit=maxsplit if maxsplit > 0 else None)
        pieces = concat([pieces.assume([None, None]), full([x.shape[0], 1], "")], 1)
        return sparse_of(pieces, arange(pieces.shape[1]) < maximum(counts, 1)[:, None])
    if maxsplit > 0:
        raise UnsupportedError("a limited split at white space is not supported")
    pieces, counts = op.StringSplit(x, delimiter=" ")
    for space in "\t\n\v\f\r":
        pieces = (
            op.StringSplit(pieces.assume([None, None]), delimiter=space)[0].assume([None] * 3).flatten(1, 2)
        )
    return sparse_of(pieces, pieces != "")


@rule("StringNGrams")
def ngrams(
    tokens: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Tensor, Tensor]:
    """Each row's n-grams of the first width, then of the next. A row too short for any may give itself."""
    lengths, starts = lengths_of(splits), splits.astype(INT64)
    words = concat([tokens, [left_pad, right_pad]])
    pads = [width - 1 if pad_width < 0 else min(pad_width, width - 1) for width in ngram_widths]
    counts = [
        maximum(lengths + (2 * padding - width + 1), 0)
        for width, padding in zip(ngram_widths, pads, strict=True)
    ]

    def word(rows: Tensor, places: Tensor) -> Tensor:
        return words[where(places < 0, -2, where(places < lengths[rows], starts[rows] + places, -1))]

    groups = []
    for width, padding, count in zip(ngram_widths, pads, counts, strict=True):
        rows, places = rows_and_places(splits_of(count))
        groups.append((rows, _joined([word(rows, places + (k - padding)) for k in range(width)], separator)))
    total = functools.reduce(op.Add, counts)
    if preserve_short_sequences and pad_width >= 0:
        is_short = (total == 0) & (lengths > 0)
        rows, total = op.NonZero(is_short).reshape(-1), total + is_short.astype(INT64)
        text = word(rows, full_like(rows, -pad_width))
        for k in range(1, min(ngram_widths) - 1):
            longer = _joined([text, word(rows, full_like(rows, k - pad_width))], separator)
            text = where(k < lengths[rows] + 2 * pad_width, longer, text)
        groups.append((rows, text))
    owners, texts = (concat(column) for column in zip(*groups, strict=True))
    return texts[ascending(owners)] if len(groups) > 1 else texts, splits_of(total).astype(splits.dtype)
