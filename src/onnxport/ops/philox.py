"""The Philox and Threefry generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""

from onnxport.graph.dtypes import UINT32, UINT64
from onnxport.tensor import Tensor


def halves(x: Tensor) -> list[Tensor]:
    """The low and the high 32 bits."""
    return [x.astype(UINT32), (x >> 32).astype(UINT32)]


def joined(low: Tensor, high: Tensor) -> Tensor:
    return low.astype(UINT64) | (high.astype(UINT64) << 32)


def philox(key: list[Tensor], counter: list[Tensor]) -> list[Tensor]:
    """Four random words from two of key and four of counter, in ten rounds."""
    for _ in range(10):
        low, high = halves(counter[0].astype(UINT64) * 0xD2511F53)
        other_low, other_high = halves(counter[2].astype(UINT64) * 0xCD9E8D57)
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low]
        key = [key[0] + 0x9E3779B9, key[1] + 0xBB67AE85]
    return counter


def threefry(key: list[Tensor], counter: list[Tensor]) -> list[Tensor]:
    """Two random words from two of key and two of counter, in twenty rounds."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for distance in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = ((b << distance) | (b >> (32 - distance))) ^ a
        a, b = a + keys[group % 3], b + (keys[(group + 1) % 3] + group)
    return [a, b]
