"""A subgraph's tensors: their names, types, quantization and constant data."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError
from onnxport.formats.documents import text_or_bytes
from onnxport.formats.tflite.flatbuffer import TFLITE, Table, pick
from onnxport.formats.tflite.quantization import Quantization, read_quantization
from onnxport.formats.tflite.sparsity import stored_positions
from onnxport.formats.tflite.storage import Storage
from onnxport.graph.dtypes import FLOAT32, INT32, STRING, UINT8, UNKNOWN, Array, DType, dtype_name, is_integer
from onnxport.graph.types import TensorType, tensor_type
from onnxport.graph.weights import SMALL, Data, Weight, load, view
from onnxport.tensor import constant

# Every other type has the same name in numpy.
_SPECIAL_TYPES: dict[str, DType] = {
    "STRING": STRING,
    "RESOURCE": UNKNOWN,
    "VARIANT": UNKNOWN,
    "FLOAT8_E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
}
_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}
_LARGEST_CONSTANT = 1 << 40
_LARGEST_STATE = 1 << 28


@dataclass(slots=True, eq=False)
class StoredTensor:
    name: str
    type: TensorType
    quantization: Quantization | None
    data: Data | None  # a constant's value, or the one that a variable starts with
    is_variable: bool
    is_unshuffled: bool = False

    def as_floats(self) -> Data | None:
        """A constant's real values."""
        stored = constant(self.data)
        return (self.quantization.to_floats(stored) if self.quantization else stored.astype(FLOAT32)).data


@functools.cache
def dtype_of(code: int) -> DType:
    if not 0 <= code < len(TFLITE.enums["TensorType"]):
        raise UnsupportedError(f"element type {code} is newer than this version of onnxport")
    name = TFLITE.member("TensorType", code)
    return _SPECIAL_TYPES[name] if name in _SPECIAL_TYPES else np.dtype(name.lower())


def read_tensors(subgraph: Table, storage: Storage) -> list[StoredTensor]:
    tables: list[Table] = subgraph.tensors
    inputs = subgraph.inputs.tolist()
    names = _unique_names([table.name for table in tables], first=[*inputs, *subgraph.outputs.tolist()])
    # Files from before `has_rank` cannot tell a scalar from an unknown rank.
    marks_ranks = any(table.has_rank for table in tables)

    def parameter(index: int) -> Array:
        data = _constant(pick(tables, index, "tensor"), storage)
        if data is None:
            raise InvalidModelError("its scales and zero points are not constants")
        return load(data)

    tensors = []
    for index, (table, name) in enumerate(zip(tables, names, strict=True)):
        with _about(name):
            dtype, shape = dtype_of(table.type), tuple(table.shape.tolist())
            parameters = table.quantization if is_integer(dtype) else None
            quantization = parameters and read_quantization(parameters, dtype, shape, parameter)
            data = None if index in inputs else _constant(table, storage)
            is_variable = table.is_variable and index not in inputs
            if is_variable:
                data = _initial_state(shape, dtype, quantization)
            ranked = shape or table.has_rank or data is not None or (index in inputs and not marks_ranks)
            dims = shape if data is not None else table.shape_signature.tolist() or shape
            type = tensor_type(dtype, dims if ranked else None)
            tensors.append(StoredTensor(name, type, quantization, data, is_variable))
    return tensors


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except ConversionError as error:
        error.locate(f"tensor {name!r}")
        raise


def _unique_names(stored: Sequence[str], first: Sequence[int]) -> list[str]:
    """Names are only for people, so they may repeat or be empty. The `first` have first claim."""
    names, taken = {}, set[str]()
    for index in dict.fromkeys([*first, *range(len(stored))]):
        name = pick(stored, index, "tensor") or f"tensor_{index}"
        while name in taken:
            name = f"{name}_{index}"
        names[index] = name
        taken.add(name)
    return [names[index] for index in range(len(stored))]


def _initial_state(shape: tuple[int, ...], dtype: DType, quantization: Quantization | None) -> Array:
    if min(shape, default=0) < 0 or math.prod(shape) > _LARGEST_STATE:
        raise InvalidModelError(f"{list(shape)} is not a plausible shape for a variable")
    return np.full(shape, quantization.zero_point.flat[0] if quantization else 0, dtype)


def _constant(tensor: Table, storage: Storage) -> Data | None:
    raw, dtype, shape = storage.tensor_data(tensor), dtype_of(tensor.type), tuple(tensor.shape.tolist())
    sparsity = tensor.sparsity
    if dtype == UNKNOWN or not (raw or sparsity or 0 in shape):
        return None
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _LARGEST_CONSTANT:
        raise InvalidModelError(f"a constant cannot have the shape {list(shape)}")
    if sparsity is None:
        return _dense(raw, dtype, shape, tensor.name)
    # The positions are found again with the values, since they outweigh them.
    values = _dense(raw, dtype, stored_positions(sparsity, shape).shape, tensor.name)

    def densify() -> Array:
        dense = np.zeros(math.prod(shape), dtype)
        dense[stored_positions(sparsity, shape)] = load(values)
        return dense.reshape(shape)

    return _lazily(shape, dtype, densify)


def _dense(raw: memoryview, dtype: DType, shape: tuple[int, ...], name: str) -> Data:
    if dtype == STRING:
        return _strings(raw, shape, name)
    if (bits := _PACKED_BITS.get(dtype_name(dtype))) is None:
        return view(raw, 0, dtype, shape, name)
    count = math.prod(shape)
    packed = view(raw, 0, UINT8, (-(-count * bits // 8), 1), name)

    def unpack() -> Array:
        fields: Array = (packed >> np.arange(0, 8, bits, dtype=UINT8)) & (2**bits - 1)
        return fields.ravel()[:count].view(dtype).reshape(shape)

    return _lazily(shape, dtype, unpack)


def _strings(raw: memoryview, shape: tuple[int, ...], name: str) -> Array:
    """A count, then where each string starts and the last one ends, then the bytes."""
    count = math.prod(shape)
    bounds = view(raw, 4, INT32, (count + 1,), name).tolist() if count else []
    if bounds != sorted(bounds) or not all(0 <= bound <= len(raw) for bound in bounds):
        raise InvalidModelError("its strings lie outside its buffer")
    items = [text_or_bytes(bytes(raw[start:end])) for start, end in itertools.pairwise(bounds)]
    return np.array(items, STRING).reshape(shape)


def _lazily(shape: tuple[int, ...], dtype: DType, compute: Callable[[], Array]) -> Data:
    return Weight(shape, dtype, compute) if math.prod(shape) > SMALL else compute()
