"""Complex numbers, which go from rule to rule as pairs of real tensors, and Fourier transforms."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.stablehlo.rules.arithmetic import compare
from onnxport.formats.stablehlo.rules.table import (
    ELEMENTWISE,
    MOVING,
    RULES,
    TAKING_COMPLEX,
    Number,
    require,
    rule_in,
)
from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.ops import complex_maths as maths
from onnxport.ops import fourier
from onnxport.ops.complex import Complex
from onnxport.ops.movement import broadcast_arrays
from onnxport.tensor import Tensor, constant, op


def _select(condition: Complex, x: Complex, y: Complex) -> Complex:
    return _pair(op.Where(condition.real, x.real, y.real), op.Where(condition.real, x.imag, y.imag))


def _pair(real: Tensor, imag: Tensor) -> Complex:
    return Complex(real, imag) if real.dims == imag.dims else Complex(*broadcast_arrays(real, imag))


def _extreme(direction: str) -> Callable[[Complex, Complex], Complex]:
    return lambda x, y: _select(Complex.of(compare(x, y, comparison_direction=direction)), x, y)


_ARITHMETIC: dict[str, Callable[..., Number]] = {
    "stablehlo.abs": maths.absolute,
    "stablehlo.add": Complex.__add__,
    "stablehlo.atan2": maths.arctan2,
    "stablehlo.cbrt": maths.cbrt,
    "stablehlo.clamp": lambda low, x, high: _extreme("LE")(_extreme("GE")(x, low), high),
    "stablehlo.cosine": maths.cos,
    "stablehlo.divide": maths.divide,
    "stablehlo.exponential": maths.exp,
    "stablehlo.exponential_minus_one": maths.expm1,
    "stablehlo.log": maths.log,
    "stablehlo.log_plus_one": maths.log1p,
    "stablehlo.logistic": maths.sigmoid,
    "stablehlo.maximum": _extreme("GE"),
    "stablehlo.minimum": _extreme("LE"),
    "stablehlo.multiply": Complex.__mul__,
    "stablehlo.negate": Complex.__neg__,
    "stablehlo.power": maths.power,
    "stablehlo.rsqrt": maths.rsqrt,
    "stablehlo.select": _select,
    "stablehlo.sign": maths.sign,
    "stablehlo.sine": maths.sin,
    "stablehlo.sqrt": maths.sqrt,
    "stablehlo.subtract": Complex.__sub__,
    "stablehlo.tan": maths.tan,
    "stablehlo.tanh": maths.tanh,
    "chlo.acos": maths.arccos,
    "chlo.acosh": maths.arccosh,
    "chlo.asin": maths.arcsin,
    "chlo.asinh": maths.arcsinh,
    "chlo.atan": maths.arctan,
    "chlo.atanh": maths.arctanh,
    "chlo.cosh": maths.cosh,
    "chlo.sinh": maths.sinh,
    "chlo.square": lambda x: x * x,
    "chlo.tan": maths.tan,
}


def apply(operator: str, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """A rule, where some operands may be complex. A user's own rule gets them as they are."""
    is_real = not any(isinstance(x, Complex) for x in operands)
    if is_real or operator in TAKING_COMPLEX or operator not in RULES.rules:
        return rule(operands)
    if operator in MOVING:
        reals, imags = (
            rule([x.parts()[k] if isinstance(x, Complex) else x for x in operands]) for k in (0, 1)
        )
        return list(map(Complex, reals, imags))
    if (function := _ARITHMETIC.get(operator)) is None:
        raise UnsupportedError("it cannot be converted for complex numbers")
    require(len(operands) == len(inspect.signature(function).parameters), f"it has {len(operands)} operands")
    result = function(*map(Complex.of, operands))
    return [_pair(result.real, result.imag) if isinstance(result, Complex) else result]


@rule_in(ELEMENTWISE, op="stablehlo.complex")
def from_parts(real: Tensor, imag: Tensor) -> Complex:
    require(
        real.dtype == imag.dtype and real.dtype in (FLOAT32, FLOAT64), "its parts must both be f32 or f64"
    )
    return _pair(real, imag)


@rule_in(ELEMENTWISE, TAKING_COMPLEX, op="stablehlo.real")
def real_part(x: Number) -> Tensor:
    return x.real if isinstance(x, Complex) else x


@rule_in(ELEMENTWISE, TAKING_COMPLEX, op="stablehlo.imag")
def imaginary_part(x: Number) -> Tensor:
    return x.imag if isinstance(x, Complex) else op.Expand(constant(0, x.dtype), op.Shape(x))


@rule_in(ELEMENTWISE, TAKING_COMPLEX, op="chlo.conj")
def conjugate(x: Number) -> Number:
    return x.conj() if isinstance(x, Complex) else x


@rule_in(TAKING_COMPLEX, op="stablehlo.fft")
def fft(x: Number, *, fft_type: str, fft_length: Sequence[int]) -> Number:
    require(0 < len(fft_length) <= x.rank and min(fft_length) > 0, f"it cannot have the lengths {fft_length}")
    if isinstance(x, Tensor):
        require(fft_type == "RFFT" and x.dtype in (FLOAT32, FLOAT64), f"{fft_type} does not take a {x.type}")
        return fourier.rfft(x, fft_length)
    require(fft_type in ("FFT", "IFFT", "IRFFT"), f"{fft_type} does not take complex numbers")
    if fft_type == "IRFFT":
        return fourier.irfft(x, fft_length)
    return fourier.fft(x, len(fft_length), inverse=fft_type == "IFFT")
