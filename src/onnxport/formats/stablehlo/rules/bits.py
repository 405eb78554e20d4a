"""Operators on the bits of integers and floats."""

import functools
import math
import operator

import ml_dtypes
import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.table import (
    ELEMENTWISE,
    TAKING_COMPLEX,
    Number,
    binary,
    elementwise,
    require,
    rule_in,
    unary,
)
from onnxport.graph.dtypes import BOOL, INT64, UINT8, UINT32, UINT64, DType, bit_width, is_float, is_integer
from onnxport.ops.bits import bitcast
from onnxport.ops.carried import flattened
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, constant, op, unstack, where


def _width(dtype: DType) -> int:
    return 1 if dtype == BOOL else bit_width(dtype)


def _unsigned(width: int) -> DType:
    """The type that holds this many bits, and that runtimes compute with."""
    return np.dtype(f"uint{max(width, 8)}")


def _is_narrow(dtype: DType) -> bool:
    if is_float(dtype) and _width(dtype) < 8:
        raise UnsupportedError(f"ONNX cannot reach the bits of a {dtype.name}")
    return _width(dtype) < 8


def bits_of(x: Tensor) -> Tensor:
    """As an unsigned integer."""
    width = _width(x.dtype)
    return (
        x.astype(np.int8).astype(UINT8) & (2**width - 1)
        if _is_narrow(x.dtype)
        else bitcast(x, _unsigned(width))
    )


def from_bits(bits: Tensor, dtype: DType) -> Tensor:
    """The lowest bits of an unsigned integer, as a value of a type."""
    width = _width(dtype)
    bits = bits.astype(_unsigned(width))
    return (bits & (2**width - 1)).astype(dtype) if _is_narrow(dtype) else bitcast(bits, dtype)


@rule_in(TAKING_COMPLEX, op="stablehlo.bitcast_convert")
def bitcast_convert(x: Number, *, result: Shaped) -> Number:
    """Between types of different widths, the narrower has one more axis, with the lowest bits first."""
    if x.dtype == result.dtype:
        return x
    if isinstance(x, Tensor) and result.dtype.kind != "c":
        return _reinterpreted(x, result.dtype)
    before, after = _width(x.dtype), _width(result.dtype)
    shape = [*x.shape, before // after] if before > after else x.shape[: x.rank - (before < after)]
    part = np.empty(0, result.dtype).real.dtype
    flat = (x.pairs() if isinstance(x, Complex) else x).reshape(
        -1, max(_width(part) // _width(flattened([x])[0].dtype), 1)
    )
    y = _reinterpreted(flat, part)
    return Complex.from_pairs(y.reshape([*shape, 2])) if result.dtype.kind == "c" else y.reshape(shape)


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    if not (_is_narrow(x.dtype) or _is_narrow(dtype)):
        return bitcast(x, dtype)
    bits, before, after = bits_of(x), _width(x.dtype), _width(dtype)
    if before > after:
        bits = bits.unsqueeze(-1) >> np.arange(0, before, after, dtype=bits.dtype)
    elif before < after:
        require(
            bits.dims is not None and bits.dims[-1:] == (after // before,),
            "its last axis does not fill the result",
        )
        parts = unstack(bits.astype(_unsigned(after)), -1)
        bits = functools.reduce(operator.or_, [part << (k * before) for k, part in enumerate(parts)])
    return from_bits(bits, dtype)


def _integer_bits(x: Tensor) -> Tensor:
    require(is_integer(x.dtype), "it needs integers")
    return bits_of(x)


def _shift_left(x: Tensor, distance: Tensor) -> Tensor:
    return from_bits(_integer_bits(x) << _integer_bits(distance), x.dtype)


def _shift_right_logical(x: Tensor, distance: Tensor) -> Tensor:
    return from_bits(_integer_bits(x) >> _integer_bits(distance), x.dtype)


def _shift_right_arithmetic(x: Tensor, distance: Tensor) -> Tensor:
    """The highest bit is repeated, even for an unsigned type."""
    require(is_integer(x.dtype), "it needs integers")
    signed, computed = np.dtype(f"int{_width(x.dtype)}"), np.dtype(f"int{8 * x.dtype.itemsize}")
    return (x.astype(signed).astype(computed) >> distance.astype(computed)).astype(x.dtype)


def _ones_in(bits: Tensor) -> Tensor:
    """Neighbouring fields are added, in widths that double."""
    width = bit_width(bits.dtype)
    for field in (2**k for k in range(width.bit_length() - 1)):
        mask = np.array((2**width - 1) // (2**field + 1), bits.dtype)
        bits = (bits & mask) + ((bits >> field) & mask)
    return bits


def _leading_zeros(x: Tensor) -> Tensor:
    bits = _integer_bits(x)
    for k in range(bit_width(bits.dtype).bit_length() - 1):
        bits |= bits >> 2**k
    return (_width(x.dtype) - _ones_in(bits)).astype(x.dtype)


def _high_product(x: Tensor, y: Tensor) -> Tensor:
    """The upper half of the product's bits."""
    width, is_signed = _width(x.dtype), x.dtype.kind == "i"
    if width < 64:
        wide = INT64 if is_signed else UINT64
        return ((x.astype(wide) * y.astype(wide)) >> width).astype(x.dtype)
    a, b = _integer_bits(x), _integer_bits(y)
    (a_low, a_high), (b_low, b_high) = ((z.astype(UINT32).astype(UINT64), z >> 32) for z in (a, b))
    first = a_high * b_low + ((a_low * b_low) >> 32)
    second = a_low * b_high + first.astype(UINT32).astype(UINT64)
    high = a_high * b_high + (first >> 32) + (second >> 32)
    return (high - where(x < 0, b, 0) - where(y < 0, a, 0) if is_signed else high).astype(x.dtype)


def _next_after(x: Tensor, towards: Tensor) -> Tensor:
    require(is_float(x.dtype), "it needs floats")
    bits, tiniest = bits_of(x), ml_dtypes.finfo(x.dtype).smallest_subnormal  # type: ignore[no-untyped-call]
    stepped = from_bits(where((x < towards) == (x > 0), bits + 1, bits - 1), x.dtype)
    stepped = where(x == 0, where(towards > 0, np.array(tiniest), np.array(-tiniest)), stepped)
    return where(op.IsNaN(x), x, where((x == towards) | op.IsNaN(towards), towards, stepped))


elementwise(
    "stablehlo",
    {
        "and": binary(operator.and_),
        "count_leading_zeros": _leading_zeros,
        "not": unary(operator.invert),
        "or": binary(operator.or_),
        "popcnt": unary(lambda x: _ones_in(_integer_bits(x)).astype(x.dtype)),
        "shift_left": _shift_left,
        "shift_right_arithmetic": _shift_right_arithmetic,
        "shift_right_logical": _shift_right_logical,
        "xor": binary(operator.xor),
    },
)
elementwise("chlo", {"mulhi": _high_product, "next_after": _next_after})


@rule_in(ELEMENTWISE, op="stablehlo.reduce_precision")
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    """Halves go to the even number. What the narrower exponent cannot hold becomes infinite, or zero."""
    require(is_float(x.dtype) and exponent_bits > 0 and mantissa_bits >= 0, "it is not a format of floats")
    own, bits = ml_dtypes.finfo(x.dtype), bits_of(x)  # type: ignore[no-untyped-call]

    def mask(number: int) -> Tensor:
        return constant(number % 2**own.bits, bits.dtype)

    if (dropped := own.nmant - mantissa_bits) > 0:
        bits = (bits + ((bits >> dropped) & 1) + mask(2 ** (dropped - 1) - 1)) & mask(-(2**dropped))
    if exponent_bits < own.nexp:
        bias, reach = 2 ** (own.nexp - 1) - 1, 2 ** (exponent_bits - 1) - 1
        infinity, zero = mask((2**own.nexp - 1) << own.nmant), bits & mask(2 ** (own.bits - 1))
        exponent = (bits & infinity) >> own.nmant
        bits = where(exponent > bias + reach, zero | infinity, where(exponent <= bias - reach, zero, bits))
    return where(op.IsNaN(x), x if mantissa_bits else math.inf, from_bits(bits, x.dtype))
