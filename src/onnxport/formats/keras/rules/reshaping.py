"""Layers that move elements about."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.convolution import PerAxis, is_channels_last
from onnxport.formats.keras.rules.images import in_channels_last, resized
from onnxport.formats.keras.rules.table import ranks, rule
from onnxport.ops import images
from onnxport.ops.resize import resize
from onnxport.ops.windows import from_channels_first, per_axis
from onnxport.tensor import Sizes, Tensor, op, pad


@rule("Flatten")
def flatten(x: Tensor, *, data_format: str | None = None) -> Tensor:
    if x.rank == 1:
        return x.unsqueeze(1)
    return from_channels_first(x, not is_channels_last(data_format)).flatten(1)


@rule("Reshape")
def reshape(x: Tensor, *, target_shape: Sequence[int]) -> Tensor:
    shape: Sizes = target_shape
    if -1 in target_shape:  # an empty batch does not tell it
        rest = math.prod(x.shape[1:]) // -math.prod(target_shape)
        shape = [rest if size == -1 else size for size in target_shape]
    return x.reshape(x.shape[0], *shape)


@rule("Permute")
def permute(x: Tensor, *, dims: Sequence[int]) -> Tensor:
    return x.transpose(0, *dims)


@rule("RepeatVector")
def repeat_vector(x: Tensor, *, n: int) -> Tensor:
    return op.Expand(x.unsqueeze(1), [1, n, 1])


def _pairs(widths: Any, x: Tensor, data_format: str | None) -> list[list[int]]:
    """Before and after, for every axis."""
    widths = np.array(widths)
    spatial = np.broadcast_to(widths[:, None] if widths.ndim == 1 and x.rank > 3 else widths, (x.rank - 2, 2))
    pairs: list[list[int]] = [[0, 0], *spatial.tolist()]
    pairs.insert(len(pairs) if is_channels_last(data_format) else 1, [0, 0])
    return pairs


@rule(*ranks("ZeroPadding{}D"))
def zero_padding(x: Tensor, *, padding: Any, data_format: str | None = None) -> Tensor:
    return pad(x, _pairs(padding, x, data_format))


@rule(*ranks("Cropping{}D"))
def crop(x: Tensor, *, cropping: Any, data_format: str | None = None) -> Tensor:
    return x[
        tuple(slice(before or None, -after or None) for before, after in _pairs(cropping, x, data_format))
    ]


@rule(*ranks("UpSampling{}D"))
def up_sampling(
    x: Tensor,
    *,
    size: PerAxis,
    release: Release,
    data_format: str | None = None,
    interpolation: str = "nearest",
) -> Tensor:
    factors, last = per_axis(size, x.rank - 2), is_channels_last(data_format)
    if interpolation == "nearest":
        modes: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return resize(x, scales=factors, channels_last=last, mode="nearest", **modes)

    def enlarged(image: Tensor) -> Tensor:
        sizes = [old * factor for old, factor in zip(image.shape[1:3], factors, strict=True)]
        if release.is_standalone:
            return images.resize_bilinear(image, sizes)  # TensorFlow 1's, without half-pixel centres
        return resized(image, sizes, interpolation).astype(x.dtype)

    if release.version == (2, 2, 4) and not release.is_standalone:
        warn(
            "TensorFlow 1.13 to 2.1 all write this version of Keras, and differ on bilinear upsampling; "
            "it can only be converted as the last does it"
        )
    return in_channels_last(enlarged, x, data_format)
