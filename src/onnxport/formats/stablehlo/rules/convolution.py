"""Convolution in any layout, which with a dilated input is also its transpose."""

from collections.abc import Sequence

import numpy as np

from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.movement import dilated
from onnxport.formats.stablehlo.rules.products import multiplied
from onnxport.formats.stablehlo.rules.sizes import pairs, sizes_in
from onnxport.formats.stablehlo.rules.table import (
    TAKING_COMPLEX,
    Number,
    for_each_axis,
    other_axes,
    require,
    rule_in,
)
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.slicing import reverse
from onnxport.ops.windows import extents
from onnxport.tensor import Sizes, Tensor, constant


@rule_in(TAKING_COMPLEX, op="stablehlo.convolution stablehlo.dynamic_conv")
def convolution(
    x: Number,
    kernel: Number,
    computed_padding: Tensor | None = None,
    *,
    input_batch_dimension: int = 0,
    input_feature_dimension: int = 0,
    input_spatial_dimensions: Sequence[int] = (),
    kernel_output_feature_dimension: int = 0,
    kernel_input_feature_dimension: int = 0,
    kernel_spatial_dimensions: Sequence[int] = (),
    output_batch_dimension: int = 0,
    output_feature_dimension: int = 0,
    output_spatial_dimensions: Sequence[int] = (),
    window_strides: Sequence[int] = (),
    padding: Sequence[int] = (),
    lhs_dilation: Sequence[int] = (),
    rhs_dilation: Sequence[int] = (),
    window_reversal: Sequence[int] = (),
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    result: Shaped,
) -> Number:
    of_input = [input_batch_dimension, input_feature_dimension, *input_spatial_dimensions]
    of_kernel = [kernel_output_feature_dimension, kernel_input_feature_dimension, *kernel_spatial_dimensions]
    of_output = [output_batch_dimension, output_feature_dimension, *output_spatial_dimensions]
    count = x.rank - 2
    is_laid_out = not any(other_axes(x.rank, axes) for axes in (of_input, of_kernel, of_output))
    require(is_laid_out and kernel.rank == x.rank, "its layouts do not name every axis")
    strides, spacings, dilations = (
        for_each_axis(v, count, 1) for v in (window_strides, lhs_dilation, rhs_dilation)
    )
    require(
        min(*strides, *spacings, *dilations, feature_group_count, batch_group_count) > 0,
        "its steps must be positive",
    )
    widths = pairs(padding if computed_padding is None else sizes_in(computed_padding, 2 * count), count)
    flipped = [axis for axis, flag in enumerate(for_each_axis(window_reversal, count, 0), 2) if flag]
    groups = feature_group_count * batch_group_count

    def convolve(image: Tensor, weights: Tensor) -> Tensor:
        image, weights = (
            _batch_groups_as_channels(image.transpose(of_input), batch_group_count),
            weights.transpose(of_kernel),
        )
        if not count:
            y = conv(image.unsqueeze(2), weights.unsqueeze(2), groups=groups).squeeze(2)
        elif max(spacings) > 1 == max(strides):
            y = _transposed(image, weights, flipped, spacings, dilations, widths, groups)
        else:
            image = dilated(image, [1, 1, *spacings], constant(0, image.dtype))
            y = conv(
                image,
                reverse(weights, flipped),
                strides=strides,
                dilations=dilations,
                padding=widths,
                groups=groups,
            )
        return y.transpose(np.argsort(of_output).tolist())

    return multiplied(x, kernel, result, convolve)


def _batch_groups_as_channels(x: Tensor, groups: int) -> Tensor:
    """Each part of the batch has filters of its own, as each part of the channels would."""
    if groups == 1:
        return x
    batch, channels, *sizes = x.shape
    return (
        x.reshape([groups, batch // groups, channels, *sizes])
        .swapaxes(0, 1)
        .reshape([batch // groups, groups * channels, *sizes])
    )


def _transposed(
    x: Tensor,
    kernel: Tensor,
    flipped: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    widths: Sequence[Sizes],
    groups: int,
) -> Tensor:
    """ConvTranspose, which does not multiply the zeros between the pixels."""
    filters, depth, *window = map(int, kernel.shape)
    kernel = reverse(kernel, [axis for axis in range(2, kernel.rank) if axis not in flipped])
    kernel = kernel.reshape([groups, filters // groups, depth, *window]).swapaxes(1, 2)
    crops = [
        [extent - 1 - width for width in pair]
        for extent, pair in zip(extents(window, dilations), widths, strict=True)
    ]
    kernel = kernel.reshape([groups * depth, filters // groups, *window])
    return conv_transpose(x, kernel, strides=strides, dilations=dilations, padding=crops, groups=groups)
