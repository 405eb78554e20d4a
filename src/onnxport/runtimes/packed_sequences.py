"""Keeps each sequence as three vectors, for a runtime that has only tensors.

    [ [[1, 2]], [[3, 4], [5, 6]] ]      becomes      elements  0  1 2  3 4 5 6
                                                     counts    1  2    4
                                                     sizes     0  1 2  2 2

Each vector starts with a dummy, since few runtimes can carry an empty tensor round a loop. Until its
readers have been rewritten, a node of our own domain stands for the sequence and holds the three.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import INT64, DType
from onnxport.graph.nodes import Domain
from onnxport.graph.types import SequenceType, Type, innermost
from onnxport.lowering.decompositions.table import Decompositions
from onnxport.runtimes.runtime import Adaptation
from onnxport.tensor import Size, Step, Tensor, builder, concat, cond, constant, full, loop, op, vector, where
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import inline, rebuild

_DOMAIN = Domain("onnxport.sequences", 1)
_REWRITES = Decompositions()
_instead_of = _REWRITES.decomposes


def without_sequences_in_control_flow(model: Model) -> Model:
    gives_one = any(_is_sequence(y) for node in model.graph.walk() if node.subgraphs for y in node.outputs)
    return _with_sequences_packed(model) if gives_one else model


def _with_sequences_packed(model: Model) -> Model:
    """The model as it was if any sequence must stay, so that the refusal names its own operators."""
    if not _has_sequences(model.graph):
        return model
    packed = rebuild(model, intercept=_rewritten)
    return model if _has_sequences(packed.graph) else packed


def _has_sequences(graph: Graph) -> bool:
    return any(_is_sequence(y) for node in graph.walk() for y in node.outputs)


def _is_sequence(x: Tensor) -> bool:
    return isinstance(x.type, SequenceType)


def _rewritten(node: Node) -> Sequence[Tensor] | None:
    # A loop's body is first built on sequences that are not packed yet, and then again.
    with suppress(UnsupportedError):
        return next((rewrite(node) for rewrite in _REWRITES.of(node.op) if node.domain is None), None)
    return None


class _Packed(NamedTuple):
    elements: Tensor  # of all the items, end to end
    counts: Tensor  # how many each item has
    sizes: Tensor  # the items' shapes, end to end

    @staticmethod
    def empty(dtype: DType) -> _Packed:
        return _Packed(constant(np.zeros(1, dtype)), vector([1]), vector([0]))

    @staticmethod
    def single(item: Tensor) -> _Packed:
        """With no dummies, as a part of another."""
        return _Packed(item.flatten(), vector([item.size]), op.Shape(item))

    @staticmethod
    def of(sequence: Tensor) -> _Packed:
        if sequence.node is None or sequence.node.domain is not _DOMAIN:
            raise UnsupportedError("the sequence is not packed")
        return _Packed(*sequence.node.dependencies)

    def as_sequence(self, type: Type) -> Tensor:
        return builder.declare("Packed", self, {}, [type], _DOMAIN)[0]

    @property
    def length(self) -> Tensor:
        return op.Shape(self.counts)[0] - 1

    def place(self, position: Tensor) -> Tensor:
        position = position.astype(INT64).reshape(())
        return where(position < 0, position + self.length, position)

    def starts(self, place: Tensor, rank: int) -> list[Size]:
        """Where an item begins in each vector."""
        return [self.counts[: place + 1].sum(), place + 1, place * rank + 1]

    def before(self, place: Tensor, rank: int) -> _Packed:
        return _Packed(*(x[:start] for x, start in zip(self, self.starts(place, rank), strict=True)))

    def onwards(self, place: Tensor, rank: int) -> _Packed:
        return _Packed(*(x[start:] for x, start in zip(self, self.starts(place, rank), strict=True)))


def _joined(*parts: _Packed) -> _Packed:
    return _Packed(*map(concat, zip(*parts, strict=True)))


def _item_dims(sequence: Tensor) -> Dims:
    if (dims := innermost(sequence.type).dims) is None:
        raise UnsupportedError("the items of a sequence must have one rank")
    return dims


def _shape(dims: Dims, sizes: Tensor) -> list[Size]:
    return [dim if isinstance(dim, int) else sizes[axis] for axis, dim in enumerate(dims)]


@_instead_of("SequenceConstruct", "SequenceEmpty")
def _constructed(*items: Tensor, node: Node) -> Tensor:
    return _joined(_Packed.empty(node.output.dtype), *map(_Packed.single, items)).as_sequence(
        node.output.type
    )


@_instead_of("SplitToSequence")
def _rows(x: Tensor, lengths: Tensor | None = None, *, axis: int, node: Node) -> Tensor | None:
    if lengths is not None:
        return None
    rows = x.moveaxis(axis, 0)
    kept = [1] * node.attrs["keepdims"]
    shape = vector([*x.shape[: x.axis(axis)], *kept, *x.shape[x.axis(axis) + 1 :]])
    items = _Packed(rows.flatten(), full(rows.shape[0], shape.prod()), op.Tile(shape, vector(rows.shape[0])))
    return _joined(_Packed.empty(x.dtype), items).as_sequence(node.output.type)


@_instead_of("SequenceInsert")
def _inserted(sequence: Tensor, item: Tensor, position: Tensor | None = None, *, node: Node) -> Tensor:
    packed, new = _Packed.of(sequence), _Packed.single(item)
    if position is None:
        return _joined(packed, new).as_sequence(node.output.type)
    place, rank = packed.place(position), len(_item_dims(node.output))
    return _joined(packed.before(place, rank), new, packed.onwards(place, rank)).as_sequence(node.output.type)


@_instead_of("SequenceErase")
def _erased(sequence: Tensor, position: Tensor | None = None, *, node: Node) -> Tensor:
    packed, rank = _Packed.of(sequence), len(_item_dims(sequence))
    place = packed.length - 1 if position is None else packed.place(position)
    return _joined(packed.before(place, rank), packed.onwards(place + 1, rank)).as_sequence(node.output.type)


@_instead_of("SequenceLength")
def _length(sequence: Tensor) -> Tensor:
    return _Packed.of(sequence).length


@_instead_of("SequenceAt")
def _item(sequence: Tensor, position: Tensor) -> Tensor:
    packed, dims = _Packed.of(sequence), _item_dims(sequence)
    elements, counts, sizes = packed.onwards(packed.place(position), len(dims))
    return elements[: counts[0]].reshape(_shape(dims, sizes))


@_instead_of("ConcatFromSequence")
def _concatenated(sequence: Tensor, *, axis: int, new_axis: int) -> Tensor | None:
    packed, dims = _Packed.of(sequence), _item_dims(sequence)
    elements, sizes = packed.elements[1:], packed.sizes[1:]
    shape, axis = _shape(dims, sizes), axis % (len(dims) + new_axis)
    if not new_axis and axis == 0:
        return elements.reshape(sizes[:: len(dims)].sum(), *shape[1:])
    if not (new_axis or isinstance(dims[axis], int)):
        return None  # the items may differ along it
    stacked = elements.reshape(packed.length, *shape).moveaxis(0, axis)
    return stacked if new_axis else stacked.flatten(axis, axis + 1)


def _spread(values: Sequence[Tensor]) -> list[Tensor]:
    return [part for x in values for part in (_Packed.of(x) if _is_sequence(x) else [x])]


def _gathered(parts: Sequence[Tensor], like: Sequence[Tensor]) -> list[Tensor]:
    """The inverse of `_spread`."""

    def taken(rest: Iterator[Tensor], x: Tensor) -> Tensor:
        if not _is_sequence(x):
            return next(rest)
        return _Packed(next(rest), next(rest), next(rest)).as_sequence(x.type)

    rest = iter(parts)
    return [taken(rest, x) for x in like]


@_instead_of("If")
def _branching(
    condition: Tensor, *, then_branch: Graph, else_branch: Graph, node: Node
) -> list[Tensor] | None:
    if not any(map(_is_sequence, node.outputs)):
        return None
    parts = cond(
        condition, lambda: _spread(inline(then_branch, [])), lambda: _spread(inline(else_branch, []))
    )
    return _gathered(parts, node.outputs)


@_instead_of("Loop")
def _looping(
    trips: Tensor | None, proceed: Tensor, *starts: Tensor, body: Graph, node: Node
) -> list[Tensor] | None:
    if not any(map(_is_sequence, starts)):
        return None

    def turn(count: Tensor, *parts: Tensor) -> Step:
        again, *results = inline(body, [count, constant(True), *_gathered(parts, body.inputs[2:])])
        return Step(_spread(results[: len(starts)]), results[len(starts) :], again)

    return _gathered(loop(turn, _spread(starts), trips=trips, proceed=proceed), node.outputs)


PACK_SEQUENCES = Adaptation(_with_sequences_packed, "has no sequences")
