"""Convolutions as gathers and products, which keep every bit of float64 and of integers."""

import math

from onnxport.graph.window import Window
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.decompositions.windows import (
    Axis,
    declared_axes,
    padded,
    padded_axes,
    with_total_padding,
)
from onnxport.tensor import Size, Tensor, as_tensor, broadcast_to, full, maximum, op, pad
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply


@decomposes("Conv", "ConvInteger")
def conv_with_explicit_padding(x: Tensor, kernel: Tensor, *rest: Tensor | None, node: Node) -> Tensor | None:
    if Window.of(node).has_fixed_pads:
        return None
    zero_point = node.input(2) if node.op == "ConvInteger" else None
    x = padded(x, padded_axes(node, kernel.shape[2:]), 0 if zero_point is None else zero_point)
    return reapply(node, [x, kernel, *rest], auto_pad="NOTSET")[0]


def _has_a_computed_bias(node: Node) -> bool:
    return node.input(2) is not None and not node[2].is_constant


@decomposes("Conv", "ConvTranspose", when=_has_a_computed_bias)
def adding_the_bias(x: Tensor, kernel: Tensor, bias: Tensor, *, node: Node) -> Tensor:
    return reapply(node, [x, kernel])[0] + bias.unsqueeze(range(1, x.rank - 1))


@decomposes("Conv", "ConvTranspose")
def on_one_row(x: Tensor, kernel: Tensor, *rest: Tensor | None, node: Node) -> Tensor | None:
    """A signal as an image."""
    window = Window.of(node)
    if window.rank != 1 or not window.has_fixed_pads or "output_shape" in node.attrs:
        return None
    attrs: dict[str, object] = {"auto_pad": "NOTSET", "pads": (0, *window.before, 0, *window.after)}
    for name, neutral in {"dilations": 1, "kernel_shape": 1, "output_padding": 0, "strides": 1}.items():
        if name in node.attrs:
            attrs[name] = (neutral, *node.attrs[name])
    return reapply(node, [x.unsqueeze(2), kernel.unsqueeze(2), *rest], **attrs)[0].squeeze(2)


@decomposes("Conv")
def conv(x: Tensor, kernel: Tensor, bias: Tensor | None = None, *, group: int, node: Node) -> Tensor:
    """Each window becomes a column of a matrix."""
    axes = padded_axes(node, kernel.shape[2:])
    patches = padded(x, axes)
    for index, axis in reversed(list(enumerate(axes, 2))):
        patches = op.Gather(patches, axis.positions(patches.shape[index]), axis=index)
    taps, places = range(2, patches.rank, 2), range(3, patches.rank, 2)
    batch, sizes = x.shape[0], [patches.shape[place] for place in places]
    filters, depth = kernel.shape[0], math.prod(kernel.shape[1:])
    columns = patches.transpose(0, 1, *taps, *places).reshape(batch, group, depth, math.prod(sizes))
    y = (kernel.reshape(group, filters // group, depth) @ columns).reshape(batch, filters, *sizes)
    return y if bias is None else y + bias.unsqueeze(range(1, y.rank - 1))


@decomposes("ConvTranspose")
def conv_transpose(
    x: Tensor, kernel: Tensor, bias: Tensor | None = None, *, group: int, node: Node
) -> Tensor:
    """A convolution of the input, with zeros between its elements, by the mirrored kernel."""
    axes = declared_axes(Window.of(node), kernel.shape[2:])
    margins = []
    for index, axis in enumerate(axes):
        before, after = _cropping(node, index, axis)
        # Spreading leaves `stride - 1` zeros after the last element too.
        margins.append((axis.extent - 1 - before, axis.extent - axis.stride - after))
        x = _spread(x, index + 2, axis.stride)
    channels, filters, *widths = kernel.shape
    by_group = kernel.reshape(group, channels // group, filters, *widths).swapaxes(1, 2)
    mirrored = by_group.flatten(0, 1)[(..., *[slice(None, None, -1)] * len(widths))]
    dilations = [axis.dilation for axis in axes]
    return op.Conv(pad(x, [(0, 0), (0, 0), *margins]), mirrored, bias, group=group, dilations=dilations)


def _cropping(node: Node, index: int, axis: Axis) -> tuple[Size, Size]:
    """What a ConvTranspose leaves out at each end of all that its windows reach."""
    size, mode = node[0].shape[index + 2], Window.of(node).same
    extra = node.attrs["output_padding"][index] if "output_padding" in node.attrs else 0
    reached = (size - 1) * axis.stride + axis.extent
    if "output_shape" in node.attrs:
        wanted = node.attrs["output_shape"][index + 2 - node[0].rank]
        axis = with_total_padding(axis, maximum(reached + extra - wanted, 0), mode != "SAME_UPPER")
        return axis.before, reached - axis.before - wanted
    if mode:
        axis = with_total_padding(axis, maximum(axis.extent + extra - axis.stride, 0), mode == "SAME_LOWER")
    return axis.before, axis.after - extra


def _spread(x: Tensor, axis: int, stride: int) -> Tensor:
    if stride == 1:
        return x
    widths = [(0, stride - 1 if other == axis + 1 else 0) for other in range(x.rank + 1)]
    return pad(x.unsqueeze(axis + 1), widths).flatten(axis, axis + 1)


@decomposes("Col2Im")
def columns_to_image(x: Tensor, image_shape: Tensor, block_shape: Tensor, *, node: Node) -> Tensor:
    """Each element is added to its place in the padded image."""
    axes = declared_axes(Window.of(node), list(block_shape))
    sizes = [size + axis.before + axis.after for size, axis in zip(image_shape, axes, strict=True)]
    places = as_tensor([[0]])
    for size, axis in zip(sizes, axes, strict=True):
        along = axis.positions(size)[None, :, None]
        places = (places[:, None, :, None] * size + along).flatten(2, 3).flatten(0, 1)
    batch, channels = x.shape[0], x.shape[1] // places.shape[0]
    rows = x.reshape(batch, channels, places.size)
    zeros = full([batch, channels, math.prod(sizes)], 0, x.dtype)
    image = op.ScatterElements(
        zeros, broadcast_to(places.flatten(), rows.shape), rows, axis=2, reduction="add"
    ).reshape(batch, channels, *sizes)
    return pad(image, [(0, 0), (0, 0), *((-axis.before, -axis.after) for axis in axes)])
