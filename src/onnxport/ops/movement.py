"""Operations that only move elements."""

from collections.abc import Sequence

from onnxport.tensor import Sizes, Tensor, concat, maximum


def roll(x: Tensor, shift: Sizes, axis: Sequence[int] | None = None) -> Tensor:
    """A single shift or axis goes with each of the others."""
    if axis is None:
        return roll(x.reshape(-1), shift, [0]).reshape(x.shape)
    count = max(len(shift), len(axis))
    for steps, along in zip([*shift] * (count // len(shift)), [*axis] * (count // len(axis)), strict=True):
        cut, leading = -steps % maximum(x.shape[along], 1), (slice(None),) * x.axis(along)
        x = concat([x[*leading, cut:], x[*leading, :cut]], along).assume(x.dims or ())
    return x
