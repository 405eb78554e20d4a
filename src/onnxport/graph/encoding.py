"""Arrays as ONNX's tensors, and back. onnx's own helpers give other types from release to release."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from onnx import TensorProto

from onnxport.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    STRING,
    UINT8,
    UINT32,
    UINT64,
    Array,
    DType,
    bit_width,
    from_onnx,
    to_onnx,
)

# Where a tensor without `raw_data` keeps its numbers. Any other type has its bits in `int32_data`.
_FIELDS: dict[DType, tuple[str, DType]] = {
    FLOAT32: ("float_data", FLOAT32),
    FLOAT64: ("double_data", FLOAT64),
    np.dtype(np.complex64): ("float_data", FLOAT32),
    np.dtype(np.complex128): ("double_data", FLOAT64),
    INT64: ("int64_data", INT64),
    UINT32: ("uint64_data", UINT32),
    UINT64: ("uint64_data", UINT64),
}


def tensor_proto(
    array: Array, name: str | None = None, new: Callable[..., TensorProto] = TensorProto
) -> TensorProto:
    """`new` may be the `add` of a repeated field, which spares a copy."""
    code = to_onnx(array.dtype)
    if array.dtype.kind not in "OSU":
        return new(name=name, dims=array.shape, data_type=code, raw_data=raw_bytes(array))
    strings = [x if isinstance(x, bytes) else x.encode() for x in array.flat]
    return new(name=name, dims=array.shape, data_type=code, string_data=strings)


def tensor_array(proto: TensorProto) -> Array:
    """Raises ValueError unless the message itself holds just the data that its type and shape call for."""
    dtype, shape = from_onnx(proto.data_type), tuple(proto.dims[:])
    if dtype == STRING:
        return np.array([text.decode() for text in proto.string_data], STRING).reshape(shape)
    if proto.HasField("raw_data"):
        raw = proto.raw_data
        if _is_stored_as_it_is(dtype) and len(raw) == math.prod(shape) * dtype.itemsize:
            view: Array = np.ndarray(shape, dtype, raw)
            return view
        return from_raw_bytes(np.frombuffer(raw, UINT8), dtype, shape)
    if dtype in _FIELDS:
        field, stored = _FIELDS[dtype]
        return np.array(getattr(proto, field), stored).view(dtype).reshape(shape)
    words = np.array(proto.int32_data, np.int32)
    bits = (words != 0 if dtype == BOOL else words).astype(f"u{dtype.itemsize}")
    if bit_width(dtype) in (2, 4):
        return from_raw_bytes(bits, dtype, shape)
    return (bits & 63 if bit_width(dtype) == 6 else bits).view(dtype).reshape(shape)


def raw_bytes(array: Array) -> bytes:
    """Little-endian. Elements narrower than a byte follow each other from its lowest bit."""
    if _is_stored_as_it_is(array.dtype):
        return array.tobytes()
    if (width := bit_width(array.dtype)) >= 8:
        return array.astype(little_endian(array.dtype), copy=False).tobytes()
    codes = np.ascontiguousarray(array).view(UINT8).reshape(-1, 1)
    return np.packbits(np.unpackbits(codes, 1, width, "little"), bitorder="little").tobytes()


def from_raw_bytes(raw: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    width, size = bit_width(dtype), math.prod(shape)
    if width >= 8:
        return raw.view(little_endian(dtype)).astype(dtype, copy=False).reshape(shape)
    if 8 * raw.size < width * size:
        raise ValueError(f"{raw.size} bytes cannot hold {size} elements of {width} bits")
    # The places of the elements repeat after a few bytes, so each place is filled in one step.
    period = math.lcm(width, 8)
    codes = np.empty(size, UINT8)
    for place, start in enumerate(range(0, period, width)):
        column, (byte, shift) = codes[place :: period // width], divmod(start, 8)
        column[:] = raw[byte :: period // 8][: len(column)] >> shift
        if shift + width > 8:
            column |= raw[byte + 1 :: period // 8][: len(column)] << (8 - shift)
    codes &= (1 << width) - 1
    return codes.view(dtype).reshape(shape)


@cache
def _is_stored_as_it_is(dtype: DType) -> bool:
    return bit_width(dtype) >= 8 and little_endian(dtype) == dtype


def little_endian(dtype: DType) -> DType:
    return dtype.newbyteorder("<") if dtype.kind in "iufc" else dtype
