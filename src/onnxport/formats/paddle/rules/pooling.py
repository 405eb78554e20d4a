"""Pooling, with fixed and with adaptive windows."""

import math
from collections.abc import Sequence

from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.convolution import is_channels_last, padding_of
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import INT32, highest
from onnxport.ops.pool import adaptive_bins, adaptive_pool, average_pool, max_pool
from onnxport.ops.windows import Padding, explicit_padding, from_channels_first, to_channels_first
from onnxport.tensor import Size, Sizes, Tensor, arange, clip, full, maximum, minimum, op, pad, where

_EMPTY_MAXIMUM = -3.4028234663852886e38  # the lowest float32, which a window of only padding gives


@rule("pool2d(X)", "pool3d(X)")
def pool(
    x: Tensor,
    kernel_size: Sizes,
    *,
    pooling_type: str,
    strides: Sequence[int] = (),
    paddings: Sequence[int] = (),
    padding_algorithm: str = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: str = "NCHW",
    release: Release,
) -> Tensor:
    channels_last, count = is_channels_last(data_format), len(kernel_size)
    x, is_max = to_channels_first(x, channels_last, count + 2), pooling_type == "max"
    if global_pooling or adaptive:
        y = adaptive_pool(x, [1] * count if global_pooling else kernel_size, is_max)
    else:
        padding = padding_of(paddings, padding_algorithm, count)
        window, strides = list(map(int, kernel_size)), strides or [1] * count
        may_overhang = (
            ceil_mode
            or padding == "SAME"
            or len(paddings) > count
            or _may_be_too_small(x, window, strides, padding)
        )
        if (
            not (is_max or exclusive)
            and may_overhang
            and release.is_before((2, 0), "an average's divisor changed")
        ):
            widths = _padding_for_whole_windows(x, window, strides, padding, ceil_mode)
            y = average_pool(pad(x, widths), window, strides=strides, overhangs=True)
        else:
            y = _sliding(x, window, strides, padding, is_max, ceil_mode, exclusive)
    return from_channels_first(y, channels_last)


def _padding_for_whole_windows(
    x: Tensor, window: Sequence[int], strides: Sequence[int], padding: Padding, ceil_mode: bool
) -> list[Sizes]:
    pads = zip(explicit_padding(x.shape[2:], window, strides, padding), strides, strict=True)
    widths: list[Sizes] = [(0, 0), (0, 0)]
    for size, width, ((before, after), stride) in zip(x.shape[2:], window, pads, strict=True):
        after += stride - 1 if ceil_mode else 0
        if padding != "SAME" and _may_fall_short(size, width, stride, before + after):
            # Paddle rounds the number of steps toward zero, so less than a stride too few still makes one.
            lacking = width - (size + before + after)
            after += minimum(maximum(lacking, 0), stride - 1)
        widths.append((before, after))
    return widths


def _may_be_too_small(x: Tensor, window: Sequence[int], strides: Sequence[int], padding: Padding) -> bool:
    totals = map(sum, explicit_padding(x.shape[2:], window, strides, padding))
    return any(map(_may_fall_short, x.shape[2:], window, strides, totals))


def _may_fall_short(size: Size, width: int, stride: int, padding: Size) -> bool:
    """Whether the window may be larger than the padded image, and Paddle still give a result."""
    return stride > 1 and (size if isinstance(size, int) else 1) + int(padding) < width


def _sliding(
    x: Tensor,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    is_max: bool,
    ceil_mode: bool,
    exclusive: bool = True,
) -> Tensor:
    sizes = x.shape[2:]
    pads = explicit_padding(sizes, window, strides, padding)
    if padding == "SAME":
        # The windows fit exactly, unless a stride skips elements.
        ceil_mode = ceil_mode and any(stride > width for stride, width in zip(strides, window, strict=True))
        is_plain = not ceil_mode
    else:
        axes = zip(sizes, window, strides, pads, strict=True)
        is_plain = all(_windows_meet_input(*axis, ceil_mode) for axis in axes)
    if is_plain and is_max:
        return max_pool(x, window, strides=strides, padding=padding, ceil_mode=ceil_mode, overhangs=True)
    if is_plain and (exclusive or all(isinstance(a, int) and a == b for a, b in pads)):
        return average_pool(
            x,
            window,
            strides=strides,
            padding=padding,
            ceil_mode=ceil_mode,
            overhangs=True,
            count_padding=not exclusive,
        )
    widths = _padding_for_whole_windows(x, window, strides, padding, ceil_mode)
    if is_max:
        return max_pool(pad(x, widths, value=_EMPTY_MAXIMUM), window, strides=strides, overhangs=True)
    y = average_pool(pad(x, widths), window, strides=strides, overhangs=True)
    for axis, (size, width, stride, (before, _)) in enumerate(
        zip(sizes, window, strides, pads, strict=True), 2
    ):
        # Counting the padding, Paddle takes there to be as much after the input as before it.
        starts = arange(y.shape[axis]) * stride - before
        low, high = (maximum(starts, 0), size) if exclusive else (starts, size + before)
        counts = (minimum(starts + width, high) - low).astype(x.dtype)
        y *= (width / counts).reshape(-1, *[1] * (x.rank - 1 - axis))
    return y


def _windows_meet_input(size: Size, width: int, stride: int, pads: Sizes, ceil_mode: bool) -> bool:
    """ONNX has no window that lies wholly in the padding, and rounds up to none where Paddle has one."""
    before, after = map(int, pads)
    if ceil_mode and _may_fall_short(size, width, stride, before + after + stride - 1):
        return False
    overhang = 0
    if ceil_mode:
        overhang = (width - size - before - after) % stride if isinstance(size, int) else stride - 1
    return max(before, after + overhang) < width


@rule("lp_pool2d", ignore=["exclusive", "pooling_type", "global_pooling", "adaptive"])
def lp_pool(
    x: Tensor,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    ceil_mode: bool,
    data_format: str,
    norm_type: float,
) -> Tensor:
    channels_last = is_channels_last(data_format)
    x, padding = to_channels_first(x, channels_last, 4), padding_of(paddings, padding_algorithm, 2)
    powers = pad(x**norm_type, _padding_for_whole_windows(x, kernel_size, strides, padding, ceil_mode))
    sums = average_pool(powers, kernel_size, strides=strides, overhangs=True) * math.prod(kernel_size)
    return from_channels_first(sums ** (1 / norm_type), channels_last)


@rule(
    "unpool(X, Indices)",
    "unpool3d(X, Indices)",
    ignore=["unpooling_type", "data_format", "kernel_size", "strides", "padding", "paddings"],
)
def unpool(x: Tensor, indices: Tensor, output_size: Sizes) -> Tensor:
    """`indices` are positions within one plane of the result."""
    planes = x.shape[:2]
    empty = full([*planes, math.prod(output_size)], 0, x.dtype)
    filled = op.ScatterElements(empty, indices.reshape([*planes, -1]), x.reshape([*planes, -1]), axis=2)
    return filled.reshape([*planes, *output_size])


@rule("max_pool2d_with_index(X) -> Out, Mask", "max_pool3d_with_index(X) -> Out, Mask")
def max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int] = (),
    paddings: Sequence[int] = (),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    count = len(kernel_size)
    strides, paddings = strides or [1] * count, paddings or [0] * count
    if global_pooling or adaptive:
        y = adaptive_pool(x, [1] * count if global_pooling else kernel_size, is_max=True)
        return y, first_largest(x, y, adaptive_windows(x, y))
    padding = [(width, width) for width in paddings]
    y = _sliding(x, kernel_size, strides, padding, True, ceil_mode)
    return y, first_largest(x, y, sliding_windows(x, y, kernel_size, strides, padding))


def adaptive_windows(x: Tensor, y: Tensor) -> list[Tensor]:
    """For each spatial axis, a row for each window with the positions in it."""
    return [adaptive_bins(size, steps)[0] for size, steps in zip(x.shape[2:], y.shape[2:], strict=True)]


def sliding_windows(
    x: Tensor, y: Tensor, window: Sequence[int], strides: Sequence[int], padding: Padding
) -> list[Tensor]:
    """The same, with the nearest position in place of one in the padding."""
    pads = explicit_padding(x.shape[2:], window, strides, padding)
    return [
        clip(arange(steps).unsqueeze(1) * stride - before + arange(width), 0, size - 1)
        for size, steps, width, stride, (before, _) in zip(
            x.shape[2:], y.shape[2:], window, strides, pads, strict=True
        )
    ]


def first_largest(x: Tensor, y: Tensor, windows: Sequence[Tensor]) -> Tensor:
    """Where in its plane of `x` each window first has its maximum, `y`."""
    values, positions = x, arange(math.prod(x.shape[2:])).reshape(1, 1, *x.shape[2:])
    for axis in reversed(range(len(windows))):
        values, positions = (op.Gather(t, windows[axis], axis=axis + 2) for t in (values, positions))
    within = range(3, 2 * len(windows) + 2, 2)
    is_largest = (values >= y.unsqueeze(within)) | (y != y).unsqueeze(within)
    return where(is_largest, positions, highest(INT32)).min(within).astype(INT32)
