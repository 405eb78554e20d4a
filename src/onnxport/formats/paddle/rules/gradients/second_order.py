"""Gradients of gradients, as in the residual of a differential equation.

Each takes a gradient for every result of the one before. Here `h` is that of its first.
"""

from typing import Any

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.elementwise import aligned
from onnxport.formats.paddle.rules.gradients import elementwise
from onnxport.formats.paddle.rules.gradients.derived import derive, forward_rule, masked, summed_to
from onnxport.formats.paddle.spellings import PIR, RULES, rule
from onnxport.tensor import Tensor, op, where

_SMOOTH = "tanh sigmoid sin cos pow"

derive("x x g", f"{_SMOOTH} log square celu", suffix="_double_grad", of="_grad")
derive("x x x g g", "multiply matmul conv3d", suffix="_double_grad", of="_grad")
derive("x x x g g", "conv2d_grad")
derive("x x x g g", _SMOOTH, suffix="_triple_grad", of="_double_grad")
derive("x x x x x g g g", "multiply matmul", suffix="_triple_grad", of="_double_grad")

RULES.same_as(
    {
        f"{PIR}abs_double_grad": lambda x, h: where(x == 0, 0, h * x / abs(x)),
        f"{PIR}relu_double_grad": lambda y, h: masked(h, y > 0),
        f"{PIR}reshape_double_grad": lambda g, h: h.reshape(g.shape),
        f"{PIR}rsqrt_double_grad": lambda y, by_x, h: (3 / y * by_x * h, h * -0.5 * y * y * y),
        f"{PIR}sqrt_double_grad": lambda y, by_x, h: (by_x * h * -1 / y, h * 0.5 / y),
    }
)
rule("clip_double_grad")(elementwise.clip_gradient)


@rule("leaky_relu_double_grad")
def leaky_relu_again(x: Tensor, h: Tensor, *, negative_slope: float) -> Tensor:
    """At zero it takes the other side than the first gradient does."""
    return h * (negative_slope * (x <= 0).astype(h.dtype) + (x > 0).astype(h.dtype))


@rule("pad_double_grad")
def pad_again(h: Tensor, value: Tensor, **attrs: Any) -> Any:
    return forward_rule("pad", attrs)(h, value)


@rule("pad3d_double_grad")
def pad3d_again(h: Tensor, paddings: Tensor, **attrs: Any) -> Any:
    return forward_rule("pad3d", attrs)(h, paddings)


@rule("pool2d_double_grad")
def pool_again(_x: Tensor, h: Tensor, kernel_size: Tensor, *, release: Release, **attrs: Any) -> Any:
    """Paddle has it only for averages."""
    return forward_rule("pool2d", attrs | {"release": release})(h, kernel_size)


@rule("softplus_double_grad")
def softplus_again(
    x: Tensor, g: Tensor, h: Tensor, *, beta: float, threshold: float
) -> tuple[Tensor, Tensor]:
    growth = op.Exp(beta * x)
    by_x = where(beta * x > threshold, 0, h * g * beta * growth / ops.square(growth + 1))
    return by_x, elementwise.softplus_gradient(x, h, beta=beta, threshold=threshold)


@rule("elu_double_grad")
def elu_again(x: Tensor, g: Tensor, h: Tensor, *, alpha: float) -> tuple[Tensor, Tensor]:
    slope = masked(alpha * op.Exp(x), x <= 0)
    return h * g * slope, h * (slope + (x > 0))


@rule("divide_double_grad", ignore=["axis"])
def divide_again(
    b: Tensor, y: Tensor, g: Tensor, _by_a: Tensor | None, of_a: Tensor | None, of_b: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The first gradients are `g / b` and `-g * y / b`."""
    of_a, of_b = (ops.zeros([], g.dtype) if h is None else h for h in (of_a, of_b))
    by_g = (of_a - y * of_b) / b
    return summed_to(-g / b * by_g, b), -g / b * of_b, by_g


def _sum_again(name: str, sign: int) -> None:
    @rule(f"{name}_double_grad")
    def gradient(_y: Tensor, g: Tensor, of_x: Tensor | None, of_y: Tensor | None, *, axis: int) -> Tensor:
        of_x, of_y = (None if h is None else aligned(g, h, axis)[1] for h in (of_x, of_y))
        total = ops.zeros_like(g) if of_x is None else ops.zeros_like(g) + of_x
        return total if of_y is None else total + sign * of_y


_sum_again("add", 1)
_sum_again("subtract", -1)


@rule("add_triple_grad", ignore=["axis"])
def add_once_more(of_x: Tensor | None, of_y: Tensor | None, h: Tensor) -> tuple[Tensor | None, ...]:
    return tuple(None if x is None else summed_to(h, x) for x in (of_x, of_y))
