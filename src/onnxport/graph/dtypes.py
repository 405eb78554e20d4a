"""Element types. They are numpy's, with ml_dtypes for the ones that numpy lacks."""

import re
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper

from onnxport.base.errors import InvalidModelError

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
BFLOAT16: DType = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
INT4: DType = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
UINT4: DType = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)
STRING: DType = np.dtype(object)
# The type of a generic function's argument, or of a foreign operator's result.
UNKNOWN: DType = np.dtype(np.void)


def as_dtype(dtype: DTypeLike) -> DType:
    result = np.dtype(dtype)
    return STRING if result.kind in "SU" else result


@cache
def to_onnx(dtype: DType) -> int:
    return TensorProto.UNDEFINED if dtype == UNKNOWN else helper.np_dtype_to_tensor_dtype(dtype)


@cache
def from_onnx(code: int) -> DType:
    if code not in TensorProto.DataType.values():
        raise InvalidModelError(f"{code} is not one of ONNX's element types")
    return UNKNOWN if code == TensorProto.UNDEFINED else helper.tensor_dtype_to_np_dtype(code)


@cache
def onnx_name(dtype: DType) -> str:
    """The name in ONNX's schemas, where float32 is `float` and float64 is `double`."""
    return str(TensorProto.DataType.Name(to_onnx(dtype))).lower()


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
