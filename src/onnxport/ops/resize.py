"""Resizing the spatial axes of an image."""

from collections.abc import Sequence
from typing import Any

from onnxport.graph.contents import elements
from onnxport.graph.dims import quotient
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Sizes, Tensor, op, vector


def resize(
    x: Tensor,
    sizes: Sizes | None = None,
    *,
    scales: Sequence[float] | None = None,
    channels_last: bool = False,
    **attributes: Any,
) -> Tensor:
    """Resize to `sizes`, or by `scales`, which then also map the coordinates. Takes Resize's attributes."""
    x = to_channels_first(x, channels_last, len(scales or sizes or ()) + 2)
    scales = scales or _whole_factors(x, sizes or ())
    if scales:
        y = op.Resize(x, None, [1.0, 1.0, *map(float, scales)], **attributes)
    else:
        y = op.Resize(x, None, None, vector([*x.shape[:2], *(sizes or ())]), **attributes)
    return from_channels_first(y, channels_last)


def _whole_factors(x: Tensor, sizes: Sizes) -> list[float] | None:
    """Whole factors are exact as floats, and spare a dynamic batch its shape arithmetic."""
    wanted = elements(vector(sizes)) or ()
    factors = [
        None if new is None else quotient(new, old)
        for new, old in zip(wanted, x.ranked_dims[2:], strict=True)
    ]
    whole = [float(factor) for factor in factors if isinstance(factor, int) and factor]
    return whole if len(whole) == len(sizes) else None
