"""Constants and ranges."""

from collections.abc import Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.graph.dtypes import FLOAT64, INT64, DType, is_float
from onnxport.ops import Complex
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, constant, full, op, where

SHAPE = "shape=ShapeTensor|ShapeTensorList*"
# Before 2.5 each type of literal had an attribute of its own.
TYPED_VALUES = ["bool_values", "fp16_values", "fp32_values", "fp64_values", "int32_values", "int64_values"]


def _fill_value(value: Operand, text: str, dtype: DType) -> Tensor:
    """Legacy programs also write the value as text, since their floats cannot hold every number."""
    if text and not isinstance(value, Tensor):
        value = int(text) if text.lstrip("-").isdigit() and not is_float(dtype) else float(text)
    return scalar(value, dtype)


@rule("full", "full_with_tensor", f"fill_constant(value=ValueTensor, {SHAPE})")
def fill_constant(
    value: Operand = 0.0, shape: Sizes = (), *, dtype: TypeCode = "float32", str_value: str = ""
) -> Tensor | Complex:
    if dtype_of(dtype).kind == "c" and not isinstance(value, Tensor):
        return Complex.of(np.array(value, dtype_of(dtype))).map(lambda part: full(shape, part))
    return full(shape, _fill_value(value, str_value, dtype_of(dtype)))


@rule("full_batch_size_like", "fill_constant_batch_size_like(Input)")
def full_batch_size_like(
    x: Tensor,
    *,
    shape: Sequence[int],
    value: float = 0.0,
    str_value: str = "",
    dtype: TypeCode = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Tensor | Complex:
    sizes: list[Size] = list(shape)
    sizes[output_dim_idx] = x.shape[input_dim_idx]
    return fill_constant(value, sizes, dtype=dtype, str_value=str_value)


@rule("full_like", "empty_like", "fill", "fill_any_like(X)", "fill_zeros_like(X)")
def fill_like(x: Tensor, value: Operand = 0.0, *, dtype: TypeCode = -1) -> Tensor:
    return full(op.Shape(x), scalar(value, dtype_of(dtype, x.dtype)))


@rule(f"empty({SHAPE})")
def empty(shape: Sizes = (), *, dtype: TypeCode = "float32") -> Tensor:
    return full(shape, 0, dtype_of(dtype))


@rule("full_int_array")
def full_int_array(*, value: Sequence[int], dtype: TypeCode = "int64") -> Tensor:
    return constant(value, dtype_of(dtype))


def literal(values: Sequence[complex], shape: Sequence[int], dtype: DType) -> Tensor:
    return constant(np.array(values).astype(dtype).reshape(shape))


@rule("assign_value", "assign_value_", f"assign_value(values={'|'.join(TYPED_VALUES)})")
def assign_value(
    _overwritten: object = None, *, shape: Sequence[int], dtype: TypeCode, values: Sequence[complex] = ()
) -> Tensor:
    return literal(values, shape, dtype_of(dtype))


@rule("arange", "range(Start, End, Step)")
def range_(start: Tensor, end: Tensor, step: Tensor, *, dtype: TypeCode = -1) -> Tensor:
    return arange(start, end, step, start.dtype).astype(dtype_of(dtype, start.dtype))


@rule("range_v2")
def closed_range(start: Tensor, end: Tensor, step: Tensor, *, dtype: TypeCode = -1) -> Tensor:
    first, last, stride = (scalar(x, FLOAT64) for x in (start, end, step))
    count = ((last - first) / stride + 1).astype(INT64)
    return (first + arange(count, dtype=FLOAT64) * stride).astype(dtype_of(dtype, start.dtype))


@rule("linspace(Start, Stop, Num)")
def linspace(start: Tensor, stop: Tensor, count: Size, *, dtype: TypeCode = -1) -> Tensor:
    result = dtype_of(dtype, start.dtype)
    first, last = (scalar(end, result).astype(FLOAT64) for end in (start, stop))
    index, gaps = arange(count, dtype=FLOAT64), op.Max(scalar(count - 1, FLOAT64), 1)
    step = (last - first) / gaps
    # The second half is counted from the end, so that both ends are met exactly.
    from_start = (index < count // 2) | (index == 0)
    return where(from_start, first + step * index, last - step * (gaps - index)).astype(result)


@rule("logspace(Start, Stop, Num, Base)")
def logspace(start: Tensor, stop: Tensor, count: Size, base: Tensor, *, dtype: TypeCode) -> Tensor:
    first, last, radix = (scalar(x, dtype_of(dtype)).astype(FLOAT64) for x in (start, stop, base))
    return (radix ** linspace(first, last, count)).astype(dtype_of(dtype))


@rule("tril_indices() -> out")
def tril_indices(*, rows: int, cols: int, offset: int, dtype: TypeCode) -> Tensor:
    return op.NonZero(arange(cols) <= arange(rows)[:, None] + offset).astype(dtype_of(dtype))


@rule("triu_indices() -> out")
def triu_indices(*, row: int, col: int, offset: int, dtype: TypeCode) -> Tensor:
    return op.NonZero(arange(col) >= arange(row)[:, None] + offset).astype(dtype_of(dtype))


@rule("eye()")
def eye(num_rows: Size, num_columns: Size = -1, *, dtype: TypeCode = "float32") -> Tensor:
    is_square = isinstance(num_columns, int) and num_columns < 0
    return ops.eye(num_rows, None if is_square else num_columns, dtype=dtype_of(dtype))


@rule("one_hot", "one_hot_v2(X, depth=depth_tensor)", ignore=["allow_out_of_range"])
def one_hot(x: Tensor, depth: Size, *, dtype: TypeCode = "float32") -> Tensor:
    return ops.one_hot(x, depth, constant(1, dtype_of(dtype)), constant(0, dtype_of(dtype)))


@legacy_rule("one_hot(X, depth=depth_tensor)", ignore=["allow_out_of_range"])
def one_hot_of_column(x: Tensor, depth: Size, *, dtype: TypeCode = "float32") -> Tensor:
    return one_hot(x.squeeze(-1), depth, dtype=dtype)


@rule("sequence_mask(X, maxlen=MaxLenTensor) -> Y")
def sequence_mask(lengths: Tensor, maxlen: Size = -1, *, out_dtype: TypeCode) -> Tensor:
    width = lengths.max() if isinstance(maxlen, int) and maxlen < 0 else maxlen
    return (arange(width, dtype=lengths.dtype) < lengths.unsqueeze(-1)).astype(dtype_of(out_dtype))


@rule("meshgrid(X*) -> Out*")
def meshgrid(vectors: list[Tensor]) -> list[Tensor]:
    return ops.meshgrid(*vectors, indexing="ij")
