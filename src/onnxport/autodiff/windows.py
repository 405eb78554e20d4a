"""Gradients of convolution and max pooling."""

from collections.abc import Sequence
from typing import NamedTuple

from onnxport.autodiff.movement import scatter_added
from onnxport.autodiff.table import differentiates
from onnxport.graph.dtypes import lowest
from onnxport.graph.window import Window
from onnxport.ops.conv import kernel_gradient
from onnxport.tensor import Size, Sizes, Tensor, arange, maximum, op, pad
from onnxport.tensor.nodes import Node

_BATCH_AND_CHANNELS = [(0, 0), (0, 0)]


class _Sweep(NamedTuple):
    """How windows pass over the larger of an operator's input and result."""

    kernel: Sizes
    strides: Sequence[int]
    dilations: Sequence[int]
    # For each axis, what makes it begin with the first window and end with the last. It may be negative.
    margins: list[tuple[Size, Size]]

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        return pad(x, [*_BATCH_AND_CHANNELS, *self.margins], value=value)

    def unpadded(self, x: Tensor) -> Tensor:
        return pad(x, [*_BATCH_AND_CHANNELS, *((-before, -after) for before, after in self.margins)])


def _sweep(node: Node, large: Tensor, small: Tensor, kernel: Sizes) -> _Sweep:
    window, margins = Window.of(node), []
    # These two attributes are ConvTranspose's own, and no part of a window.
    pads_follow_from_sizes = not window.has_fixed_pads or "output_shape" in node.attrs
    extensions = node.attrs.get("output_padding", (0,) * window.rank)
    for axis, (stride, dilation) in enumerate(zip(window.strides, window.dilations, strict=True)):
        covered = (small.shape[axis + 2] - 1) * stride + (kernel[axis] - 1) * dilation + 1
        excess = covered - large.shape[axis + 2]
        before: Size = window.before[axis]
        if pads_follow_from_sizes:
            before = (maximum(excess + extensions[axis], 0) + (window.same != "SAME_UPPER")) // 2
        margins.append((before, excess - before))
    return _Sweep(kernel, window.strides, window.dilations, margins)


def _by_kernel(padded: Tensor, small: Tensor, sweep: _Sweep, group: int) -> Tensor:
    return kernel_gradient(padded, small, sweep.strides, sweep.dilations, group)


def _by_bias(g: Tensor) -> Tensor:
    return g.sum([0, *range(2, g.rank)])


@differentiates("Conv")
def conv(g: Tensor, x: Tensor, w: Tensor, *_: Tensor, y: Tensor, group: int, node: Node) -> list[Tensor]:
    sweep = _sweep(node, x, y, w.shape[2:])
    spread = op.ConvTranspose(g, w, strides=sweep.strides, dilations=sweep.dilations, group=group)
    return [sweep.unpadded(spread), _by_kernel(sweep.padded(x), g, sweep, group), _by_bias(g)]


@differentiates("ConvTranspose")
def conv_transpose(
    g: Tensor, x: Tensor, w: Tensor, *_: Tensor, y: Tensor, group: int, node: Node
) -> list[Tensor]:
    sweep = _sweep(node, y, x, w.shape[2:])
    padded = sweep.padded(g)
    by_input = op.Conv(padded, w, strides=sweep.strides, dilations=sweep.dilations, group=group)
    return [by_input, _by_kernel(padded, x, sweep, group), _by_bias(g)]


@differentiates("MaxPool")
def max_pool(g: Tensor, x: Tensor, *, y: Tensor, kernel_shape: Sequence[int], node: Node) -> Tensor:
    """Elements that tie in a window share its gradient equally."""
    sweep, spatial = _sweep(node, x, y, kernel_shape), range(2, x.rank)
    taps = [
        (arange(y.shape[axis])[:, None] * stride + arange(width) * dilation).flatten()
        for axis, width, stride, dilation in zip(
            spatial, kernel_shape, sweep.strides, sweep.dilations, strict=True
        )
    ]
    windows = padded = sweep.padded(x, lowest(x.dtype))
    for axis, indices in zip(spatial, taps, strict=True):
        windows = op.Gather(windows, indices, axis=axis)
    # Each spatial axis becomes two: which window, and where in it.
    apart = [size for pair in zip(y.shape[2:], kernel_shape, strict=True) for size in pair]
    within = range(3, 2 + len(apart), 2)
    chosen = op.CastLike(windows.reshape(*y.shape[:2], *apart) == y.unsqueeze(within), x)
    shares = (chosen * (g.unsqueeze(within) / chosen.sum(within, keepdims=True))).reshape(windows.shape)
    for axis, indices in zip(spatial, taps, strict=True):
        shares = scatter_added(shares, indices, axis, padded.shape[axis])
    return sweep.unpadded(shares)
