"""Element types, and what the namespace says of itself."""

import builtins
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from onnxport.graph.dtypes import DType
from onnxport.tensor import Tensor, as_tensor
from onnxport.tensor.methods import DEVICE, require_device

Kind: TypeAlias = DType | str | tuple[DType | str, ...]

bool, float32, float64 = map(np.dtype, ["bool", "float32", "float64"])
int8, int16, int32, int64 = map(np.dtype, ["int8", "int16", "int32", "int64"])
uint8, uint16, uint32, uint64 = map(np.dtype, ["uint8", "uint16", "uint32", "uint64"])
_ALL = (bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64)
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _dtype_of(value: DType | Tensor) -> DType:
    return value.dtype if isinstance(value, Tensor) else value


def astype(x: Tensor, dtype: DType, /, *, copy: builtins.bool = True, device: object = None) -> Tensor:
    """A tensor never changes, so it can stand for its own copy."""
    require_device(device)
    return as_tensor(x).astype(dtype)


def can_cast(from_: DType | Tensor, to: DType, /) -> builtins.bool:
    return np.can_cast(_dtype_of(from_), to)


def isdtype(dtype: DType, kind: Kind) -> builtins.bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return np.dtype(dtype) == kind
    if kind not in _KINDS:
        raise ValueError(f"the kinds of type are {', '.join(_KINDS)}, not {kind!r}")
    return np.dtype(dtype).kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: DType | Tensor | float) -> DType:
    # Only a Python number's kind counts, though numpy 1 would look at its value.
    kinds = (type(x)(0) if isinstance(x, int | float) else _dtype_of(x) for x in arrays_and_dtypes)
    return np.result_type(*kinds)


@dataclass(frozen=True)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def finfo(type: DType | Tensor, /) -> FloatLimits:
    limits = np.finfo(_dtype_of(type))
    numbers = map(float, (limits.eps, limits.max, limits.min, limits.smallest_normal))
    eps, highest, lowest, smallest_normal = numbers
    return FloatLimits(limits.bits, eps, highest, lowest, smallest_normal, limits.dtype)


def iinfo(type: DType | Tensor, /) -> "np.iinfo[np.integer]":
    return np.iinfo(_dtype_of(type))


class Inspection:
    def capabilities(self) -> dict[str, builtins.bool | None]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": None}

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> tuple[str, ...]:
        return (DEVICE,)

    def default_dtypes(self, *, device: object = None) -> dict[str, DType | None]:
        require_device(device)
        return {"real floating": float32, "complex floating": None, "integral": int64, "indexing": int64}

    def dtypes(self, *, device: object = None, kind: Kind | None = None) -> dict[str, DType]:
        require_device(device)
        return {dtype.name: dtype for dtype in _ALL if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Inspection:  # noqa: N807
    return Inspection()
