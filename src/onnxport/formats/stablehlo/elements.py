"""Element types, and the bytes of a dense tensor."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from onnxport.base import limits
from onnxport.base.errors import InvalidModelError
from onnxport.formats.stablehlo.module import Opaque, Quantization, Shaped, Type
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType, bit_width, is_float, is_integer

_HIGHEST_RANK = 32
_MOST_ELEMENTS = 2**48

_DTYPES: dict[str, DType] = {
    name: np.dtype(dtype)
    for name, dtype in {
        "i1": np.bool_,
        "index": np.int64,
        **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (2, 4, 8, 16, 32, 64)},
        **{f"u{letter}{bits}": f"uint{bits}" for letter in ("", "i") for bits in (2, 4, 8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "bf16": ml_dtypes.bfloat16,
        "f4E2M1FN": ml_dtypes.float4_e2m1fn,
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
        "f8E5M2": ml_dtypes.float8_e5m2,
        "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    }.items()
}


def element(name: str) -> Type:
    """By its name in MLIR's text."""
    return Shaped(_DTYPES[name]) if name in _DTYPES else Opaque(f"the type {name}")


def complex_of(part: Type) -> Type:
    if not isinstance(part, Shaped) or part.dtype not in (FLOAT32, FLOAT64):
        return Opaque("a complex type of neither f32 nor f64")
    return Shaped(np.result_type(part.dtype, np.complex64))


def quantized(
    storage: Type,
    expressed: Type,
    scales: Sequence[float],
    zero_points: Sequence[int],
    axis: int | None = None,
    bounds: Sequence[int] = (),
) -> Type:
    if not (isinstance(storage, Shaped) and isinstance(expressed, Shaped)):
        return Opaque("a quantized type of these elements")
    if not (is_integer(storage.dtype) and is_float(expressed.dtype)):
        raise InvalidModelError("a quantized type must store a float as an integer")
    whole = ml_dtypes.iinfo(storage.dtype)  # type: ignore[no-untyped-call]
    lowest, highest = bounds or (whole.min, whole.max)
    is_paired = len(scales) == len(zero_points) and (len(scales) == 1 or axis is not None)
    if not (
        scales and is_paired and all(whole.min <= x <= whole.max for x in (lowest, highest, *zero_points))
    ):
        raise InvalidModelError("the scales, zero points and bounds of a quantized type do not agree")
    scheme = Quantization(expressed.dtype, tuple(scales), tuple(zero_points), axis, lowest, highest)
    return Shaped(storage.dtype, (), scheme)


def tensor_of(dims: Sequence[int | None], item: Type) -> Type:
    fixed = [size for size in dims if size is not None]
    if (
        len(dims) > _HIGHEST_RANK
        or min(fixed, default=0) < 0
        or math.prod(filter(None, fixed)) > _MOST_ELEMENTS
    ):
        raise InvalidModelError(f"a tensor cannot have the shape {list(dims)!r:.80}")
    if not isinstance(item, Shaped):
        return item if isinstance(item, Opaque) else Opaque("a tensor of tuples")
    scheme = item.quantization
    if scheme and scheme.axis is not None and list(dims[scheme.axis :][:1]) != [len(scheme.scales)]:
        raise InvalidModelError(f"{len(scheme.scales)} scales do not fit axis {scheme.axis} of {list(dims)}")
    return Shaped(item.dtype, tuple(dims), scheme)


def fixed_shape(type: Shaped) -> tuple[int, ...]:
    shape = tuple(size for size in type.dims if size is not None)
    if len(shape) < len(type.dims):
        raise InvalidModelError("a shape that must be fixed has a free size")
    return shape


def dense(data: memoryview | bytes, type: Shaped) -> Array:
    """A view of the bytes where it can be. Those of one element stand for them all."""
    shape, dtype = fixed_shape(type), type.dtype
    count, stored = math.prod(shape), np.frombuffer(data, np.uint8)
    if dtype == BOOL:
        values = _booleans(stored, count)
    elif len(stored) not in (dtype.itemsize, count * dtype.itemsize):
        raise InvalidModelError(f"a constant of {dtype.name}{list(shape)} has {len(stored)} bytes")
    else:
        values = (stored & (2 ** bit_width(dtype) - 1) if bit_width(dtype) < 8 else stored).view(dtype)
    return values.reshape(shape) if len(values) == count else np.broadcast_to(values.reshape(()), shape)


def _booleans(stored: Array, count: int) -> Array:
    """They are packed, low bit first, though for a time they were written one to a byte."""
    if len(stored) == count or (len(stored) == 1 and (count > 8 or stored[0] in (0, 0xFF))):
        return np.asarray(stored != 0)
    if len(stored) != -(-count // 8):
        raise InvalidModelError(f"a constant of {count} booleans has {len(stored)} bytes")
    limits.check_constants(count)
    return np.unpackbits(stored, count=count, bitorder="little").view(BOOL)


def from_bits(bits: int, dtype: DType) -> Array:
    """The scalar that has this pattern of bits."""
    pattern = bits % 2 ** bit_width(dtype)
    return np.frombuffer(pattern.to_bytes(dtype.itemsize, "little"), dtype).reshape(())
