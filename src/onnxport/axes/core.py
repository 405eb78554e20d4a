"""`NamedTensor`: a tensor of the graph, with an axis for each of its dims."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, Union

import numpy as np
from typing_extensions import Self

from onnxport.axes.axis import Axes, AxesLike, Axis, make_axis
from onnxport.base.errors import UsageError
from onnxport.graph.dims import Dim, Symbol
from onnxport.graph.dtypes import DType
from onnxport.graph.nodes import Origin
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import Size, Tensor, as_tensor, builder, op, vector

Operand: TypeAlias = Union["NamedTensor", float, np.generic]
_Method: TypeAlias = Callable[["NamedTensor", Operand], "NamedTensor"]


def _binary(function: Callable[[Any, Any], Any]) -> tuple[_Method, _Method]:
    return lambda a, b: elementwise(function, a, b), lambda a, b: elementwise(function, b, a)


class NamedTensor:
    __array_ufunc__ = None  # so that `np.float32(2) * tensor` comes here

    def __new__(cls, *_: object, **__: object) -> Self:
        # Python turns `a < b` round if b's class derives from a's, which would reorder the result's axes.
        return object.__new__(Computed if cls is NamedTensor else cls)  # type: ignore[return-value]

    def __init__(self, tensor: Tensor, axes: AxesLike, name: str | None = None):
        self.axes = Axes(axes)
        self.name = name
        # A value of its own, which nothing is simplified past, so that it can have a derivative.
        self.tensor = builder.alias(tensor, Tensor).assume(self.axes.lengths)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def named(self, name: str) -> Self:
        """Give the tensor the name that it has as an input or output of a model."""
        self.name = name
        return self

    def length(self, axis: Axis) -> Size:
        return self.tensor.shape[self.axes.position(axis)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name + ' ' if self.name else ''}{self.dtype}{list(self.axes)}>"

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise UsageError("a named tensor has a value only in an executor; choose by it with `where`")

    def __getitem__(self, index: object) -> NamedTensor:
        """By position, or by axis as in `x[{H: slice(1, 3), W: 0}]`. A slice keeps its axis's name."""
        if not isinstance(index, Mapping):
            items = index if isinstance(index, tuple) else (index,)
            if len(items) > len(self.axes):
                raise UsageError(f"too many indices for {self}")
            index = dict(zip(self.axes, items, strict=False))
        picks: list[Any] = [slice(None)] * len(self.axes)
        for axis, item in index.items():
            if not isinstance(item, slice | int | np.integer):
                raise UsageError(f"axis {axis.name} takes a slice or an integer, not {item!r}")
            if (
                not isinstance(item, slice)
                and axis.length is not None
                and not -axis.length <= item < axis.length
            ):
                raise UsageError(f"index {item} is out of range for axis {axis}")
            picks[self.axes.position(axis)] = item
        kept = [axis for axis, pick in zip(self.axes, picks, strict=True) if isinstance(pick, slice)]
        return with_lengths_of(self.tensor[tuple(picks)], kept)

    def __neg__(self) -> NamedTensor:
        return elementwise(operator.neg, self)

    def __abs__(self) -> NamedTensor:
        return elementwise(abs, self)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __pow__, __rpow__ = _binary(operator.pow)
    __lt__, __le__ = _binary(operator.lt)[0], _binary(operator.le)[0]
    __gt__, __ge__ = _binary(operator.gt)[0], _binary(operator.ge)[0]

    def __eq__(self, other: Operand) -> NamedTensor:  # type: ignore[override]
        return elementwise(operator.eq, self, other)

    def __ne__(self, other: Operand) -> NamedTensor:  # type: ignore[override]
        return elementwise(operator.ne, self, other)

    def __onnxport_call__(
        self, function: Callable[..., Any], args: Sequence[object], keywords: Mapping[str, object]
    ) -> Any:
        """A loaded model or a script function, which takes each tensor in the order of its axes."""
        given = [x for x in leaves([args, keywords]) if isinstance(x, NamedTensor)]
        args, keywords = mapped(lambda x: x.tensor if isinstance(x, NamedTensor) else x, [args, keywords])
        return mapped(lambda y: _named_after(as_tensor(y), given), function(*args, **keywords))


class Computed(NamedTensor):
    """The result of an operation."""


def _named_after(y: Tensor, arguments: Sequence[NamedTensor]) -> NamedTensor:
    """A result keeps the axes that it evidently shares with the arguments. Its others are new."""
    for x in arguments:
        if y.dims == x.tensor.dims:
            return NamedTensor(y, x.axes)
    dynamic: dict[Dim, Axis] = {
        dim: axis
        for x in arguments
        for dim, axis in zip(x.tensor.ranked_dims, x.axes, strict=True)
        if isinstance(dim, Symbol)
    }
    axes: list[Axis] = []
    for index in range(y.rank):
        dim = y.ranked_dims[index]
        length, batch = dim if isinstance(dim, int) else None, arguments[0].axes[:1]
        shared = dynamic.get(dim) or (batch[0] if index == 0 and Axes(batch).lengths == (length,) else None)
        axes.append(make_axis(length) if shared is None or shared in axes else shared)
    return NamedTensor(y, axes)


def with_lengths_of(tensor: Tensor, axes: Sequence[Axis]) -> NamedTensor:
    """The axes give only their names."""
    lengths = [dim if isinstance(dim, int) else None for dim in tensor.ranked_dims]
    return NamedTensor(tensor, [Axis(axis.name, n) for axis, n in zip(axes, lengths, strict=True)])


def as_named(value: Operand) -> NamedTensor:
    return value if isinstance(value, NamedTensor) else NamedTensor(as_tensor(_scalar(value)), ())


def _scalar(value: object) -> Any:
    if not isinstance(value, int | float | np.generic | np.ndarray) or np.ndim(value):
        raise UsageError(f"a {type(value).__name__} has no axes; name them with constant(value, axes)")
    return value


def elementwise(function: Callable[..., Any], *operands: Operand) -> NamedTensor:
    """A function of tensors, over the union of the operands' axes."""
    named = [x for x in operands if isinstance(x, NamedTensor)]
    if not named:
        return elementwise(function, as_named(operands[0]), *operands[1:])
    axes = Axes()
    for x in named:
        axes |= x.axes
    tensors = iter(matched(named, axes))
    arguments = [
        arranged(next(tensors), x.axes, axes) if isinstance(x, NamedTensor) else _scalar(x) for x in operands
    ]
    return NamedTensor(function(*arguments), axes)


def arranged(x: Tensor, own: Axes, axes: Axes) -> Tensor:
    """A tensor with its axes in the order of `axes`, and a dim of 1 for each that it lacks."""
    x = x.transpose([own.index(axis) for axis in axes if axis in own])
    missing = [index for index, axis in enumerate(axes) if axis not in own]
    return x.unsqueeze(missing) if missing and own else x


def matched(operands: Sequence[NamedTensor], axes: Axes) -> list[Tensor]:
    """The tensors, such that a run fails if their lengths differ on one of these axes."""
    tensors = [x.tensor for x in operands]
    for axis in axes:
        having = [(index, x.axes.index(axis)) for index, x in enumerate(operands) if axis in x.axes]
        dims = [(tensors[index].ranked_dims)[position] for index, position in having]
        for (index, position), dim in zip(having, dims, strict=True):
            if dim != (dims[0] if axis.length is None else axis.length):
                length = operands[having[0][0]].length(axis) if axis.length is None else axis.length
                tensors[index] = of_length(tensors[index], position, length, axis)
    return tensors


def of_length(x: Tensor, position: int, length: Size, axis: Axis) -> Tensor:
    """Splitting into one part checks its length, where broadcasting would stretch a 1."""
    with builder.originating(Origin("Split", f"length of axis {axis.name}")):
        return op.Split(x, vector([length]), axis=position)[0]
