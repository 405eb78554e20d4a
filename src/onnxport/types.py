"""Annotations for the tensors of script functions.

`FLOAT["N", 3]` has a named and a fixed size, `FLOAT[None, 3]` an unnamed one, `FLOAT[...]` any rank
and `FLOAT[()]` none. A bare `FLOAT` checks only the element type, and is a scalar as a model's input.
"""

from typing import Any

from onnx import TensorProto

from onnxport.graph.dtypes import from_onnx
from onnxport.scripting.annotations import annotation


def _bare(element_type: int) -> Any:
    return annotation(from_onnx(element_type), None, bare=True)


BFLOAT16: Any = _bare(TensorProto.BFLOAT16)
BOOL: Any = _bare(TensorProto.BOOL)
COMPLEX128: Any = _bare(TensorProto.COMPLEX128)
COMPLEX64: Any = _bare(TensorProto.COMPLEX64)
DOUBLE: Any = _bare(TensorProto.DOUBLE)
FLOAT: Any = _bare(TensorProto.FLOAT)
FLOAT16: Any = _bare(TensorProto.FLOAT16)
FLOAT4E2M1: Any = _bare(TensorProto.FLOAT4E2M1)
FLOAT6E2M3: Any = _bare(TensorProto.FLOAT6E2M3)
FLOAT6E3M2: Any = _bare(TensorProto.FLOAT6E3M2)
FLOAT8E4M3FN: Any = _bare(TensorProto.FLOAT8E4M3FN)
FLOAT8E4M3FNUZ: Any = _bare(TensorProto.FLOAT8E4M3FNUZ)
FLOAT8E5M2: Any = _bare(TensorProto.FLOAT8E5M2)
FLOAT8E5M2FNUZ: Any = _bare(TensorProto.FLOAT8E5M2FNUZ)
FLOAT8E8M0: Any = _bare(TensorProto.FLOAT8E8M0)
INT16: Any = _bare(TensorProto.INT16)
INT2: Any = _bare(TensorProto.INT2)
INT32: Any = _bare(TensorProto.INT32)
INT4: Any = _bare(TensorProto.INT4)
INT64: Any = _bare(TensorProto.INT64)
INT8: Any = _bare(TensorProto.INT8)
STRING: Any = _bare(TensorProto.STRING)
UINT16: Any = _bare(TensorProto.UINT16)
UINT2: Any = _bare(TensorProto.UINT2)
UINT32: Any = _bare(TensorProto.UINT32)
UINT4: Any = _bare(TensorProto.UINT4)
UINT64: Any = _bare(TensorProto.UINT64)
UINT8: Any = _bare(TensorProto.UINT8)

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
