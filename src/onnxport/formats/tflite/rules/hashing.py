"""Locality-sensitive hashing, on FarmHash's Fingerprint64."""

import math
from collections.abc import Sequence

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import FLOAT64, INT32, INT64, UINT32, Array
from onnxport.ops.bits import bitcast
from onnxport.ops.philox import joined
from onnxport.tensor import Tensor, constant, op, unstack

_K1, _K2 = 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_LONGEST_KEY = 8  # in 32-bit words; FarmHash has other formulas for longer ones


@rule("LSH_PROJECTION")
def lsh_projection(seeds: Array, items: Tensor, weights: Tensor | None = None, *, type: str) -> Tensor:
    """One bit for each seed: the sign of the weighted sum of the items' hashes with that seed."""
    width = math.prod(map(int, items.shape[1:]))
    if items.dtype.itemsize != 4 or not 0 < width < _LONGEST_KEY:
        raise UnsupportedError(
            f"it can hash rows of up to {_LONGEST_KEY - 1} 32-bit numbers, not a {items.type}"
        )
    columns = unstack(bitcast(items, UINT32).reshape(-1, width), 1)
    hashes = _fingerprint([constant(seeds.view(UINT32)[..., None]), *columns]).astype(INT64).astype(FLOAT64)
    bits = (hashes if weights is None else hashes * weights.astype(FLOAT64)).sum(-1) > 0
    if type == "DENSE":
        return bits.astype(INT32).flatten()
    count, length = seeds.shape
    signatures = (bits.astype(INT64) * 2 ** np.arange(length)[::-1]).sum(-1)
    return op.Add(signatures, np.arange(count) << length).astype(INT32)


def _fingerprint(words: Sequence[Tensor]) -> Tensor:
    """Of the 8 to 32 bytes that these 32-bit words make."""

    def fetch(index: int) -> Tensor:
        return joined(words[index], words[index + 1])

    factor = _K2 + 8 * len(words)
    if len(words) <= 4:
        first, last = fetch(0) + _K2, fetch(-2)
        return _mix(_rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor, factor)
    first, second, last, before_last = fetch(0) * _K1, fetch(2), fetch(-2) * factor, fetch(-4) * _K2
    return _mix(
        _rotate(first + second, 43) + _rotate(last, 30) + before_last,
        first + _rotate(second + _K2, 18) + last,
        factor,
    )


def _rotate(x: Tensor, distance: int) -> Tensor:
    return (x >> distance) | (x << (64 - distance))


def _mix(u: Tensor, v: Tensor, factor: int) -> Tensor:
    for _ in range(2):
        u = (u ^ v) * factor
        u ^= u >> 47
    return u * factor
