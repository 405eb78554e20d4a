"""Operators on text."""

import itertools

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import INT64
from onnxport.tensor import Tensor, arange, concat, op, where

_MOST_PATTERNS = 1 << 16


@rule("SKIP_GRAM")
def skip_gram(text: Tensor, *, ngram_size: int, max_skip_size: int, include_all_ngrams: bool) -> Tensor:
    """The n-grams of the first string's words, with up to `max_skip_size` words left out between two."""
    if ngram_size > 16 or (max_skip_size + 1) ** (ngram_size - 1) > _MOST_PATTERNS:
        raise UnsupportedError(f"it makes over {_MOST_PATTERNS} n-grams of each word")
    words = op.StringSplit(text.reshape(-1)[:1])[0].assume([1, None]).reshape(-1)
    count = words.shape[0]
    patterns = _patterns(ngram_size, max_skip_size, include_all_ngrams)
    # With a row for each first word and a column for each pattern, the n-grams are in LiteRT's order.
    positions = arange(count)[:, None, None] + np.maximum(patterns, 0)
    fits = ((positions.max(-1) < count) & (count >= ngram_size)).reshape(-1)
    positions = where(patterns < 0, count, positions).reshape(-1, ngram_size)
    positions = op.Compress(positions, fits, axis=0)
    following = concat([" " + words, [""]])
    return sum((following[positions[:, index]] for index in range(1, ngram_size)), words[positions[:, 0]])


def _patterns(size: int, skip: int, shorter_too: bool) -> np.typing.NDArray[np.int64]:
    """How far each word is from the first, or -1 past the end. An n-gram follows its continuations."""
    lengths = range(size) if shorter_too else [size - 1]
    gaps = [gap for length in lengths for gap in itertools.product(range(1, skip + 2), repeat=length)]
    gaps.sort(key=lambda gap: (*gap, skip + 2))
    return np.array([[0, *itertools.accumulate(gap), *[-1] * (size - 1 - len(gap))] for gap in gaps], INT64)
