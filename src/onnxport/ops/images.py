"""TensorFlow's ways of resizing a batch of channels-last images."""

from typing import Any

from onnxport.graph.dtypes import FLOAT32, INT64
from onnxport.ops.resize import resize
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, maximum, minimum, op


def resize_bilinear(
    x: Tensor, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    mode = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    return resize(x, size, channels_last=True, mode="linear", coordinate_transformation_mode=mode)


def resize_nearest(
    x: Tensor, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    olds = x.assume([None] * 4).shape[1:3]
    if not align_corners and all(map(_is_exact_multiple, size, olds, [half_pixel_centers] * 2)):
        modes: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return resize(x, size, channels_last=True, mode="nearest", **modes)
    # Resize divides by the scale where TensorFlow multiplies by its inverse. The two round differently,
    # and that picks another pixel wherever a position is whole.
    for axis, (new, old) in enumerate(zip(size, olds, strict=True), 1):
        x = op.Gather(x, _nearest_sources(new, old, align_corners, half_pixel_centers), axis=axis)
    return x


def _is_exact_multiple(new: Size, old: Size, half_pixel_centers: bool) -> bool:
    """Whether each pixel is simply repeated."""
    if not (isinstance(new, int) and isinstance(old, int)) or not old or new % old:
        return False
    sources = _nearest_sources(new, old, False, half_pixel_centers)
    return sources.is_constant and sources.numpy().tolist() == [i // (new // old) for i in range(new)]


def _nearest_sources(new: Size, old: Size, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    spans = (old - 1, maximum(new - 1, 1)) if align_corners else (old, new)
    scale = op.Div(*(as_tensor(span).astype(FLOAT32) for span in spans))
    positions = (arange(new).astype(FLOAT32) + (0.5 if half_pixel_centers else 0.0)) * scale
    return minimum(op.Floor(positions + (0.5 if align_corners else 0.0)).astype(INT64), old - 1)
