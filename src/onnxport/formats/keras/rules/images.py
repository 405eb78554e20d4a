"""Image preprocessing. The random layers act only in training."""

from collections.abc import Callable, Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import EXPORT, Release
from onnxport.formats.keras.rules.convolution import is_channels_last
from onnxport.formats.keras.rules.table import as_float, rule
from onnxport.graph.dtypes import FLOAT32, Array, highest, is_float, lowest
from onnxport.ops import images
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    as_tensor,
    clip,
    cond,
    maximum,
    minimum,
    op,
    pad,
    vector,
    where,
)

_CASTING = """
    AugMix CutMix Mosaic RandAugment Solarization RandomElasticTransform RandomErasing RandomFlip
    RandomGaussianBlur RandomPerspective RandomRotation RandomSharpness RandomShear
    RandomTranslation RandomZoom
""".split()
_CASTING_BEFORE_3 = """
    Equalization MixUp RandomBrightness RandomColorDegeneration RandomColorJitter RandomContrast
    RandomGrayscale RandomHue RandomInvert RandomPosterization RandomSaturation
""".split()
_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


@rule(*_CASTING)
def augment(x: Tensor, *, policy: str | None, **settings: Any) -> Tensor:
    return as_float(x, policy)


@rule(*_CASTING_BEFORE_3)
def augment_colours(x: Tensor, *, policy: str | None, release: Release, **settings: Any) -> Tensor:
    return x if release.since(3) else as_float(x, policy)


@rule("Rescaling")
def rescaling(x: Tensor, *, policy: str | None, scale: Array, offset: Array | None = None) -> Tensor:
    x = as_float(x, policy)
    if scale.ndim == 1 and x.rank == 4 and x.dims and x.dims[1] == len(scale) != x.dims[3]:
        scale = scale[:, None, None]  # a setting outside the file says that channels come first
    y = x * scale.astype(x.dtype)
    return y if offset is None or not offset.any() else y + offset.astype(x.dtype)


def in_channels_last(function: Callable[[Tensor], Tensor], x: Tensor, data_format: str | None) -> Tensor:
    """Apply a function of a channels-last batch to an image or a batch in either format."""
    if x.rank == 3:
        return in_channels_last(function, x[None], data_format).squeeze(0)
    return function(x) if is_channels_last(data_format) else function(x.moveaxis(1, -1)).moveaxis(-1, 1)


def resized(x: Tensor, size: Sizes, method: str = "bilinear", antialias: bool = False) -> Tensor:
    """`tf.image.resize`, which gives float32 unless it picks the nearest pixel."""
    if method == "nearest":
        return images.resize_nearest(x, size, half_pixel_centers=True)
    if method == "bilinear" and not antialias:
        return images.resize_bilinear(x.astype(FLOAT32), size, half_pixel_centers=True)
    from onnxport.formats.tensorflow.rules import resizing

    if method == "area":
        return resizing.resize_area(x, size, align_corners=False)
    if method == "bicubic" and not antialias:
        return resizing.resize_bicubic(x, size, align_corners=False, half_pixel_centers=True)
    scale = vector(size).astype(FLOAT32) / vector(x.shape[1:3]).astype(FLOAT32)
    kernel = _KERNELS.get(method, method)
    return resizing.scale_and_translate(
        x, size, scale, as_tensor([0.0, 0.0]), kernel_type=kernel, antialias=antialias
    )


def _in_proportion(x: Tensor, size: Sizes) -> tuple[Size, Size]:
    """The height that goes with the image's width, and the width that goes with its height."""
    return x.shape[2] * size[0] // size[1], x.shape[1] * size[1] // size[0]


def _middle(x: Tensor, size: Sizes) -> Tensor:
    top, left = ((old - new) // 2 for old, new in zip(x.shape[1:3], size, strict=True))
    y = x[:, top : top + size[0], left : left + size[1]]
    return y.assume([None, *(new if isinstance(new, int) else None for new in size), None])


def _cropped_to_proportion(x: Tensor, size: Sizes) -> Tensor:
    wanted = zip(_in_proportion(x, size), x.shape[1:3], strict=True)
    return _middle(x, [maximum(minimum(new, old), 1) for new, old in wanted])


@rule("ops.Resize")
def resize(
    x: Tensor,
    *,
    size: Sizes,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """The result has the type of the input."""
    if fill_mode != "constant":
        raise UnsupportedError(f"the fill mode {fill_mode!r} is not supported")

    def apply(image: Tensor) -> Tensor:
        if crop_to_aspect_ratio:
            image = _cropped_to_proportion(image, size)
        elif pad_to_aspect_ratio:
            wanted = zip(_in_proportion(image, size), image.shape[1:3], strict=True)
            margins = [(maximum(new - old, 0) // 2,) * 2 for new, old in wanted]
            image = pad(image, [(0, 0), *margins, (0, 0)], value=as_tensor(fill_value).astype(x.dtype))
        return resized(image, size, interpolation, antialias)

    y = in_channels_last(apply, x, data_format)
    if y.dtype != x.dtype and not is_float(x.dtype):
        y = clip(op.Round(y), float(lowest(x.dtype)), float(highest(x.dtype)))
    return y.astype(x.dtype)


@rule("Resizing", ignore=["bounding_box_format"])
def resizing(
    x: Tensor, *, height: int, width: int, policy: str | None, release: Release, **settings: Any
) -> Tensor:
    settings.pop("bounding_box_format", None)
    return resize(x if release.since(3) else as_float(x, policy), size=[height, width], **settings)


@rule("CenterCrop", ignore=["bounding_box_format"])
def center_crop(
    x: Tensor, *, height: int, width: int, policy: str | None, data_format: str | None = None
) -> Tensor:
    """An image that is too small is enlarged instead."""

    def apply(image: Tensor) -> Tensor:
        fits = as_tensor(minimum(image.shape[1] - height, image.shape[2] - width)) >= 0
        size = [height, width]
        return cond(
            fits,
            lambda: [_middle(image, size)],
            lambda: [resize(image, size=size, crop_to_aspect_ratio=True)],
        )[0]

    return in_channels_last(apply, as_float(x, policy), data_format)


@rule("RandomCrop", ignore=["bounding_box_format"])
def random_crop(
    x: Tensor,
    *,
    height: int,
    width: int,
    policy: str | None,
    release: Release,
    data_format: str | None = None,
) -> Tensor:
    if release.tells("whether RandomCrop crops at inference").since(3, 8):
        return x
    if release.since(3, 6):
        raise UnsupportedError(f"Keras 3.6 and 3.7 crop in a way of their own at inference; {EXPORT}")
    return resize(
        as_float(x, policy), size=[height, width], crop_to_aspect_ratio=True, data_format=data_format
    )


@rule("AutoContrast", ignore=["bounding_box_format", "data_format"])
def auto_contrast(x: Tensor, *, policy: str | None, value_range: Sequence[float] = (0, 255)) -> Tensor:
    x, (start, end) = as_float(x, policy), value_range
    low, high = ops.amin(x, [1, 2], keepdims=True), ops.amax(x, [1, 2], keepdims=True)
    scale = (end - start) / (high - low)
    stretched = (x * scale - low * scale) + start
    return where(op.IsNaN(stretched), x, stretched)
