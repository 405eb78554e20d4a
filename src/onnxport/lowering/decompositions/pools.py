"""Pooling as strided slices, one axis at a time."""

import functools
from collections.abc import Callable, Sequence

from onnxport.graph.dtypes import is_float, lowest
from onnxport.graph.window import Window
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.decompositions.windows import Axis, declared_axes, padded, pooling_axes
from onnxport.lowering.retyping import precise
from onnxport.tensor import Operand, Tensor, arange, full, op, pad, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply


def _padded(x: Tensor, axes: Sequence[Axis], fill: Operand, overhang_fill: Operand) -> Tensor:
    overhangs = [(0, 0), (0, 0), *((0, axis.overhang) for axis in axes)]
    return pad(padded(x, axes, fill), overhangs, value=overhang_fill)


def _taps(x: Tensor, index: int, axis: Axis) -> list[Tensor]:
    """For each element of the window along one axis, what it sees."""
    reach = int(axis.extent) - 1
    taps = [slice(start, start - reach or None, axis.stride) for start in range(0, reach + 1, axis.dilation)]
    return [x[(*[slice(None)] * index, tap)] for tap in taps]


def _pooled(x: Tensor, axes: Sequence[Axis], combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    for index, axis in enumerate(axes, 2):
        x = functools.reduce(combine, _taps(x, index, axis))
    return x


@decomposes("AveragePool", "MaxPool")
def with_plain_pads(x: Tensor, *, count_include_pad: int = 0, node: Node) -> Sequence[Tensor] | None:
    """One node still, whose pads are listed and cover all that its windows reach."""
    axes = pooling_axes(node)
    pads = [*(axis.before for axis in axes), *(axis.after + axis.overhang for axis in axes)]
    if not all(isinstance(width, int) for width in pads):
        return None
    plain = {"auto_pad": "NOTSET", "ceil_mode": 0, "pads": tuple(pads)}
    if count_include_pad and any(axis.overhang for axis in axes):
        if any(axis.before or axis.after for axis in axes):
            return None  # the padding counts, and the overhang must not
        plain["count_include_pad"] = 0
    return reapply(node, [x], **plain)


@decomposes("AveragePool")
def with_no_padding_to_count(x: Tensor, *, count_include_pad: int, node: Node) -> Sequence[Tensor] | None:
    return (
        reapply(node, [x], count_include_pad=0) if count_include_pad and Window.of(node).is_unpadded else None
    )


@decomposes("MaxPool")
def max_pool_unpadded(x: Tensor, *, node: Node) -> Tensor:
    axes = pooling_axes(node)
    window, strides, dilations, *_ = zip(*axes, strict=True)
    x = _padded(x, axes, lowest(x.dtype), lowest(x.dtype))
    return op.MaxPool(x, kernel_shape=window, strides=strides, dilations=dilations)


@decomposes("MaxPool")
def max_pool(x: Tensor, *, node: Node) -> Tensor:
    axes = pooling_axes(node)
    return _pooled(_padded(x, axes, lowest(x.dtype), lowest(x.dtype)), axes, op.Max)


@decomposes("MaxPool")
def max_pool_with_indices(x: Tensor, *, storage_order: int, node: Node) -> list[Tensor] | None:
    """The last axis goes first, so that of equal elements the first in memory wins."""
    if storage_order:
        return None
    axes = pooling_axes(node)
    places = _padded(arange(x.size).reshape(x.shape), axes, -1, -1)
    x = _padded(x, axes, lowest(x.dtype), lowest(x.dtype))
    for index, axis in reversed(list(enumerate(axes, 2))):
        (x, places), *others = zip(_taps(x, index, axis), _taps(places, index, axis), strict=True)
        for other, its_places in others:
            wins = (other > x) | (places < 0)
            x, places = where(wins, other, x), where(wins, its_places, places)
    return [x, places]


@decomposes("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int, node: Node) -> Tensor:
    axes, work = pooling_axes(node), precise(x) if is_float(x.dtype) else x
    ones = full([1, 1, *x.shape[2:]], 1, work.dtype)
    counts = _pooled(_padded(ones, axes, count_include_pad, 0), axes, op.Add)
    return op.Div(_pooled(_padded(work, axes, 0, 0), axes, op.Add), counts).astype(x.dtype)


@decomposes("LpPool")
def lp_pool(x: Tensor, *, p: int, node: Node) -> Tensor:
    axes = pooling_axes(node)
    return (_pooled(_padded(abs(precise(x)) ** p, axes, 0, 0), axes, op.Add) ** (1 / p)).astype(x.dtype)


@decomposes("MaxUnpool")
def max_unpool(x: Tensor, indices: Tensor, shape: Tensor | None = None, *, node: Node) -> Tensor | None:
    pairs = zip(x.shape[2:], declared_axes(Window.of(node)), strict=True)
    sizes = [(size - 1) * axis.stride + axis.width - axis.before - axis.after for size, axis in pairs]
    zeros = full([*x.shape[:2], *sizes], 0, x.dtype)
    # Runtimes disagree on what the indices count in, if the shape is another.
    if shape is not None and (shape.known is None or tuple(shape.known) != zeros.dims):
        return None
    return op.ScatterElements(zeros.flatten(), indices.flatten(), x.flatten()).reshape(zeros.shape)


@decomposes("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank), keepdims=True)


@decomposes("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(range(2, x.rank), keepdims=True)


@decomposes("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return ((abs(precise(x)) ** p).sum(range(2, x.rank), keepdims=True) ** (1 / p)).astype(x.dtype)
