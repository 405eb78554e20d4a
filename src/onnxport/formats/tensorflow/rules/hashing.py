"""Hashes of strings, computed from their bytes. The extensions of these names give other numbers."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from onnxport.formats.tensorflow.rules.ragged import rows_and_places, splits_of
from onnxport.formats.tensorflow.rules.strings import byte_values, join, length
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import INT64, STRING, UINT64
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    clip,
    concat,
    cond,
    constant,
    full,
    full_like,
    loop,
    op,
    pad,
    stack,
    vector,
    where,
)

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR = 0xC6A4A7935BD1E995


class _Bytes:
    """A vector of strings, read eight bytes at a time."""

    def __init__(self, texts: Tensor):
        words = pad(byte_values(texts), [(0, 8)]).astype(UINT64)
        for width in (1, 2, 4):
            words = words[:-width] | (words[width:] << 8 * width)
        self._words = words
        self.lengths = length(texts, unit="BYTE").astype(INT64)
        self._starts = splits_of(self.lengths)[:-1]

    def at(self, offset: Size) -> Tensor:
        """Beyond a string's ends lies whatever lies there."""
        return op.Gather(self._words, clip(self._starts + offset, 0, self._words.shape[0] - 1))

    def tail(self) -> Tensor:
        """The bytes after the last whole word."""
        count = self.lengths % 8
        return self.at(self.lengths - count) & ((constant(1, UINT64) << (8 * count).astype(UINT64)) - 1)

    def folded(
        self,
        step: Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor]],
        state: Sequence[Tensor],
        turns: Tensor,
    ) -> list[Tensor]:
        """`state = step(turn, state)`, for as many turns as each string has."""

        def turn(index: Tensor, *before: Tensor) -> Step:
            return Step(
                [where(index < turns, *pair) for pair in zip(step(index, before), before, strict=True)]
            )

        return loop(turn, state, trips=concat([turns, [0]]).max())

    def filled(self, value: int) -> Tensor:
        return full_like(self.lengths, constant(value % 2**64, UINT64), UINT64)


def _rotated(x: Tensor, distance: int) -> Tensor:
    """To the right."""
    return (x >> distance) | (x << (64 - distance))


def _stirred(x: Tensor) -> Tensor:
    return x ^ (x >> 47)


def _mixed(u: Tensor, v: Tensor, factor: Tensor) -> Tensor:
    return _stirred((v ^ _stirred((u ^ v) * factor)) * factor) * factor


def _fingerprint(text: _Bytes) -> Tensor:
    """FarmHash's Fingerprint64, which has a formula for each range of lengths."""
    n, size = text.lengths, text.lengths.astype(UINT64)
    factor, first, last = _K2 + 2 * size, text.at(0), text.at(n - 8)

    def of_four(a: Tensor, b: Tensor, c: Tensor, d: Tensor, salt: Tensor | int) -> tuple[Tensor, Tensor]:
        half = _rotated(a + b, 43) + _rotated(c, 30) + d
        return half, _mixed(half, a + _rotated(b + salt, 18) + c, factor)

    low, high = (first & 255) + ((text.at(n // 2) & 255) << 8), size + ((text.at(n - 1) & 255) << 2)
    up_to_3 = _stirred(low * _K2 ^ high * _K0) * _K2
    up_to_7 = _mixed(size + ((first & 0xFFFFFFFF) << 3), text.at(n - 4) & 0xFFFFFFFF, factor)
    up_to_16 = _mixed(
        _rotated(last, 37) * factor + (first + _K2), (_rotated(first + _K2, 25) + last) * factor, factor
    )
    outer = text.at(8), last * factor, text.at(n - 16) * _K2, _K2
    up_to_32 = of_four(first * _K1, *outer)[1]
    y, z = of_four(first * _K2, *outer)
    inner = text.at(16) * factor, text.at(24), (y + text.at(n - 32)) * factor, (z + text.at(n - 24)) * factor
    up_to_64 = of_four(*inner, first * _K2)[1]
    (result,) = cond((n > 64).sum() > 0, lambda: [_long_fingerprint(text)], lambda: [up_to_64])
    for most, value in (
        (64, up_to_64),
        (32, up_to_32),
        (16, up_to_16),
        (7, up_to_7),
        (3, up_to_3),
        (0, text.filled(_K2)),
    ):
        result = where(n <= most, value, result)
    return result


def _long_fingerprint(text: _Bytes) -> Tensor:
    """Blocks of 64 bytes, of which the last overlaps the one before it."""

    def half_block(start: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        first, last = a + text.at(start), text.at(start + 24)
        total = first + text.at(start + 8) + text.at(start + 16)
        return [total + last, _rotated(b + first + last, 21) + _rotated(total, 44) + first]

    def block(
        start: Tensor, state: Sequence[Tensor], factor: Tensor | int = _K1, weight: int = 1
    ) -> list[Tensor]:
        x, y, z, v0, v1, w0, w1 = state
        x = (_rotated(x + y + v0 + text.at(start + 8), 37) * factor) ^ (w1 * weight)
        y = _rotated(y + v1 + text.at(start + 48), 42) * factor + v0 * weight + text.at(start + 40)
        z = _rotated(z + w0, 33) * factor
        return [
            z,
            y,
            x,
            *half_block(start, v1 * factor, x + w0),
            *half_block(start + 32, z + w1, y + text.at(start + 16)),
        ]

    y, zero, n = text.filled(81 * _K1 + 113), text.filled(0), text.lengths
    state = [text.filled(81 * _K2) + text.at(0), y, _stirred(y * _K2 + 113) * _K2, zero, zero, zero, zero]
    x, y, z, v0, v1, w0, w1 = text.folded(lambda turn, state: block(64 * turn, state), state, (n - 1) // 64)
    factor, w0 = _K1 + ((z & 255) << 1), w0 + ((n - 1) % 64).astype(UINT64)
    x, y, z, v0, v1, w0, w1 = block(n - 64, [x, y, z, v0 + w0, v1, w0 + w0 + v0, w1], factor, 9)
    return _mixed(_mixed(v0, w0, factor) + _stirred(y) * _K0 + z, _mixed(v1, w1, factor) + x, factor)


def _murmur(text: _Bytes) -> Tensor:
    """MurmurHash64A with TensorFlow's seed."""

    def step(turn: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        return [(state[0] ^ (_stirred(text.at(8 * turn) * _MURMUR) * _MURMUR)) * _MURMUR]

    (state,) = text.folded(step, [(text.lengths.astype(UINT64) * _MURMUR) ^ 0xDECAFCAFFE], text.lengths // 8)
    return _stirred(_stirred(where(text.lengths % 8 > 0, (state ^ text.tail()) * _MURMUR, state)) * _MURMUR)


def _siphash(text: _Bytes, key: Sequence[int]) -> Tensor:
    """SipHash-2-4, by Aumasson and Bernstein."""

    def rounds(state: Sequence[Tensor], count: int) -> list[Tensor]:
        a, b, c, d = state
        for left, right in [(13, 16), (17, 21)] * count:
            a, c = a + b, c + d
            a, b, c, d = c, _rotated(b, 64 - left) ^ a, _rotated(a, 32), _rotated(d, 64 - right) ^ c
        return [a, b, c, d]

    def absorb(turn: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        word = where(
            turn < text.lengths // 8, text.at(8 * turn), text.tail() | (text.lengths.astype(UINT64) << 56)
        )
        a, *rest = rounds([*state[:3], state[3] ^ word], 2)
        return [a ^ word, *rest]

    salts = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").tolist()
    state = [text.filled(salt ^ key[index % 2]) for index, salt in enumerate(salts)]
    a, b, c, d = text.folded(absorb, state, text.lengths // 8 + 1)
    a, b, c, d = rounds([a, b, c ^ 255, d], 4)
    return a ^ b ^ c ^ d


def _buckets(hashes: Tensor, count: int, texts: Tensor) -> Tensor:
    return (hashes % count).astype(INT64).reshape(texts.shape)


@rule("StringToHashBucketFast")
def fingerprint_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    return _buckets(_fingerprint(_Bytes(x.reshape(-1))), num_buckets, x)


@rule("StringToHashBucket")
def murmur_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    return _buckets(_murmur(_Bytes(x.reshape(-1))), num_buckets, x)


@rule("StringToHashBucketStrong")
def keyed_bucket(x: Tensor, *, num_buckets: int, key: Sequence[int]) -> Tensor:
    return _buckets(_siphash(_Bytes(x.reshape(-1)), key), num_buckets, x)


def cross_hash(features: list[Tensor], hash_key: int, num_buckets: int) -> Tensor:
    crossed = constant(hash_key % 2**64, UINT64)
    for feature in features:
        own = _fingerprint(_Bytes(feature)) if feature.dtype == STRING else feature.astype(UINT64)
        crossed = _stirred(
            _stirred((crossed ^ _MURMUR ^ _stirred(own * _MURMUR) * _MURMUR) * _MURMUR) * _MURMUR
        )
    return (crossed % (num_buckets or 2**63 - 1)).astype(INT64)


@rule("SparseCross", ignore=["out_type", "internal_type"])
def cross(
    indices: list[Tensor],
    values: list[Tensor],
    shapes: list[Tensor],
    dense: list[Tensor],
    *,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
) -> list[Tensor]:
    """For each row, every way to take one feature from each column, the last column varying fastest."""
    batch = shapes[0][0] if shapes else dense[0].shape[0]
    counts = [unsorted_segment("sum", full_like(x[:, 0], 1), x[:, 0], batch) for x in indices]
    counts += [full(batch, x.shape[1], INT64) for x in dense]
    totals = functools.reduce(op.Mul, counts)
    rows, places = rows_and_places(splits_of(totals))
    features, remaining = list[Tensor](), places
    for column, count in reversed(list(zip([*values, *dense], counts, strict=True))):
        features.insert(0, column.reshape(-1)[splits_of(count)[rows] + remaining % count[rows]])
        remaining //= count[rows]
    if hashed_output:
        crossed = cross_hash(features, hash_key, num_buckets)
    else:
        crossed = join([feature.astype(STRING) for feature in features], separator="_X_")
    return [stack([rows, places], 1), crossed, vector([batch, concat([totals, [0]]).max()])]
