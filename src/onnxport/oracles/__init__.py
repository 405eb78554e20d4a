"""Runs a source model in its framework, whose answers are the right ones, and an ONNX file in a runtime."""

import abc
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array
from onnxport.graph.types import Type
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel

# The inputs or the outputs of one call, by name.
Values: TypeAlias = Mapping[str, Array]
UNVERIFIED = "nothing was verified, since "


class RunError(UsageError):
    """A model was loaded, but fails on the inputs that it was given."""


@dataclass(frozen=True)
class Subject:
    """The part of a source model that an oracle is to run."""

    stored: SourceModel
    options: ReadOptions
    inputs: Mapping[str, Type]  # the tensors that are fed
    is_stateful: bool
    python: Path | None  # the user's choice of one that has the framework
    scratch: Path
    delegate: Path | None = None  # the user's library of kernels that the framework lacks

    @property
    def path(self) -> Path:
        return self.stored.files[0].absolute()


class Oracle(abc.ABC):
    framework: str  # with its version, once it has run
    # Variants that compute the same with other kernels. They show how far right answers may lie apart.
    kernel_sets: Sequence[str] = ()
    # Variants that compute a quantized or 16-bit model with float32 kernels.
    idealised: Sequence[str] = ()
    notes: Sequence[str] = ()  # on where it ran something other than the file as it is

    @abc.abstractmethod
    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        """Those of `tensors` that the framework can show, in consecutive calls from the initial state.

        A call may also have values for inner tensors, which an oracle is free to pass over.
        """

    def trace(
        self, calls: Sequence[Values], tensors: Sequence[str], constants: Collection[str]
    ) -> list[Values]:
        """Like `run`, with the kernels that judge one operator best. `constants` are among the tensors."""
        return self.run(calls, tensors)

    def caveat(self) -> str | None:
        """Why the framework that ran the source may itself be what differs."""
        return None

    def close(self) -> None:  # noqa: B027
        pass


def as_array(value: object) -> Array:
    """A value from a runtime or a file, with text in one form and a sequence as one array."""
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        is_even = len({item.shape for item in value}) == 1
        value = np.stack(value) if is_even else np.concatenate([item.ravel() for item in value])
    array = np.asarray([] if value is None else value)
    if array.dtype.kind in "OS":
        texts = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in array.flat]
        return np.array(texts, str).reshape(array.shape)
    return array
