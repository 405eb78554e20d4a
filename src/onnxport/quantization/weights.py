"""Rounds weights to integers. They are read in tiles, and their codes are lazy, so memory stays flat."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT4, INT8, Array
from onnxport.graph.nodes import Origin
from onnxport.graph.tiles import Tiling, tiles
from onnxport.lowering.decompositions.quantization import widened_on_load
from onnxport.quantization.layers import Layer
from onnxport.runtimes.integers import CHOSEN
from onnxport.tensor import Tensor, builder, constant, op

BLOCK = 32  # how many int4 weights share a scale
_SMALLEST_SCALE = np.finfo(FLOAT32).tiny


class Rounded(NamedTuple):
    """Symmetric, so there is no zero point."""

    codes: Tensor
    scales: Array  # one for each channel along `axis`, or for each block along it
    axis: int
    block: int = 0

    def dequantized(self) -> Tensor:
        zeros = None if self.block else np.zeros(self.scales.shape, INT8)
        with builder.originating(Origin(CHOSEN, "")):
            return op.DequantizeLinear(self.codes, self.scales, zeros, axis=self.axis, block_size=self.block)

    def as_arithmetic(self) -> Tensor:
        return widened_on_load(self.codes) * _along(self.scales, self.axis, self.codes.rank)


def are_finite(weights: Tensor) -> bool:
    assert weights.data is not None
    return all(np.isfinite(tile).all() for tile in tiles(weights.data))


def in_int8(layer: Layer, *, spares_pairs: bool = False, least: Array | float = 0.0) -> Rounded:
    """With `spares_pairs`, no two neighbours sum to more than one code can be, which costs half a bit."""
    weights, axis = layer.weights, layer.axis
    largest = _largest(weights, [axis])
    if spares_pairs and (sums := _pair_sums(layer)) is not None:
        largest = np.maximum(largest, _largest(sums, [0]))
    scales = np.maximum(np.maximum(largest / 127, least), _SMALLEST_SCALE).astype(FLOAT32)
    return Rounded(op.Round(weights / _along(scales, axis, weights.rank)).astype(INT8), scales, axis)


def in_int4(layer: Layer) -> Rounded | None:
    """Of a product, as [inputs, outputs], if its inputs make whole blocks."""
    weights = layer.weights if layer.axis else layer.weights.T
    inputs, outputs = map(int, weights.shape)
    if inputs % BLOCK:
        return None
    blocks = weights.reshape(inputs // BLOCK, BLOCK, outputs)
    # The codes go from -8 to 7, so a block's largest weight is made the one that gets -8.
    above, below = _largest(op.Relu(blocks), [0, 2]), _largest(op.Relu(-blocks), [0, 2])
    scales = np.maximum(np.maximum(above, below) / 8, _SMALLEST_SCALE) * np.where(above > below, -1, 1)
    scales = scales.astype(FLOAT32)
    codes = op.Min(op.Round(blocks / constant(scales[:, None])), 7)
    return Rounded(codes.reshape(inputs, outputs).astype(INT8).astype(INT4), scales, 0, BLOCK)


def rounding_error(layer: Layer, rounded: Rounded) -> float:
    """As a share of the weights, by their root mean squares."""
    weights, steps = layer.weights, rounded.codes.astype(INT8).astype(FLOAT32)
    if rounded.block:
        weights = weights if layer.axis else weights.T
        blocks = steps.reshape(-1, BLOCK, steps.shape[1]) * constant(rounded.scales[:, None])
        restored = blocks.reshape(weights.shape)
    else:
        restored = steps * _along(rounded.scales, rounded.axis, steps.rank)
    return math.sqrt(_sum_of_squares(restored - weights) / (_sum_of_squares(weights) or 1))


def _along(scales: Array, axis: int, rank: int) -> Tensor:
    return constant(scales.reshape(-1, *[1] * (rank - 1 - axis)))


def _pair_sums(layer: Layer) -> Tensor | None:
    """A row for each channel, of the sums of those weights that a kernel multiplies side by side."""
    weights, step = layer.weights, 2
    if layer.node.op == "Conv":
        if weights.shape[:2] == (layer.node.attrs["group"], 1):
            return None  # the depthwise kernel widens first
        rows, step = weights.moveaxis(1, -1).reshape(len(weights), -1), 2 - int(weights.shape[1]) % 2
    else:
        rows = weights.T if layer.axis else weights
    return rows[:, :-1:step] + rows[:, 1::step]


def _largest(x: Tensor, kept: Collection[int]) -> Array:
    """The largest magnitude along all other axes."""
    assert x.data is not None
    result = np.zeros([x.data.shape[axis] for axis in kept], FLOAT32)
    others, tiling = tuple(axis for axis in range(x.rank) if axis not in kept), Tiling(x.data)
    for box, tile in tiling.over(tiling.whole):
        part = result[tuple(slice(box[axis].start, box[axis].stop) for axis in kept)]
        np.maximum(part, np.abs(tile).max(others, initial=0), out=part)
    return result


def _sum_of_squares(x: Tensor) -> float:
    assert x.data is not None
    return sum(float(np.square(tile, dtype=np.float64).sum()) for tile in tiles(x.data))
