"""Keras 3's element-wise operations as layers."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.keras.calls import leaves
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, INT64, DType, is_float
from onnxport.ops import special
from onnxport.tensor import Operand, Tensor, as_tensor, op, where
from onnxport.tensor.arithmetic import promote
from onnxport.tensor.surrogates import stop_gradient


def tensor_of(value: Operand) -> Tensor:
    """A Python number has 32 bits here."""
    x = as_tensor(value)
    if any(isinstance(leaf, Tensor | np.ndarray) for leaf in leaves(value)):
        return x
    return x.astype(FLOAT32 if is_float(x.dtype) else INT32 if x.dtype == INT64 else x.dtype)


def in_common_type(*operands: Operand) -> list[Tensor]:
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


def _binary(
    function: Callable[[Tensor, Tensor], Tensor], prepare: Callable[[Tensor], Tensor]
) -> Callable[..., Tensor]:
    def apply(x: Operand, y: Operand) -> Tensor:
        return function(*map(prepare, in_common_type(x, y)))

    return apply


def _shift(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Keras' back ends differ on a distance outside the type's width. TensorFlow is the default one."""
    return functools.partial(tensorflow_op, name)


def _unless_zero(x: Tensor) -> Tensor:
    return where(x == 0, 1, x)


def _common_divisor(x: Tensor, y: Tensor) -> Tensor:
    def reduced(a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(b == 0, a, b), a % _unless_zero(b)]

    return ops.while_loop(lambda a, b: (b != 0).any(), reduced, ops.broadcast_arrays(abs(x), abs(y)))[0]


_OF_FLOATS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(op, name) for name in "Exp Expm1 Log Log1p Sqrt Reciprocal Erf Floor Ceil".split()},
    **{name: getattr(op, name) for name in "Sin Cos Tan Sinh Cosh".split()},
    **{f"Arc{name}": getattr(op, f"A{name}") for name in "sin cos tan sinh cosh tanh".split()},
    "Exp2": lambda x: 2**x,
    "Log2": ops.log2,
    "Log10": ops.log10,
    "Rsqrt": ops.rsqrt,
    "Erfc": special.erfc,
    "Erfinv": special.erfinv,
    "Lgamma": special.lgamma,
    "Cbrt": lambda x: op.Sign(x) * abs(x) ** (1 / 3),
    "Fabs": op.Abs,
    "Angle": lambda x: where(x < 0, as_tensor(math.pi, x), 0),
    "I0": lambda x: special.bessel(x, 0),
    "Sinc": lambda x: where(x == 0, 1, op.Sin(x * math.pi) / (x * math.pi)),
    "Deg2rad": lambda x: x * (math.pi / 180),
    "Rad2deg": lambda x: x * (180 / math.pi),
}
_OF_ANY: dict[str, Callable[[Tensor], Tensor]] = {
    "Absolute": op.Abs,
    "Negative": op.Neg,
    "Sign": op.Sign,
    "Square": ops.square,
    "Trunc": ops.trunc,
    "Isnan": ops.isnan,
    "Isinf": ops.isinf,
    "Isfinite": ops.isfinite,
    "Isneginf": lambda x: ops.isinf(x) & (x < 0),
    "Isposinf": lambda x: ops.isinf(x) & (x > 0),
    "Signbit": ops.signbit,
    "Imag": ops.zeros_like,
    "Isreal": lambda x: ops.ones_like(x, BOOL),
    "Copy Real Conjugate": lambda x: x,
    "StopGradient": stop_gradient,
    "LogicalNot": lambda x: ~x.astype(BOOL),
    "BitwiseInvert BitwiseNot": op.BitwiseNot,
}
_OF_TWO_FLOATS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Divide TrueDivide": op.Div,
    "DivideNoNan": lambda x, y: where(y == 0, 0, x / y),
    "Arctan2": ops.arctan2,
    "Copysign": ops.copysign,
    "FloatPower": operator.pow,
    "Heaviside": ops.heaviside,
    "Ldexp": lambda x, y: x * 2**y,
    "Logaddexp2": lambda x, y: ops.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "Hypot": ops.hypot,
    "Nextafter": ops.nextafter,
    "Gammainc": special.lower_gamma,
    "Logaddexp": ops.logaddexp,
}
_OF_ANY_TWO: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": op.Add,
    "Subtract": op.Sub,
    "Multiply": op.Mul,
    "FloorDivide": ops.floor_divide,
    "Mod": ops.remainder,
    "Power": operator.pow,
    "Maximum": ops.maximum,
    "Minimum": ops.minimum,
    "Fmax": ops.fmax,
    "Fmin": ops.fmin,
    "Fmod": ops.fmod,
    "Gcd": _common_divisor,
    "Lcm": lambda x, y: abs(x) * (abs(y) // _unless_zero(_common_divisor(x, y))),
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalAnd": ops.logical_and,
    "LogicalOr": ops.logical_or,
    "LogicalXor": ops.logical_xor,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "LeftShift BitwiseLeftShift": _shift("LeftShift"),
    "RightShift BitwiseRightShift": _shift("RightShift"),
}
for _prepare, _unaries, _binaries in (
    (floating, _OF_FLOATS, _OF_TWO_FLOATS),
    (as_tensor, _OF_ANY, _OF_ANY_TWO),
):
    for _names, _of_one in _unaries.items():
        rule(*spelt(_names))(_unary(_of_one, _prepare))
    for _names, _of_two in _binaries.items():
        rule(*spelt(_names))(_binary(_of_two, _prepare))

ELEMENTWISE = frozenset(spelt(" ".join([*_OF_FLOATS, *_OF_ANY, *_OF_TWO_FLOATS, *_OF_ANY_TWO])))


@rule("ops.Round")
def rounded(x: Tensor, *, decimals: int = 0) -> Tensor:
    return ops.round(x, decimals)


@rule("ops.Clip")
def clipped(x: Tensor, x_min: Operand, x_max: Operand) -> Any:
    """Keras' back ends differ where the bounds cross. TensorFlow is the default one."""
    return tensorflow_op("ClipByValue", *in_common_type(x, x_min, x_max))


@rule("ops.Where")
def choose(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return where(condition, *in_common_type(x, y))


rule("ops.NanToNum")(ops.nan_to_num)


def typed(x: Tensor, dtype: str | None, default: DType | None = None) -> Tensor:
    """In the type that a setting names, if it names one."""
    return x.astype(dtype_of(dtype) if dtype else x.dtype if default is None else default)


@rule(*spelt("Cast ConvertToTensor Array", "cast convert_to_tensor"), ignore=["ragged"])
def cast(x: Operand, dtype: str | None = None) -> Tensor:
    return typed(tensor_of(x), dtype)
