"""Gradients of the operators that only move elements: each goes back to where it came from."""

from collections.abc import Sequence

import numpy as np

from onnxport.autodiff.table import differentiates, equivalent, unbroadcast
from onnxport.graph.dtypes import INT64
from onnxport.graph.families import RESHAPING
from onnxport.graph.shapes import known_axes
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    concat,
    full,
    full_like,
    op,
    vector,
    where,
)
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply


def scatter_added(g: Tensor, indices: Tensor, axis: int, length: Size) -> Tensor:
    """The reverse of gathering a vector of indices along an axis of this length."""
    shape = list(g.shape)
    zeros = full([*shape[:axis], length, *shape[axis + 1 :]], as_tensor(0, g))
    spread = broadcast_to(indices.unsqueeze(range(1, g.rank - axis)), shape)
    # Not ScatterND, whose threads race in onnxruntime where an index repeats.
    return op.ScatterElements(zeros, spread, g, axis=axis, reduction="add")


def _positions(x: Tensor) -> Tensor:
    return arange(x.size).reshape(x.shape)


def _returned(g: Tensor, sources: Tensor, x: Tensor) -> Tensor:
    """`sources` has, for each element of the result, the position in `x` that it came from."""
    return scatter_added(g.flatten(), sources.flatten(), 0, x.size).reshape(x.shape)


@differentiates("Compress", "GatherND", "ReverseSequence", "Tile")
def moved(g: Tensor, x: Tensor, *others: Tensor | None, node: Node) -> Tensor:
    """Applied to the positions of the elements, the operator shows where each one went."""
    return _returned(g, reapply(node, [_positions(x), *others])[0], x)


@differentiates(*RESHAPING)
def reshape(g: Tensor, x: Tensor, *_: Tensor) -> Tensor:
    return g.reshape(x.shape)


@differentiates("Transpose")
def transpose(g: Tensor, x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return g.transpose(np.argsort(perm).tolist())


@differentiates("Expand")
def expand(g: Tensor, x: Tensor, shape: Tensor, *, y: Tensor) -> Tensor:
    return unbroadcast(g, x, y)


@differentiates("Concat")
def concatenate(g: Tensor, *xs: Tensor, axis: int) -> Sequence[Tensor]:
    return op.Split(g, vector([x.shape[axis] for x in xs]), axis=axis, outputs=len(xs))


@differentiates("Split")
def split(g: Tensor | None, *_: Tensor, axis: int, seeds: Sequence[Tensor | None], node: Node) -> Tensor:
    parts = zip(node.outputs, seeds, strict=True)
    return concat([full_like(y, 0) if seed is None else seed for y, seed in parts], axis)


@differentiates("Slice")
def slice_(g: Tensor, x: Tensor, starts: Tensor, ends: Tensor, *_: Tensor | None, node: Node) -> Tensor:
    axes, steps = known_axes(node.input(3), x.rank), node.input(4)
    if axes is None:
        return moved(g, *node.inputs, node=node)  # type: ignore[arg-type]
    for index, axis in enumerate(axes[: len(starts)]):
        start, end, step = (None if v is None else v[index : index + 1] for v in (starts, ends, steps))
        taken = op.call("Slice", arange(x.shape[axis]), start, end, None, step)
        g = scatter_added(g, taken, axis, x.shape[axis])
    return g


@differentiates("Pad")
def pad(g: Tensor, x: Tensor, pads: Tensor, *_: Tensor | None, mode: str, node: Node) -> list[Tensor | None]:
    axes = node.input(3)
    if mode != "constant":
        return [_returned(g, op.Pad(_positions(x), pads, None, axes, mode=mode), x)]
    is_filled = op.Pad(full_like(x, 0), pads, 1, axes)
    return [op.Pad(g, -pads, None, axes), None, (g * is_filled).sum()]


@differentiates("Trilu")
def triangle(g: Tensor, x: Tensor, *others: Tensor, node: Node) -> Tensor:
    return reapply(node, [g, *others])[0]


@differentiates("Gather")
def gather(g: Tensor, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    rows = g.reshape(*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    return scatter_added(rows, indices.flatten(), axis, x.shape[axis])


@differentiates("GatherElements")
def gather_elements(g: Tensor, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return op.ScatterElements(full_like(x, 0), indices, g, axis=axis, reduction="add")


@differentiates("MaxUnpool")
def unpool(g: Tensor, x: Tensor, indices: Tensor, *_: Tensor) -> Tensor:
    """Where overlapping windows chose one place, only the last value written there counts."""
    places, order = indices.flatten(), arange(x.size)
    writers = op.ScatterElements(full([g.size], 0, INT64), places, order)
    return where(writers[places] == order, g.flatten()[places], 0)


@differentiates("TopK")
def top(g: Tensor, x: Tensor, k: Tensor, *, axis: int, node: Node) -> Tensor:
    return op.ScatterElements(full_like(x, 0), node.outputs[1], g, axis=axis)


@differentiates("ScatterElements", "ScatterND")
def scatter(
    g: Tensor, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str, y: Tensor, node: Node
) -> list[Tensor | None]:
    def gathered(value: Tensor) -> Tensor:
        if node.op == "ScatterND":
            return op.GatherND(value, indices)
        return op.GatherElements(value, indices, axis=node.attrs["axis"])

    def scattered(into: Tensor, values: Tensor, how: str) -> Tensor:
        return reapply(node, [into, indices, values], reduction=how)[0]

    if reduction in ("none", "add"):
        return [g if reduction == "add" else scattered(g, full_like(updates, 0), "none"), None, gathered(g)]
    if reduction == "mean":
        share = g / scattered(full_like(x, 1), full_like(updates, 1), "add")
        return [share, None, gathered(share)]
    if reduction == "mul":
        # As for ReduceProd: the product of the other factors, some of which may be zero.
        own_zero, given_zero = op.CastLike(x == 0, x), op.CastLike(updates == 0, x)
        own, given = x + own_zero, updates + given_zero
        zeros, scaled = scattered(own_zero, given_zero, "add"), g * scattered(own, given, "mul")
        by_updates = where(gathered(zeros) > given_zero, 0, gathered(scaled) / given)
        return [where(zeros > own_zero, 0, scaled / own), None, by_updates]
    kept, taken = op.CastLike(x == y, x), op.CastLike(updates == gathered(y), x)
    share = g / scattered(kept, taken, "add")
    return [share * kept, None, gathered(share) * taken]


@equivalent("TensorScatter")
def write_to_cache(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis = cache.axis(axis)
    places = arange(update.shape[axis]).unsqueeze(range(1, cache.rank - axis))
    places = places if starts is None else places + starts.unsqueeze(range(1, cache.rank))
    places = places % cache.shape[axis] if mode == "circular" else places
    return op.ScatterElements(cache, broadcast_to(places, update.shape), update, axis=axis)
