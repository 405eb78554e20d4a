"""Operators that read an image between its pixels, as the gathers and weights that they amount to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxport import ops
from onnxport.autodiff.table import equivalent
from onnxport.graph.dtypes import INT64
from onnxport.graph.window import Window
from onnxport.tensor import Size, Tensor, arange, broadcast_to, clip, maximum, minimum, op, stack, where
from onnxport.tensor.nodes import Node

_CUBIC = -0.75  # the slope of the cubic kernel at a distance of one pixel


class _Taps(NamedTuple):
    """The pixels along one axis that make up each sample, on a last axis of their own."""

    indices: Tensor
    weights: Tensor


def _taps(positions: Tensor, mode: str) -> _Taps:
    if mode == "nearest":
        return _Taps(op.Round(positions).astype(INT64)[..., None], ops.ones_like(positions)[..., None])
    start = op.Floor(positions)
    indices, past = start.astype(INT64)[..., None], positions - start
    if mode == "linear":
        return _Taps(indices + np.arange(2), stack([1 - past, past], -1))
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (past, 1 - past)]
    far = [_CUBIC * (((d - 5) * d + 8) * d - 4) for d in (1 + past, 2 - past)]
    return _Taps(indices + np.arange(-1, 3), stack([far[0], *near, far[1]], -1))


def _within(taps: _Taps, size: Size, padding: str, align_corners: bool = False) -> _Taps:
    """With each tap that is outside the image moved to the pixel that it stands for."""
    indices, weights = taps
    if padding == "reflection":
        period = maximum(2 * size - 2 * align_corners, 1)
        indices %= period
        return _Taps(minimum(indices, period - (not align_corners) - indices), weights)
    inside = clip(indices, 0, size - 1)
    return _Taps(inside, where(inside == indices, weights, 0) if padding == "zeros" else weights)


def _sampled(x: Tensor, axes: Sequence[_Taps]) -> Tensor:
    """[batch, channels, samples], from each spatial axis's [batch, samples, taps]."""
    (indices, weights), (batch, channels, *sizes) = axes[0], x.shape
    for taps, size in zip(axes[1:], sizes[1:], strict=True):
        indices = (indices[..., None] * size + taps.indices[..., None, :]).flatten(2)
        weights = (weights[..., None] * taps.weights[..., None, :]).flatten(2)
    _, samples, count = indices.shape
    spread = broadcast_to(indices.flatten(1)[:, None], [batch, channels, samples * count])
    pixels = op.GatherElements(x.flatten(2), spread, axis=2).reshape(batch, channels, samples, count)
    return (pixels * op.CastLike(weights, x)[:, None]).sum(-1)


@equivalent("GridSample")
def grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    points, axes = grid.flatten(1, -2), []
    # A point lists its coordinates from the last axis to the first.
    for axis, size in enumerate(x.shape[2:]):
        unit = (points[..., -1 - axis] + 1) / 2
        positions = unit * (size - 1) if align_corners else unit * size - 0.5
        axes.append(_within(_taps(positions, mode), size, padding_mode, bool(align_corners)))
    return _sampled(x, axes).reshape(*x.shape[:2], *grid.shape[1:-1])


@equivalent("DeformConv")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    node: Node,
) -> Tensor:
    window, kernel, counts = Window.of(node), w.shape[2:], offset.shape[2:]
    (batch, channels, *sizes), taps, places = x.shape, math.prod(kernel), math.prod(counts)
    images = batch * offset_group
    shifts = offset.reshape(images, taps, window.rank, places)
    in_kernel, in_result = (ops.meshgrid(*map(arange, shape), indexing="ij") for shape in (kernel, counts))
    axes = []
    for axis, size in enumerate(sizes):
        starts = in_result[axis].flatten() * window.strides[axis] - window.before[axis]
        regular = in_kernel[axis].flatten()[:, None] * window.dilations[axis] + starts
        positions = (shifts[:, :, axis] + op.CastLike(regular, offset)).flatten(1)
        axes.append(_within(_taps(positions, "linear"), size, "zeros"))
    columns = _sampled(x.reshape(images, channels // offset_group, *sizes), axes)
    columns = columns if mask is None else columns * mask.reshape(images, 1, taps * places)
    depth = channels // group * taps
    y = w.reshape(group, w.shape[0] // group, depth) @ columns.reshape(batch, group, depth, places)
    y = y.reshape(batch, w.shape[0], *counts)
    return y if bias is None else y + bias.unsqueeze(range(1, 1 + window.rank))


def _in_bins(x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """[regions, bins down, taps, bins across, taps, channels], from two [regions, bins, taps] of indices."""
    batch, channels, height, width = x.shape
    pixels = x.moveaxis(1, -1).reshape(batch * height * width, channels)
    lines = _down(images[:, None, None] * height + rows)
    return op.Gather(pixels, (lines * width + _across(columns))[..., 0])


def _down(values: Tensor) -> Tensor:
    return values[:, :, :, None, None, None]


def _across(values: Tensor) -> Tensor:
    return values[:, None, None, :, :, None]


@equivalent("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str,
) -> Tensor:
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = (rois * spatial_scale - 0.5 * is_centred)[:, :, None, None]

    def along(start: Tensor, end: Tensor, bins: int, size: Size) -> tuple[_Taps, Tensor, Tensor]:
        """The taps of each bin, which of them count, and how many samples those make."""
        step = (end - start if is_centred else maximum(end - start, 1)) / bins
        count = ops.full_like(step, sampling_ratio) if sampling_ratio else op.Ceil(step)
        samples = op.CastLike(arange(sampling_ratio or maximum(count.max(), 1)), rois)
        shares = op.CastLike(arange(bins), rois)[:, None] + (samples + 0.5) / maximum(count, 1)
        positions = start + step * shares
        indices, weights = _within(
            _taps(clip(positions, 0, op.CastLike(size - 1, rois)), "linear"), size, "border"
        )
        weights = where(((positions >= -1) & (positions <= size))[..., None], weights, 0)
        return _Taps(indices.flatten(2), weights.flatten(2)), ops.repeat(samples < count, 2, -1), count

    rows, row_counts, down = along(corners[:, 1], corners[:, 3], output_height, x.shape[2])
    columns, column_counts, across = along(corners[:, 0], corners[:, 2], output_width, x.shape[3])
    terms = (
        _in_bins(x, images, rows.indices, columns.indices) * _down(rows.weights) * _across(columns.weights)
    )
    counted = _down(row_counts) & _across(column_counts)
    if mode == "max":
        # Of the weighted corners, as the specification's runtimes have it, and not of the samples.
        y = where(counted.any((2, 4)), where(counted, terms, -math.inf).max((2, 4)), 0)
    else:
        y = where(counted, terms, 0).sum((2, 4)) / maximum(down * across, 1)[..., None]
    return y.moveaxis(-1, 1)


@equivalent("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float) -> Tensor:
    scaled = rois[:, 1:, None, None] * spatial_scale
    corners = op.Sign(scaled) * op.Floor(abs(scaled) + 0.5)

    def along(start: Tensor, end: Tensor, bins: int, size: Size) -> tuple[Tensor, Tensor]:
        step, numbers = maximum(end - start + 1, 1) / bins, op.CastLike(arange(bins), rois)[:, None]
        bounds = op.Floor(numbers * step), op.Ceil((numbers + 1) * step)
        first, stop = (clip((bound + start).astype(INT64), 0, size) for bound in bounds)
        indices = first + arange(maximum((stop - first).max(), 1))
        return minimum(indices, size - 1), indices < stop

    rows, row_counts = along(corners[:, 1], corners[:, 3], pooled_shape[0], x.shape[2])
    columns, column_counts = along(corners[:, 0], corners[:, 2], pooled_shape[1], x.shape[3])
    pixels, counted = (
        _in_bins(x, rois[:, 0].astype(INT64), rows, columns),
        _down(row_counts) & _across(column_counts),
    )
    return where(counted.any((2, 4)), where(counted, pixels, -math.inf).max((2, 4)), 0).moveaxis(-1, 1)
