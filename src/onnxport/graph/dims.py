"""Dimensions: whole numbers, or symbols for sizes that only a run can tell."""

import itertools
import threading
from collections.abc import Iterable
from typing import TypeAlias, TypeGuard
from weakref import WeakValueDictionary

from onnxport.base.errors import InvalidModelError

_SERIAL_MARK = "\0"
_serial = itertools.count()
_symbols: "WeakValueDictionary[object, Symbol]" = WeakValueDictionary()
_lock = threading.RLock()


class Symbol:
    """A product of unknown sizes and a whole number. Equal symbols are equal in every run.

    They are one object too, so that comparing and hashing dims runs no Python code.
    """

    __slots__ = ("__weakref__", "factors", "scale")
    factors: tuple[str, ...]
    scale: int

    def __new__(cls, factors: tuple[str, ...], scale: int = 1) -> "Symbol":
        symbol = super().__new__(cls)
        symbol.factors, symbol.scale = factors, scale
        with _lock:
            return _symbols.setdefault((factors, scale), symbol)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Symbol, (self.factors, self.scale)

    @property
    def name(self) -> str | None:
        """What a user called this size, if anyone did."""
        plain = self.scale == 1 and len(self.factors) == 1
        return self.factors[0].partition(_SERIAL_MARK)[0] or None if plain else None

    def __repr__(self) -> str:
        return self.name or "?"


Dim: TypeAlias = int | Symbol
Dims: TypeAlias = tuple[Dim, ...]


def fresh(name: str = "") -> Symbol:
    """A size that is not known to equal any other, even one of the same name."""
    return Symbol((f"{name}{_SERIAL_MARK}{next(_serial)}",))


def fresh_dims(rank: int) -> Dims:
    return tuple(fresh() for _ in range(rank))


def as_dim(dim: Dim | str | None) -> Dim:
    """A string names a size. None and negative numbers are how frameworks write an unknown one."""
    if isinstance(dim, Symbol):
        return dim
    if isinstance(dim, str):
        return Symbol((dim,))
    return fresh() if dim is None or dim < 0 else int(dim)


def is_static(dims: Dims | None) -> TypeGuard[tuple[int, ...]]:
    return dims is not None and Symbol not in map(type, dims)


def product(dims: Iterable[Dim]) -> Dim:
    scale, factors = 1, list[str]()
    for dim in dims:
        if isinstance(dim, Symbol):
            scale *= dim.scale
            factors += dim.factors
        else:
            scale *= dim
    return Symbol(tuple(sorted(factors)), scale) if factors and scale else scale


def quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The exact quotient, if the division provably leaves no remainder."""
    top, bottom = (d if isinstance(d, Symbol) else Symbol((), d) for d in (dividend, divisor))
    factors = list(top.factors)
    for factor in bottom.factors:
        if factor not in factors:
            return None
        factors.remove(factor)
    if bottom.scale <= 0 or top.scale % bottom.scale:
        return None
    scale = top.scale // bottom.scale
    return Symbol(tuple(factors), scale) if factors else scale


def matching_runs(before: Dims, after: Dims) -> list[tuple[list[int], list[int]]] | None:
    """The shortest runs of axes, those of size 1 aside, that hold the same elements before and after."""
    old, new = ([axis for axis, dim in enumerate(dims) if dim != 1] for dims in (before, after))
    runs = []
    while old and new:
        left, right = [old.pop(0)], [new.pop(0)]
        while (taken := product(before[a] for a in left)) != (given := product(after[a] for a in right)):
            is_short = (
                taken < given if isinstance(taken, int) and isinstance(given, int) else quotient(given, taken)
            )
            run, rest = (left, old) if is_short else (right, new)
            if not rest:
                return None
            run.append(rest.pop(0))
        runs.append((left, right))
    return None if old or new else runs


def broadcast(*shapes: Dims | None) -> Dims | None:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    result: list[Dim] = []
    for column in itertools.zip_longest(*(reversed(shape) for shape in known), fillvalue=1):
        sizes = set(column) - {1}
        if len(sizes) > 1:
            sizes = {size for size in sizes if isinstance(size, int)} or {fresh()}
        if len(sizes) > 1:
            listed = " and ".join(str(list(shape)) for shape in known)
            raise InvalidModelError(f"shapes {listed} do not broadcast")
        result.append(sizes.pop() if sizes else 1)
    return tuple(reversed(result))
