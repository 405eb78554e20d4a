"""Convolution and its transpose, in any number of dimensions and either layout."""

from collections.abc import Sequence
from typing import Any

from onnxport.graph.dims import Symbol, is_static
from onnxport.ops.windows import (
    Padding,
    explicit_padding,
    extents,
    from_channels_first,
    padded,
    per_axis,
    to_channels_first,
)
from onnxport.tensor import Sizes, Step, Tensor, arange, cond, full_like, loop, op, pad


def conv(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    groups: int | None = None,
    channels_last: bool = False,
) -> Tensor:
    """`kernel` is [out, in / groups, *window]. Without `groups`, the shapes of each run imply them."""
    x = to_channels_first(x, channels_last, kernel.rank)
    strides, dilations = (per_axis(steps, kernel.rank - 2) for steps in (strides, dilations))
    if not is_static(kernel.dims):
        y = _with_free_kernel(x, kernel, bias, strides, dilations, padding, groups)
        return from_channels_first(y, channels_last)
    x, attrs = padded(x, kernel.dims[2:], strides, dilations, padding)
    channels, (filters, depth) = x.ranked_dims[1], map(int, kernel.shape[:2])
    if groups is None and isinstance(channels, Symbol) and filters > 1:
        (y,) = cond(
            x.shape[1] == depth,
            lambda: [op.Conv(x, kernel, bias, group=1, **attrs)],
            lambda: [op.Conv(_for_each_filter(x, filters, depth), kernel, bias, group=filters, **attrs)],
        )
    else:
        implied = channels // depth if isinstance(channels, int) else 1
        y = op.Conv(x, kernel, bias, group=groups or implied, **attrs)
    return from_channels_first(y, channels_last)


def _with_free_kernel(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    groups: int | None,
) -> Tensor:
    """For a kernel whose shape only a run can tell. Groups that are not given take turns."""
    reach = [(width - 1) * dilation + 1 for width, dilation in zip(kernel.shape[2:], dilations, strict=True)]
    x = pad(x, [(0, 0), (0, 0), *explicit_padding(x.shape[2:], reach, strides, padding)])
    if groups is not None:
        return op.Conv(x, kernel, bias, group=groups, strides=strides, dilations=dilations)
    depth, count = kernel.shape[1], x.shape[1] // kernel.shape[1]
    filters = kernel.shape[0] // count

    def group(k: Tensor) -> Step:
        own = x[:, k * depth : (k + 1) * depth], kernel[k * filters : (k + 1) * filters]
        return Step([], [op.Conv(*own, strides=strides, dilations=dilations)])

    y = loop(group, [], trips=count)[0].swapaxes(0, 1).flatten(1, 2)
    return y if bias is None else y + bias.reshape(-1, *[1] * len(strides))


def kernel_gradient(
    padded: Tensor, g: Tensor, strides: Sequence[int], dilations: Sequence[int], groups: int
) -> Tensor:
    """A convolution too, in which the batch takes the place of the channels and strides that of dilations.

    `padded` begins with the first window and ends with the last.
    """
    batch, channels, *sizes = padded.shape
    grouped = padded.reshape(batch, groups, channels // groups, *sizes).swapaxes(0, 2)
    images = grouped.reshape(channels // groups, groups * batch, *sizes)
    return op.Conv(images, g.swapaxes(0, 1), strides=dilations, dilations=strides, group=groups).swapaxes(
        0, 1
    )


def _for_each_filter(x: Tensor, filters: int, depth: int) -> Tensor:
    """Each filter's own copy of its group's channels, since Conv must know the number of groups."""
    groups = arange(x.shape[1]).reshape(-1, 1, depth)
    members = arange(filters).reshape(groups.shape[0], -1, 1)
    return op.Gather(x, (groups + full_like(members, 0)).reshape(filters * depth), axis=1)


def conv_transpose(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    output_size: Sizes | None = None,
    groups: int = 1,
    channels_last: bool = False,
) -> Tensor:
    """The gradient of the convolution that, with this padding, maps `output_size` to the size of `x`.

    `kernel` is [in, out / groups, *window]. Without `output_size`, SAME multiplies each size by its
    stride, and explicit padding is cropped from the full result (a negative width extends it).
    """
    x, window = to_channels_first(x, channels_last, kernel.rank), list(map(int, kernel.shape[2:]))
    strides, dilations = per_axis(strides, len(window)), per_axis(dilations, len(window))
    crops = _crops(x.shape[2:], extents(window, dilations), strides, padding, output_size)
    attrs: dict[str, Any] = {
        "kernel_shape": window,
        "strides": strides,
        "dilations": dilations,
        "group": groups,
    }
    if all(
        isinstance(before, int) and isinstance(after, int) and before >= 0 and after > -stride
        for (before, after), stride in zip(crops, strides, strict=True)
    ):
        befores, afters = (list(map(int, side)) for side in zip(*crops, strict=True))
        extension = [max(-after, 0) for after in afters]
        pads = befores + [max(after, 0) for after in afters]
        y = op.ConvTranspose(
            x, kernel, bias, pads=pads, output_padding=extension if any(extension) else None, **attrs
        )
    elif output_size is not None and isinstance(padding, str):
        # No convolution skips a whole stride at the end, so this reaches far enough.
        y = op.ConvTranspose(x, kernel, bias, output_padding=[stride - 1 for stride in strides], **attrs)
        kept = [slice(before, before + size) for (before, _), size in zip(crops, output_size, strict=True)]
        y = y[(..., *kept)]
    else:
        y = pad(op.ConvTranspose(x, kernel, **attrs), [(0, 0), (0, 0), *((-a, -b) for a, b in crops)])
        y = y if bias is None else y + bias.reshape(-1, *[1] * len(window))
    return from_channels_first(y, channels_last)


def _crops(
    sizes: Sizes, reach: Sequence[int], strides: Sequence[int], padding: Padding, output_size: Sizes | None
) -> list[Sizes]:
    """How much to take off each end of the full result."""
    if output_size is None and padding == "SAME":
        befores = [max(extent - stride, 0) // 2 for extent, stride in zip(reach, strides, strict=True)]
        return [(b, extent - stride - b) for b, extent, stride in zip(befores, reach, strides, strict=True)]
    pairs = explicit_padding(output_size or sizes, reach, strides, padding)
    if output_size is None:
        return pairs
    return [
        (before, (size - 1) * stride + extent - before - wanted)
        for (before, _), size, extent, stride, wanted in zip(
            pairs, sizes, reach, strides, output_size, strict=True
        )
    ]
