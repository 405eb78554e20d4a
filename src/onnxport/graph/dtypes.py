"""Element types. They are numpy's, with ml_dtypes for the ones that numpy lacks."""

import re
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from onnxport.base.errors import InvalidModelError, UnsupportedError

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = npt.DTypeLike
Array: TypeAlias = npt.NDArray[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
INT4: DType = np.dtype(ml_dtypes.int4)
UINT4: DType = np.dtype(ml_dtypes.uint4)
STRING: DType = np.dtype(object)
# The type of a generic function's argument, or of a foreign operator's result.
UNKNOWN: DType = np.dtype(np.void)

# ONNX's element types, in the order of their codes. An older onnx lacks the last few.
_ONNX_NAMES = """undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64
    complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4
    float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2""".split()
# Those that numpy or ml_dtypes names otherwise.
_NUMPY_NAMES = {
    "undefined": "void",
    "float": "float32",
    "double": "float64",
    "string": "object",
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float4e2m1": "float4_e2m1fn",
}
_CODES = {_NUMPY_NAMES.get(name, name): code for code, name in enumerate(_ONNX_NAMES)}


def as_dtype(dtype: DTypeLike) -> DType:
    result = np.dtype(dtype)
    return STRING if result.kind in "SU" else result


@cache
def to_onnx(dtype: DType) -> int:
    if (name := as_dtype(dtype).name) not in _CODES:
        raise UnsupportedError(f"ONNX has no type {name}")
    return _CODES[name]


def is_onnx_type(code: int) -> bool:
    return 0 < code < len(_ONNX_NAMES)


@cache
def from_onnx(code: int) -> DType:
    if code and not is_onnx_type(code):
        raise InvalidModelError(f"{code} is not one of ONNX's element types")
    return from_onnx_name(_ONNX_NAMES[code])


def from_onnx_name(name: str) -> DType:
    return np.dtype(_NUMPY_NAMES.get(name, name))


@cache
def onnx_name(dtype: DType) -> str:
    """The name in ONNX's schemas, where float32 is `float` and float64 is `double`."""
    return _ONNX_NAMES[to_onnx(dtype)]


@cache
def dtype_name(dtype: DType) -> str:
    return {STRING: "string", UNKNOWN: "unknown"}.get(dtype, dtype.name)


@cache
def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


@cache
def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


@cache
def bit_width(dtype: DType) -> int:
    """The bits that an element takes in a file, where the narrowest types are packed."""
    narrow = re.fullmatch(r"(?:u?int|float)([246])(_.*)?", dtype.name)
    return int(narrow[1]) if narrow else 8 * dtype.itemsize


def lowest(dtype: DType) -> Any:
    """The value that no other of the type is below."""
    return -np.inf if is_float(dtype) else False if dtype == BOOL else np.iinfo(dtype).min


def highest(dtype: DType) -> Any:
    """The value that no other of the type is above."""
    return np.inf if is_float(dtype) else True if dtype == BOOL else np.iinfo(dtype).max
