"""The operations of keras.ops.image, but for resizing and warping."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.keras.rules.convolution import PerAxis, is_channels_last
from onnxport.formats.keras.rules.images import in_channels_last
from onnxport.formats.keras.rules.maths import floating
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import Array, is_float
from onnxport.ops.windows import from_channels_first, per_axis, to_channels_first
from onnxport.tensor import Size, Tensor, arange, as_tensor, maximum, op, stack

_GREY = [0.2989, 0.5870, 0.1140]


def _colours(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, data_format: str | None = None) -> Tensor:
        return in_channels_last(function, x, data_format)

    return apply


def _grey(x: Tensor) -> Tensor:
    wide = x.astype("float64" if x.dtype.itemsize == 8 else "float32")
    return x if x.shape[-1] == 1 else (wide * as_tensor(_GREY, wide)).sum(-1, keepdims=True).astype(x.dtype)


rule("ops.RGBToGrayscale")(_colours(_grey))
rule("ops.RGBToHSV")(_colours(lambda x: tensorflow_op("RGBToHSV", x)))
rule("ops.HSVToRGB")(_colours(lambda x: tensorflow_op("HSVToRGB", x)))


@rule("ops.ExtractPatches")
def extract_patches(
    x: Tensor,
    *,
    size: Sequence[int],
    dilation_rate: Sequence[int],
    padding: str,
    data_format: str | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    """By a convolution as in Keras, so that a NaN spreads over its patches."""

    def patches(y: Tensor) -> Tensor:
        rows, columns, channels = size[0], size[-1], int(y.shape[-1])
        kernel = ops.eye(rows * columns * channels, dtype=y.dtype).reshape(-1, rows, columns, channels)
        steps, rates = ([pair[0], pair[-1]] for pair in (strides or size, dilation_rate))
        return ops.conv(
            y,
            kernel.moveaxis(-1, 1),
            strides=steps,
            dilations=rates,
            padding=padding.upper(),
            channels_last=True,
        )

    return in_channels_last(patches, x, data_format)


def _borders(word: str, sign: int) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, data_format: str | None = None, **given: int) -> Tensor:
        """Each axis has two of: the border before, the one after, and the size of the result."""

        def pair(size: Size, before: str, after: str, target: str) -> tuple[Size, Size]:
            first, last = given.get(f"{before}_{word}"), given.get(f"{after}_{word}")
            if first is not None and last is not None:
                return sign * first, sign * last
            rest = given[f"target_{target}"] - size - sign * (first or last or 0)
            return (rest, sign * (last or 0)) if first is None else (sign * first, rest)

        def change(y: Tensor) -> Tensor:
            rows, columns = (
                pair(y.shape[1], "top", "bottom", "height"),
                pair(y.shape[2], "left", "right", "width"),
            )
            return ops.pad(y, [(0, 0), rows, columns, (0, 0)])

        return in_channels_last(change, x, data_format)

    return apply


rule("ops.PadImages")(_borders("padding", 1))
rule("ops.CropImages")(_borders("cropping", -1))


@rule("ops.ReconstructPatches")
def reconstruct_patches(
    x: Tensor,
    *,
    size: Sequence[int],
    padding: str = "valid",
    reduction: str = "mean",
    output_size: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    window = per_axis(size[0], 2) if len(size) == 1 else list(size)
    strides = strides or window
    steps = per_axis(strides[0], len(window)) if len(strides) == 1 else list(strides)
    is_single, is_last = x.rank == len(window) + 1, is_channels_last(data_format)
    patches = to_channels_first(x.unsqueeze(0) if is_single else x, is_last)
    batch, depth, *grid = patches.shape
    canvas = [(count - 1) * step + side for count, step, side in zip(grid, steps, window, strict=True)]
    area = math.prod(window)
    columns = floating(patches).reshape(batch, area, depth // area, math.prod(grid)).swapaxes(1, 2)
    if steps == window:
        y = op.Col2Im(columns.flatten(1, 2), canvas, window, strides=steps)
    else:
        y = _overlapped(
            columns.reshape(batch * (depth // area), area, *grid), window, steps, reduction
        ).reshape(batch, depth // area, *canvas)
    for axis, (whole, wanted) in enumerate(zip(canvas, output_size or (), strict=False), 2):
        start = maximum(whole - wanted, 0) // 2 if padding == "same" else 0
        y = op.Gather(y, start + arange(wanted), axis=axis)
    y = from_channels_first((y if is_float(x.dtype) else op.Round(y)).astype(x.dtype), is_last)
    return y.squeeze(0) if is_single else y


def _overlapped(patches: Tensor, window: list[int], steps: list[int], reduction: str) -> Tensor:
    """By a convolution as in Keras, so that a NaN spreads over its patch."""
    kernel = ops.eye(math.prod(window), dtype=patches.dtype).reshape(-1, 1, *window)
    sums = ops.conv_transpose(patches, kernel, strides=steps)
    if reduction != "mean":
        return sums
    ones = ops.ones([1, *patches.shape[1:]], patches.dtype)
    return sums / maximum(ops.conv_transpose(ones, kernel, strides=steps), 1)


@rule("ops.Unfold")
def unfold(
    x: Tensor, *, kernel_size: PerAxis, dilation: PerAxis, padding: PerAxis, stride: PerAxis
) -> Tensor:
    window, rates, margins, steps = (per_axis(each, 2) for each in (kernel_size, dilation, padding, stride))
    y = ops.pad(x, [(0, 0), (0, 0), *((margin, margin) for margin in margins)])
    for k in (1, 0):
        starts = arange(0, y.shape[2 + k] - (window[k] - 1) * rates[k], steps[k])
        y = op.Gather(y, arange(window[k]).unsqueeze(1) * rates[k] + starts, axis=2 + k)
    return y.swapaxes(3, 4).flatten(4).flatten(1, 3)


@rule("ops.Fold")
def fold(
    x: Tensor,
    *,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis,
    padding: PerAxis,
    stride: PerAxis,
) -> Tensor:
    size, window, rates, margins, steps = (
        per_axis(each, 2) for each in (output_size, kernel_size, dilation, padding, stride)
    )
    return op.Col2Im(x, size, window, dilations=rates, pads=margins * 2, strides=steps)


def _filtered(x: Tensor, kernel: Array, padding: str) -> Tensor:
    """Each channel of a channels-last batch by itself."""
    channels = int(x.shape[-1])
    kernels = as_tensor(np.broadcast_to(kernel, (channels, 1, *kernel.shape)).astype(x.dtype))
    return ops.conv(x, kernels, padding=padding, groups=channels, channels_last=True)


def _bell(sizes: Sequence[int], sigmas: Sequence[float]) -> Array:
    rows, columns = (
        np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
        for size, sigma in zip(sizes, sigmas, strict=True)
    )
    return np.outer(rows / rows.sum(), columns / columns.sum())


@rule("ops.GaussianBlur")
def gaussian_blur(
    x: Tensor, *, kernel_size: Sequence[int], sigma: Sequence[float], data_format: str | None = None
) -> Tensor:
    return in_channels_last(lambda y: _filtered(y, _bell(kernel_size, sigma), "SAME"), x, data_format)


@rule("ops.SobelEdges")
def sobel_edges(x: Tensor, *, data_format: str | None = None) -> Tensor:
    def slope(kernel: Array, y: Tensor) -> Tensor:
        return _filtered(ops.pad(y, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect"), kernel, "VALID")

    down = np.outer([-1, 0, 1], [1, 2, 1])
    return stack([in_channels_last(functools.partial(slope, k), x, data_format) for k in (down, down.T)], -1)


@rule("ops.SSIM")
def structural_similarity(
    first: Tensor,
    second: Tensor,
    *,
    max_val: float,
    filter_size: int,
    filter_sigma: float,
    k1: float,
    k2: float,
    data_format: str | None = None,
) -> Tensor:
    def local_mean(x: Tensor) -> Tensor:
        bell = _bell([filter_size] * 2, [filter_sigma] * 2)
        return in_channels_last(lambda batch: _filtered(batch, bell, "VALID"), x, data_format)

    x, y = floating(first), floating(second)
    a, b, c1, c2 = local_mean(x), local_mean(y), (k1 * max_val) ** 2, (k2 * max_val) ** 2
    variances = (local_mean(x * x) - a * a) + (local_mean(y * y) - b * b)
    agreement = (2 * a * b + c1) * (2 * (local_mean(x * y) - a * b) + c2)
    return (agreement / ((a * a + b * b + c1) * (variances + c2))).mean([-3, -2, -1]).astype(first.dtype)
