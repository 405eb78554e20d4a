"""Element-wise functions, reductions and `dot`."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

from onnxport import tensor
from onnxport.axes.axis import Axes, AxesLike, Axis
from onnxport.axes.core import NamedTensor, Operand, arranged, elementwise, matched
from onnxport.axes.layout import axes_with_order
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import DTypeLike
from onnxport.tensor import Tensor, op
from onnxport.tensor.arithmetic import promote


def _unary(function: Callable[[Tensor], Tensor]) -> Callable[[Operand], NamedTensor]:
    return functools.partial(elementwise, function)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Operand, Operand], NamedTensor]:
    return functools.partial(elementwise, function)


absolute = _unary(op.Abs)
ceil = _unary(op.Ceil)
cos = _unary(op.Cos)
erf = _unary(op.Erf)
exp = _unary(op.Exp)
floor = _unary(op.Floor)
log = _unary(op.Log)
negative = _unary(op.Neg)
reciprocal = _unary(op.Reciprocal)
sign = _unary(op.Sign)
sin = _unary(op.Sin)
sqrt = _unary(op.Sqrt)
square = _unary(lambda x: x * x)
tan = _unary(op.Tan)
tanh = _unary(op.Tanh)

add = _binary(operator.add)
subtract = _binary(operator.sub)
multiply = _binary(operator.mul)
divide = _binary(operator.truediv)
power = _binary(operator.pow)
maximum = _binary(tensor.maximum)
minimum = _binary(tensor.minimum)
equal = _binary(operator.eq)
not_equal = _binary(operator.ne)
less = _binary(operator.lt)
less_equal = _binary(operator.le)
greater = _binary(operator.gt)
greater_equal = _binary(operator.ge)


def where(condition: Operand, a: Operand, b: Operand) -> NamedTensor:
    return elementwise(tensor.where, condition, a, b)


def cast(x: Operand, dtype: DTypeLike) -> NamedTensor:
    return elementwise(lambda value: value.astype(dtype), x)


class Reduction(Protocol):
    def __call__(
        self, x: NamedTensor, reduction_axes: AxesLike | None = None, out_axes: AxesLike | None = None
    ) -> NamedTensor:
        """Over `reduction_axes`, or over all but `out_axes`, or else over every axis."""


def _reduction(function: Callable[[Tensor, list[int]], Tensor]) -> Reduction:
    def reduce(
        x: NamedTensor, reduction_axes: AxesLike | None = None, out_axes: AxesLike | None = None
    ) -> NamedTensor:
        if reduction_axes is not None and out_axes is not None:
            raise UsageError("give reduction_axes or out_axes, not both")
        reduced = x.axes - (out_axes or ()) if reduction_axes is None else Axes(reduction_axes)
        result = NamedTensor(function(x.tensor, list(map(x.axes.position, reduced))), x.axes - reduced)
        return result if out_axes is None else axes_with_order(result, out_axes)

    return reduce


def _variance(x: Tensor, axes: list[int]) -> Tensor:
    deviation = x - x.mean(axes, keepdims=True)
    return (deviation * deviation).mean(axes)


sum = _reduction(Tensor.sum)
prod = _reduction(Tensor.prod)
mean = _reduction(Tensor.mean)
max = _reduction(Tensor.max)
min = _reduction(Tensor.min)
variance = _reduction(_variance)


def argmax(x: NamedTensor, axis: Axis) -> NamedTensor:
    return NamedTensor(op.ArgMax(x.tensor, axis=x.axes.position(axis), keepdims=0), x.axes - axis)


def argmin(x: NamedTensor, axis: Axis) -> NamedTensor:
    return NamedTensor(op.ArgMin(x.tensor, axis=x.axes.position(axis), keepdims=0), x.axes - axis)


def one_hot(indices: NamedTensor, axis: Axis) -> NamedTensor:
    """In float32, with the new axis last."""
    if axis.length is None:
        raise UsageError(f"axis {axis.name} needs a length here")
    is_hit = indices.tensor.unsqueeze(-1) == tensor.arange(axis.length)
    return NamedTensor(is_hit.astype("float32"), [*indices.axes, axis])


def dot(a: NamedTensor, b: NamedTensor) -> NamedTensor:
    """The sum of products over the shared axes. The result has the other axes of `a`, then those of `b`."""
    shared = a.axes & b.axes
    rows, columns = a.axes - shared, b.axes - shared
    left, right = promote(*matched([a, b], shared))
    left, right = arranged(left, a.axes, rows | shared), arranged(right, b.axes, shared | columns)
    height, width = left.shape[: len(rows)], right.shape[len(shared) :]
    depth = math.prod(right.shape[: len(shared)])
    product = left.reshape(math.prod(height), depth) @ right.reshape(depth, math.prod(width))
    return NamedTensor(product.reshape(*height, *width), rows | columns)
