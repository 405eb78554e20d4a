"""Placeholders, constants and variables."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from onnxport import tensor
from onnxport.axes.axis import Axes, AxesLike
from onnxport.axes.core import NamedTensor, with_lengths_of
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import FLOAT32, Array, DTypeLike
from onnxport.graph.types import tensor_type
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph

_serial = itertools.count()


class Source(Tensor):
    """An input of the graph that knows which placeholder or variable it is."""

    __slots__ = ("leaf",)
    leaf: Leaf


class Leaf(NamedTensor):
    def __init__(self, axes: Axes, dtype: DTypeLike, name: str | None):
        self.source = Source(tensor_type(dtype, [x.name if x.length is None else x.length for x in axes]))
        self.source.leaf = self
        self.serial = next(_serial)
        super().__init__(self.source, axes, name)


class Placeholder(Leaf):
    """An argument of an executor."""


class Variable(Leaf):
    """A tensor that keeps its `value` between calls, and shares it among executors."""

    def __init__(self, axes: Axes, value: ArrayLike, dtype: DTypeLike, name: str | None, trainable: bool):
        super().__init__(axes, dtype, name)
        self.trainable = trainable
        self.value = value

    @property
    def value(self) -> Array:
        return self._value

    @value.setter
    def value(self, value: ArrayLike) -> None:
        self._value = np.array(_filling(np.asarray(value, self.dtype), self.axes))


def _filling(array: Array, axes: Axes) -> Array:
    """An array that has the axes' lengths, or a scalar spread over them."""
    if array.ndim == 0:
        return np.broadcast_to(array, _fixed_lengths(axes))
    check_lengths(array, axes, {}, "the value")
    return array


def _fixed_lengths(axes: Axes) -> tuple[int, ...]:
    for axis in axes:
        if axis.length is None:
            raise UsageError(f"axis {axis.name} needs a length here")
    return tuple(axis.length or 0 for axis in axes)


def check_lengths(array: Array, axes: Axes, seen: dict[str, int], subject: str) -> None:
    """`seen` gathers the lengths of the dynamic axes."""
    if array.ndim != len(axes):
        raise UsageError(f"{subject} has shape {array.shape}, but its axes are {list(axes)}")
    for axis, length in zip(axes, array.shape, strict=True):
        expected = seen.setdefault(axis.name, length) if axis.length is None else axis.length
        if length != expected:
            raise UsageError(f"axis {axis.name} has length {expected}, but {subject} has {length} there")


def variables_of(*results: Tensor) -> list[Variable]:
    return [leaf for leaf in leaves_of(*results) if isinstance(leaf, Variable)]


def leaves_of(*results: Tensor) -> list[Leaf]:
    """The placeholders and variables that the results depend on, the oldest first."""
    found = [x.leaf for x in Graph([], results).captures if isinstance(x, Source)]
    return sorted(found, key=lambda leaf: leaf.serial)


def placeholder(axes: AxesLike = (), dtype: DTypeLike = FLOAT32, name: str | None = None) -> Placeholder:
    return Placeholder(Axes(axes), dtype, name)


def constant(value: ArrayLike, axes: AxesLike = (), dtype: DTypeLike | None = None) -> NamedTensor:
    """An array keeps its element type, and Python's floats are float32."""
    array = np.array(tensor.constant(value, dtype).numpy())
    return with_lengths_of(tensor.constant(_filling(array, Axes(axes))), Axes(axes))


def variable(
    axes: AxesLike = (),
    initial_value: ArrayLike | Callable[[tuple[int, ...]], ArrayLike] = 0,
    dtype: DTypeLike = FLOAT32,
    name: str | None = None,
    *,
    trainable: bool = True,
) -> Variable:
    """`initial_value` is a number, an array, or a function from the shape to an array."""
    axes = Axes(axes)
    shape = _fixed_lengths(axes)
    return Variable(
        axes, initial_value(shape) if callable(initial_value) else initial_value, dtype, name, trainable
    )
