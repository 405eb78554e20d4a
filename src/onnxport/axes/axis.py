"""Axes, which are the same when their names are."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import UsageError

_serial = itertools.count()


@dataclass(frozen=True)
class Axis:
    name: str
    length: int | None = field(compare=False)  # None if each call settles it

    def __repr__(self) -> str:
        return self.name if self.length is None else f"{self.name}={self.length}"


class Axes(tuple[Axis, ...]):
    """Distinct axes in order, with the operators of a set: `|`, `&` and `-`."""

    def __new__(cls, axes: AxesLike = ()) -> Axes:
        listed = [axes] if isinstance(axes, Axis) else list(axes)
        for index, axis in enumerate(listed):
            if not isinstance(axis, Axis):
                raise UsageError(f"{axis!r} is not an axis; make one with make_axis")
            if axis in listed[:index]:
                raise UsageError(f"axis {axis.name} appears twice in {listed}")
        return super().__new__(cls, listed)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self)

    @property
    def lengths(self) -> tuple[int | None, ...]:
        return tuple(axis.length for axis in self)

    def position(self, axis: Axis) -> int:
        if axis not in self:
            raise UsageError(f"axis {axis.name} is not among {list(self)}")
        agreed(self[self.index(axis)], axis)
        return self.index(axis)

    def __or__(self, other: AxesLike) -> Axes:
        merged = {axis.name: axis for axis in self}
        for axis in Axes(other):
            merged[axis.name] = agreed(merged.get(axis.name, axis), axis)
        return Axes(merged.values())

    def __and__(self, other: AxesLike) -> Axes:
        return (self | other) - (self - other) - (Axes(other) - self)

    def __sub__(self, other: AxesLike) -> Axes:
        removed = Axes(other)
        return Axes(axis for axis in self if axis not in removed)


AxesLike: TypeAlias = Axis | Iterable[Axis]


def agreed(a: Axis, b: Axis) -> Axis:
    """Of two axes of one name, the one with a length."""
    if None not in (a.length, b.length) and a.length != b.length:
        raise UsageError(f"axis {a.name} has length {a.length} in one place and {b.length} in another")
    return b if a.length is None else a


def make_axis(length: int | None = None, name: str | None = None) -> Axis:
    """Without a length the axis is dynamic, and without a name it matches no other."""
    if length is not None and (not isinstance(length, int | np.integer) or length < 0):
        raise UsageError(f"the length of an axis is a whole number or None, not {length!r}")
    return Axis(name or f"axis_{next(_serial)}", None if length is None else int(length))


def make_axes(axes: AxesLike = ()) -> Axes:
    return Axes(axes)
