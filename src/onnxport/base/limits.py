"""Limits that no real model comes near, so that a hostile one is refused quickly."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path

from onnxport.base.contexts import holding
from onnxport.base.errors import UnsupportedError

MOST_NODES = 2_000_000  # with every call of a function counted
DEEPEST_NESTING = 32  # of branches, loops and calls; protobuf refuses much more
DEEPEST_LOOPS = 8  # each level traces the one inside it several times
# Constants may outgrow the files that hold them, being packed, sparse or repeated, but only so far.
ALWAYS_ALLOWED_BYTES = 128 << 20
MOST_GROWTH = 64

_allowed_bytes: ContextVar[int | None] = ContextVar("allowed_bytes", default=None)


def enforced() -> AbstractContextManager[object]:
    """For the length of a conversion."""
    return holding(_allowed_bytes, ALWAYS_ALLOWED_BYTES)


def allow_for(files: Iterable[Path]) -> None:
    if _allowed_bytes.get() is not None:
        stored = sum(path.stat().st_size for path in set(files) if path.is_file())
        _allowed_bytes.set(max(ALWAYS_ALLOWED_BYTES, MOST_GROWTH * stored))


def check_nodes(count: int) -> None:
    if count > MOST_NODES:
        raise UnsupportedError(f"the model has over {MOST_NODES:,} nodes once its calls are expanded")


def check_constants(size: int) -> None:
    """`size` is in bytes, of one constant or of all."""
    allowed = _allowed_bytes.get()
    if allowed is not None and size > allowed:
        raise UnsupportedError(
            f"its constants would take {size >> 20:,} MB, "
            f"and the limit for files of this size is {allowed >> 20:,} MB"
        )
