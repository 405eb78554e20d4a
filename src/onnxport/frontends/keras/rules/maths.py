"""Elementwise operations as layers: `ops.` for Keras 3's, and `tf.` for Keras 2's TFOpLambda."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport.frontends.common import special
from onnxport.frontends.keras.calls import leaves
from onnxport.frontends.keras.config import dtype_of
from onnxport.frontends.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, INT64, DType, is_float
from onnxport.tensor import Tensor, as_tensor, clip, maximum, minimum, op, where
from onnxport.tensor.arithmetic import promote


def tensor_of(value: Any) -> Tensor:
    """A Python number has 32 bits here."""
    x = as_tensor(value)
    if any(isinstance(leaf, Tensor | np.ndarray) for leaf in leaves(value)):
        return x
    return x.astype(FLOAT32 if is_float(x.dtype) else INT32 if x.dtype == INT64 else x.dtype)


def in_common_type(*operands: Any) -> list[Tensor]:
    """Unlike in numpy, an integer never widens the float beside it."""
    operands = tuple(as_tensor(x) if isinstance(x, np.ndarray) else x for x in operands)
    tensors = [x for x in operands if isinstance(x, Tensor)]
    floats = [x.dtype for x in tensors if is_float(x.dtype)]
    if not floats and not any(is_float(as_tensor(x).dtype) for x in operands):
        return promote(*operands) if tensors else list(map(tensor_of, operands))
    dtype = max(floats, key=lambda dtype: dtype.itemsize, default=FLOAT32)
    return [as_tensor(x, dtype).astype(dtype) for x in operands]


def floating(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) else x.astype(FLOAT32)


def spelt(keras: str, tensorflow: str = "") -> list[str]:
    """The kinds of some operations of keras.ops, and some functions of TensorFlow."""
    return [f"ops.{name}" for name in keras.split()] + [f"tf.{name}" for name in tensorflow.split()]


def _unary(
    function: Callable[[Tensor], Tensor], prepare: Callable[[Tensor], Tensor]
) -> Callable[..., Tensor]:
    def apply(x: Tensor) -> Tensor:
        return function(prepare(x))

    return apply


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Any, y: Any) -> Tensor:
        return function(*in_common_type(x, y))

    return apply


_OF_FLOATS: list[tuple[str, str, Callable[[Tensor], Tensor]]] = [
    ("Exp", "math.exp", op.Exp),
    ("Expm1", "math.expm1", op.Expm1),
    ("Exp2", "", lambda x: 2**x),
    ("Log", "math.log", op.Log),
    ("Log1p", "math.log1p", op.Log1p),
    ("Log2", "", lambda x: op.Log(x) / math.log(2)),
    ("Log10", "", lambda x: op.Log(x) / math.log(10)),
    ("Sqrt", "math.sqrt", op.Sqrt),
    ("Rsqrt", "math.rsqrt", lambda x: 1 / op.Sqrt(x)),
    ("Reciprocal", "math.reciprocal", op.Reciprocal),
    ("Sin", "math.sin", op.Sin),
    ("Cos", "math.cos", op.Cos),
    ("Tan", "math.tan", op.Tan),
    ("Sinh", "math.sinh", op.Sinh),
    ("Cosh", "math.cosh", op.Cosh),
    ("Arcsin", "math.asin", op.Asin),
    ("Arccos", "math.acos", op.Acos),
    ("Arctan", "math.atan", op.Atan),
    ("Arcsinh", "math.asinh", op.Asinh),
    ("Arccosh", "math.acosh", op.Acosh),
    ("Arctanh", "math.atanh", op.Atanh),
    ("Erf", "math.erf", op.Erf),
    ("Erfc", "math.erfc", special.erfc),
    ("Erfinv", "math.erfinv", special.erfinv),
    ("Lgamma", "math.lgamma", special.lgamma),
    ("Floor", "math.floor", op.Floor),
    ("Ceil", "math.ceil", op.Ceil),
    ("Deg2rad", "", lambda x: x * (math.pi / 180)),
    ("Rad2deg", "", lambda x: x * (180 / math.pi)),
    ("Isnan", "math.is_nan", op.IsNaN),
    ("Isinf", "math.is_inf", op.IsInf),
    ("Isfinite", "math.is_finite", lambda x: abs(x) < math.inf),
]
_OF_ANY: list[tuple[str, str, Callable[[Tensor], Tensor]]] = [
    ("Absolute", "math.abs", op.Abs),
    ("Negative", "math.negative", op.Neg),
    ("Sign", "math.sign", op.Sign),
    ("Square", "math.square", lambda x: x * x),
    ("Trunc", "", lambda x: op.Sign(x) * op.Floor(abs(x)) if is_float(x.dtype) else x),
    ("Copy StopGradient", "identity stop_gradient", lambda x: x),
    ("LogicalNot", "math.logical_not", lambda x: ~x.astype(BOOL)),
    ("BitwiseInvert BitwiseNot", "", op.BitwiseNot),
]
_OF_TWO: list[tuple[str, str, Callable[[Tensor, Tensor], Tensor]]] = [
    ("Add", "math.add __operators__.add", op.Add),
    ("Subtract", "math.subtract", op.Sub),
    ("Multiply", "math.multiply", op.Mul),
    ("Divide TrueDivide", "", lambda x, y: floating(x) / floating(y)),
    ("", "math.truediv", lambda x, y: x / y),
    ("DivideNoNan", "math.divide_no_nan", lambda x, y: where(y == 0, 0, floating(x) / floating(y))),
    ("FloorDivide", "compat.v1.floor_div", lambda x, y: x // y),
    ("Mod", "math.floormod", lambda x, y: x % y),
    ("Power", "math.pow", lambda x, y: x**y),
    ("Maximum", "math.maximum", maximum),
    ("Minimum", "math.minimum", minimum),
    ("", "math.squared_difference", lambda x, y: (x - y) * (x - y)),
    ("Arctan2", "", lambda y, x: special.atan2(floating(y), floating(x))),
    ("Hypot", "", lambda x, y: op.Sqrt(floating(x * x + y * y))),
    ("Logaddexp", "", lambda x, y: maximum(x, y) + op.Log1p(op.Exp(-abs(x - y)))),
    ("Equal", "math.equal", lambda x, y: x == y),
    ("NotEqual", "math.not_equal", lambda x, y: x != y),
    ("Less", "math.less", lambda x, y: x < y),
    ("LessEqual", "math.less_equal", lambda x, y: x <= y),
    ("Greater", "math.greater", lambda x, y: x > y),
    ("GreaterEqual", "math.greater_equal", lambda x, y: x >= y),
    ("LogicalAnd", "math.logical_and", lambda x, y: x.astype(BOOL) & y.astype(BOOL)),
    ("LogicalOr", "math.logical_or", lambda x, y: x.astype(BOOL) | y.astype(BOOL)),
    ("LogicalXor", "", lambda x, y: x.astype(BOOL) ^ y.astype(BOOL)),
    ("BitwiseAnd", "bitwise.bitwise_and", lambda x, y: x & y),
    ("BitwiseOr", "bitwise.bitwise_or", lambda x, y: x | y),
    ("BitwiseXor", "bitwise.bitwise_xor", lambda x, y: x ^ y),
    ("LeftShift BitwiseLeftShift", "bitwise.left_shift", lambda x, y: x << y),
    ("RightShift BitwiseRightShift", "bitwise.right_shift", lambda x, y: x >> y),
]
for _keras, _tensorflow, _function in _OF_FLOATS:
    rule(*spelt(_keras, _tensorflow))(_unary(_function, floating))
for _keras, _tensorflow, _function in _OF_ANY:
    rule(*spelt(_keras, _tensorflow))(_unary(_function, as_tensor))
for _keras, _tensorflow, _operator in _OF_TWO:
    rule(*spelt(_keras, _tensorflow))(_binary(_operator))


@rule("tf.__operators__.eq")
def equals(x: Any, other: Any) -> Tensor:
    return op.Equal(*in_common_type(x, other))


@rule("tf.__operators__.ne")
def differs(x: Any, other: Any) -> Tensor:
    return ~equals(x, other)


@rule("tf.math.atan2")
def atan2(y: Any, x: Any) -> Tensor:
    return special.atan2(*in_common_type(y, x))


@rule("tf.math.add_n")
def add_all(inputs: Any) -> Tensor:
    return functools.reduce(op.Add, inputs) if isinstance(inputs, list) else tensor_of(inputs)


@rule("ops.Round", "tf.math.round")
def rounded(x: Tensor, *, decimals: int = 0) -> Tensor:
    if not decimals:
        return op.Round(x) if is_float(x.dtype) else x
    scale = 10.0 ** abs(decimals)
    y = op.Round(floating(x) * scale) / scale if decimals > 0 else op.Round(floating(x) / scale) * scale
    return y.astype(x.dtype)


@rule("ops.Clip")
def clipped(x: Tensor, x_min: Any, x_max: Any) -> Tensor:
    return clip(*in_common_type(x, x_min, x_max))


@rule("tf.clip_by_value")
def clip_by_value(x: Tensor, clip_value_min: Any, clip_value_max: Any) -> Tensor:
    return clipped(x, clip_value_min, clip_value_max)


@rule("ops.Where", "tf.where")
def choose(condition: Tensor, x: Any, y: Any) -> Tensor:
    return where(condition, *in_common_type(x, y))


@rule("ops.NanToNum")
def nan_to_number(
    x: Tensor, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    largest = float(np.finfo(x.dtype).max)
    y = where(x == math.inf, largest if posinf is None else posinf, where(op.IsNaN(x), nan, x))
    return where(x == -math.inf, -largest if neginf is None else neginf, y)


def typed(x: Tensor, dtype: Any, default: DType | None = None) -> Tensor:
    """In the type that a setting names, if it names one."""
    return x.astype(dtype_of(dtype) if dtype else x.dtype if default is None else default)


@rule(*spelt("Cast ConvertToTensor Array", "cast convert_to_tensor"), ignore=["ragged"])
def cast(x: Any, dtype: Any = None) -> Tensor:
    return typed(tensor_of(x), dtype)
