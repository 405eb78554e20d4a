"""Annotations for the tensors of script functions.

`FLOAT["N", 3]` has a named and a fixed size, `FLOAT[None, 3]` an unnamed one, `FLOAT[...]` any rank
and `FLOAT[()]` none. A bare `FLOAT` checks only the element type, and is a scalar as a model's input.
"""

from typing import Any

from onnxport.graph.dtypes import from_onnx_name
from onnxport.scripting.annotations import annotation


def _bare(name: str) -> Any:
    return annotation(from_onnx_name(name), None, bare=True)


BFLOAT16: Any = _bare("bfloat16")
BOOL: Any = _bare("bool")
COMPLEX128: Any = _bare("complex128")
COMPLEX64: Any = _bare("complex64")
DOUBLE: Any = _bare("double")
FLOAT: Any = _bare("float")
FLOAT16: Any = _bare("float16")
FLOAT4E2M1: Any = _bare("float4e2m1")
FLOAT6E2M3: Any = _bare("float6e2m3")
FLOAT6E3M2: Any = _bare("float6e3m2")
FLOAT8E4M3FN: Any = _bare("float8e4m3fn")
FLOAT8E4M3FNUZ: Any = _bare("float8e4m3fnuz")
FLOAT8E5M2: Any = _bare("float8e5m2")
FLOAT8E5M2FNUZ: Any = _bare("float8e5m2fnuz")
FLOAT8E8M0: Any = _bare("float8e8m0")
INT16: Any = _bare("int16")
INT2: Any = _bare("int2")
INT32: Any = _bare("int32")
INT4: Any = _bare("int4")
INT64: Any = _bare("int64")
INT8: Any = _bare("int8")
STRING: Any = _bare("string")
UINT16: Any = _bare("uint16")
UINT2: Any = _bare("uint2")
UINT32: Any = _bare("uint32")
UINT4: Any = _bare("uint4")
UINT64: Any = _bare("uint64")
UINT8: Any = _bare("uint8")

__all__ = [
    "BFLOAT16",
    "BOOL",
    "COMPLEX64",
    "COMPLEX128",
    "DOUBLE",
    "FLOAT",
    "FLOAT4E2M1",
    "FLOAT6E2M3",
    "FLOAT6E3M2",
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
    "FLOAT8E8M0",
    "FLOAT16",
    "INT2",
    "INT4",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "STRING",
    "UINT2",
    "UINT4",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
]  # fmt: skip
