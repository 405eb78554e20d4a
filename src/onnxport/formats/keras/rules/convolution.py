"""Convolutions. A kernel is [*window, in, out], and a transposed one's [*window, out, in]."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.activations import Activation, activate
from onnxport.formats.keras.rules.table import ranks, rule
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.slicing import reverse
from onnxport.ops.windows import Padding, extents, per_axis
from onnxport.tensor import Tensor, op

PerAxis: TypeAlias = int | list[int]


def is_channels_last(data_format: str | None) -> bool:
    return data_format not in ("channels_first", "NCHW")


def _laid_out(kernel: Tensor) -> Tensor:
    """With the window's axes last, and the two others swapped."""
    return kernel.transpose(kernel.rank - 1, kernel.rank - 2, *range(kernel.rank - 2))


def as_correlation(kernel: Tensor, release: Release) -> Tensor:
    """Theano convolves in earnest, which is to say that it turns the kernel round."""
    return reverse(kernel, range(kernel.rank - 2)) if release.backend == "theano" else kernel


class Sliding(NamedTuple):
    strides: PerAxis = 1
    padding: str = "valid"
    dilation_rate: PerAxis = 1
    data_format: str | None = None

    def convolve(self, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
        """Axes before the batch are more of the batch."""
        if x.rank > kernel.rank:
            batch = x.shape[: x.rank - kernel.rank + 1]
            y = self.convolve(x.flatten(0, len(batch) - 1), kernel, bias)
            return y.reshape(*batch, *y.shape[1:])
        padding: Padding = self.padding.upper()
        if padding == "CAUSAL":
            padding = [(extents([int(kernel.shape[0])], per_axis(self.dilation_rate, 1))[0] - 1, 0)]
        elif padding == "FULL":
            window = list(map(int, kernel.shape[:-2]))
            padding = [(n - 1, n - 1) for n in extents(window, per_axis(self.dilation_rate, len(window)))]
        return conv(
            x.astype(kernel.dtype),
            _laid_out(kernel),
            bias,
            strides=self.strides,
            dilations=self.dilation_rate,
            padding=padding,
            channels_last=is_channels_last(self.data_format),
        )


def _grouped(depthwise: Tensor) -> Tensor:
    """A depthwise kernel as that of a convolution with one group for each channel."""
    return depthwise.reshape(*depthwise.shape[:-2], 1, -1)


@rule(*ranks("Conv{}D"), "ops.Conv", ignore=["groups", "rank"])
def convolution(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    release: Release,
    strides: PerAxis = 1,
    padding: str = "valid",
    dilation_rate: PerAxis = 1,
    data_format: str | None = None,
    activation: Activation = None,
) -> Tensor:
    sliding = Sliding(strides, padding, dilation_rate, data_format)
    return activate(sliding.convolve(x, as_correlation(kernel, release), bias), activation)


@rule("DepthwiseConv1D", "DepthwiseConv2D", "ops.DepthwiseConv", ignore=["groups"])
def depthwise_convolution(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    release: Release,
    strides: PerAxis = 1,
    padding: str = "valid",
    dilation_rate: PerAxis = 1,
    data_format: str | None = None,
    activation: Activation = None,
) -> Tensor:
    sliding = Sliding(strides, padding, dilation_rate, data_format)
    return activate(sliding.convolve(x, _grouped(as_correlation(kernel, release)), bias), activation)


@rule("SeparableConv1D", "SeparableConv2D", "ops.SeparableConv", ignore=["groups"])
def separable_convolution(
    x: Tensor,
    depthwise: Tensor,
    pointwise: Tensor,
    bias: Tensor | None = None,
    *,
    release: Release,
    strides: PerAxis = 1,
    padding: str = "valid",
    dilation_rate: PerAxis = 1,
    data_format: str | None = None,
    activation: Activation = None,
) -> Tensor:
    sliding = Sliding(strides, padding, dilation_rate, data_format)
    y = sliding.convolve(x, _grouped(as_correlation(depthwise, release)))
    return activate(Sliding(data_format=data_format).convolve(y, pointwise, bias), activation)


@rule(*ranks("Conv{}DTranspose"), "ops.ConvTranspose", ignore=["groups"])
def transposed_convolution(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    release: Release,
    strides: PerAxis = 1,
    padding: str = "valid",
    output_padding: PerAxis | None = None,
    dilation_rate: PerAxis = 1,
    data_format: str | None = None,
    activation: Activation = None,
) -> Tensor:
    window = list(map(int, kernel.shape[:-2]))
    reach, steps = extents(window, per_axis(dilation_rate, len(window))), per_axis(strides, len(window))
    extras = [None] * len(window) if output_padding is None else per_axis(output_padding, len(window))
    y = conv_transpose(
        x.astype(kernel.dtype),
        _laid_out(as_correlation(kernel, release)),
        bias,
        strides=steps,
        dilations=dilation_rate,
        padding=[_crop(*settings, padding) for settings in zip(reach, steps, extras, strict=True)],
        channels_last=is_channels_last(data_format),
    )
    return activate(y, activation)


def _crop(extent: int, stride: int, extra: int | None, padding: str) -> tuple[int, int]:
    """How much comes off each end of the full result."""
    if padding == "valid":
        return 0, -(max(stride - extent, 0) if extra is None else extra)
    excess = extent - (stride if extra is None else extent % 2 + extra)
    before = max(excess, 0) // 2
    return before, excess - before


@rule("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: str,
    implementation: int = 1,
    data_format: str | None = None,
    activation: Activation = None,
) -> Tensor:
    """A convolution with a kernel for each position: [positions, window and channels, filters]."""
    if implementation != 1 or padding != "valid":
        raise UnsupportedError("only implementation 1, the default, is supported")
    last, count = is_channels_last(data_format), len(kernel_size)
    first_axis, sizes = 1 if last else 2, []
    for axis, width, stride in zip(range(first_axis, x.rank + count, 2), kernel_size, strides, strict=False):
        starts = np.arange(0, int(x.shape[axis]) - width + 1, stride)
        x = op.Gather(x, starts[:, None] + np.arange(width), axis=axis)
        sizes.append(len(starts))
    positions = range(first_axis, first_axis + 2 * count, 2)
    others = [axis for axis in range(x.rank) if axis not in positions]
    patches = x.transpose(*positions, *others).reshape(math.prod(sizes), -1, kernel.shape[1])
    y = (patches @ kernel).swapaxes(0, 1).reshape(-1, *sizes, kernel.shape[2])
    if not last:
        y = y.moveaxis(-1, 1)
    # With channels first the bias is reshaped, not transposed.
    return activate(y if bias is None else y + bias.reshape(y.shape[1:]), activation)
