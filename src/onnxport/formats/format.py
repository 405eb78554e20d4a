"""What onnxport must know of a format. Each format's package has one subclass, in `FORMATS`."""

from __future__ import annotations

import abc
import importlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError

if TYPE_CHECKING:
    from onnxport.formats.contents import Contents
    from onnxport.oracles import Oracle, Subject
    from onnxport.translation.options import ReadOptions
    from onnxport.translation.registry import RuleSet
    from onnxport.translation.source import SourceModel

# Pieces of the patterns that recognise a file.
VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
TEXT_START = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*"
_HEAD_BYTES = 1 << 16
# As estimators, models that train on a device, and TF-Agents' policies name their signatures.
_FOR_INFERENCE = ("predict", "infer", "action")


class Glimpse:
    """As much of a file as tells what it is."""

    def __init__(self, path: Path):
        self.path = path
        with path.open("rb") as file:
            self.head = file.read(_HEAD_BYTES)

    def begins(self, *patterns: bytes) -> bool:
        return any(re.match(pattern, self.head, re.DOTALL) for pattern in patterns)

    @cached_property
    def zipped(self) -> list[str]:
        """The names in it, if it is a zip file."""
        # A zip is found from its end, so a tar whose last member is one would pass for it.
        if not self.begins(rb"\0{0,3}PK"):
            return []
        import zipfile

        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            return []


@dataclass(frozen=True)
class Survey:
    """What a file says of itself: which release wrote it, and the choices that it offers."""

    version: str = ""
    signatures: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    # The keys of the chosen signature's inputs and outputs, if it is a traced function.
    traced: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())


def usual_signature(keys: Collection[str]) -> str | None:
    """The one that a model is served by: TensorFlow's default, or else the only one named for inference."""
    for usual in (keys, ["serving_default"], _FOR_INFERENCE):
        if len(found := set(usual).intersection(keys)) == 1:
            return found.pop()
    return None


def chosen_signature(keys: Collection[str]) -> str | None:
    """The usual one, with a notice if it was a choice."""
    key = usual_signature(keys)
    if len(keys) > 1 and key in _FOR_INFERENCE:
        others = ", ".join(repr(other) for other in sorted(keys) if other != key)
        notify(f"took the signature {key!r}; --signature can also be {others}")
    return key


def shown(names: tuple[str, ...], wanted: str | None) -> str | None:
    """The choice that `inspect` shows. Where `convert` would ask for one, it is the first."""
    usual = (name for name in names if name.partition(".")[0] in ("serving_default", "serve"))
    return wanted or next(usual, usual_signature(names) or next(iter(names), None))


class Saved(NamedTuple):
    """A live model, as its framework saved it."""

    path: Path
    # In the object's own order, which the file may forget.
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    keys: Sequence[str] = ()  # of a dict that it returns, as they were written


class Found(NamedTuple):
    format: Format
    path: Path  # the file that holds the graph
    weights: Path | None = None  # those that the user named in its place


class _Lazy:
    def __init__(self, path: str):
        self._module, _, self._name = path.rpartition(".")

    def __get__(self, instance: object, owner: type) -> object:
        if instance is None:
            return self
        return getattr(importlib.import_module(f"{owner.__module__}.{self._module}"), self._name)


def lazily(path: str) -> Any:
    """A member that a module of the format's own package gives, once it is first used: `reader.read`."""
    return _Lazy(path)


class Format(abc.ABC):
    """Every format is asked about every file, so it imports what it needs only when that is used."""

    name: str  # in `onnxport.rule` and `onnxport ops`
    title: str  # in messages
    options: frozenset[str] = frozenset()  # those of `ReadOptions` that only some formats have
    channels_first: bool = False  # its habit, for images whose shape does not tell
    is_runnable = False  # whether a runtime can take the file itself
    live_models: str | None = None  # the objects that `save` takes, in words
    # Matches the names of the files that go with a graph. What is left is what they share with it.
    companions: str | None = None
    whole_weights: str | None = None  # matches those of them that `--weights` would take
    # Whether such a file, beside another model, is likely to be that model's conversion.
    is_a_result: bool = False

    @abc.abstractmethod
    def recognises(self, file: Glimpse) -> bool:
        """Whether the file holds a graph of this format."""

    @abc.abstractmethod
    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        """`path` is the file that holds the graph; weights and assets are found from there."""

    @property
    @abc.abstractmethod
    def rules(self) -> RuleSet: ...

    def with_weights(self, graph: Path, named: Path) -> Found | None:
        """The model that is meant by naming a companion, or the folder. None if it is not this graph's."""
        is_weights = named.is_file() and re.search(f"(?i)({self.whole_weights})$", named.name)
        return Found(self, graph, named if self.whole_weights and is_weights else None)

    def mistake(self, file: Glimpse) -> str | None:
        """Why a file of this framework is no model, and the way out. It follows the file's name."""
        return None

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        return Survey()

    def contents(self, model: SourceModel) -> Contents:
        from onnxport.formats.contents import Contents

        return Contents(model)

    def oracle(self, subject: Subject) -> Oracle:
        """Its framework, for `verify`."""
        raise UnsupportedError(f"nothing runs {self.title} models here; check against a record with --expect")

    def trace(self, path: Path, options: ReadOptions, folder: Path) -> Saved:
        """Have its framework load a file and run its code, for a format that has the option `trace`."""
        raise NotImplementedError

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        """Have a live model's own framework save it. None if it is not of this framework."""
        return None


def packages_of(model: object) -> set[str]:
    """Where a live model's class and its bases are from. They are imported already, since it exists."""
    return {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
