"""Gives a convolution with few output channels enough of them to fill a processor's vectors.

    Conv to 1 channel, 5x5      becomes      Conv to 16 channels, 8x8, stride 4 -> DepthToSpace

Kernels work on many output channels at once, so one costs as much as twenty. Here each new channel is
one pixel of a block, and has the old kernel at that pixel's place among zeros.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, concat, op, pad

WIDEN_THIN_CONVS = Peepholes()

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


@WIDEN_THIN_CONVS.at("Conv")
def _widen(site: Site) -> Tensor | None:
    kernel, result, attrs = site[1].dims, (site.node.output.dims or ())[2:], site.attrs
    is_plain = {attrs["group"], *attrs.get("dilations", ())} == {1} and attrs["auto_pad"] == "NOTSET"
    is_fixed = all(x is None or x.is_constant for x in site.inputs[1:]) and site[0].dtype == FLOAT32
    if not (is_plain and is_fixed and result and is_static(result) and is_static(kernel)):
        return None
    outputs, inputs, *window = kernel
    # With ragged input channels a runtime takes another kernel, which only unit strides keep fast.
    if math.prod([*result, inputs, *window]) < _LEAST_WORK or (inputs > 8 and inputs % 8):
        return None
    pixel = (1,) * len(window)
    geometry = _Geometry(window, attrs.get("strides", pixel), result)
    costs = {
        block: geometry.cost(block, inputs, outputs)
        for block in geometry.blocks()
        if math.prod([*block, outputs, inputs, *geometry.widened(block)]) <= _LARGEST_KERNEL
    }
    block = min(costs, key=costs.__getitem__, default=None)
    if block is None or costs[block] > (1 - _LEAST_SAVING) * geometry.cost(pixel, inputs, outputs):
        return None
    return _in_blocks(site, geometry, block)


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
    pads = site.attrs.get("pads", 0) + np.concatenate([0 * excess, excess * strides])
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
    return op.Reshape(y, [0, 0, *covered])[:, :, *map(slice, geometry.result)]
