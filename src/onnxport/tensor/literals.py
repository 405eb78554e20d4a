"""Python values as tensors."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from onnxport.base import limits
from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    STRING,
    UNKNOWN,
    DType,
    DTypeLike,
    as_dtype,
    dtype_name,
    is_float,
)
from onnxport.graph.nodes import Label
from onnxport.graph.types import Type, fixed_type
from onnxport.graph.weights import SMALL, Weight
from onnxport.tensor import op
from onnxport.tensor.core import Number, Operand, Size, Tensor


def parameter(type: Type, name: str | None = None) -> Tensor:
    """An input of a graph."""
    tensor = Tensor(type)
    tensor.label = None if name is None else Label(name)
    return tensor


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    """A constant from an array, a lazy weight, or Python values (floats are float32 by default)."""
    if isinstance(value, (np.ndarray, Weight)) and value.size > SMALL:
        limits.check_constants(value.size * value.dtype.itemsize)
    if dtype is None and type(value) is np.ndarray and value.dtype.kind not in "SU":
        return Tensor(fixed_type(value.dtype, value.shape), None, 0, value)
    if isinstance(value, Weight):
        tensor = Tensor(fixed_type(value.dtype, tuple(value.shape)), data=value)
        return tensor if dtype is None else tensor.astype(dtype)
    array = np.asarray(value, object if isinstance(value, str | bytes) else None)
    if dtype is None:
        dtype = FLOAT32 if array.dtype == FLOAT64 and is_literal(value) else array.dtype
    if array.dtype != (dtype := as_dtype(dtype)):
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    return Tensor(fixed_type(array.dtype, array.shape), data=array)


def is_literal(value: Any) -> bool:
    """Whether a value has no element type of its own, and so takes its neighbour's."""
    if isinstance(value, (list, tuple)):
        return all(map(is_literal, value))
    return not isinstance(value, (Tensor, np.ndarray, np.generic, Weight))


def is_weak(value: Any) -> bool:
    """Whether a value is a literal, or stands for one."""
    return isinstance(value, Number) or is_literal(value)


def kind_of(value: Operand) -> str:
    """numpy's letter for the sort of number that a literal is."""
    return (value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype).kind


def as_tensor(value: Operand, like: Tensor | DType | None = None) -> Tensor:
    """A literal takes the type of `like`; anything else keeps its own."""
    if isinstance(value, Number):
        return _typed_number(value, like)
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        first = min((item for item in value if isinstance(item, Tensor)), key=is_weak)
        return op.Concat(*(as_tensor(item, first).unsqueeze(0) for item in value), axis=0)
    if like is None or not is_literal(value):
        return constant(value)
    dtype = like.dtype if isinstance(like, Tensor) else like
    if dtype == UNKNOWN:
        exact = constant(np.asarray(value))
        return op.CastLike(exact, like) if isinstance(like, Tensor) else exact
    if not fits(value, dtype):
        raise InvalidModelError(f"{value!r} is not a value of type {dtype_name(dtype)}")
    return constant(value, dtype)


def _typed_number(number: Number, like: Tensor | DType | None) -> Tensor:
    assert number.node is not None
    x = number.node[0]
    if like is None:
        return x
    dtype = like.dtype if isinstance(like, Tensor) else like
    if dtype != UNKNOWN and not fits(number, dtype):
        raise InvalidModelError(f"a Python float is not a value of type {dtype_name(dtype)}")
    return op.CastLike(x, like) if isinstance(like, Tensor) else x.astype(dtype)


def fits(literal: Any, dtype: DType) -> bool:
    """Whether a literal keeps its value in a type, but for a float's rounding."""
    if isinstance(literal, Number):
        return is_float(dtype) or not is_float(literal.dtype)
    if type(literal) in (int, float) and is_float(dtype):
        return True
    array = np.asarray(literal)
    if array.dtype.kind in "SU" or dtype == STRING:
        return array.size == 0 or (array.dtype.kind in "SU" and dtype == STRING)
    if is_float(dtype) or dtype.kind == "c":
        return True
    with np.errstate(invalid="ignore"):
        return array.dtype == dtype or bool((array.astype(dtype) == array).all())


def vector(sizes: Size | Iterable[Size]) -> Tensor:
    """Sizes, axes or indices as the int64 vector that ONNX's operators take."""
    if isinstance(sizes, Tensor):
        flat = (
            sizes.unsqueeze(0)
            if sizes.dims == ()
            else sizes.flatten()
            if sizes.dims is not None and sizes.rank > 1
            else sizes
        )
        return flat.astype(INT64)
    items = [sizes] if isinstance(sizes, int | np.integer) else list(sizes)
    if not any(isinstance(item, Tensor) for item in items):
        return constant(items, INT64)
    return op.Concat(*map(vector, items), axis=0)


def scalar_bool(value: Operand) -> Tensor:
    """A condition as If and Loop take it."""
    return as_tensor(value).astype(BOOL).reshape(())
