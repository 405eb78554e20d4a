"""How an option is declared. Its keyword, its flag and the checks on it all follow from one field.

@group
class Options:
    opset: Number[int] = number(int, "N", "The target opset.")
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

from typing_extensions import dataclass_transform

from onnxport.base import flag_values
from onnxport.base.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]
Given = TypeVar("Given")
Kept = TypeVar("Kept")
_Group = TypeVar("_Group")
_Result = TypeVar("_Result")
_Parameters = ParamSpec("_Parameters")


@dataclasses.dataclass(eq=False)
class Option(Generic[Given, Kept]):
    """A field that takes whatever users may give, and keeps it in the one form that the code reads."""

    keep: Callable[[Given], Kept]
    default: Any
    metavar: str | None  # None for a switch
    help: str
    _: dataclasses.KW_ONLY
    parse: Callable[[Any], Any] = str  # from the flag's text, or from all its texts if it `repeats`
    repeats: bool = False
    bare: str | None = None  # the text that the flag stands for when it has none
    flag: str = ""
    needs_format: bool = False  # it applies only to the formats that list it
    reads: Callable[[Kept], Iterable[Path]] | None = None
    writes: Callable[[Kept], Iterable[Path]] | None = None
    name: str = ""

    def __set_name__(self, _: type, name: str) -> None:
        self.name, self.flag = name, self.flag or f"--{name.replace('_', '-')}"

    def __get__(self, instance: object, _: type | None = None) -> Kept:
        # `dataclass` asks the class for the default.
        kept: Kept = self.default if instance is None else vars(instance)[self.name]
        return kept

    def __set__(self, instance: object, given: Given) -> None:
        try:
            vars(instance)[self.name] = self.keep(given)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{self.name} cannot be {given!r:.80}: {error}") from error

    def is_given(self, instance: object) -> bool:
        return bool(self.__get__(instance) != self.keep(self.default))


@dataclass_transform(kw_only_default=True)
def group(cls: type[_Group]) -> type[_Group]:
    """Make a class of options. They are keywords, and a subclass has those of its bases too."""
    return dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)


def declared(cls: type) -> list[Option[Any, Any]]:
    return [x for base in reversed(cls.__mro__) for x in vars(base).values() if isinstance(x, Option)]


def given(options: object, cls: type | None = None) -> Iterator[tuple[Option[Any, Any], Any]]:
    """The options that differ from their defaults, among those of `cls`, with their values."""
    chosen = (option for option in declared(cls or type(options)) if option.is_given(options))
    return ((option, getattr(options, option.name)) for option in chosen)


def takes(
    record: Callable[_Parameters, _Group],
) -> Callable[[Callable[[_Group], _Result]], Callable[_Parameters, _Result]]:
    """Give a function of one record the parameters of that record."""

    def decorate(function: Callable[[_Group], _Result]) -> Callable[_Parameters, _Result]:
        @functools.wraps(function)
        def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            return function(record(*arguments, **keywords))

        signature = inspect.signature(record)
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        vars(call)["__signature__"] = inspect.Signature(bare)
        return call

    return decorate


Switch: TypeAlias = Option[bool, bool]
Text: TypeAlias = Option[str | None, str | None]
Number: TypeAlias = Option[Kept | None, Kept | None]
Names: TypeAlias = Option[str | Sequence[str] | None, tuple[str, ...]]
File: TypeAlias = Option[PathLike | None, Path | None]


def switch(help: str, default: bool = False, **details: Any) -> Switch:
    return Option(bool, default, None, help, **details)


def text(metavar: str, help: str, **details: Any) -> Text:
    return Option(unless_none(str), None, metavar, help, **details)


def number(kind: Callable[[Any], Kept], metavar: str, help: str) -> Number[Kept]:
    return Option(unless_none(kind), None, metavar, help, parse=kind)


def names(metavar: str, help: str) -> Names:
    return Option(as_names, (), metavar, help, parse=flag_values.names)


def file(metavar: str, help: str, **details: Any) -> File:
    return Option(unless_none(Path), None, metavar, help, parse=Path, **details)


def unless_none(keep: Callable[[Any], Kept]) -> Callable[[Any], Kept | None]:
    return lambda value: None if value is None else keep(value)


def as_names(value: str | Sequence[str] | None) -> tuple[str, ...]:
    """A string is one name."""
    return (value,) if isinstance(value, str) else tuple(value or ())


def paths_in(value: object) -> list[Path]:
    """For `reads` and `writes`: an option's path, or those among its items."""
    items = value if isinstance(value, tuple) else [value]
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]
