"""Convolution, pooling and whatever else slides a window."""

import math
from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar

from typing_extensions import Unpack

from onnxport import ops
from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.rules.arrays import is_channels_last
from onnxport.formats.tensorflow.rules.networks import fused
from onnxport.formats.tensorflow.rules.table import RULES, rule
from onnxport.graph.dtypes import is_float, lowest
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.images import resize_bilinear
from onnxport.ops.pool import average_pool, max_pool
from onnxport.ops.slicing import mirror_pad
from onnxport.ops.windows import Padding, explicit_padding
from onnxport.tensor import Operand, Sizes, Tensor, arange, as_tensor, broadcast_to, op, pad, where
from onnxport.tensor.sizes import as_scalars, as_sizes

_Item = TypeVar("_Item")


class WindowAttributes(TypedDict, total=False):
    strides: Sequence[int]
    padding: str
    explicit_paddings: Sequence[int]
    data_format: str
    dilations: Sequence[int]


class WindowOptions(TypedDict):
    strides: Sequence[int]
    dilations: Sequence[int] | int
    padding: Padding
    channels_last: bool


def spatial(values: Sequence[_Item], channels_last: bool) -> list[_Item]:
    return list(values[1:-1] if channels_last else values[2:])


def window_of(**attributes: Unpack[WindowAttributes]) -> WindowOptions:
    """The attributes, which cover every axis, as keywords that cover the spatial ones."""
    if "strides" not in attributes or "padding" not in attributes:
        raise InvalidModelError("its strides or its padding is missing")
    for name in attributes.keys() - WindowAttributes.__annotations__.keys() - RULES.harmless:
        warn(f"the attribute {name!r} of a convolution or pooling is not understood, and was ignored")
    last, widths = (
        is_channels_last(attributes.get("data_format", "NHWC")),
        attributes.get("explicit_paddings", ()),
    )
    pairs = list(zip(widths[::2], widths[1::2], strict=False))
    return {
        "strides": spatial(attributes["strides"], last),
        "dilations": spatial(attributes.get("dilations", ()), last) or 1,
        "padding": spatial(pairs, last) if attributes["padding"] == "EXPLICIT" else attributes["padding"],
        "channels_last": last,
    }


def _kernel(weights: Tensor) -> Tensor:
    """[*window, a, b] as [b, a, *window]."""
    return weights.transpose(weights.rank - 1, weights.rank - 2, *range(weights.rank - 2))


@rule("Conv2D", "Conv3D")
def convolution(x: Tensor, weights: Tensor, **window: Unpack[WindowAttributes]) -> Tensor:
    return conv(x, _kernel(weights), **window_of(**window))


@rule("Conv")
def general_convolution(
    x: Tensor, weights: Tensor, *, batch_dims: int, groups: int, **window: Unpack[WindowAttributes]
) -> Tensor:
    y = conv(x.flatten(0, batch_dims - 1), _kernel(weights), groups=groups, **window_of(**window))
    return y.reshape([*x.shape[:batch_dims], *y.shape[1:]])


@rule("DepthwiseConv2dNative")
def depthwise(x: Tensor, weights: Tensor, **window: Unpack[WindowAttributes]) -> Tensor:
    height, width, channels, _ = weights.shape
    kernel = _kernel(weights.reshape(height, width, 1, -1))
    return conv(x, kernel, groups=channels if isinstance(channels, int) else None, **window_of(**window))


@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(
    sizes: Sizes, weights: Tensor, x: Tensor, **window: Unpack[WindowAttributes]
) -> Tensor:
    options = window_of(**window)
    if len(sizes) < weights.rank:  # just the spatial ones
        return conv_transpose(x, _kernel(weights), output_size=sizes, **options)
    channels = sizes[-1 if options["channels_last"] else 1]
    groups = channels // int(weights.shape[-2]) if isinstance(channels, int) else 1
    output_size = spatial(sizes, options["channels_last"])
    return conv_transpose(x, _kernel(weights), output_size=output_size, groups=groups, **options)


@rule("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise(
    sizes: Sizes, weights: Tensor, x: Tensor, **window: Unpack[WindowAttributes]
) -> Tensor:
    (height, width, channels, _), options = weights.shape, window_of(**window)
    kernel, output_size = (
        _kernel(weights.reshape(height, width, 1, -1)),
        spatial(sizes, options["channels_last"]),
    )
    return conv_transpose(x, kernel, output_size=output_size, groups=int(channels), **options)


def _fusing(convolve: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convolve_and_more(
        x: Tensor,
        weights: Tensor,
        extras: list[Tensor],
        *,
        fused_ops: Sequence[str],
        epsilon: float,
        leakyrelu_alpha: float,
        **window: Unpack[WindowAttributes],
    ) -> Tensor:
        y = convolve(x, weights, **window)
        return fused(y, fused_ops, extras, epsilon, leakyrelu_alpha, window.get("data_format", "NHWC"))

    return convolve_and_more


rule("_FusedConv2D")(_fusing(convolution))
rule("_FusedDepthwiseConv2dNative", "FusedDepthwiseConv2dNative")(_fusing(depthwise))


@rule("FusedPadConv2D")
def padded_convolution(
    x: Tensor, paddings: Tensor, weights: Tensor, *, mode: str, **window: Unpack[WindowAttributes]
) -> Tensor:
    return convolution(mirror_pad(x, paddings, mode), weights, **window)


@rule("FusedResizeAndPadConv2D")
def resized_convolution(
    x: Tensor,
    size: Sizes,
    paddings: Tensor,
    weights: Tensor,
    *,
    resize_align_corners: bool,
    mode: str,
    **window: Unpack[WindowAttributes],
) -> Tensor:
    resized = resize_bilinear(x, size, align_corners=resize_align_corners)
    return padded_convolution(resized, paddings, weights, mode=mode, **window)


@rule("MaxPoolV2")
def max_pooling_by_operands(
    x: Tensor, ksize: Tensor, strides: Tensor, *, padding: str, data_format: str
) -> Tensor:
    if ksize.is_constant and strides.is_constant:
        window: WindowAttributes = {
            "strides": as_scalars(strides),
            "padding": padding,
            "data_format": data_format,
        }
        return max_pooling(x, ksize=as_scalars(ksize), **window)
    last = is_channels_last(data_format)
    sizes, steps = (spatial(as_sizes(each.reshape(4)), last) for each in (ksize, strides))
    image = x.assume([None] * 4).moveaxis(-1 if last else 1, -1)
    return (
        taps_of(image, sizes, steps, [1, 1], padding, lowest(x.dtype)).max(-2).moveaxis(-1, -1 if last else 1)
    )


@rule("MaxPool", "MaxPool3D")
def max_pooling(x: Tensor, *, ksize: Sequence[int], **window: Unpack[WindowAttributes]) -> Tensor:
    options = window_of(**window)
    if options["channels_last"] and ksize[-1] > 1:  # over groups of channels, and then over nothing else
        return x.reshape([*x.shape[:-1], x.shape[-1] // ksize[-1], ksize[-1]]).max(-1)
    return max_pool(x, spatial(ksize, options["channels_last"]), **options)


@rule("AvgPool", "AvgPool3D")
def average_pooling(
    x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str
) -> Tensor:
    last = is_channels_last(data_format)
    return average_pool(
        x, spatial(ksize, last), strides=spatial(strides, last), padding=padding, channels_last=last
    )


def taps_of(
    x: Tensor, window: Sizes, strides: Sizes, rates: Sequence[int], padding: Padding, fill: Operand
) -> Tensor:
    """For channels-last `x`, what each position's window holds: [batch, *positions, taps, channels]."""
    x = x.assume([None] * (len(window) + 2))
    reach = [(width - 1) * rate + 1 for width, rate in zip(window, rates, strict=True)]
    x = pad(x, [(0, 0), *explicit_padding(x.shape[1:-1], reach, strides, padding), (0, 0)], value=fill)
    count = len(window)
    for axis in reversed(range(count)):
        starts = arange(0, x.shape[axis + 1] - reach[axis] + 1, strides[axis])
        x = op.Gather(x, starts[:, None] + arange(window[axis]) * rates[axis], axis=axis + 1)
    x = x.transpose(0, *range(1, 2 * count, 2), *range(2, 2 * count + 1, 2), 2 * count + 1)
    return x.flatten(count + 1, 2 * count)


@rule("ExtractImagePatches", "ExtractVolumePatches")
def patches(
    x: Tensor, *, ksizes: Sequence[int], strides: Sequence[int], padding: str, rates: Sequence[int] = (1,) * 5
) -> Tensor:
    return taps_of(x, ksizes[1:-1], strides[1:-1], rates[1:-1], padding, 0).flatten(-2, -1)


@rule("Dilation2D")
def dilation(
    x: Tensor, weights: Tensor, *, strides: Sequence[int], rates: Sequence[int], padding: str
) -> Tensor:
    window = weights.shape[:2]
    taps = taps_of(x, window, strides[1:-1], rates[1:-1], padding, lowest(x.dtype))
    if is_float(x.dtype):
        # NaN never wins, and the kernel starts from the lowest finite float.
        return ops.nan_to_num(
            ops.fmax(taps + weights.flatten(0, 1), as_tensor(-math.inf, x)), posinf=math.inf
        ).max(-2)
    return where(taps == lowest(x.dtype), taps, taps + weights.flatten(0, 1)).max(-2)


@rule("MaxPoolWithArgmax", ignore=["Targmax"])
def max_pool_with_indices(
    x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, include_batch_in_index: bool
) -> tuple[Tensor, Tensor]:
    """An index is into the flattened channels-last image, or batch of images."""
    window, steps = ksize[1:-1], strides[1:-1]
    shape = x.shape if include_batch_in_index else (1, *x.shape[1:])
    positions = taps_of(arange(math.prod(shape)).reshape(shape), window, steps, [1, 1], padding, 0)
    taps = taps_of(x, window, steps, [1, 1], padding, lowest(x.dtype))
    chosen = op.GatherElements(broadcast_to(positions, taps.shape), op.ArgMax(taps, axis=3), axis=3)
    return max_pool(x, window, strides=steps, padding=padding, channels_last=True), chosen.squeeze(3)
