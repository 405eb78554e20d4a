"""Resizing, cropping and warping images. Positions are computed in float32, as TensorFlow's kernels do."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT64
from onnxport.ops import images
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    arange,
    as_tensor,
    clip,
    maximum,
    minimum,
    op,
    split,
    unstack,
    where,
)

# Given an axis's old and new size, the positions that each new pixel is made of, and their weights.
Taps: TypeAlias = Callable[[int, Size, Size], tuple[Tensor, Tensor]]
_CUBIC_STEPS = 1024  # the kernel looks its weights up in a table


def _float(size: Size) -> Tensor:
    return as_tensor(size).astype(FLOAT32)


def _column(size: Size) -> Tensor:
    return arange(size).astype(FLOAT32)[:, None]


def _scale(old: Size, new: Size, align_corners: bool) -> Tensor:
    plain = _float(old) / _float(new)
    return where(new > 1, _float(old - 1) / _float(new - 1), plain) if align_corners else plain


def _resampled(x: Tensor, size: Sizes, taps: Taps, is_ragged: bool = False) -> Tensor:
    x = x.astype(FLOAT32).assume([None] * 4)
    for axis, new in enumerate(size, 1):
        old = x.shape[axis]
        positions, weights = taps(axis, old, new)
        sources = op.Gather(x, clip(positions.astype(INT64), 0, old - 1), axis=axis)
        weights = weights.unsqueeze(range(2, 5 - axis))
        # Rows of taps are filled up with weights of zero, through which no NaN may spread.
        x = (where(weights == 0, 0, sources * weights) if is_ragged else sources * weights).sum(axis + 1)
    return x


@rule("ResizeBilinear")
def resize_bilinear(x: Tensor, size: Sizes, **modes: bool) -> Tensor:
    return images.resize_bilinear(x.astype(FLOAT32), size, **modes)


@rule("ResizeNearestNeighbor")
def resize_nearest(x: Tensor, size: Sizes, **modes: bool) -> Tensor:
    return images.resize_nearest(x, size, **modes)


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return where(distance < 1, near, where(distance < 2, far, 0))


def _normalized(weights: Tensor, positions: Tensor, old: Size) -> Tensor:
    """Weights that leave out what lies beyond the image."""
    weights = where((positions >= 0) & (positions < old), weights, 0)
    total = weights.sum(1, keepdims=True)
    return where(abs(total) > 1000 * float(np.finfo(FLOAT32).tiny), weights / total, 0)


@rule("ResizeBicubic")
def resize_bicubic(x: Tensor, size: Sizes, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    def taps(_: int, old: Size, new: Size) -> tuple[Tensor, Tensor]:
        shift, offsets = 0.5 * half_pixel_centers, np.arange(-1, 3, dtype=FLOAT32)
        centres = (_column(new) + shift) * _scale(old, new, align_corners) - shift
        fractions = op.Round((centres - op.Floor(centres)) * _CUBIC_STEPS) / _CUBIC_STEPS
        positions = op.Floor(centres) + offsets
        weights = _cubic(abs(fractions - offsets), -0.5 if half_pixel_centers else -0.75)
        return positions, _normalized(weights, positions, old) if half_pixel_centers else weights

    return _resampled(x, size, taps)


@rule("ResizeArea")
def resize_area(x: Tensor, size: Sizes, *, align_corners: bool) -> Tensor:
    def taps(_: int, old: Size, new: Size) -> tuple[Tensor, Tensor]:
        scale = _scale(old, new, align_corners)
        starts, ends = _column(new) * scale, (_column(new) + 1) * scale
        positions = op.Floor(starts) + _column(op.Ceil(scale) + 1).T
        weights = maximum(minimum(positions + 1, ends) - maximum(positions, starts), 0) / scale
        return positions, weights

    return _resampled(x, size, taps, is_ragged=True)


def _lanczos(radius: float) -> tuple[float, Callable[[Tensor], Tensor]]:
    def kernel(d: Tensor) -> Tensor:
        wave = radius * op.Sin(math.pi * d) * op.Sin(math.pi * d / radius) / (math.pi**2 * d * d)
        return where(d > radius, 0, where(d <= 1e-3, 1, wave))

    return radius, kernel


def _mitchell(d: Tensor) -> Tensor:
    far = ((-7 / 18 * d + 2) * d - 10 / 3) * d + 16 / 9
    return where(d >= 2, 0, where(d >= 1, far, (7 / 6 * d - 2) * d * d + 8 / 9))


# Each kernel's radius, and its value at a distance.
KERNELS: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda d: where(d >= 1.5, 0, op.Exp(-2 * d * d))),
    "box": (1, lambda d: where(d < 0.5, 1, (d == 0.5).astype(FLOAT32) / 2)),
    "triangle": (1, lambda d: maximum(1 - d, 0)),
    "keyscubic": (2, lambda d: _cubic(d, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


@rule("ScaleAndTranslate")
def scale_and_translate(
    x: Tensor, size: Sizes, scale: Tensor, translation: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    if kernel_type.lower() not in KERNELS:
        raise UnsupportedError(f"the kernel {kernel_type!r} is not supported")
    radius, kernel = KERNELS[kernel_type.lower()]

    def taps(axis: int, old: Size, new: Size) -> tuple[Tensor, Tensor]:
        step = 1 / scale[axis - 1]
        widening = maximum(step, 1) if antialias else as_tensor(1.0)
        centres = (_column(new) + 0.5) * step - step * translation[axis - 1]
        positions = op.Ceil(centres - radius * widening - 0.5) + _column(2 * op.Ceil(radius * widening) + 1).T
        weights = _normalized(kernel(abs((positions + 0.5 - centres) * (1 / widening))), positions, old)
        return positions, where((centres < 0) | (centres > old), 0, weights)

    return _resampled(x, size, taps)


@rule("CropAndResize")
def crop_and_resize(
    x: Tensor, boxes: Tensor, image: Tensor, size: Sizes, *, method: str, extrapolation_value: float
) -> Tensor:
    x, corners = x.assume([None] * 4), split(boxes.assume([None, 4]), 4, 1)

    def positions(axis: int) -> Tensor:
        start, end, last, count = corners[axis], corners[axis + 2], _float(x.shape[axis + 1] - 1), size[axis]
        spread = start * last + _column(count).T * ((end - start) * last / _float(count - 1))
        return where(count > 1, spread, 0.5 * (start + end) * last)

    ys, xs = positions(0)[:, :, None], positions(1)[:, None, :]
    crops = images.sample(x, image.astype(INT64)[:, None, None], ys, xs, method == "bilinear")
    return where(images.is_inside(x, ys, xs), crops, extrapolation_value)


def _folded(position: Tensor, size: Tensor, mode: str) -> Tensor:
    """A position beyond the image, brought back into it."""
    if mode == "CONSTANT":
        return position
    if mode == "REFLECT":
        period = 2 * size
        below = where(position < -period, position + period * op.Floor(-position / period), position)
        below = where(below < -size, below + period, -below - 1)
        above = position - period * op.Floor(position / period)
        position = where(position < 0, below, where(above >= size, period - above - 1, above))
    elif mode == "WRAP":
        turns = op.Floor(abs(position) / maximum(size - 1, 1))
        position = where(
            position < 0,
            position + size * (turns + 1),
            where(position > size - 1, position - size * turns, position),
        )
    return clip(position, 0, size - 1)


@rule("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def project(
    x: Tensor,
    transforms: Tensor,
    size: Sizes,
    fill: Tensor | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    x, fill = x.assume([None] * 4), as_tensor(0.0) if fill is None else fill
    t, rows, columns = unstack(transforms[:, None, None, :], 3, 8), _column(size[0]), _column(size[1]).T
    depth = t[6] * columns + t[7] * rows + 1
    xs = _folded((t[0] * columns + t[1] * rows + t[2]) / depth, _float(x.shape[2]), fill_mode)
    ys = _folded((t[3] * columns + t[4] * rows + t[5]) / depth, _float(x.shape[1]), fill_mode)
    ys, xs = (where(depth == 0, 0, position) for position in (ys, xs))
    warped = images.sample(x, arange(x.shape[0])[:, None, None], ys, xs, interpolation == "BILINEAR", fill)
    return where((depth == 0).unsqueeze(-1), fill, warped).astype(x.dtype)
