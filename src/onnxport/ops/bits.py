"""The bits of a number, read as another type."""

import functools
import operator

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import DType, DTypeLike, as_dtype, is_float
from onnxport.tensor import Tensor, op, unstack


def bitcast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Between widths, the last axis holds the pieces of one wide element, the lowest first."""
    dtype = as_dtype(dtype)
    if dtype.itemsize == x.dtype.itemsize:
        return _same_bits(x, dtype)
    narrow, wide = sorted(map(_unsigned, (x.dtype, dtype)), key=lambda unsigned: unsigned.itemsize)
    shifts = np.arange(0, 8 * wide.itemsize, 8 * narrow.itemsize, dtype=wide)
    bits = _same_bits(x, _unsigned(x.dtype)).astype(wide)
    if dtype.itemsize < x.dtype.itemsize:
        return _same_bits((bits.unsqueeze(-1) >> shifts).astype(narrow), dtype)
    if x.dims == () or (x.dims and isinstance(x.dims[-1], int) and x.dims[-1] != len(shifts)):
        raise InvalidModelError(f"a {x.type} does not make elements of type {dtype.name}")
    return _same_bits(functools.reduce(operator.or_, unstack(bits << shifts, -1, len(shifts))), dtype)


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _same_bits(x: Tensor, dtype: DType) -> Tensor:
    """A cast between integers of one width keeps the bits."""
    if x.dtype == dtype or not (is_float(x.dtype) or is_float(dtype)):
        return x.astype(dtype)
    return op.BitCast(x, to=dtype)


def bitcast_last_axis(x: Tensor, dtype: DType) -> Tensor:
    """As numpy's `view`: the last axis shrinks or grows with the width of the type."""
    pieces = dtype.itemsize // x.dtype.itemsize
    if pieces > 1:
        return bitcast(x.reshape(*x.shape[:-1], x.shape[-1] // pieces, pieces), dtype)
    return bitcast(x, dtype) if pieces else bitcast(x, dtype).flatten(-2)
