"""Gives a convolution with few output channels enough of them to fill a processor's vectors.

    Conv to 1 channel, 5x5      becomes      Conv to 16 channels, 8x8, stride 4 -> Transposes

Kernels work on many output channels at once, so one costs as much as twenty. Here each new channel is
one pixel of a block, and has the old kernel at that pixel's place among zeros.

Those zeros would turn a NaN or an infinity into NaN in pixels whose own window doesn't hold it. So a run
whose result has any NaN computes it again, with the convolution as it was.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.ops import repeat
from onnxport.passes.rewriting import Rewrites, Site, are_constant
from onnxport.tensor import Tensor, cond, op, pad, stack

WIDEN_THIN_CONVS = Rewrites()

# Costs count multiplications, and were fitted to onnxruntime on AVX2. Wider vectors gain more.
_FREE_CHANNELS = 24
_PASSES_COST = 100  # for each element of the result: the check for NaN, and the copies
_SHUFFLE_COST = 25  # the same, for each axis along which a block has several pixels
_SIDES = (1, 2, 4, 8, 16)
_LARGEST_BLOCK = 32
_LEAST_WORK = 1 << 18  # for each output channel; below it the extra nodes cost more than they save
_LEAST_SAVING = 0.25
_LARGEST_KERNEL = 1 << 18


class _Geometry(NamedTuple):
    window: Sequence[int]
    strides: Sequence[int]
    result: Sequence[int]

    def blocks(self) -> Iterator[tuple[int, ...]]:
        sides = ([side for side in _SIDES if side <= size] for size in self.result)
        return (block for block in itertools.product(*sides) if 1 < math.prod(block) <= _LARGEST_BLOCK)

    def widened(self, block: Sequence[int]) -> list[int]:
        return [w + (b - 1) * s for w, b, s in zip(self.window, block, self.strides, strict=True)]

    def cost(self, block: Sequence[int], inputs: int, outputs: int) -> float:
        """Of one pixel, with its share of those that the last blocks compute past the edge."""
        phases, shuffles = math.prod(block), sum(side > 1 for side in block)
        products = math.prod(self.widened(block)) * inputs * max(outputs * phases, _FREE_CHANNELS) / phases
        waste = math.prod(1 + -size % side / size for size, side in zip(self.result, block, strict=True))
        return waste * (products + (_PASSES_COST + shuffles * _SHUFFLE_COST) * outputs * bool(shuffles))


@WIDEN_THIN_CONVS.rewrite("Conv", exact=True)
def widen(conv: Site) -> Tensor | None:
    window, kernel, result = conv.window, conv[1].dims, conv.result_dims[2:]
    is_plain = conv.attrs["group"] == 1 and window.has_fixed_pads and not window.is_dilated
    has_float32_weights = are_constant(conv.inputs[1:]) and conv[0].dtype == FLOAT32
    if not (is_plain and has_float32_weights and is_static(result) and is_static(kernel)):
        return None
    outputs, inputs, *widths = kernel
    # With ragged input channels a runtime takes another kernel, which only unit strides keep fast.
    has_ragged_channels = inputs > 8 and inputs % 8
    if has_ragged_channels or math.prod([*result, inputs, *widths]) < _LEAST_WORK:
        return None
    block = _best_block(geometry := _Geometry(widths, window.strides, result), inputs, outputs)
    if block is None:
        return None
    y = _in_blocks(conv, geometry, block)
    return cond(op.IsNaN(y.sum()), lambda: [conv.again()], lambda: [y])[0]


def _best_block(geometry: _Geometry, inputs: int, outputs: int) -> tuple[int, ...] | None:
    """None if no block saves enough."""
    costs = {
        block: geometry.cost(block, inputs, outputs)
        for block in geometry.blocks()
        if math.prod([*block, outputs, inputs, *geometry.widened(block)]) <= _LARGEST_KERNEL
    }
    block = min(costs, key=costs.__getitem__, default=None)
    as_it_is = geometry.cost([1] * len(geometry.window), inputs, outputs)
    return block if block and costs[block] <= (1 - _LEAST_SAVING) * as_it_is else None


def _in_blocks(site: Site, geometry: _Geometry, block: Sequence[int]) -> Tensor:
    strides, bias, phases = np.array(geometry.strides), site.input(2), math.prod(block)
    spare = (np.array(block) - 1) * strides
    places = (np.array(pixel) * strides for pixel in itertools.product(*map(range, block)))
    kernels = [
        pad(site[1], [(0, 0), (0, 0), *zip(at.tolist(), (spare - at).tolist(), strict=True)]) for at in places
    ]
    # The last block may reach past the result's edge.
    excess = -np.array(geometry.result) % block
    pads = site.window.padded_by([0] * len(block), (excess * strides).tolist()).pads
    y = op.Conv(
        site[0],
        stack(kernels, 1).flatten(0, 1),
        None if bias is None else repeat(bias, phases, 0),
        kernel_shape=geometry.widened(block),
        pads=pads,
        strides=strides * block,
    )
    counts = ((excess + geometry.result) // block).tolist()
    return _laid_out(y, len(site[1]), block, counts)[(slice(None), slice(None), *map(slice, geometry.result))]


def _laid_out(y: Tensor, channels: int, block: Sequence[int], counts: Sequence[int]) -> Tensor:
    """From [batch, channel * pixel of a block, *blocks] to an image.

    Each Transpose moves one axis, which in onnxruntime is up to five times as fast as DepthToSpace.
    """
    sizes = list(counts)
    for axis, side in reversed(list(enumerate(block))):
        if side > 1:
            rows, width = math.prod(sizes[: axis + 1]), math.prod(sizes[axis + 1 :])
            y = op.Reshape(y, [0, channels * math.prod(block[:axis]), side, rows, width]).swapaxes(2, 3)
            sizes[axis] *= side
    return op.Reshape(y, [0, channels, *sizes])
