"""The types of values: tensors, sequences and optionals."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dims import Dim, Dims, Symbol, as_dim, fresh, fresh_dims
from onnxport.graph.dtypes import UNKNOWN, DType, DTypeLike, as_dtype, dtype_name


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    dims: Dims | None = None  # None when even the rank is unknown

    def __str__(self) -> str:
        return dtype_name(self.dtype) + ("[...]" if self.dims is None else str(list(self.dims)))


class _Container:
    __slots__ = ()
    element: Type
    dims = None

    @property
    def dtype(self) -> DType:
        return self.element.dtype


@dataclass(frozen=True, slots=True)
class SequenceType(_Container):
    """A symbol among the element's dims stands for any size: the elements need not agree on it."""

    element: Type
    empty: bool = False  # so that the first element to be inserted settles the shape

    def __str__(self) -> str:
        return f"sequence of {self.element}"


@dataclass(frozen=True, slots=True)
class OptionalType(_Container):
    element: Type

    def __str__(self) -> str:
        return f"optional {self.element}"


Type: TypeAlias = TensorType | SequenceType | OptionalType


def tensor_type(dtype: DTypeLike, dims: Iterable[Dim | str | None] | None = None) -> TensorType:
    """A type from dims as frameworks write them: numbers, names, and None or -1 for unknown."""
    return TensorType(as_dtype(dtype), None if dims is None else tuple(map(as_dim, dims)))


@functools.lru_cache(maxsize=1 << 12)
def fixed_type(dtype: DType, shape: tuple[int, ...]) -> TensorType:
    """The same object for like constants, so that inference can tell at a glance that it has met them."""
    return TensorType(dtype, shape)


def innermost(type: Type) -> TensorType:
    while not isinstance(type, TensorType):
        type = type.element
    return type


def covers(wide: Type, narrow: Type, free: frozenset[Symbol] = frozenset()) -> bool:
    """Whether every value of `narrow` has type `wide`, in which the `free` symbols match any size."""
    if isinstance(wide, SequenceType) and isinstance(narrow, SequenceType):
        loose = frozenset(symbols(wide))
        return narrow.empty or (not wide.empty and covers(wide.element, narrow.element, loose))
    if isinstance(wide, OptionalType):
        return covers(wide.element, narrow.element if isinstance(narrow, OptionalType) else narrow, free)
    if not (isinstance(wide, TensorType) and isinstance(narrow, TensorType)):
        return False
    if wide.dtype not in (narrow.dtype, UNKNOWN):
        return False
    if wide.dims is None or narrow.dims is None or len(wide.dims) != len(narrow.dims):
        return wide.dims is None
    return all(w == n or w in free for w, n in zip(wide.dims, narrow.dims, strict=True))


def symbols(type: Type) -> list[Symbol]:
    dims = innermost(type).dims
    return [] if dims is None else [dim for dim in dims if isinstance(dim, Symbol)]


def join(a: Type, b: Type) -> Type:
    """The narrowest type that holds the values of both, as where two branches meet."""
    if isinstance(a, OptionalType) or isinstance(b, OptionalType):
        a, b = (t.element if isinstance(t, OptionalType) else t for t in (a, b))
        return OptionalType(join(a, b))
    if isinstance(a, SequenceType) and isinstance(b, SequenceType):
        element = join(a.element, b.element)
        return b if a.empty else a if b.empty else SequenceType(element)
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        dtype = a.dtype if a.dtype == b.dtype else UNKNOWN
        if dtype in (a.dtype, b.dtype):
            if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
                return TensorType(dtype)
            pairs = zip(a.dims, b.dims, strict=True)
            return TensorType(dtype, tuple(x if x == y else fresh() for x, y in pairs))
    raise InvalidModelError(f"a value is {a} on one path and {b} on another")


def refine(type: TensorType, hint: TensorType) -> TensorType:
    """`type`, with the element type, rank and fixed sizes that only `hint` knows."""
    dtype = hint.dtype if type.dtype == UNKNOWN else type.dtype
    dims = fresh_dims(len(hint.dims)) if type.dims is None and hint.dims is not None else type.dims
    if dims is not None and hint.dims is not None and len(dims) == len(hint.dims):
        pairs = zip(dims, hint.dims, strict=True)
        dims = tuple([h if isinstance(d, Symbol) and isinstance(h, int) else d for d, h in pairs])
    # The builder knows a type that it has met by its address.
    return type if dtype == type.dtype and dims == type.dims else TensorType(dtype, dims)
