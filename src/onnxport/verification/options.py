"""The options of a verification."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from onnxport.base.errors import UsageError
from onnxport.base.options import File, Number, Option, file, group, number, paths_in
from onnxport.conversion.options import EditOptions

# The inputs of one call: arrays by name, or a file of them.
Data: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
REPRODUCER_FILES = ("operator.onnx", "case.npz", "operator.txt")


@runtime_checkable
class _Array(Protocol):
    def __array__(self) -> Any: ...


def _as_calls(given: Data | _Array | Sequence[Data | _Array]) -> tuple[Data, ...]:
    """An array feeds the only input, as a .npy file does."""
    items = [given] if isinstance(given, Mapping | str | os.PathLike | _Array) else given
    if not all(isinstance(item, Mapping | str | os.PathLike | _Array) for item in items):
        raise TypeError("give arrays by name, an array or a file, or a list of those with one for each call")
    return tuple({"arr_0": item} if isinstance(item, _Array) else item for item in items)


def _reproducer_files(folder: Path | None) -> list[Path]:
    return [folder / name for name in REPRODUCER_FILES] if folder else []


@group
class CheckOptions:
    data: Option[Data | _Array | Sequence[Data | _Array], tuple[Data, ...]] = Option(
        _as_calls,
        (),
        "FILE.npz",
        "The inputs of a call; repeat it for more. [default: made up]",
        parse=tuple,
        repeats=True,
        reads=paths_in,
    )
    seed: Number[int] = number(int, "N", "The seed of made-up inputs. [default: 0]")
    python: File = file("PATH", "A Python that has the source's framework. [default: this one]")
    delegate: File = file("FILE.so", "A LiteRT delegate that has a custom operator's kernel.", reads=paths_in)
    record: File = file("FILE.npz", "Save the inputs and the framework's answers.", writes=paths_in)
    expect: File = file("FILE.npz", "Check against such a record, with no framework.", reads=paths_in)
    rtol: Number[float] = number(
        float, "X", "The error allowed, as a share of each value. [default: by type]"
    )
    atol: Number[float] = number(float, "X", "The error allowed besides. [default: by type and scale]")
    steps: Number[float] = number(float, "N", "The error allowed in a quantized output. [default: measured]")
    report: File = file("FILE.html", "Write a page with the errors along the graph.", writes=paths_in)
    reproducer: File = file("FOLDER", "Save a wrong operator there, by itself.", writes=_reproducer_files)

    def __post_init__(self) -> None:
        if self.expect and (self.data or self.record):
            raise UsageError(
                "--expect has inputs and answers of its own, so it takes neither --data nor --record"
            )
        if not all(x is None or x >= 0 for x in (self.rtol, self.atol, self.steps, self.seed)):
            raise UsageError("--rtol, --atol, --steps and --seed must not be negative")


@group
class VerifyOptions(CheckOptions, EditOptions):
    """How to compare, and how the model was read and edited when it was converted."""
