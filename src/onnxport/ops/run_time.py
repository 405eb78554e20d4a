"""Operations along axes that only a run can tell. With a constant axis each is its plain operator."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import INT64
from onnxport.ops.movement import flip, roll
from onnxport.tensor import Size, Tensor, arange, builder, cond, maximum, op, vector, where
from onnxport.tensor.sizes import as_scalars, as_sizes


def along(axis: Size, like: Tensor, build: Callable[[int], Sequence[Tensor]]) -> list[Tensor]:
    """`build(axis)`, with a branch for each axis of `like` that the shapes allow."""
    if isinstance(axis, int):
        return list(build(axis))
    possible = []
    for candidate in range(like.rank):
        with suppress(InvalidModelError), builder.new_subgraph():
            build(candidate)
            possible.append(candidate)

    def among(first: int, *others: int) -> list[Tensor]:
        if not others:
            return list(build(first))
        return cond(axis % like.rank == first, lambda: build(first), lambda: among(*others))

    return among(*possible or [0])


def strides_of(shape: Tensor) -> Tensor:
    axes = arange(shape.shape[0])
    return where(axes > axes[:, None], shape, 1).prod(-1)


def unravelled(flat: Tensor, shape: Tensor) -> Tensor:
    """The coordinates of a vector of positions in a flattened tensor, one row for each."""
    return op.Div(flat.unsqueeze(-1), maximum(strides_of(shape), 1)) % maximum(shape, 1)


def transposed(x: Tensor, perm: Tensor) -> Tensor:
    if perm.is_constant:
        return x.transpose(as_scalars(perm))
    shape, order = op.Shape(x), vector(perm)
    sizes = op.Gather(shape, order if x.dims is None else order.reshape(x.rank))
    sources = (unravelled(arange(x.size), sizes) * op.Gather(strides_of(shape), order)).sum(-1)
    return op.Gather(x.reshape(-1), sources).reshape(sizes)


def flipped(x: Tensor, axes: Tensor) -> Tensor:
    if axes.is_constant:
        return flip(x, as_scalars(axes))
    for axis, size in enumerate(x.shape):
        is_named = (vector(axes) % x.rank == axis).any()
        x = op.Gather(x, where(is_named, arange(size)[::-1], arange(size)), axis=axis)
    return x


def rolled(x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    if axes.is_constant:
        return roll(x, as_sizes(shifts), as_scalars(axes))
    totals = where(vector(axes) % x.rank == arange(x.rank)[:, None], vector(shifts).astype(INT64), 0).sum(1)
    return roll(x, as_sizes(totals), list(range(x.rank)))
