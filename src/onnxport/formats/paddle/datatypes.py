"""Paddle's element types: numbers in legacy programs and weight files, names in PIR."""

from typing import TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import BFLOAT16, DType

TypeCode: TypeAlias = int | str

_TYPES = [
    (0, "t_bool", np.dtype("bool")),
    (1, "t_i16", np.dtype("int16")),
    (2, "t_i32", np.dtype("int32")),
    (3, "t_i64", np.dtype("int64")),
    (4, "t_f16", np.dtype("float16")),
    (5, "t_f32", np.dtype("float32")),
    (6, "t_f64", np.dtype("float64")),
    (20, "t_ui8", np.dtype("uint8")),
    (21, "t_i8", np.dtype("int8")),
    (22, "t_bf16", BFLOAT16),
    (23, "t_c64", np.dtype("complex64")),
    (24, "t_c128", np.dtype("complex128")),
]
DTYPES: dict[TypeCode, DType] = {
    code: dtype for number, name, dtype in _TYPES for code in (number, name, dtype.name)
}


def dtype_of(code: TypeCode, default: DType | None = None) -> DType:
    """`default` is for an attribute that may leave the type to the operand."""
    if default is not None and (code == -1 or str(code).lower().startswith("undefined")):
        return default
    if code not in DTYPES:
        raise UnsupportedError(f"the element type {code!r} is not supported")
    return DTYPES[code]
