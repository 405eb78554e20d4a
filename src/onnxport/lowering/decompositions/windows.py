"""Where the windows of a pool or a convolution lie, for sizes that may be known only in a run."""

from collections.abc import Sequence
from typing import NamedTuple

from onnxport.graph.dims import is_static
from onnxport.graph.window import Window
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, ceil_div, maximum, minimum, pad
from onnxport.tensor.nodes import Node


class Axis(NamedTuple):
    """One spatial axis."""

    width: Size
    stride: int
    dilation: int
    before: Size = 0
    after: Size = 0
    overhang: Size = 0  # how far a pool's last window reaches past the padding

    @property
    def extent(self) -> Size:
        return (self.width - 1) * self.dilation + 1

    def positions(self, padded_size: Size) -> Tensor:
        """A row for each element of the window, and a column for each place where the window fits."""
        starts = arange(0, padded_size - self.extent + 1, self.stride)
        return arange(self.width)[:, None] * self.dilation + starts


def declared_axes(window: Window, widths: Sizes | None = None) -> list[Axis]:
    """With the padding that is listed. `widths` stands in for a kernel that only a run can tell."""
    if widths is None:
        assert is_static(window.kernel)
        widths = window.kernel
    return list(map(Axis, widths, window.strides, window.dilations, window.before, window.after))


def padded_axes(node: Node, widths: Sizes | None = None) -> list[Axis]:
    window = Window.of(node)
    axes, same = declared_axes(window, widths), window.same
    if not same:
        return axes
    return [
        with_total_padding(axis, maximum(axis.extent - 1 - (size - 1) % axis.stride, 0), same == "SAME_LOWER")
        for axis, size in zip(axes, node[0].shape[2:], strict=True)
    ]


def with_total_padding(axis: Axis, total: Size, odd_one_first: bool) -> Axis:
    before = (total + int(odd_one_first)) // 2
    return axis._replace(before=before, after=total - before)


def pooling_axes(node: Node) -> list[Axis]:
    axes, window = padded_axes(node), Window.of(node)
    if window.same:
        return axes
    return [
        axis._replace(overhang=_overhang(axis, size, window.ceil_mode))
        for axis, size in zip(axes, node[0].shape[2:], strict=True)
    ]


def _overhang(axis: Axis, size: Size, ceil_mode: bool) -> Size:
    slack = size + axis.before + axis.after - axis.extent
    if not ceil_mode:
        # An input that is short of the window by less than a stride still has one window.
        return minimum(maximum(-slack, 0), axis.stride - 1) if axis.stride > 1 else 0
    # A window may not start in the padding at the end.
    count = minimum(ceil_div(slack + axis.stride, axis.stride), ceil_div(size + axis.before, axis.stride))
    return maximum((count - 1) * axis.stride - slack, 0)


def padded(x: Tensor, axes: Sequence[Axis], fill: Operand = 0) -> Tensor:
    return pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], value=fill)
