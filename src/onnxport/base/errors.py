"""The errors that a conversion can end in, and whose fault each is."""

from collections.abc import Iterator
from contextlib import contextmanager

from onnxport._version import __version__
from onnxport.base.text import printable

_FROM_CALLER = "_raised_by_caller_of_onnxport"


class ConversionError(Exception):
    """The base of every error that onnxport raises on purpose.

    Each argument is one line of the message, so that no name from a model can start a line of its own.
    """

    def __str__(self) -> str:
        return "\n".join(printable(str(line)) for line in self.args)

    def locate(self, place: object) -> None:
        """Put the place where it happened before the message."""
        first, *rest = self.args
        self.args = (f"{place}: {first}", *rest)


class UsageError(ConversionError):
    """An argument is wrong, or a choice that the model needs is missing."""


class InvalidModelError(ConversionError):
    """The model is damaged, incomplete or inconsistent."""


class UnsupportedError(ConversionError):
    """The model is sound, but uses something that cannot be converted."""


class RankError(UnsupportedError):
    """A rank is needed, and the model does not tell it."""


class OpsetError(UnsupportedError):
    """The target opset cannot express the model."""

    working_opset: int | None = None  # the lowest that can


class InternalError(ConversionError):
    """onnxport itself went wrong. The exception that it met is the `__cause__`."""


@contextmanager
def callers_code() -> Iterator[None]:
    """Around a call of the user's own function, whose exceptions reach them as they are."""
    try:
        yield
    except Exception as error:
        setattr(error, _FROM_CALLER, True)
        raise


def add_note(error: BaseException, note: str) -> None:
    """The method of that name, which Python 3.10 lacks."""
    vars(error).setdefault("__notes__", []).append(note)


def is_from_caller(error: BaseException) -> bool:
    return hasattr(error, _FROM_CALLER)


@contextmanager
def accounted_for() -> Iterator[None]:
    """Around a public function. What is not the caller's own exception comes out as a ConversionError."""
    try:
        yield
    except ConversionError:
        raise
    except Exception as error:
        if is_from_caller(error):
            raise
        raise _explained(error) from error


def _explained(error: Exception) -> ConversionError:
    if isinstance(error, RecursionError):
        return UnsupportedError("the model is nested too deeply")
    if isinstance(error, OSError):
        return UsageError(f"cannot use {error.filename or 'a file'}: {error.strerror or error}")
    if isinstance(error, MemoryError):
        return UnsupportedError("there is not enough memory for this model")
    return InternalError(
        f"this is a bug in onnxport {__version__}: {type(error).__name__}: {error}",
        *getattr(error, "__notes__", ()),
        "Please report it to the project, with what --debug prints, and the model if you can share it.",
    )
