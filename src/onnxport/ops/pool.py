"""Pooling, in any number of dimensions and either layout."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from onnxport.graph.dtypes import FLOAT32, is_float, lowest
from onnxport.graph.window import Window
from onnxport.ops.foresight import is_never_negative
from onnxport.ops.windows import (
    Padding,
    explicit_padding,
    extents,
    from_channels_first,
    padded,
    per_axis,
    spatial_sizes,
    to_channels_first,
)
from onnxport.tensor import Size, Sizes, Tensor, arange, full, minimum, op, vector, where
from onnxport.tensor.simplify import producer

_UNDER_HALF_A_BIT = 2.0**-26  # of a float32's last one, as a share of its value


def max_pool(
    x: Tensor,
    window: Sequence[int],
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    channels_last: bool = False,
    overhangs: bool = False,
) -> Tensor:
    """With `overhangs`, an input that is less than a stride smaller than the window gives one result."""
    x, count = to_channels_first(x, channels_last, len(window) + 2), len(window)
    strides, dilations = per_axis(strides, count), per_axis(dilations, count)
    source, attrs = padded(x, window, strides, dilations, padding, lowest(x.dtype))
    y = op.MaxPool(source, ceil_mode=ceil_mode, **attrs)
    y = y if overhangs else _whole_windows(y, x, extents(window, dilations), strides, padding)
    return from_channels_first(y, channels_last)


def _whole_windows(
    y: Tensor, x: Tensor, reach: Sequence[int], strides: Sequence[int], padding: Padding
) -> Tensor:
    """A pool's result, without the one window that it makes along an axis that is too short for any."""
    if padding == "SAME":
        return y
    sizes, ends = spatial_sizes(x), {}
    for axis, (before, after) in enumerate(explicit_padding(sizes, reach, strides, padding)):
        least = reach[axis] - before - after
        may_overhang = strides[axis] > 1 and not (isinstance(least, int) and least <= 1)
        fits = sizes[axis] >= least
        if may_overhang and fits is not True:
            ends[axis + 2] = where(fits, y.shape[axis + 2], 0)
    return op.Slice(y, [0] * len(ends), vector(list(ends.values())), list(ends)) if ends else y


def average_pool(
    x: Tensor,
    window: Sequence[int],
    *,
    strides: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    count_padding: bool = False,
    channels_last: bool = False,
    overhangs: bool = False,
) -> Tensor:
    x, count = to_channels_first(x, channels_last, len(window) + 2), len(window)

    def average(values: Tensor) -> tuple[Tensor, bool]:
        source, attrs = padded(values, window, per_axis(strides, count), [1] * count, padding)
        return op.AveragePool(
            source, ceil_mode=ceil_mode, count_include_pad=count_padding, **attrs
        ), source is values

    y, padded_by_attribute = average(x)
    if not (padded_by_attribute or count_padding):
        y /= average(full([1, 1, *x.shape[2:]], 1, x.dtype))[0]
    y = y if overhangs else _whole_windows(y, x, window, per_axis(strides, count), padding)
    return from_channels_first(y, channels_last)


def global_pool(x: Tensor, kind: str, *, channels_last: bool = False, keepdims: bool = True) -> Tensor:
    """`kind` is "max" or "average"."""
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return x.max(axes, keepdims) if kind == "max" else x.mean(axes, keepdims)


def keeping_nan(pool: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A maximum pool that gives NaN for a window that holds one, and minus infinity for one of only that.

    ONNX leaves the first open, and runtimes give the lowest finite number for the second.
    """
    if not is_float(x.dtype):
        return pool(x)
    y = pool(x)
    if not is_never_negative(x):
        marks = pool(op.IsNaN(x).astype(x.dtype) - (x == -math.inf).astype(x.dtype))
        return where(marks > 0, math.nan, where(marks < 0, -math.inf, y))
    if (trace := _trace_of_windows(y, x)) is not None:
        return y + trace
    return where(pool(op.IsNaN(x).astype(x.dtype)) > 0, math.nan, y)


def _trace_of_windows(maxima: Tensor, x: Tensor) -> Tensor | None:
    """Each window's sum, scaled down until adding it to the window's maximum changes no bit but for a NaN.

    That holds where no element is negative. Runtimes fuse this convolution with the addition.
    """
    pool, channels = producer(maxima, "MaxPool"), x.ranked_dims[1]
    if pool is None or pool[0] is not x or x.dtype != FLOAT32 or not isinstance(channels, int):
        return None
    window, kernel = Window.of(pool), pool.attrs["kernel_shape"]
    # A pool may have a window that overhangs the padded image, which a convolution may not.
    least = [size if isinstance(size, int) else 1 for size in x.ranked_dims[2:]]
    axes = zip(least, window.before, window.after, extents(kernel, window.dilations), strict=True)
    if window.ceil_mode or any(size + before + after < reach for size, before, after, reach in axes):
        return None
    weights = np.full([channels, 1, *kernel], _UNDER_HALF_A_BIT / math.prod(kernel), FLOAT32)
    return op.Conv(x, weights, group=channels, kernel_shape=kernel, **window.attributes)


def adaptive_pool(x: Tensor, counts: Sizes, is_max: bool) -> Tensor:
    """Pool a channels-first tensor into `counts` bins along each axis. Bins may overlap."""
    if all(isinstance(count, int) and count == 1 for count in counts):
        return global_pool(x, "max" if is_max else "average")
    pairs = list(zip(x.shape[2:], counts, strict=True))
    if all(isinstance(size, int) and isinstance(count, int) and size % count == 0 for size, count in pairs):
        window = [int(size // count) for size, count in pairs]
        return x if max(window) == 1 else (max_pool if is_max else average_pool)(x, window, strides=window)
    for axis, (size, count) in enumerate(pairs, 2):
        positions, inside = adaptive_bins(size, count)
        windows = op.Gather(x, positions, axis=axis)
        inside = inside.unsqueeze(range(2, x.rank + 1 - axis)) if axis < x.rank - 1 else inside
        if is_max:
            x = windows.max(axis + 1)
        else:
            x = where(inside, windows, 0).sum(axis + 1) / inside.astype(x.dtype).sum(1)
    return x


def adaptive_bins(size: Size, count: Size) -> tuple[Tensor, Tensor]:
    """Each bin's positions, with the last repeated to fill the row, and which of them are not repeats."""
    index = arange(count).unsqueeze(1)
    starts, ends = op.Div(index * size, count), op.Div((index + 1) * size + (count - 1), count)
    positions = starts + arange((ends - starts).max())
    return minimum(positions, ends - 1), positions < ends


def local_response_norm(x: Tensor, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    """Across an image's last axis. `alpha` scales their sum, where ONNX's scales their mean."""
    size = 2 * radius + 1
    y = op.LRN(to_channels_first(x, rank=4), size=size, bias=bias, alpha=alpha * size, beta=beta)
    return from_channels_first(y)
