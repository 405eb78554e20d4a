"""Element-wise functions. Either operand of two may be a Python number."""

from collections.abc import Callable

from onnxport import ops
from onnxport.graph.dtypes import is_float
from onnxport.tensor import Operand, Tensor, as_tensor
from onnxport.tensor.arithmetic import promote


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Operand], Tensor]:
    def unary(x: Operand, /) -> Tensor:
        return function(as_tensor(x))

    return unary


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    def binary(x1: Operand, x2: Operand, /) -> Tensor:
        return function(*promote(x1, x2))

    return binary


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """For floats the standard floors the rounded quotient, where `//` floors the true one as numpy does."""
    return ops.floor(x / y) if is_float(x.dtype) else x // y


def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Not ONNX's Clip, which leaves open what a bound of NaN does."""
    x = x if min is None else ops.maximum(x, ops.asarray(min, x.dtype))
    return x if max is None else ops.minimum(x, ops.asarray(max, x.dtype))


conj = real = _unary(ops.positive)  # every tensor is real

abs = _unary(ops.absolute)
acos = _unary(ops.arccos)
acosh = _unary(ops.arccosh)
asin = _unary(ops.arcsin)
asinh = _unary(ops.arcsinh)
atan = _unary(ops.arctan)
atanh = _unary(ops.arctanh)
bitwise_invert = _unary(ops.invert)
ceil = _unary(ops.ceil)
cos = _unary(ops.cos)
cosh = _unary(ops.cosh)
exp = _unary(ops.exp)
expm1 = _unary(ops.expm1)
floor = _unary(ops.floor)
isfinite = _unary(ops.isfinite)
isinf = _unary(ops.isinf)
isnan = _unary(ops.isnan)
log = _unary(ops.log)
log1p = _unary(ops.log1p)
log2 = _unary(ops.log2)
log10 = _unary(ops.log10)
logical_not = _unary(ops.logical_not)
negative = _unary(ops.negative)
positive = _unary(ops.positive)
reciprocal = _unary(ops.reciprocal)
round = _unary(ops.rint)
sign = _unary(ops.sign)
signbit = _unary(ops.signbit)
sin = _unary(ops.sin)
sinh = _unary(ops.sinh)
square = _unary(ops.square)
sqrt = _unary(ops.sqrt)
tan = _unary(ops.tan)
tanh = _unary(ops.tanh)
trunc = _unary(ops.trunc)

add = _binary(ops.add)
atan2 = _binary(ops.arctan2)
bitwise_and = _binary(ops.bitwise_and)
bitwise_left_shift = _binary(ops.left_shift)
bitwise_or = _binary(ops.bitwise_or)
bitwise_right_shift = _binary(ops.right_shift)
bitwise_xor = _binary(ops.bitwise_xor)
copysign = _binary(ops.copysign)
divide = _binary(ops.divide)
equal = _binary(ops.equal)
floor_divide = _binary(_floor_divide)
greater = _binary(ops.greater)
greater_equal = _binary(ops.greater_equal)
hypot = _binary(ops.hypot)
less = _binary(ops.less)
less_equal = _binary(ops.less_equal)
logaddexp = _binary(ops.logaddexp)
logical_and = _binary(ops.logical_and)
logical_or = _binary(ops.logical_or)
logical_xor = _binary(ops.logical_xor)
matmul = _binary(ops.matmul)
maximum = _binary(ops.maximum)
minimum = _binary(ops.minimum)
multiply = _binary(ops.multiply)
nextafter = _binary(ops.nextafter)
not_equal = _binary(ops.not_equal)
pow = _binary(ops.power)
remainder = _binary(ops.remainder)
subtract = _binary(ops.subtract)
