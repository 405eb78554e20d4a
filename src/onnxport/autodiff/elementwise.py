"""Gradients of element-wise operators."""

import math
from collections.abc import Callable

from onnxport.autodiff.table import differentiates, unbroadcast
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, op, where
from onnxport.tensor.nodes import Node

# The derivative, from the input and the result.
_SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Abs": lambda x, y: op.Sign(x),
    "Acos": lambda x, y: -1 / op.Sqrt((1 - x) * (1 + x)),
    "Acosh": lambda x, y: 1 / op.Sinh(y),
    "Asin": lambda x, y: 1 / op.Sqrt((1 - x) * (1 + x)),
    "Asinh": lambda x, y: 1 / op.Cosh(y),
    "Atan": lambda x, y: 1 / (1 + x * x),
    "Atanh": lambda x, y: 1 / ((1 - x) * (1 + x)),
    "Cos": lambda x, y: -op.Sin(x),
    "Cosh": lambda x, y: op.Sinh(x),
    "Erf": lambda x, y: op.Exp(-x * x) * (2 / math.sqrt(math.pi)),
    "Exp": lambda x, y: y,
    "Expm1": lambda x, y: op.Exp(x),
    "Log": lambda x, y: 1 / x,
    "Log1p": lambda x, y: 1 / (1 + x),
    "Reciprocal": lambda x, y: -y * y,
    # Not the half that Max(x, 0) would give at 0: every framework has 0 there.
    "Relu": lambda x, y: op.CastLike(x > 0, x),
    "Sigmoid": lambda x, y: y * (1 - y),
    "Sin": lambda x, y: op.Cos(x),
    "Sinh": lambda x, y: op.Cosh(x),
    "Softplus": lambda x, y: op.Sigmoid(x),
    "Sqrt": lambda x, y: 0.5 / y,
    "Tan": lambda x, y: 1 + y * y,
    "Tanh": lambda x, y: 1 - y * y,
}


@differentiates(*_SLOPES)
def unary(g: Tensor, x: Tensor, *, y: Tensor) -> Tensor:
    assert y.node is not None
    return g * _SLOPES[y.node.op](x, y)


@differentiates("Identity", "Cast")
def copy(g: Tensor, x: Tensor) -> Tensor:
    return op.CastLike(g, x) if isinstance(x.type, TensorType) else g


@differentiates("Neg")
def negate(g: Tensor, x: Tensor) -> Tensor:
    return -g


@differentiates("Add", "Sum")
def add(g: Tensor, *xs: Tensor, y: Tensor) -> list[Tensor]:
    return [unbroadcast(g, x, y) for x in xs]


@differentiates("Sub")
def subtract(g: Tensor, a: Tensor, b: Tensor, *, y: Tensor) -> list[Tensor]:
    return [unbroadcast(g, a, y), -unbroadcast(g, b, y)]


@differentiates("Mul")
def multiply(g: Tensor, a: Tensor, b: Tensor, *, y: Tensor) -> list[Tensor]:
    return [unbroadcast(g * b, a, y), unbroadcast(g * a, b, y)]


@differentiates("Div")
def divide(g: Tensor, a: Tensor, b: Tensor, *, y: Tensor) -> list[Tensor]:
    return [unbroadcast(g / b, a, y), -unbroadcast(g / b * y, b, y)]


@differentiates("Mod")
def remainder(g: Tensor, a: Tensor, b: Tensor, *, y: Tensor) -> list[Tensor]:
    return [unbroadcast(g, a, y), unbroadcast(g * op.Round((y - a) / b), b, y)]


@differentiates("Pow")
def power(g: Tensor, base: Tensor, exponent: Tensor, *, y: Tensor) -> list[Tensor]:
    p = op.CastLike(exponent, base)
    # 0 ** 0 and 0 ** p are flat, where the general formulas give 0 * inf.
    by_base = g * p * op.Pow(base, where(p == 0, 1, p - 1))
    by_exponent = g * y * op.Log(where(base == 0, 1, base))
    return [unbroadcast(by_base, base, y), op.CastLike(unbroadcast(by_exponent, exponent, y), exponent)]


@differentiates("Max", "Min")
def extreme(g: Tensor, *xs: Tensor, y: Tensor) -> list[Tensor]:
    """Operands that tie share the gradient equally."""
    chosen = [op.CastLike(x == y, y) for x in xs]
    share = g / op.Sum(*chosen)
    return [unbroadcast(share * mask, x, y) for x, mask in zip(xs, chosen, strict=True)]


@differentiates("Where")
def select(g: Tensor, condition: Tensor, a: Tensor, b: Tensor, *, y: Tensor) -> list[Tensor | None]:
    return [None, unbroadcast(where(condition, g, 0), a, y), unbroadcast(where(condition, 0, g), b, y)]


@differentiates("Dropout")
def dropout(
    g: Tensor, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None, *, node: Node
) -> Tensor:
    if training is None or (training.is_constant and not training):
        return g
    kept = 1 - op.CastLike(0.5 if ratio is None else ratio, g)
    return where(training, where(node.outputs[1], g / kept, 0), g)
