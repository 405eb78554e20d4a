"""Pooling as strided slices, one axis at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxport.graph.dtypes import lowest
from onnxport.graph.nodes import Node
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Operand, Size, Tensor, ceil_div, full, maximum, minimum, op, pad


class _Axis(NamedTuple):
    width: int
    stride: int
    dilation: int
    before: Size
    after: Size
    overhang: Size  # what `ceil_mode` lets the last window reach past the padding


def _axes(node: Node) -> list[_Axis]:
    attrs, count = node.attrs, len(node.attrs["kernel_shape"])
    pads, axes = attrs.get("pads", (0,) * 2 * count), []
    for index, (size, width) in enumerate(zip(node[0].shape[2:], attrs["kernel_shape"], strict=True)):
        stride, dilation = (attrs.get(name, (1,) * count)[index] for name in ("strides", "dilations"))
        extent = (width - 1) * dilation + 1
        before, after = pads[index], pads[index + count]
        overhang: Size = 0
        if attrs["auto_pad"].startswith("SAME"):
            total = maximum(extent - 1 - (size - 1) % stride, 0)
            before = (total + (attrs["auto_pad"] == "SAME_LOWER")) // 2
            after = total - before
        elif attrs.get("ceil_mode"):
            last = (
                minimum(
                    ceil_div(size + before + after - extent + stride, stride), ceil_div(size + before, stride)
                )
                - 1
            )
            overhang = last * stride + extent - (size + before + after)
        axes.append(_Axis(width, stride, dilation, before, after, overhang))
    return axes


def _padded(x: Tensor, axes: Sequence[_Axis], fill: Operand, overhang_fill: Operand) -> Tensor:
    x = pad(x, [(0, 0), (0, 0), *((axis.before, axis.after) for axis in axes)], value=fill)
    return pad(x, [(0, 0), (0, 0), *((0, axis.overhang) for axis in axes)], value=overhang_fill)


def _pooled(x: Tensor, axes: Sequence[_Axis], combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    for index, axis in enumerate(axes, 2):
        reach = (axis.width - 1) * axis.dilation
        taps = [
            slice(start, start - reach or None, axis.stride) for start in range(0, reach + 1, axis.dilation)
        ]
        x = functools.reduce(combine, [x[(*[slice(None)] * index, tap)] for tap in taps])
    return x


@decomposes("MaxPool")
def max_pool_unpadded(x: Tensor, *, node: Node) -> Tensor:
    axes = _axes(node)
    window, strides, dilations, *_ = zip(*axes, strict=True)
    padded = _padded(x, axes, lowest(x.dtype), lowest(x.dtype))
    return op.MaxPool(padded, kernel_shape=window, strides=strides, dilations=dilations)


@decomposes("MaxPool")
def max_pool(x: Tensor, *, node: Node) -> Tensor:
    axes = _axes(node)
    return _pooled(_padded(x, axes, lowest(x.dtype), lowest(x.dtype)), axes, op.Max)


@decomposes("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int, node: Node) -> Tensor:
    axes, ones = _axes(node), full([1, 1, *x.shape[2:]], 1, x.dtype)
    counts = _pooled(_padded(ones, axes, count_include_pad, 0), axes, op.Add)
    return _pooled(_padded(x, axes, 0, 0), axes, op.Add) / counts


@decomposes("LpPool")
def lp_pool(x: Tensor, *, p: int, node: Node) -> Tensor:
    axes = _axes(node)
    return _pooled(_padded(abs(x) ** p, axes, 0, 0), axes, op.Add) ** (1 / p)


@decomposes("MaxUnpool")
def max_unpool(x: Tensor, indices: Tensor, shape: Tensor | None = None, *, node: Node) -> Tensor | None:
    if shape is not None:
        return None
    window, count = node.attrs["kernel_shape"], x.rank - 2
    strides, pads = node.attrs.get("strides", (1,) * count), node.attrs.get("pads", (0,) * 2 * count)
    sizes = [(x.shape[i + 2] - 1) * strides[i] + window[i] - pads[i] - pads[i + count] for i in range(count)]
    zeros = full([*x.shape[:2], *sizes], 0, x.dtype)
    return op.ScatterElements(zeros.flatten(), indices.flatten(), x.flatten()).reshape(zeros.shape)


@decomposes("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@decomposes("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)


@decomposes("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return (abs(x) ** p).sum(range(2, x.rank), keepdims=True) ** (1 / p)
