"""Layout and padding for operators that slide a window over spatial axes."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dims import is_static
from onnxport.tensor import Operand, Size, Sizes, Tensor, maximum, pad

# "SAME" puts the odd one of its padding at the end. Otherwise (before, after) for each spatial axis.
Padding: TypeAlias = Literal["SAME", "VALID"] | str | Sequence[Sizes]


def to_channels_first(x: Tensor, channels_last: bool = True, rank: int | None = None) -> Tensor:
    rank = rank or x.rank
    return x.transpose(0, rank - 1, *range(1, rank - 1)) if channels_last else x.assume([None] * rank)


def from_channels_first(x: Tensor, channels_last: bool = True) -> Tensor:
    return x.moveaxis(1, -1) if channels_last else x


def spatial_sizes(x: Tensor) -> Sizes:
    """Of a channels-first tensor. Its batch size is usually dynamic, and would take nodes to read."""
    dims = x.dims and x.dims[2:]
    return dims if is_static(dims) else x.shape[2:]


def per_axis(value: int | Sequence[int], count: int) -> list[int]:
    return [value] * count if isinstance(value, int) else list(value)


def extents(window: Sequence[int], dilations: Sequence[int]) -> list[int]:
    """How far a dilated window reaches."""
    return [(width - 1) * dilation + 1 for width, dilation in zip(window, dilations, strict=True)]


def same_padding(size: Size, extent: Size, stride: Size) -> tuple[Size, Size]:
    is_whole = any(isinstance(each, int) and each == 1 for each in (stride, extent))
    total = extent - 1 if is_whole else maximum(extent - 1 - (size - 1) % stride, 0)
    return total // 2, total - total // 2


def explicit_padding(sizes: Sizes, reach: Sizes, strides: Sizes, padding: Padding) -> list[Sizes]:
    if padding == "SAME":
        return list(map(same_padding, sizes, reach, strides))
    if padding == "VALID":
        return [(0, 0)] * len(reach)
    if isinstance(padding, str):
        raise InvalidModelError(f"padding {padding!r} is neither SAME nor VALID")
    return list(padding)


def padded(
    x: Tensor,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Padding,
    fill: Operand | None = None,
) -> tuple[Tensor, dict[str, Any]]:
    """A channels-first input and the attributes that pad it; it is padded itself if none can."""
    pairs = explicit_padding(spatial_sizes(x), extents(window, dilations), strides, padding)
    pads = [width for side in zip(*pairs, strict=True) for width in side]
    attrs: dict[str, Any] = {"kernel_shape": window, "strides": strides}
    attrs["dilations"] = dilations if max(dilations) > 1 else None
    if all(isinstance(width, int) and width >= 0 for width in pads):
        return x, attrs | {"pads": pads}
    # Runtimes disagree on SAME with dilation, and with a stride that skips elements.
    if (
        padding == "SAME"
        and max(dilations) == 1
        and all(w >= s for w, s in zip(window, strides, strict=True))
    ):
        return x, attrs | {"auto_pad": "SAME_UPPER"}
    return pad(x, [(0, 0), (0, 0), *pairs], value=fill), attrs
