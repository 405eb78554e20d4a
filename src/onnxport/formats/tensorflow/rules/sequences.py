"""A list of tensors, as TensorList and TensorArray operators pass it on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.contents import elements
from onnxport.graph.dtypes import INT64, STRING, UNKNOWN, DType
from onnxport.graph.types import SequenceType, innermost
from onnxport.ops.nms import pad_rows
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    concat,
    cond,
    full,
    loop,
    maximum,
    op,
    vector,
    where,
)
from onnxport.tensor.simplify import is_all, producer


@dataclass(frozen=True, eq=False)
class TensorList:
    """Writing appends to `items`, and notes where in `slots`. An item that was never written is zeros.

    Most lists are only filled from a tensor or stacked into one. Their `items` is that tensor, in order.
    """

    dtype: DType
    length: Size
    items: Tensor | None = None  # an ONNX sequence, or a tensor of rows
    slots: Tensor | None = None  # for a sequence: each position's index in it, or -1
    element_shape: Tensor | None = None  # where the model gives every size
    grows: bool = False  # on a write past its end

    @staticmethod
    def of(rows: Tensor) -> TensorList:
        return TensorList(rows.dtype, rows.shape[0], rows)

    def parts(self) -> tuple[Tensor, Tensor]:
        """The sequence and the slots: the form that can change, and pass through a branch or a loop."""
        if self.items is None:
            return op.SequenceEmpty(dtype=self.dtype), full(self.length, -1, INT64)
        if self.slots is not None:
            return self.items, self.slots
        positions, count = arange(self.length), self.items.shape[0]
        return _unstacked(op.SequenceEmpty(dtype=self.dtype), self.items), where(
            positions < count, positions, -1
        )

    def with_parts(self, items: Tensor, slots: Tensor) -> TensorList:
        return replace(self, items=items, slots=slots.assume([None]), length=slots.shape[0])

    def shaped(self, element_shape: Tensor) -> TensorList:
        """With a shape for unwritten items, unless -1 says that some of it is unknown."""
        sizes = elements(element_shape) or ()
        unknown = element_shape.dims == () or any(isinstance(size, int) and size < 0 for size in sizes)
        return self if unknown else replace(self, element_shape=vector(element_shape))

    def resized(self, length: Size) -> TensorList:
        if self.items is None:
            return replace(self, length=length)
        items, slots = self.parts()
        return self.with_parts(items, concat([slots, full(length, -1, INT64)])[:length])

    def _reaching(self, end: Size, grow: bool) -> TensorList:
        return self.resized(maximum(self.length, end)) if grow or self.grows else self

    def get(self, index: Size) -> Tensor:
        if self.items is None:
            return self._zeros(self._known_shape())
        if self.slots is None:
            return op.Gather(self.items if self.element_shape is None else self.stacked(), index)
        items, slot, shape = self.items, op.Gather(self.slots, index), self.element_shape
        if _is_empty(items):
            return self._zeros(self._known_shape())
        if shape is None:
            # An unwritten item is an error without a shape; so is this index.
            return op.SequenceAt(items, where(slot < 0, op.SequenceLength(items), slot))
        return cond(slot < 0, lambda: [self._zeros(shape)], lambda: [op.SequenceAt(items, slot)])[0]

    def set(self, index: Size, item: Tensor, grow: bool = False) -> TensorList:
        if not isinstance(item, Tensor):
            raise UnsupportedError(f"a list cannot hold a {type(item).__name__}")
        target = replace(self._reaching(index + 1, grow), dtype=item.dtype)
        if self.items is None and isinstance(index, int) and index == 0:
            return replace(target, items=item[None])
        items, slots = target.parts()
        slots = op.ScatterElements(slots, vector(index), vector(op.SequenceLength(items)))
        return target.with_parts(op.SequenceInsert(items, item), slots)

    def continued(self, first: Size, rows: Tensor, grow: bool) -> TensorList:
        """With the rows at consecutive positions."""
        count = rows.shape[0]
        if self.items is None or self.slots is not None or not _same_size(first, self.items.shape[0]):
            return self.scattered(arange(count) + first, rows, grow)
        # A loop that makes no turn cannot tell the sizes of its rows.
        items = concat([self.items, rows.reshape([count, *self.items.shape[1:]])])
        return replace(self, items=items, length=maximum(self.length, first + count) if grow else self.length)

    def scattered(self, indices: Tensor, rows: Tensor, grow: bool = False) -> TensorList:
        count = rows.shape[0]
        if self.items is None and _counts_up(indices):
            return replace(self._reaching(count, grow), items=rows)
        indices = indices.astype(INT64)
        items, slots = self._reaching(concat([indices, [-1]]).max() + 1, grow).parts()
        slots = op.ScatterElements(slots, indices, arange(count) + op.SequenceLength(items))
        return self.with_parts(_unstacked(items, rows), slots)

    def zeros_like(self) -> TensorList:
        blank = TensorList(self.dtype, self.length, element_shape=self.element_shape)
        return (
            blank
            if self.items is None or self.slots is not None
            else blank.shaped(op.Shape(self.items, start=1))
        )

    def __add__(self, other: TensorList) -> TensorList:
        """Item by item, as gradients are summed."""
        if self.items is None or other.items is None:
            return self if other.items is None else other
        if self.slots is None and other.slots is None:
            return replace(self, items=self.stacked() + other.stacked())
        terms, places = other.parts()
        written = op.NonZero(places >= 0)[0]

        def turn(index: Tensor, items: Tensor, slots: Tensor) -> Step:
            position = written[index]
            term, slot = op.SequenceAt(terms, places[position]), slots[position]
            is_new = _is_empty(items) or slot < 0
            (total,) = cond(is_new, lambda: [term], lambda: [term + op.SequenceAt(items, slot)])
            return Step(list(self.with_parts(items, slots).set(position, total).parts()))

        return self.with_parts(*loop(turn, list(self.parts()), trips=written.shape[0]))

    def stacked(self) -> Tensor:
        if self.items is None or _is_empty(self.items):
            return self._zeros(concat([vector(self.length), self._known_shape()]))
        if self.slots is None:
            is_full = _same_size(self.length, self.items.shape[0])
            return self.items if is_full else pad_rows(self.items, self.length)
        items, slots = self.items, self.slots

        def written() -> list[Tensor]:
            rows = op.ConcatFromSequence(items, axis=0, new_axis=1)
            blank = self._zeros(concat([[1], op.Shape(rows)[1:]]))
            return [op.Gather(concat([rows, blank]), slots)]

        def unwritten() -> list[Tensor]:
            return [self._zeros(concat([vector(self.length), self._guessed_shape()]))]

        return cond(op.SequenceLength(items) > 0, written, unwritten)[0]

    def gathered(self, indices: Tensor) -> Tensor:
        rows = self.stacked()
        is_whole = _counts_up(indices) and _same_size(_end_of(indices), self.length)
        return rows if is_whole else op.Gather(rows, indices)

    def joined(self) -> tuple[Tensor, Tensor]:
        """The items one after another along their first axis, and how much of it each has."""
        if self.slots is None:
            rows = self.stacked()
            return rows.flatten(0, 1), full(self.length, rows.shape[1], INT64)

        def turn(position: Tensor, ordered: Tensor) -> Step:
            item = self.get(position)
            return Step([op.SequenceInsert(ordered, item)], [as_tensor(item.shape[0])])

        ordered, lengths = loop(turn, [op.SequenceEmpty(dtype=self.dtype)], trips=self.length)
        nothing = concat([[0], self._guessed_shape()[1:]])
        (joined,) = cond(
            self.length > 0, lambda: [op.ConcatFromSequence(ordered, axis=0)], lambda: [self._zeros(nothing)]
        )
        return joined, lengths

    def _zeros(self, shape: Tensor) -> Tensor:
        return full(shape, "" if self.dtype == STRING else 0, self.dtype)

    def _known_shape(self) -> Tensor:
        if self.element_shape is None or self.dtype == UNKNOWN:
            raise UnsupportedError("a list is read before it is written, and its items have no full shape")
        return self.element_shape

    def _guessed_shape(self) -> Tensor:
        """For a list that a run leaves empty: the sizes that every item would have had."""
        if self.element_shape is not None:
            return self.element_shape
        dims = None if self.items is None else innermost(self.items.type).dims
        return vector([dim if isinstance(dim, int) else 0 for dim in ((0,) if dims is None else dims)])


def _is_empty(items: Tensor) -> bool:
    return isinstance(items.type, SequenceType) and items.type.empty


def _unstacked(items: Tensor, rows: Tensor) -> Tensor:
    """A sequence with the rows appended."""

    def turn(position: Tensor, grown: Tensor) -> Step:
        return Step([op.SequenceInsert(grown, op.Gather(rows, position))])

    if rows.dims and rows.dims[0] == 1:
        return op.SequenceInsert(items, rows.squeeze(0))
    return loop(turn, [items], trips=rows.shape[0])[0]


def _counts_up(indices: Tensor) -> bool:
    """Whether the indices are known to be 0, 1, 2 and so on."""
    if indices.is_constant:
        return np.array_equal(indices.numpy(), np.arange(len(indices)))
    counting = producer(indices, "Range")
    return counting is not None and is_all(counting[0], 0) and is_all(counting[2], 1)


def _end_of(indices: Tensor) -> Size:
    return len(indices) if indices.node is None else indices.node[1].astype(INT64)


def _same_size(a: Size, b: Size) -> bool:
    same = op.Equal(a, b)
    return a is b or (same.is_constant and bool(same))
