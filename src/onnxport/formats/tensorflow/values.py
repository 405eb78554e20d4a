"""TensorFlow's types, shapes, tensors and attribute values as Python's."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.documents import text_or_bytes
from onnxport.formats.protobuf import read_varint
from onnxport.formats.tensorflow import schema
from onnxport.graph.dtypes import FLOAT32, STRING, UNKNOWN, Array, DType, dtype_name
from onnxport.graph.weights import Data, view

# A constant's value, decoded only if the conversion reaches it.
Literal: TypeAlias = Callable[[], Data]
Shape: TypeAlias = tuple[int, ...] | None

_LARGEST = 2**40
_LARGEST_FILLED = 2**28
_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
}


@dataclass(frozen=True)
class CallersAttribute:
    """An attribute, in a function, that takes its value from the call."""

    name: str


@functools.cache
def dtype_of(code: int) -> DType:
    """A quantized type is its integer type. A handle has no type that ONNX knows."""
    name = schema.TYPE_NAMES[code % schema.REF].removeprefix("q")
    others = {
        "float": FLOAT32,
        "string": STRING,
        **dict.fromkeys(["invalid", "resource", "variant"], UNKNOWN),
    }
    return others[name] if name in others else np.dtype(name)


def shape_of(proto: Any) -> Shape:
    return None if proto.unknown_rank else tuple(dim.size for dim in proto.dim)


def full_shape(sizes: Sequence[int] | None, name: str) -> tuple[int, ...]:
    if sizes is None or min(sizes, default=0) < 0 or math.prod(max(size, 1) for size in sizes) > _LARGEST:
        raise InvalidModelError(f"{name!r} cannot have the shape {sizes}")
    return tuple(sizes)


def strings(items: Iterable[bytes | memoryview]) -> Array:
    """Text where the bytes are UTF-8. TensorFlow also keeps binary data in strings."""
    return np.array([text_or_bytes(bytes(item)) for item in items], STRING)


def packed_strings(data: bytes | memoryview, count: int, gap: int = 0) -> tuple[Array, list[int]]:
    """Strings that follow all their lengths and then `gap` bytes, and those lengths."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = read_varint(data, position)
        lengths.append(length)
    if position + gap + sum(lengths) > len(data):
        raise InvalidModelError("a tensor of strings is truncated")
    ends = position + gap + np.cumsum(lengths, dtype=np.int64)
    return strings(data[end - length : end] for end, length in zip(ends, lengths, strict=True)), lengths


def tensor_of(proto: Any, content: bytes | memoryview | None = None) -> Array:
    dtype, shape = dtype_of(proto.dtype), full_shape(shape_of(proto.tensor_shape), "a constant")
    if dtype == UNKNOWN:
        raise InvalidModelError("a constant is a handle, not a tensor")
    if content := content or proto.tensor_content:
        if dtype == STRING:
            return packed_strings(content, math.prod(shape))[0].reshape(shape)
        return view(content, 0, dtype, shape, "a constant")
    values, size = listed_values(proto, dtype), math.prod(shape)
    if len(values) > size:
        raise InvalidModelError(f"a constant of shape {list(shape)} holds {len(values)} values")
    if len(values) == size:
        return values.reshape(shape)
    # The last value stands for all that are left out.
    if len(values) > 1 and size > _LARGEST_FILLED:
        raise InvalidModelError(f"a constant of shape {list(shape)} holds only {len(values)} values")
    if len(values) > 1:
        return np.pad(values, (0, size - len(values)), "edge").reshape(shape)
    return np.broadcast_to(np.array(values[0] if len(values) else "" if dtype == STRING else 0, dtype), shape)


def listed_values(proto: Any, dtype: DType) -> Array:
    if dtype == STRING:
        return strings(proto.string_val)
    if dtype_name(dtype).startswith("float8"):
        return np.frombuffer(proto.float8_val, dtype)
    field = _VALUE_FIELDS.get(dtype_name(dtype), "int_val")
    values = getattr(proto, field)
    if field == "half_val":
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(values, np.finfo(dtype).dtype).view(dtype)
    return np.array(values, np.int32 if field == "int_val" else dtype).astype(dtype, copy=False)


def attribute_of(proto: Any) -> tuple[str | None, object]:
    """Its kind and its value. A list is a tuple, a function is its name, and a tensor is a `Literal`."""
    for field, value in proto.ListFields():
        if field.name != "list":
            return field.name, _DECODERS[field.name](value)
        for kind, items in value.ListFields():
            return f"{kind.name}[]", tuple(map(_DECODERS[kind.name], items))
        return "[]", ()
    return None, None


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": text_or_bytes,
    "i": int,
    "f": float,
    "b": bool,
    "type": dtype_of,
    "shape": shape_of,
    "tensor": lambda proto: functools.partial(tensor_of, proto),
    "placeholder": CallersAttribute,
    "func": lambda function: function.name,
}
