"""Python values where paths meet: after a branch, and from one turn of a loop to the next.

A value's `Form` says which parts of it are the same on every path, and which pass through the If or
Loop as tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, UNKNOWN, DType, dtype_name, is_float
from onnxport.scripting.structure import parts_of, rebuilt
from onnxport.tensor import Tensor, as_tensor, builder, full
from onnxport.tensor.control import choose
from onnxport.tensor.core import Number

# What a variable holds on a path where nothing can read it.
UNSET: Any = object()
_NUMBERS = {bool: BOOL, int: INT64, float: FLOAT64}


class ConflictError(UnsupportedError):
    """No one ONNX value can stand for both of two Python values."""


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Any


@dataclass(frozen=True, eq=False)
class Slot:
    dtype: DType
    dims: Dims | None
    is_number: bool
    like: Tensor | None = None  # where the type is generic, an input that has it

    @property
    def prototype(self) -> Tensor | DType:
        return self.dtype if self.like is None else self.like


@dataclass(frozen=True, eq=False)
class Group:
    container: Any
    parts: list[Form]


Form: TypeAlias = Fixed | Slot | Group


def widened(form: Form, value: object) -> Form:
    """The form that also holds `value`. It is `form` itself if that does."""
    if value is UNSET:
        return form
    match form:
        case Fixed() if form.value is UNSET:
            return _detached(value)
        case Fixed():
            return form if _same(form.value, value) else widened(_opened(form.value, value), value)
        case Slot():
            return _wider_slot(form, value)
    parts, container = parts_of(value), form.container
    if parts is None or type(value) is not type(container) or _keys(value) != _keys(container):
        raise _conflict(container, value)
    wider = list(map(widened, form.parts, parts))
    return form if wider == form.parts else Group(container, wider)


def _same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (*_NUMBERS, str) and a == b)


def _keys(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def _detached(value: object) -> Form:
    """The form of a value that only one path has, and whose tensors cannot leave it by themselves."""
    if (parts := parts_of(value)) is not None:
        return Group(value, list(map(_detached, parts)))
    return _slot(value) or Fixed(value) if isinstance(value, Tensor) else Fixed(value)


def _opened(value: object, other: object) -> Form:
    if (parts := parts_of(value)) is not None:
        return Group(value, list(map(Fixed, parts)))
    if (slot := _slot(value)) is None:
        raise _conflict(value, other)
    return slot


def _slot(value: object) -> Slot | None:
    if type(value) in _NUMBERS:
        return Slot(_NUMBERS[type(value)], (), is_number=True)
    if not isinstance(value, Tensor | np.ndarray | np.generic):
        return None
    x = as_tensor(value)
    return Slot(x.dtype, x.dims, isinstance(value, Number), _generic_input(x))


def _generic_input(x: Tensor) -> Tensor | None:
    while x.dtype == UNKNOWN and x.node is not None:
        sources = x.node.dependencies[x.node.op == "CastLike" :]
        generic = [source for source in sources if source.dtype == UNKNOWN]
        if not generic:
            return None
        x = generic[0]
    return x if x.dtype == UNKNOWN else None


def _wider_slot(slot: Slot, value: object) -> Slot:
    other = _slot(value)
    if other is not None:
        if _holds(slot, other):
            return slot
        if _holds(other, slot):
            return other
    raise _conflict(slot, value)


def _holds(wide: Slot, narrow: Slot) -> bool:
    if not narrow.is_number:
        return not wide.is_number and wide.dtype in (narrow.dtype, UNKNOWN)
    return _generality(wide.dtype) >= _generality(narrow.dtype)


def _generality(dtype: DType) -> int:
    return 2 if is_float(dtype) or dtype == UNKNOWN else int(dtype != BOOL)


def _conflict(a: object, b: object) -> ConflictError:
    return ConflictError(f"{_described(a)} on one path and {_described(b)} on another")


def _described(value: Any) -> str:
    if (slot := value if isinstance(value, Slot) else _slot(value)) is not None:
        return f"a {'number' if slot.is_number else 'tensor'} of type {dtype_name(slot.dtype)}"
    if parts_of(value) is not None:
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value) if value is None or isinstance(value, str) else f"a {type(value).__name__}"


def packed(form: Form, value: Any) -> list[Tensor]:
    """A tensor for each slot of the form."""
    match form:
        case Fixed():
            return []
        case Slot() if value is UNSET:
            shape = [] if form.dims is None else [dim if isinstance(dim, int) else 1 for dim in form.dims]
            return [full(shape, as_tensor(0, form.prototype))]
        case Slot():
            return [as_tensor(value, form.prototype)]
    parts = parts_of(value) or [UNSET] * len(form.parts)
    return [x for part, item in zip(form.parts, parts, strict=True) for x in packed(part, item)]


def unpacked(form: Form, tensors: Iterator[Tensor]) -> Any:
    match form:
        case Fixed():
            return form.value
        case Slot():
            return Number.of(next(tensors)) if form.is_number else next(tensors)
    return rebuilt(form.container, [unpacked(part, tensors) for part in form.parts])


def outside(form: Form, starts: Mapping[Tensor, Tensor]) -> Form:
    """A form that was found in a loop's body, in terms of the values that the loop starts with."""
    if isinstance(form, Group):
        return Group(form.container, [outside(part, starts) for part in form.parts])
    if isinstance(form, Slot) and form.like is not None:
        return replace(form, like=starts.get(form.like, form.like))
    return form


class Arm(NamedTuple):
    """One branch, traced."""

    value: Any
    scope: builder.Scope

    @staticmethod
    def of(branch: Callable[[], Any]) -> Arm:
        with builder.new_subgraph() as scope:
            return Arm(branch(), scope)


def selected(predicate: Tensor, form: Form, then: Arm, otherwise: Arm) -> Any:
    """The value of the arm that a run takes."""
    with builder.reopened(then.scope):
        firsts = packed(form, then.value)
    with builder.reopened(otherwise.scope):
        seconds = packed(form, otherwise.value)
    pairs = list(zip(firsts, seconds, strict=True))
    return unpacked(form, iter(choose(predicate, pairs, then.scope, otherwise.scope)))
