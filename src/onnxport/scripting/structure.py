"""Tuples, lists and dicts of values, as functions return them."""

from collections.abc import Callable, Iterable
from typing import Any


def parts_of(value: object) -> list[Any] | None:
    """None for anything that is not a container."""
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, tuple | list) else None


def rebuilt(container: Any, parts: Iterable[Any]) -> Any:
    """A container like this one, with other parts."""
    if isinstance(container, dict):
        return dict(zip(container, parts, strict=True))
    return getattr(container, "_make", type(container))(parts)


def leaves(value: object) -> list[Any]:
    parts = parts_of(value)
    return [value] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def mapped(function: Callable[[Any], Any], value: object) -> Any:
    parts = parts_of(value)
    return function(value) if parts is None else rebuilt(value, [mapped(function, part) for part in parts])
