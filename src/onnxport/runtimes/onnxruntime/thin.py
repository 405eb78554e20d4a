"""Gives a convolution with few output channels enough of them to fill a processor's vectors.

    Conv to 1 channel, 5x5      becomes      Conv to 16 channels, 8x8, stride 4 -> DepthToSpace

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
from onnxport.passes.rewriting import Rewrites, Site, are_constant
from onnxport.tensor import Tensor, concat, cond, op, pad

WIDEN_THIN_CONVS = Rewrites()

# Costs count multiplications, and were fitted to onnxruntime on AVX2. Wider vectors gain more.
_FREE_CHANNELS = 24
_SHUFFLE_COST = 200  # for each element of the result
_LEAST_WORK = 1 << 18  # for each output channel; below it the extra nodes cost more than they save
_LEAST_SAVING = 0.25
_LARGEST_KERNEL = 1 << 18


class _Geometry(NamedTuple):
    window: Sequence[int]
    strides: Sequence[int]
    result: Sequence[int]

    def blocks(self) -> Iterator[tuple[int, ...]]:
        """DepthToSpace lays out a square of pixels, or as many in a row."""
        long = [size > 1 for size in self.result]
        for side in (2, 4) if long == [True, True] or sum(long) == 1 else ():
            yield tuple(side ** (2 // sum(long)) if is_long else 1 for is_long in long)

    def widened(self, block: Sequence[int]) -> list[int]:
        return [w + (b - 1) * s for w, b, s in zip(self.window, block, self.strides, strict=True)]

    def cost(self, block: Sequence[int], inputs: int, outputs: int) -> float:
        """Of one pixel."""
        phases = math.prod(block)
        products = math.prod(self.widened(block)) * inputs * max(outputs * phases, _FREE_CHANNELS) / phases
        return products + (_SHUFFLE_COST * outputs if phases > 1 else 0)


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
    covered = (excess + geometry.result).tolist()
    pads = site.window.padded_by([0] * len(block), (excess * strides).tolist()).pads
    y = op.Conv(
        site[0],
        concat(kernels, 0),
        None if bias is None else op.Tile(bias, [phases]),
        kernel_shape=geometry.widened(block),
        pads=pads,
        strides=strides * block,
    )
    if len(block) == 1 or 1 in block:
        y = op.Reshape(y, [0, 0, math.prod(covered) // phases, 1])
    y = op.DepthToSpace(y, blocksize=math.isqrt(phases))
    return op.Reshape(y, [0, 0, *covered])[tuple(map(slice, (None, None, *geometry.result)))]
