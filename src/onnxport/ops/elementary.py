"""The operators and elementary functions under numpy's names. Integers become floats where numpy's do."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT16, is_integer
from onnxport.tensor import Operand, Tensor, as_tensor, op
from onnxport.tensor.arithmetic import binary


def as_float(x: Operand) -> Tensor:
    """An integer in the narrowest float that holds it."""
    x = as_tensor(x)
    return x.astype(np.result_type(x.dtype, FLOAT16)) if x.dtype == BOOL or is_integer(x.dtype) else x


def _of_floats(operator: str) -> Callable[[Operand], Tensor]:
    return lambda x: op.call(operator, as_float(x))


def _infix(symbol: str) -> Callable[[Operand, Operand], Tensor]:
    return functools.partial(binary, symbol)


def _logical(symbol: str) -> Callable[[Operand, Operand], Tensor]:
    return lambda x, y: binary(symbol, as_tensor(x).astype(BOOL), as_tensor(y).astype(BOOL))


add, subtract, multiply, divide, power, matmul = map(_infix, ["+", "-", "*", "/", "**", "@"])
equal, not_equal, less, less_equal, greater, greater_equal = map(_infix, ["==", "!=", "<", "<=", ">", ">="])
bitwise_and, bitwise_or, bitwise_xor = map(_infix, "&|^")
logical_and, logical_or, logical_xor = map(_logical, "&|^")

sqrt, exp, expm1, log, log1p, erf = map(_of_floats, "Sqrt Exp Expm1 Log Log1p Erf".split())
sin, cos, tan, arcsin, arccos, arctan = map(_of_floats, "Sin Cos Tan Asin Acos Atan".split())
sinh, cosh, tanh, arcsinh, arccosh, arctanh = map(_of_floats, "Sinh Cosh Tanh Asinh Acosh Atanh".split())

positive: Callable[[Tensor], Tensor] = operator.pos
negative: Callable[[Tensor], Tensor] = operator.neg
invert: Callable[[Tensor], Tensor] = operator.invert


def absolute(x: Tensor) -> Tensor:
    return x if x.dtype == BOOL else abs(x)


def sign(x: Tensor) -> Tensor:
    return op.Sign(x)


def logical_not(x: Tensor) -> Tensor:
    return ~x.astype(BOOL)


def reciprocal(x: Tensor) -> Tensor:
    """That of an integer is truncated."""
    return op.Div(1, x) if is_integer(x.dtype) else op.Reciprocal(x)


def exp2(x: Tensor) -> Tensor:
    return 2 ** as_float(x)


def deg2rad(x: Tensor) -> Tensor:
    return as_float(x) * (math.pi / 180)


def rad2deg(x: Tensor) -> Tensor:
    return as_float(x) * (180 / math.pi)
