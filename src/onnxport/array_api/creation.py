"""New tensors."""

from typing import Any

import numpy as np

from onnxport import ops
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_float
from onnxport.tensor import Operand, Size, Sizes, Tensor, as_tensor
from onnxport.tensor.methods import require_device

_FAR = 2**62  # past every diagonal, and within an int64


def asarray(
    obj: Operand, /, *, dtype: DType | None = None, device: object = None, copy: bool | None = None
) -> Tensor:
    require_device(device)
    if copy is False and not (isinstance(obj, Tensor) and dtype in (None, obj.dtype)):
        raise ValueError("this tensor cannot be made without a copy")
    return ops.asarray(obj.copy() if isinstance(obj, np.ndarray) else obj, dtype)


def from_dlpack(x: Any, /, *, device: object = None, copy: bool | None = None) -> Tensor:
    return asarray(x if isinstance(x, Tensor) else np.from_dlpack(x), device=device, copy=copy)


def full(
    shape: Size | Sizes, fill_value: Operand, *, dtype: DType | None = None, device: object = None
) -> Tensor:
    return ops.full(shape, asarray(fill_value, dtype=dtype, device=device))


def zeros(shape: Size | Sizes, *, dtype: DType | None = None, device: object = None) -> Tensor:
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: Size | Sizes, *, dtype: DType | None = None, device: object = None) -> Tensor:
    return full(shape, 1.0, dtype=dtype, device=device)


def full_like(
    x: Tensor, /, fill_value: Operand, *, dtype: DType | None = None, device: object = None
) -> Tensor:
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device)


def zeros_like(x: Tensor, /, *, dtype: DType | None = None, device: object = None) -> Tensor:
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DType | None = None, device: object = None) -> Tensor:
    return full_like(x, 1, dtype=dtype, device=device)


empty, empty_like = zeros, zeros_like


def arange(
    start: Operand,
    /,
    stop: Operand | None = None,
    step: Operand = 1,
    *,
    dtype: DType | None = None,
    device: object = None,
) -> Tensor:
    require_device(device)
    bounds = (0, start, step) if stop is None else (start, stop, step)
    are_whole = not any(is_float(as_tensor(bound).dtype) for bound in bounds)
    dtype = dtype if dtype is not None else INT64 if are_whole else FLOAT32
    if are_whole and not is_float(dtype):
        return ops.arange(*bounds).astype(dtype)
    first, last, stride = (ops.asarray(bound, FLOAT64) for bound in bounds)
    return (first + ops.arange(ops.ceil((last - first) / stride)).astype(FLOAT64) * stride).astype(dtype)


def linspace(
    start: Operand,
    stop: Operand,
    /,
    num: Size,
    *,
    dtype: DType | None = None,
    device: object = None,
    endpoint: bool = True,
) -> Tensor:
    require_device(device)
    return ops.linspace(start, stop, num, endpoint=endpoint, dtype=FLOAT32 if dtype is None else dtype)


def eye(
    n_rows: Size,
    n_cols: Size | None = None,
    /,
    *,
    k: Size = 0,
    dtype: DType | None = None,
    device: object = None,
) -> Tensor:
    require_device(device)
    k = max(-_FAR, min(k, _FAR)) if isinstance(k, int) else k
    return ops.eye(n_rows, n_cols, k, FLOAT32 if dtype is None else dtype)


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    return tuple(ops.meshgrid(*arrays, indexing=indexing))
