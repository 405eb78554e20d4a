"""For each operator family, how it computes the same in another layout."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from onnxport.graph.dims import is_static, matching_runs
from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.families import BROADCASTING, REDUCTIONS, SHAPE_PRESERVING
from onnxport.graph.shapes import known_axes, reduced_axes
from onnxport.passes.facts import Facts
from onnxport.passes.rewriting import are_constant
from onnxport.tensor import Tensor, constant, op
from onnxport.tensor.emptiness import may_be_empty
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

Perm: TypeAlias = Sequence[int]
# Given a node and its inputs, of which the data are pending on `perm`: its results and their perm.
Moved: TypeAlias = tuple[Sequence[Tensor], Perm] | None
Mover: TypeAlias = Callable[[Node, list[Tensor | None], Perm], Moved]
MOVERS: dict[str, Mover] = {}
PER_PIXEL = ("LayerNormalization", "MatMul")


def _moves(*ops: str) -> Callable[[Mover], Mover]:
    def register(mover: Mover) -> Mover:
        MOVERS.update(dict.fromkeys(ops, mover))
        return mover

    return register


def _without(perm: Perm, axes: Sequence[int]) -> list[int]:
    """The permutation of what is left when these axes of the transposed value are removed."""
    kept = [source for axis, source in enumerate(perm) if axis not in axes]
    return [sorted(kept).index(source) for source in kept]


def _reordered(per_axis: Tensor | None, perm: Perm, repeats: int = 1) -> Tensor | None:
    """A vector with an entry for each axis, or several such end to end, for the other layout."""
    if per_axis is None or per_axis.dims == (0,):
        return per_axis
    return op.Gather(per_axis, np.concatenate([np.argsort(perm) + i * len(perm) for i in range(repeats)]))


@_moves(*SHAPE_PRESERVING, *BROADCASTING)
def _elementwise(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    return reapply(node, inputs), perm


@_moves("Concat", "Split", "Softmax", "LogSoftmax", "LpNormalization", "TopK", "ArgMax", "ArgMin")
def _along_axis(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    axis = node.attrs["axis"] % len(perm)
    # Away from the last axis, runtimes compute these between Transposes of their own.
    if node.op in ("Softmax", "LogSoftmax") and axis == len(perm) - 1 != perm[axis]:
        return None
    keeps_axis = node.attrs.get("keepdims", 1)
    return reapply(node, inputs, axis=perm[axis]), perm if keeps_axis else _without(perm, [axis])


@_moves("QuantizeLinear", "DequantizeLinear")
def _quantization(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    if node.attrs["block_size"]:
        return None
    has_one_scale = node[1].dims in ((), (1,))
    return reapply(node, inputs, axis=node.attrs["axis"] if has_one_scale else perm[node.attrs["axis"]]), perm


@_moves(*REDUCTIONS)
def _reduction(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    axes = None if node[0].dims is None else reduced_axes(node)
    if not axes:
        return None
    results = reapply(node, [inputs[0], constant(sorted(perm[axis] for axis in axes))])
    return results, perm if node.attrs["keepdims"] else _without(perm, axes)


def is_per_pixel(node: Node, facts: Facts) -> bool:
    """Whether a LayerNormalization or MatMul applies fixed weights to the last axis of a float32 image."""
    x, *weights = node.dependencies
    if x.dims is None or x.rank != 4 or x.dtype != FLOAT32 or not are_constant(weights):
        return False
    if node.op == "MatMul":  # which, unlike a Conv, takes an empty image
        return weights[0].rank == 2 and not any(may_be_empty(x, axis) for axis in (1, 2))
    if node.output in facts.pinned:  # written out, it rounds in other places
        return False
    return node.attrs["axis"] in (-1, 3) and len(node.outputs) == 1 and all(w.rank == 1 for w in weights)


@_moves(*PER_PIXEL)
def _per_pixel(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    """What lies between ConvNeXt's convolutions. Their dense layers become 1x1 convolutions."""
    x, *weights = (value for value in inputs if value is not None)
    if tuple(perm) != (0, 2, 3, 1):
        return None
    if node.op == "MatMul":
        return [op.Conv(x, weights[0].T.unsqueeze([2, 3]), kernel_shape=[1, 1])], perm
    centred = x - x.mean(1, keepdims=True)
    deviation = op.Sqrt((centred * centred).mean(1, keepdims=True) + node.attrs["epsilon"])
    y = centred / deviation * weights[0].unsqueeze([1, 2])
    return [y + weights[1].unsqueeze([1, 2]) if weights[1:] else y], perm


@_moves("Squeeze")
def _squeeze(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    axes = known_axes(node[1], len(perm)) if len(node.inputs) > 1 else None
    if axes is None:
        return None
    return reapply(node, [inputs[0], constant(sorted(perm[axis] for axis in axes))]), _without(perm, axes)


@_moves("Gather")
def _gather(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    axis, indices = node.attrs["axis"] % len(perm), node[1].dims
    if indices is None or len(indices) > 1:
        return None
    return reapply(node, inputs, axis=perm[axis]), perm if indices else _without(perm, [axis])


@_moves("Slice")
def _slice(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    axes = known_axes(node.input(3), len(perm))
    if axes is None or not is_static(node[1].dims):
        return None
    moved = constant([perm[axis] for axis in axes[: len(node[1])]], node[1].dtype)
    return reapply(node, [*inputs[:3], moved, *inputs[4:]]), perm


@_moves("Pad")
def _pad(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    if node.input(3) is not None:
        return None
    return reapply(node, [inputs[0], _reordered(inputs[1], perm, 2), *inputs[2:]]), perm


@_moves("Tile")
def _tile(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    return reapply(node, [inputs[0], _reordered(inputs[1], perm)]), perm


@_moves("Reshape", "Unsqueeze")
def _reshape(node: Node, inputs: list[Tensor | None], perm: Perm) -> Moved:
    """Possible when the axes that it merges are neighbours in both layouts."""
    x, before, after = inputs[0], node[0].dims, node.output.dims
    groups = None if before is None or after is None else matching_runs(before, after)
    if x is None or after is None or not groups:
        return None
    wide = [axis for axis, dim in enumerate(x.ranked_dims) if dim != 1]
    groups.sort(key=lambda group: perm[group[0][0]])
    if [perm[axis] for old, _ in groups for axis in old] != wide:
        return None
    order = [axis for _, new in groups for axis in new]
    for axis in range(len(after)):
        if axis not in order:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    sizes = dict(zip(x.ranked_dims, x.shape, strict=True))
    if not all(isinstance(after[axis], int) or after[axis] in sizes for axis in order):
        return None
    shape = [dim if isinstance(dim := after[axis], int) else sizes[dim] for axis in order]
    return [x.reshape(shape)], np.argsort(order).tolist()
