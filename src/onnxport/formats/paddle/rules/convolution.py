"""Convolutions, and the patches that they read."""

import math
from collections.abc import Sequence

from onnxport.formats.paddle.rules.sequences import as_batch_of_one
from onnxport.formats.paddle.rules.shapes import pairs
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.windows import Padding, explicit_padding
from onnxport.tensor import Sizes, Tensor, arange, op, pad


def padding_of(paddings: Sequence[int], algorithm: str, count: int) -> Padding:
    """`paddings` has one width for each axis, or one for each end."""
    if algorithm in ("SAME", "VALID"):
        return algorithm
    return pairs(paddings) if len(paddings) == 2 * count else [(w, w) for w in paddings or [0] * count]


def is_channels_last(data_format: str) -> bool:
    return data_format in ("NLC", "NWC", "NHWC", "NDHWC")


@rule(*(f"{name}(Input, Filter, Bias) -> Output" for name in ("conv2d", "depthwise_conv2d", "conv3d")))
def convolution(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] = (),
    paddings: Sequence[int] = (),
    padding_algorithm: str = "EXPLICIT",
    dilations: Sequence[int] = (),
    groups: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    return conv(
        x,
        kernel,
        bias,
        strides=strides or 1,
        dilations=1 if padding_algorithm == "SAME" else dilations or 1,  # SAME makes Paddle drop them
        padding=padding_of(paddings, padding_algorithm, kernel.rank - 2),
        groups=groups,
        channels_last=is_channels_last(data_format),
    )


@rule(
    *(
        f"{name}_transpose(Input, Filter, bias=Bias) -> Output"
        for name in ("conv2d", "depthwise_conv2d", "conv3d")
    )
)
def convolution_transpose(
    x: Tensor,
    kernel: Tensor,
    output_size: Sizes = (),
    *,
    bias: Tensor | None = None,
    strides: Sequence[int] = (),
    paddings: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    padding_algorithm: str = "EXPLICIT",
    dilations: Sequence[int] = (),
    groups: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    window, channels_last = list(map(int, kernel.shape[2:])), is_channels_last(data_format)
    strides = strides or [1] * len(window)
    # For SAME, Paddle crops what a forward convolution of the input would pad.
    sizes = x.shape[1:-1] if channels_last else x.shape[2:]
    crops = explicit_padding(sizes, window, strides, padding_of(paddings, padding_algorithm, len(window)))
    if output_padding and not output_size:
        crops = [
            (before, after - extra) for (before, after), extra in zip(crops, output_padding, strict=True)
        ]
    return conv_transpose(
        x,
        kernel,
        bias,
        strides=strides,
        dilations=1 if padding_algorithm == "SAME" else dilations or 1,
        padding=crops,
        output_size=output_size or None,
        groups=groups,
        channels_last=channels_last,
    )


@legacy_rule("deformable_conv_v1(Input, Offset, Filter) -> Output", ignore=["im2col_step"])
@rule("deformable_conv(Input, Offset, Filter, Mask) -> Output", ignore=["im2col_step"])
def deformable_conv(
    x: Tensor,
    offset: Tensor,
    kernel: Tensor,
    mask: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    dilations: Sequence[int] = (1, 1),
    deformable_groups: int = 1,
    groups: int = 1,
) -> Tensor:
    return op.DeformConv(
        x,
        kernel,
        offset,
        None,
        mask,
        kernel_shape=list(map(int, kernel.shape[2:])),
        strides=strides,
        pads=[*paddings, *paddings],
        dilations=dilations,
        group=groups,
        offset_group=deformable_groups,
    )


def _patches(
    x: Tensor,
    window: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    """[batch, channels, window height, rows, window width, columns]"""
    top, left, bottom, right = paddings
    x = pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    for axis, width, stride, dilation in zip((2, 4), window, strides, dilations, strict=True):
        starts = arange(0, x.shape[axis] - (width - 1) * dilation, stride)
        x = op.Gather(x, arange(width).unsqueeze(1) * dilation + starts, axis=axis)
    return x


@rule("unfold(X) -> Y")
def unfold(
    x: Tensor,
    *,
    kernel_sizes: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    patches = _patches(x, kernel_sizes, strides, paddings, dilations).swapaxes(3, 4)
    return patches.reshape(x.shape[0], x.shape[1] * math.prod(kernel_sizes), math.prod(patches.shape[4:]))


@rule("fold(X) -> Y")
def fold(
    x: Tensor,
    *,
    output_sizes: Sequence[int],
    kernel_sizes: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> Tensor:
    return op.Col2Im(
        x, list(output_sizes), list(kernel_sizes), strides=strides, pads=paddings, dilations=dilations
    )


@legacy_rule("im2sequence(X)", ignore=["out_stride"])
def im2sequence(
    x: Tensor,
    *,
    kernels: Sequence[int],
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0, 0, 0),
) -> Tensor:
    patches = _patches(as_batch_of_one(x), kernels, strides, paddings, (1, 1)).transpose(0, 3, 5, 1, 2, 4)
    return patches.reshape(-1, x.shape[1] * math.prod(kernels))
