"""TensorFlow's ways of resizing and sampling a batch of channels-last images."""

from typing import Any

from onnxport.graph.dtypes import FLOAT32, INT64
from onnxport.ops.resize import resize
from onnxport.ops.rounding import round_half_away
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, maximum, minimum, op, where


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


def sample(
    x: Tensor, image: Tensor, ys: Tensor, xs: Tensor, bilinear: bool, fill: Tensor | None = None
) -> Tensor:
    """Pixels by image, row and column, which broadcast. Those beyond the image are `fill`, if it is given."""
    _, height, width, _ = x.shape
    pixels = x.flatten(0, 2)

    def read(rows: Tensor, columns: Tensor) -> Tensor:
        row, column = (
            where(p > 0, minimum(p, as_tensor(size - 1).astype(FLOAT32)), 0).astype(INT64)
            for p, size in ((rows, height), (columns, width))
        )
        values = op.Gather(pixels, (image * height + row) * width + column).astype(FLOAT32)
        return values if fill is None else where(is_inside(x, rows, columns), values, fill)

    if not bilinear:
        return read(round_half_away(ys), round_half_away(xs))
    top, left = op.Floor(ys), op.Floor(xs)
    upper, lower = (_between(read(row, left), read(row, left + 1), xs - left) for row in (top, top + 1))
    return _between(upper, lower, ys - top)


def _between(a: Tensor, b: Tensor, fraction: Tensor) -> Tensor:
    return a + (b - a) * fraction.unsqueeze(-1)


def is_inside(x: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    return ((ys >= 0) & (ys <= x.shape[1] - 1) & ((xs >= 0) & (xs <= x.shape[2] - 1))).unsqueeze(-1)
