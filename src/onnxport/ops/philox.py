"""The Philox generator of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""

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
