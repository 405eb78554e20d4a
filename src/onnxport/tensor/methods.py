"""The methods and protocols of numpy's arrays that are spellings of `onnxport.ops`.

That library is built on `Tensor`, so it is found by name when a method is called, and never imported here.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import Self

if TYPE_CHECKING:
    from onnxport.tensor.core import Tensor


DEVICE = "onnx"


def require_device(device: object) -> None:
    if device not in (None, DEVICE):
        raise ValueError(f"the only device is {DEVICE!r}, not {device!r}")


def _spelling(name: str) -> Callable[..., Tensor]:
    def method(self: Tensor, /, *args: object, **keywords: object) -> Tensor:
        result: Tensor = getattr(importlib.import_module("onnxport.ops"), name)(self, *args, **keywords)
        return result

    method.__name__, method.__doc__ = name, f"`onnxport.ops.{name}` of this tensor."
    return method


def _numpy_call(function: Callable[..., Any], args: Sequence[object], keywords: Mapping[str, object]) -> Any:
    return importlib.import_module("onnxport.ops.numpy_calls").call(function, args, keywords)


class NumpyMethods:
    __slots__ = ()

    argmax, argmin, argsort, nonzero = map(_spelling, ["argmax", "argmin", "argsort", "nonzero"])
    clip, round, cumsum, cumprod, std, var = map(_spelling, "clip round cumsum cumprod std var".split())
    ravel, repeat, take, searchsorted = map(_spelling, ["ravel", "repeat", "take", "searchsorted"])
    diagonal, trace, dot = map(_spelling, ["diagonal", "trace", "dot"])

    # The array API standard. Where a model runs is not chosen here, so there is one device.
    device = DEVICE

    def to_device(self, device: object, /, *, stream: None = None) -> Self:
        require_device(device)
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        namespace = importlib.import_module("onnxport.array_api")
        if api_version is not None and not "2021.12" <= api_version <= namespace.__array_api_version__:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return namespace

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: object, **keywords: object) -> Any:
        """`np.sin(x)`, and `array * x`."""
        return _numpy_call(ufunc if method == "__call__" else getattr(ufunc, method), args, keywords)

    def __array_function__(
        self, function: Callable[..., Any], _: object, args: Sequence[object], keywords: Mapping[str, object]
    ) -> Any:
        """`np.concatenate([x, y])`"""
        return _numpy_call(function, args, keywords)
