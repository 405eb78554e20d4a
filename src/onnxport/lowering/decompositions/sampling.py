"""GridSample as gathers and weighted sums."""

import functools
import itertools
import math

from onnxport.graph.dtypes import INT64, is_float
from onnxport.lowering.decompositions.resize import cubic_weight
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.retyping import precise
from onnxport.tensor import Size, Tensor, arange, as_tensor, clip, op, where

_CUBIC_COEFFICIENT = -0.75
# A pixel along one axis: its index, its weight, and whether it is in the image.
_Tap = tuple[Tensor, Tensor, Tensor]


@decomposes("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor | None:
    if mode != "nearest" and not is_float(x.dtype):
        return None
    batch, channels, *sizes = x.shape
    # The grid lists the last axis first.
    along = [
        _taps(precise(grid)[..., -1 - axis], size, mode, padding_mode, bool(align_corners))
        for axis, size in enumerate(sizes)
    ]
    pixels = x.moveaxis(1, -1).reshape(batch * math.prod(sizes), channels)
    terms = []
    for corner in itertools.product(*along):
        indices, weights, insides = zip(*corner, strict=True)
        row = arange(batch).unsqueeze(range(1, x.rank - 1))
        for size, index in zip(sizes, indices, strict=True):
            row = row * size + index
        term = op.Gather(pixels, row)
        if padding_mode == "zeros":
            term = where(functools.reduce(op.And, insides)[..., None], term, 0)
        if mode != "nearest":
            term = term * functools.reduce(op.Mul, weights).astype(x.dtype)[..., None]
        terms.append(term)
    return functools.reduce(op.Add, terms).moveaxis(-1, 1)


def _taps(unit: Tensor, size: Size, mode: str, padding: str, aligned: bool) -> list[_Tap]:
    last = as_tensor(size - 1).astype(unit.dtype)
    position = (unit + 1) / 2 * last if aligned else ((unit + 1) * (last + 1) - 1) / 2
    if mode == "nearest":
        points = [op.Round(position)]
    else:
        points = [op.Floor(position) + offset for offset in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))]
    taps = []
    for point in points:
        distance = abs(position - point)
        weight = cubic_weight(distance, _CUBIC_COEFFICIENT) if mode == "cubic" else 1 - distance
        source = _reflected(point, last, aligned) if padding == "reflection" else point
        # A NaN has no index, and its weight carries it on.
        index = clip(where(source > 0, source, 0), None, last).astype(INT64)
        taps.append((index, weight, (point > -1) & (point < last + 1)))
    return taps


def _reflected(point: Tensor, last: Tensor, aligned: bool) -> Tensor:
    """About the centres of the outermost pixels if the corners are aligned, and else about their edges."""
    period = op.Max(2 * last, 1) if aligned else 2 * last + 2
    within = point - op.Floor(point / period) * period
    return op.Min(within, period - within - (0 if aligned else 1))
