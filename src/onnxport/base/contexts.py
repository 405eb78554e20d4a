"""Settings that hold for the length of a block, and only in the thread that made them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Held = TypeVar("Held")


@contextmanager
def holding(variable: ContextVar[Any], value: Held) -> Iterator[Held]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)
