"""Pooling, in any number of dimensions and either layout."""

from collections.abc import Sequence

from onnxport.frontends.common.windows import (
    Padding,
    from_channels_first,
    padded,
    per_axis,
    to_channels_first,
)
from onnxport.graph.dtypes import lowest
from onnxport.tensor import Tensor, full, op


def max_pool(
    x: Tensor,
    window: Sequence[int],
    *,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Tensor:
    x, count = to_channels_first(x, channels_last, len(window) + 2), len(window)
    x, attrs = padded(
        x, window, per_axis(strides, count), per_axis(dilations, count), padding, lowest(x.dtype)
    )
    return from_channels_first(op.MaxPool(x, ceil_mode=ceil_mode, **attrs), channels_last)


def average_pool(
    x: Tensor,
    window: Sequence[int],
    *,
    strides: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    ceil_mode: bool = False,
    count_padding: bool = False,
    channels_last: bool = False,
) -> Tensor:
    x, count = to_channels_first(x, channels_last, len(window) + 2), len(window)

    def average(values: Tensor) -> tuple[Tensor, bool]:
        source, attrs = padded(values, window, per_axis(strides, count), [1] * count, padding)
        return op.AveragePool(
            source, ceil_mode=ceil_mode, count_include_pad=count_padding, **attrs
        ), source is values

    y, padded_by_attribute = average(x)
    if not (padded_by_attribute or count_padding):
        y /= average(full([1, 1, *x.shape[2:]], 1, x.dtype))[0]
    return from_channels_first(y, channels_last)


def global_pool(x: Tensor, kind: str, *, channels_last: bool = False, keepdims: bool = True) -> Tensor:
    """`kind` is "max" or "average"."""
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return x.max(axes, keepdims) if kind == "max" else x.mean(axes, keepdims)
