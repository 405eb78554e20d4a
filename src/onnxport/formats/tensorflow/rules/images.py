"""Colours, and images that stand for their files."""

import math

import numpy as np

from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.serving import NUMBERS, PICK
from onnxport.tensor import Tensor, arange, clip, concat, op, split, where


@rule(NUMBERS)
def numbers(images: Tensor) -> Tensor:
    return arange(math.prod(images.shape[:-3])).reshape(images.shape[:-3])


@rule(PICK)
def pick(number: Tensor, images: Tensor) -> Tensor:
    return images if images.rank == 3 else op.Gather(images.flatten(0, -4), number.reshape(()))


@rule("RGBToHSV")
def to_hsv(rgb: Tensor) -> Tensor:
    red, green, blue = split(rgb, 3, -1)
    value = rgb.max(-1, keepdims=True)
    spread = value - rgb.min(-1, keepdims=True)
    sixths = where(
        red == value,
        (green - blue) / spread,
        where(green == value, (blue - red) / spread + 2, (red - green) / spread + 4),
    )
    hue = where(spread > 0, sixths / 6, 0)
    return concat([where(hue < 0, hue + 1, hue), where(value > 0, spread / value, 0), value], -1)


def _pure_colour(hue: Tensor) -> Tensor:
    """Each channel is a trapezoid over the hue."""
    centres, signs, offsets = (np.array(row, hue.dtype) for row in ([3, 2, 4], [1, -1, -1], [-1, 2, 2]))
    return clip(abs(6 * hue - centres) * signs + offsets, 0, 1)


@rule("HSVToRGB")
def to_rgb(hsv: Tensor) -> Tensor:
    hue, saturation, value = split(hsv, 3, -1)
    return (1 - saturation + saturation * _pure_colour(hue)) * value


@rule("AdjustHue")
def adjust_hue(rgb: Tensor, delta: Tensor) -> Tensor:
    low, high = rgb.min(-1, keepdims=True), rgb.max(-1, keepdims=True)
    return low + (high - low) * _pure_colour((to_hsv(rgb)[..., :1] + delta.astype(rgb.dtype)) % 1)


@rule("AdjustSaturation")
def adjust_saturation(rgb: Tensor, factor: Tensor) -> Tensor:
    hue, saturation, value = split(to_hsv(rgb), 3, -1)
    return to_rgb(concat([hue, clip(saturation * factor.astype(rgb.dtype), 0, 1), value], -1))


@rule("AdjustContrastv2")
def adjust_contrast(x: Tensor, factor: Tensor) -> Tensor:
    mean = x.mean([-3, -2], keepdims=True)
    return (x - mean) * factor.astype(x.dtype) + mean
