"""Preprocessing that turns numbers and text into categories. Text goes through TensorFlow's rules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras.config import EXPORT, Release
from onnxport.formats.keras.rules.table import compute_dtype, rule
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, STRING, Array, DType, is_float
from onnxport.ops.lookup import positions_among
from onnxport.tensor import Tensor, arange, concat, constant, full, op, pad, where

_PUNCTUATION = r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"""
_CROSS_KEY = 0xDECAFCAFFE  # TensorFlow's default
_TABLE_SETTINGS = ["vocabulary_size", "vocabulary_dtype", "has_input_vocabulary", "encoding"]


def _encoded(ids: Tensor, mode: str, depth: int, dtype: DType, weights: Tensor | None = None) -> Tensor:
    """An id outside [0, depth) counts for nothing."""
    if mode == "int":
        return ids.astype(dtype)
    ids = ids.astype(INT64)
    if mode == "one_hot":
        ids = ids.squeeze(-1) if ids.rank > 1 and ids.dims and ids.dims[-1] == 1 else ids
        return (ids.unsqueeze(-1) == arange(depth)).astype(dtype)
    if ids.rank > 2:
        raise UnsupportedError(f"the output mode {mode!r} needs inputs of one or two axes")
    inside = (ids >= 0) & (ids < depth)
    amounts = inside.astype(FLOAT32) if weights is None else where(inside, weights, 0)
    zeros = full([*ids.shape[:-1], depth], 0, amounts.dtype)
    counts = op.ScatterElements(zeros, where(inside, ids, 0), amounts, axis=-1, reduction="add")
    return (counts if mode in ("count", "tf_idf") else counts > 0).astype(dtype)


@rule("CategoryEncoding")
def category_encoding(
    x: Tensor, *, policy: str | None, num_tokens: int, output_mode: str, count_weights: Tensor | None = None
) -> Tensor:
    return _encoded(x, output_mode, num_tokens, compute_dtype(policy), count_weights)


@rule("Discretization", ignore=["num_bins", "epsilon"])
def discretization(
    x: Tensor,
    *,
    policy: str | None,
    release: Release,
    bin_boundaries: Sequence[float],
    output_mode: str = "int",
) -> Tensor:
    x = x if is_float(x.dtype) else x.astype(FLOAT32)
    ids = (~(x.unsqueeze(-1) < np.array(bin_boundaries, x.dtype))).sum(-1)
    dtype = compute_dtype(policy)
    if output_mode == "int" and is_float(dtype):
        dtype = INT32 if release.tells("the type of Discretization's result").since(3, 12) else INT64
    return _encoded(ids, output_mode, len(bin_boundaries) + 1, dtype)


def _hashed(x: Tensor, buckets: int, salt: Sequence[int] | None) -> Tensor:
    from onnxport.formats.tensorflow.rules import hashing

    text = x if x.dtype == STRING else x.astype(INT64).astype(STRING)
    if salt is None:
        return hashing.fingerprint_bucket(text, num_buckets=buckets)
    return hashing.keyed_bucket(text, num_buckets=buckets, key=[salt[0], salt[-1]])


@rule("Hashing")
def hashing_layer(
    x: Tensor,
    *,
    policy: str | None,
    num_bins: int,
    mask_value: Any = None,
    salt: Sequence[int] | None = None,
    output_mode: str = "int",
) -> Tensor:
    if mask_value is None or num_bins == 1:
        ids = _hashed(x, num_bins, salt)
    else:
        ids = where(x == mask_value, 0, _hashed(x, num_bins - 1, salt) + 1)
    return _encoded(ids, output_mode, num_bins, compute_dtype(policy or "int64"))


@rule("HashedCrossing")
def hashed_crossing(inputs: list[Tensor], *, num_bins: int, output_mode: str) -> Tensor:
    from onnxport.formats.tensorflow.rules.hashing import cross_hash

    ids = cross_hash([x.flatten() for x in inputs], _CROSS_KEY, num_bins).reshape(inputs[0].shape)
    return _encoded(ids, output_mode, num_bins, INT64 if output_mode == "int" else FLOAT32)


def _lookup(key_dtype: DType) -> Callable[..., Tensor]:
    def look_up(
        x: Tensor,
        *,
        release: Release,
        vocabulary: Any = None,
        idf_weights: Array | None = None,
        invert: bool = False,
        num_oov_indices: int = 1,
        oov_token: Any = None,
        oov_method: str = "floormod",
        salt: Sequence[int] | None = None,
        mask_token: Any = None,
        output_mode: str = "int",
        max_tokens: int | None = None,
        pad_to_max_tokens: bool = False,
    ) -> Tensor:
        """The indices are the mask's, those for unknown tokens, then the tokens'."""
        masks = [mask_token] * (mask_token is not None and output_mode == "int")
        special = masks + [oov_token] * num_oov_indices
        tokens = _tokens(vocabulary, key_dtype)
        is_whole = tokens[: len(special)] == special
        tokens = tokens[len(special) :] if is_whole else tokens
        if invert:
            table, x = np.array([*special, *tokens, oov_token], key_dtype), x.astype(INT64)
            return op.Gather(constant(table), where((x >= 0) & (x < len(table)), x, -1))

        x = x.astype(key_dtype)
        places = positions_among(constant(np.array(tokens, key_dtype)), x)
        unknown: Tensor | int = len(masks) if num_oov_indices else -1
        if num_oov_indices > 1:
            by_remainder = key_dtype == INT64 and oov_method == "floormod"
            unknown += x % num_oov_indices if by_remainder else _hashed(x, num_oov_indices, salt)
        ids = where(places < len(tokens), places + len(special), unknown)
        if mask_token is not None:
            ids = where(x == mask_token, 0 if masks else -1, ids)

        depth = max_tokens if pad_to_max_tokens and max_tokens else len(special) + len(tokens)
        y = _encoded(ids, output_mode, depth, INT64 if output_mode == "int" or release.since(3) else FLOAT32)
        if output_mode != "tf_idf":
            return y
        if idf_weights is None:
            raise InvalidModelError("the file does not hold its idf weights")
        if len(idf_weights) == len(tokens):
            idf_weights = np.pad(idf_weights, (len(special), 0), constant_values=idf_weights.mean())
        return y.astype(FLOAT32) * np.pad(idf_weights, (0, depth - len(idf_weights))).astype(FLOAT32)

    return look_up


def _tokens(vocabulary: Any, dtype: DType) -> list[Any]:
    if vocabulary is None or isinstance(vocabulary, str):
        raise UnsupportedError(f"the file does not hold its vocabulary; {EXPORT}")
    return list(map(str if dtype == STRING else int, vocabulary))


string_lookup = rule("StringLookup", ignore=_TABLE_SETTINGS)(_lookup(STRING))
rule("IntegerLookup", ignore=_TABLE_SETTINGS)(_lookup(INT64))


@rule("TextVectorization", ignore=_TABLE_SETTINGS)
def text_vectorization(
    x: Tensor,
    *,
    release: Release,
    standardize: Any = None,
    split: Any = None,
    ngrams: Any = None,
    output_mode: str = "int",
    output_sequence_length: int | None = None,
    ragged: bool = False,
    vocabulary: Any = None,
    idf_weights: Array | None = None,
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
) -> Tensor:
    if ragged:
        raise UnsupportedError("its result is ragged, and ONNX has no such tensors")
    words = _words(_standardized(x, standardize), split, ngrams)
    y = string_lookup(
        words,
        release=release,
        vocabulary=vocabulary,
        idf_weights=idf_weights,
        oov_token="[UNK]",
        mask_token="",
        output_mode=output_mode,
        max_tokens=max_tokens,
        pad_to_max_tokens=pad_to_max_tokens,
    )
    if output_mode != "int" or output_sequence_length is None:
        return y
    y = pad(y, [*[(0, 0)] * (y.rank - 1), (0, output_sequence_length)])[..., :output_sequence_length]
    return y.assume([*[None] * (y.rank - 1), output_sequence_length])


def _standardized(x: Tensor, how: Any) -> Tensor:
    from onnxport.formats.tensorflow.embedded import run_node

    if how not in (None, "lower", "strip_punctuation", "lower_and_strip_punctuation"):
        raise UnsupportedError(f"its standardization is custom code; {EXPORT}")
    if how and "lower" in how:
        (x,) = run_node({"op": "StringLower"}, [x])
    if how and "punctuation" in how:
        (x,) = run_node({"op": "RegexReplace"}, [x, constant(_PUNCTUATION), constant("")])
    return x


def _words(x: Tensor, split: Any, ngrams: Any) -> Tensor:
    """Each row's words or n-grams, with empty strings after them."""
    from onnxport.formats.tensorflow.rules import ragged, strings

    if split is None and ngrams is None:
        return x
    if split not in ("whitespace", "character"):
        raise UnsupportedError(f"it splits neither at white space nor into characters; {EXPORT}")
    rows = x.reshape(-1)
    if split == "character":
        rows = strings.replace(rows, constant("(?s:(.))"), constant("\\1\x1f"))
    points, words, _ = strings.split(rows, "\x1f" if split == "character" else "", maxsplit=-1)
    owners = points[:, 0]
    if split == "character":
        words, owners = (op.Compress(column, words != "") for column in (words, owners))
    lengths = op.ScatterElements(
        full(rows.shape, 0, INT64), owners, full(owners.shape, 1, INT64), reduction="add"
    )
    splits = ragged.splits_of(lengths)
    if ngrams is not None:
        widths = range(1, ngrams + 1) if isinstance(ngrams, int) else ngrams
        no_padding: dict[str, Any] = {"left_pad": "", "right_pad": "", "pad_width": 0}
        words, splits = strings.ngrams(
            words, splits, separator=" ", ngram_widths=widths, preserve_short_sequences=False, **no_padding
        )
        lengths = ragged.lengths_of(splits)
    places = arange(concat([lengths, [0]]).max())
    return concat([words, [""]])[where(places < lengths[:, None], splits[:-1, None] + places, -1)]
