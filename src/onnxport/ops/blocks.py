"""Moving blocks of an image between its spatial axes and its batch or depth."""

import math

from onnxport.ops.slicing import pairs_of
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Sizes, Tensor, op, pad


def space_to_depth(x: Tensor, block: int, channels_last: bool = True) -> Tensor:
    y = op.SpaceToDepth(to_channels_first(x, channels_last, 4), blocksize=block)
    return from_channels_first(y, channels_last)


def depth_to_space(x: Tensor, block: int, channels_last: bool = True) -> Tensor:
    y = op.DepthToSpace(to_channels_first(x, channels_last, 4), blocksize=block)
    return from_channels_first(y, channels_last)


def space_to_batch(x: Tensor, block: Sizes, paddings: Tensor) -> Tensor:
    """`block` and `paddings` are for the axes that follow the batch."""
    count = len(block)
    x = pad(x, [(0, 0), *pairs_of(paddings), *[(0, 0)] * (x.rank - 1 - count)])
    batch, rest = x.shape[0], x.shape[1 + count :]
    grid = [size // width for size, width in zip(x.shape[1 : 1 + count], block, strict=True)]
    x = x.reshape(batch, *(size for pair in zip(grid, block, strict=True) for size in pair), *rest)
    within, across = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    x = x.transpose(*within, 0, *across, *range(2 * count + 1, x.rank))
    return x.reshape([math.prod(block) * batch, *grid, *rest])


def batch_to_space(x: Tensor, block: Sizes, crops: Tensor) -> Tensor:
    count = len(block)
    batch, grid, rest = x.shape[0] // math.prod(block), x.shape[1 : 1 + count], x.shape[1 + count :]
    x = x.reshape([*block, batch, *grid, *rest])
    interleaved = (axis for index in range(count) for axis in (count + 1 + index, index))
    x = x.transpose(count, *interleaved, *range(2 * count + 1, x.rank))
    sizes = [size * width for size, width in zip(grid, block, strict=True)]
    kept = (slice(before, size - after) for size, (before, after) in zip(sizes, pairs_of(crops), strict=True))
    return x.reshape([batch, *sizes, *rest])[(slice(None), *kept)]
