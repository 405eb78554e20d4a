"""The operators that `paddle.grad` leaves in PIR. Most are their forward rule, differentiated."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from onnxport import ops
from onnxport.base.diagnostics import warn
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.spellings import PIR, RULES, rule
from onnxport.graph.dtypes import is_float
from onnxport.tensor import Sizes, Tensor, op, where

_CUBIC = 0.044715  # in the approximation of gelu


def _pulled_back(
    op_name: str, operands: Sequence[Any], count: int, seeds: Sequence[Any], facts: dict[str, Any]
) -> tuple[Any, ...]:
    """The gradients of an operator's first operands, any of which may be a list or absent."""
    from onnxport.autodiff.reverse import pullback

    forward = RULES.rules[PIR + op_name]
    for name in sorted(facts.keys() - RULES.harmless - {"release", "reduce_all"}):
        if not forward.heeds(name):
            warn(f"the attribute {name!r} of {op_name}'s gradient is not understood, and was ignored")

    def placed(values: Sequence[Tensor], other: Callable[[Any], Any]) -> list[Any]:
        remaining = iter(values)

        def place(x: Any) -> Any:
            return list(map(place, x)) if type(x) is list else next(remaining) if _varies(x) else other(x)

        return list(map(place, operands[:count]))

    def results(*values: Tensor) -> list[Tensor]:
        given = forward([*placed(values, lambda x: x), *operands[count:]], facts, {})
        return list(given[: len(seeds)]) if type(given) is tuple else [given]

    flat = [x for operand in operands[:count] for x in (operand if type(operand) is list else [operand])]
    return tuple(placed(pullback(results, list(filter(_varies, flat)), seeds), lambda _: None))


def _varies(x: object) -> bool:
    return isinstance(x, Tensor) and is_float(x.dtype)


def _derive(names: str, count: int, *, spare: int = 0, first: int = 0) -> None:
    """These take `count` forward operands, `spare` forward results, the gradient, and the other operands."""

    def register(name: str) -> None:
        @rule(f"{name}_grad")
        def gradient(*operands: Any, release: Release, **attrs: Any) -> tuple[Any, ...]:
            seed, *others = operands[count + spare :]
            facts = attrs | {"release": release}
            return _pulled_back(name, [*operands[:count], *others], count, [seed], facts)[first:]

    for name in names.split():
        register(name)


_derive("sum mean slice strided_slice expand tile concat stack cumsum pad", 1)
_derive("sin cos log square", 1)
_derive(
    "add subtract multiply elementwise_pow matmul bmm gather gather_nd index_select take_along_axis conv2d", 2
)
_derive("divide", 2, spare=1)
_derive("layer_norm", 3, spare=2)
_derive("where", 3, first=1)

_FROM_ONE_OPERAND: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "tanh": lambda y, g: g * (1 - y * y),
    "sigmoid": lambda y, g: g * y * (1 - y),
    "exp": lambda y, g: g * y,
    "sqrt": lambda y, g: 0.5 * g / y,
    "rsqrt": lambda y, g: -0.5 * g * y * y * y,
    "reciprocal": lambda y, g: -g * y * y,
    "relu": lambda y, g: g * (y > 0).astype(g.dtype),
    "abs": lambda x, g: where(x == 0, 0, g * (x / abs(x))),
    "erf": lambda x, g: g * (2 / math.sqrt(math.pi)) * op.Exp(-x * x),
    "swish": lambda x, g: g * (op.Swish(x) + op.Sigmoid(x) * (1 - op.Swish(x))),
}
RULES.same_as({f"{PIR}{name}_grad": function for name, function in _FROM_ONE_OPERAND.items()})


@rule("reshape_grad", "flatten_grad", "squeeze_grad", "unsqueeze_grad")
def reshape_gradient(x: Tensor, g: Tensor, *_axes: object) -> Tensor:
    return g.reshape(x.shape)


@rule("transpose_grad")
def transpose_gradient(g: Tensor, *, perm: Sequence[int]) -> Tensor:
    return g.transpose(sorted(range(len(perm)), key=lambda axis: g.axis(perm[axis])))


@rule("pow_grad")
def pow_gradient(x: Tensor, g: Tensor, *, y: float) -> Tensor:
    return g * y * x ** (y - 1) if y else ops.zeros_like(x)


@rule("leaky_relu_grad")
def leaky_relu_gradient(x: Tensor, g: Tensor, *, negative_slope: float) -> Tensor:
    return g * (negative_slope * (x < 0).astype(g.dtype) + (x >= 0).astype(g.dtype))


@rule("silu_grad")
def silu_gradient(x: Tensor, _y: Tensor, g: Tensor) -> Tensor:
    return g * op.Sigmoid(x) * (1 + x * (1 - op.Sigmoid(x)))


@rule("softplus_grad")
def softplus_gradient(x: Tensor, g: Tensor, *, beta: float, threshold: float) -> Tensor:
    return where(x * beta > threshold, g, g / (1 + op.Exp(-beta * x)))


@rule("gelu_grad")
def gelu_gradient(x: Tensor, g: Tensor, *, approximate: bool) -> Tensor:
    if not approximate:
        return g * (0.5 * (1 + op.Erf(x / math.sqrt(2))) + x * op.Exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
    slope = math.sqrt(2 / math.pi)
    y = op.Tanh(slope * (x + _CUBIC * x * x * x))
    return 0.5 * g * (1 + y + (x - x * y * y) * slope * (1 + 3 * _CUBIC * x * x))


@rule("softmax_grad")
def softmax_gradient(y: Tensor, g: Tensor, *, axis: int) -> Tensor:
    return (g - (g * y).sum(axis, keepdims=True)) * y


@rule("log_softmax_grad")
def log_softmax_gradient(y: Tensor, g: Tensor, *, axis: int) -> Tensor:
    return g - op.Exp(y) * g.sum(axis, keepdims=True)


@rule("max_grad", "min_grad", ignore=["keepdim", "reduce_all"])
def extreme_gradient(x: Tensor, y: Tensor, g: Tensor, axis: Sizes, *, release: Release) -> Tensor:
    if release.oldest < (3, 3):
        warn("Paddle once gave each of several equal extremes the whole gradient; it can only be shared out")
    axes = [x.axis(int(one)) for one in axis] or range(x.rank)
    kept = [1 if one in axes else size for one, size in enumerate(x.shape)]
    is_extreme = (x == y.reshape(kept)).astype(g.dtype)
    return g.reshape(kept) * is_extreme / is_extreme.sum(axes, keepdims=True)


def _derive_again(names: str, count: int) -> None:
    """These take the operands of the first gradient, then a gradient for each of its results."""

    def register(name: str) -> None:
        @rule(f"{name}_double_grad")
        def gradient(*operands: Tensor | None, release: Release, **attrs: Any) -> tuple[Any, ...]:
            facts = attrs | {"release": release}
            return _pulled_back(f"{name}_grad", operands[:count], count, operands[count:], facts)

    for name in names.split():
        register(name)


_derive_again("tanh sigmoid sin cos log square pow", 2)
_derive_again("multiply matmul", 3)


def _sum_again(name: str, sign: int) -> None:
    @rule(f"{name}_double_grad", ignore=["axis"])
    def gradient(_y: Tensor, g: Tensor, of_x: Tensor | None, of_y: Tensor | None) -> Tensor:
        total = ops.zeros_like(g) if of_x is None else ops.zeros_like(g) + of_x
        return total if of_y is None else total + sign * of_y


_sum_again("add", 1)
_sum_again("subtract", -1)
