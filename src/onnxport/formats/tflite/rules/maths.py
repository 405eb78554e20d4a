"""Element-wise arithmetic, logic and changes of type."""

import operator

import ml_dtypes
import numpy as np

from onnxport import ops
from onnxport.formats.tflite.rules.table import Stored, rule, same_as
from onnxport.graph.dtypes import FLOAT32, FLOAT64, DType, is_float, is_integer
from onnxport.ops import bits
from onnxport.ops.arithmetic import quotient
from onnxport.ops.complex import Complex
from onnxport.ops.fake_quant import fake_quant
from onnxport.ops.fourier import rfft
from onnxport.ops.ordering import bucketize
from onnxport.tensor import Sizes, Tensor, clip, maximum, op, where

same_as(
    {
        "ABS": op.Abs,
        "ADD": operator.add,
        "ADD_N": op.Sum,
        "ATAN2": ops.arctan2,
        "BITWISE_XOR": operator.xor,
        "CEIL": op.Ceil,
        "COMPLEX_ABS": abs,
        "COS": op.Cos,
        "DENSIFY": op.Identity,  # sparse constants are expanded as they are read
        "DIV": lambda a, b: a / b if isinstance(a, Complex) else quotient(a, b),
        "EQUAL": operator.eq,
        "EXP": op.Exp,
        "FLOOR": op.Floor,
        "FLOOR_MOD": ops.remainder,
        "GREATER": operator.gt,
        "GREATER_EQUAL": operator.ge,
        "IMAG": lambda x: x.imag,
        "LESS": operator.lt,
        "LESS_EQUAL": operator.le,
        "LOG": op.Log,
        "LOGICAL_AND": op.And,
        "LOGICAL_NOT": op.Not,
        "LOGICAL_OR": op.Or,
        "MAXIMUM": op.Max,
        "MINIMUM": op.Min,
        "MUL": operator.mul,
        "NEG": op.Neg,
        "NOT_EQUAL": operator.ne,
        "POW": op.Pow,
        "REAL": lambda x: x.real,
        "ROUND": op.Round,
        "RSQRT": ops.rsqrt,
        "SELECT_V2": where,
        "SIGN": op.Sign,
        "SIN": op.Sin,
        "SQRT": op.Sqrt,
        "SQUARE": ops.square,
        "SQUARED_DIFFERENCE": lambda a, b: ops.square(a - b),
        "SUB": operator.sub,
    }
)


@rule("FLOOR_DIV")
def floor_div(x: Tensor, y: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return ops.floor_divide(x, y)
    return op.Floor(x.astype(FLOAT64) / y.astype(FLOAT64)).astype(x.dtype)


@rule("RFFT2D")
def rfft2d(x: Tensor, lengths: Sizes) -> Complex:
    return rfft(x, lengths)


@rule("QUANTIZE", "DEQUANTIZE")
def change_encoding(x: Tensor, *, stored_results: Stored) -> Tensor:
    """Integers are decoded before every rule and encoded after it, which leaves only narrow floats."""
    dtype = stored_results[0].type.dtype
    return x.astype(dtype if is_float(dtype) else FLOAT32)


@rule("FAKE_QUANT")
def fake_quantize(x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Tensor:
    return fake_quant(where(ops.isnan(x), -np.inf, x), min, max, num_bits, narrow_range)


@rule("CAST", ignore=["in_data_type", "out_data_type"])
def cast(x: Tensor | Complex, *, stored_results: Stored) -> Tensor | Complex:
    dtype = stored_results[0].type.dtype
    if dtype.kind == "c":
        return Complex.of(x).map(lambda part: part.astype(np.finfo(dtype).dtype))
    x = x.real if isinstance(x, Complex) else x
    return _saturated(x, dtype) if is_float(x.dtype) and is_integer(dtype) else x.astype(dtype)


def _saturated(x: Tensor, dtype: DType) -> Tensor:
    """A float past the integers' range gives their nearer end, and NaN the upper one."""
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    x = x if x.dtype == FLOAT64 else x.astype(FLOAT32)
    fits = x < float(limits.max + 1)
    return where(fits, maximum(x, float(limits.min)).astype(dtype), limits.max)


@rule("BITCAST")
def bitcast(x: Tensor, *, stored_results: Stored) -> Tensor:
    return bits.bitcast(x, stored_results[0].type.dtype)


@rule("RIGHT_SHIFT")
def right_shift(x: Tensor, shift: Tensor) -> Tensor:
    return ops.right_shift(x, clip(shift, 0, 8 * x.dtype.itemsize - 1))


@rule("SELECT")
def select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A vector chooses between whole rows."""
    return where(condition.reshape(-1, *[1] * (a.rank - 1)) if condition.rank == 1 else condition, a, b)


rule("BUCKETIZE")(bucketize)
