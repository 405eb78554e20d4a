"""Named arrays that functions read, and that training changes between their calls."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np
import numpy.typing as npt

from onnxport.base.contexts import holding
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array
from onnxport.graph.nodes import Label
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, constant, parameter


class Cell:
    """One parameter. Its array is read-only and its own, so a session that holds it never goes stale."""

    def __init__(self, name: str, array: Array):
        self.name = name
        self.array = read_only(array)
        self.type = TensorType(array.dtype, array.shape)
        self.varies = False  # whether it is worth feeding to a session, and not building into one

    def assign(self, value: npt.ArrayLike) -> None:
        array = np.asarray(value)
        if array.shape != self.array.shape or not np.can_cast(array.dtype, self.array.dtype, "same_kind"):
            given = TensorType(array.dtype, array.shape)
            raise UsageError(f"the parameter {self.name!r} is {self.type}, and cannot be given a {given}")
        self.array, self.varies = read_only(array.astype(self.array.dtype, order="C")), True

    @property
    def is_live(self) -> bool:
        """Whether it may now stand for something other than its first value."""
        return self.varies or self in _stand_ins.get({})

    def tensor(self) -> Tensor:
        """What the graph that is being built reads."""
        if (stand_in := _stand_ins.get({}).get(self)) is not None:
            return stand_in
        if self.varies and (feeds := _feeds.get()) is not None:
            return feeds.setdefault(self, parameter(self.type, self.name))
        value = constant(self.array)
        value.label = Label(self.name)
        return value


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


_stand_ins: ContextVar[Mapping[Cell, Tensor]] = ContextVar("stand_ins")
_feeds: ContextVar[dict[Cell, Tensor] | None] = ContextVar("feeds", default=None)


def standing_in(tensors: Mapping[Cell, Tensor]) -> AbstractContextManager[object]:
    """A context in which these parameters are read as these tensors."""
    return holding(_stand_ins, {**_stand_ins.get({}), **tensors})


def feeding() -> AbstractContextManager[dict[Cell, Tensor]]:
    """A context in which each parameter that varies is read as an input of the graph. It gives those."""
    feeds: dict[Cell, Tensor] = {}
    return holding(_feeds, feeds)


class Parameters(Mapping[str, Any]):
    """Arrays by name, which are tensors inside a script function.

    A selection or a union shares its parameters with those that it was made from.
    """

    def __init__(self, arrays: Mapping[str, npt.ArrayLike] | None = None):
        self.cells = {name: Cell(name, np.array(constant(x).numpy())) for name, x in (arrays or {}).items()}

    @staticmethod
    def of(cells: Mapping[str, Cell]) -> Parameters:
        shared = Parameters()
        shared.cells = dict(cells)
        return shared

    def __repr__(self) -> str:
        return f"Parameters({', '.join(f'{name!r}: {cell.type}' for name, cell in self.cells.items())})"

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __getitem__(self, name: str) -> Any:
        cell = self.cells[name]
        return cell.array if builder.current_scope() is None else cell.tensor()

    def __setitem__(self, name: str, value: npt.ArrayLike) -> None:
        if builder.current_scope() is not None:
            raise UsageError("a parameter is assigned between calls, not inside a function of tensors")
        self.cells[name].assign(value)

    def update(self, arrays: Mapping[str, npt.ArrayLike]) -> None:
        for name in arrays.keys() - self.cells.keys():
            raise UsageError(f"there is no parameter {name!r}")
        for name, value in arrays.items():
            self[name] = value

    def matching(self, *patterns: str) -> Parameters:
        """Those whose names are given, or match a pattern such as "dense*"."""
        chosen: set[str] = set()
        for pattern in patterns:
            names = (
                [pattern] if pattern in self.cells else [n for n in self if fnmatch.fnmatchcase(n, pattern)]
            )
            if not names:
                raise UsageError(f"no parameter matches {pattern!r}; the names are {list(self)!r:.600}")
            chosen.update(names)
        return Parameters.of({name: cell for name, cell in self.cells.items() if name in chosen})

    def __or__(self, other: Parameters) -> Parameters:
        for name, cell in other.cells.items():
            if self.cells.get(name, cell) is not cell:
                raise UsageError(f"two different parameters are both called {name!r}")
        return Parameters.of(self.cells | other.cells)
