"""Gradients of reductions and running totals."""

from onnxport.autodiff.table import differentiates
from onnxport.tensor import Tensor, broadcast_to, op, where
from onnxport.tensor.nodes import Node


def _kept(node: Node, reduction: str, x: Tensor) -> Tensor:
    """A reduction over the node's axes, which stay as ones."""
    result: Tensor = op.call(reduction, x, node.input(1), **{**node.attrs, "keepdims": 1})
    return result


def _with_axes(node: Node, value: Tensor) -> Tensor:
    """A value in the shape of the node's result, made to broadcast against its input."""
    axes = node.input(1)
    if node.attrs["keepdims"] or axes is None or axes.dims == (0,):
        return value
    return (
        value.unsqueeze(axes) if axes.is_constant else value.reshape(op.Shape(_kept(node, node.op, node[0])))
    )


@differentiates("ReduceSum")
def total(g: Tensor, x: Tensor, *_: Tensor, node: Node) -> Tensor:
    return broadcast_to(_with_axes(node, g), x.shape)


@differentiates("ReduceMax", "ReduceMin")
def extreme(g: Tensor, x: Tensor, *_: Tensor, y: Tensor, node: Node) -> Tensor:
    """Elements that tie share the gradient equally."""
    chosen = op.CastLike(x == _with_axes(node, y), x)
    return chosen * (_with_axes(node, g) / _kept(node, "ReduceSum", chosen))


@differentiates("ReduceProd")
def product(g: Tensor, x: Tensor, *_: Tensor, node: Node) -> Tensor:
    """The product of the other elements, which dividing by a zero would not give."""
    is_zero, factors = op.CastLike(x == 0, x), where(x == 0, 1, x)
    others = _kept(node, "ReduceProd", factors) / factors
    return _with_axes(node, g) * where(_kept(node, "ReduceSum", is_zero) > is_zero, 0, others)


@differentiates("ReduceLogSumExp")
def log_sum_exp(g: Tensor, x: Tensor, *_: Tensor, y: Tensor, node: Node) -> Tensor:
    return _with_axes(node, g) * op.Exp(x - _with_axes(node, y))


@differentiates("ReduceL2")
def norm(g: Tensor, x: Tensor, *_: Tensor, y: Tensor, node: Node) -> Tensor:
    """At the origin it is 0, as that of Abs is."""
    return x * _with_axes(node, g / where(y == 0, 1, y))


@differentiates("CumSum")
def running_total(g: Tensor, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return op.CumSum(g, axis, exclusive=exclusive, reverse=not reverse)


@differentiates("Softmax")
def softmax(g: Tensor, x: Tensor, *, y: Tensor, axis: int) -> Tensor:
    """A row that is all masked is NaN. If a Where then discards that, it has no gradient either."""
    y = where(op.IsNaN(y) & (g == 0), 0, y)
    return y * (g - (g * y).sum(axis, keepdims=True))


@differentiates("LogSoftmax")
def log_softmax(g: Tensor, x: Tensor, *, y: Tensor, axis: int) -> Tensor:
    return g - op.Exp(y) * g.sum(axis, keepdims=True)
