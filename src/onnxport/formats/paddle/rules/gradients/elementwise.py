"""Gradients of arithmetic and activations. At a kink each takes the side that Paddle's kernel takes."""

import math
from collections.abc import Callable

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.activations import softplus
from onnxport.formats.paddle.rules.elementwise import aligned, scalar
from onnxport.formats.paddle.rules.gradients.derived import derive, masked, summed_to
from onnxport.formats.paddle.spellings import PIR, RULES, rule
from onnxport.ops import special
from onnxport.tensor import Operand, Tensor, as_tensor, concat, op, split, where

_CUBIC = 0.044715  # in the approximation of gelu

derive("x g", "sin cos log square")
derive("x x g", "add subtract multiply elementwise_pow")
derive("x x _ g", "divide")
derive("c x x g", "where")
derive("x c c g", "masked_fill")  # Paddle's kernels disagree on the gradient of the value

_FROM_ONE_OPERAND: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "abs": lambda x, g: where(x == 0, 0, g * (x / abs(x))),
    "acos": lambda x, g: -g / op.Sqrt(1 - x * x),
    "acosh": lambda x, g: g / op.Sqrt(x * x - 1),
    "asin": lambda x, g: g / op.Sqrt(1 - x * x),
    "asinh": lambda x, g: g / op.Sqrt(x * x + 1),
    "atan": lambda x, g: g / (1 + x * x),
    "atanh": lambda x, g: g / (1 - x * x),
    "cosh": lambda x, g: g * op.Sinh(x),
    "digamma": lambda x, g: g * where(x == math.inf, math.nan, special.zeta(as_tensor(2, x), x)),
    "erf": lambda x, g: g * (2 / math.sqrt(math.pi)) * op.Exp(-x * x),
    "erfinv": lambda y, g: math.sqrt(math.pi) / 2 * g * op.Exp(y * y),
    "exp": lambda y, g: g * y,
    "expm1": lambda y, g: g * y + g,
    "gammaln": lambda x, g: g * special.digamma(x),
    "hardswish": lambda x, g: g * (masked(masked(2 * x + 3, x > -3) / 6, x < 3) + ~(x < 3)),
    "lgamma": lambda x, g: g * special.digamma(x),
    "log10": lambda x, g: g / (x * math.log(10)),
    "log1p": lambda x, g: g * (1 / (x + 1)),
    "log2": lambda x, g: g / (x * math.log(2)),
    "logsigmoid": lambda x, g: g * where(x == -math.inf, math.nan, op.Sigmoid(-x)),
    "reciprocal": lambda y, g: -g * y * y,
    "relu": lambda y, g: masked(g, y > 0),
    "relu6": lambda y, g: masked(g, (y > 0) & (y < 6)),
    "rsqrt": lambda y, g: -0.5 * g * y * y * y,
    "sigmoid": lambda y, g: g * y * (1 - y),
    "sinh": lambda x, g: g * op.Cosh(x),
    "softsign": lambda x, g: g * (1 / ops.square(1 + abs(x))),
    "sqrt": lambda y, g: 0.5 * g / y,
    "swish": lambda x, g: g * (op.Swish(x) + op.Sigmoid(x) * (1 - op.Swish(x))),
    "tan": lambda x, g: g / ops.square(op.Cos(x)),
    "tanh": lambda y, g: g * (1 - y * y),
    "tanh_shrink": lambda x, g: g * ops.square(op.Tanh(x)),
}
RULES.same_as({f"{PIR}{name}_grad": function for name, function in _FROM_ONE_OPERAND.items()})


@rule("ceil_grad", "floor_grad", "rint_grad", "round_grad")
def step_gradient(g: Tensor) -> Tensor:
    return 0 * g


@rule("trunc_grad")
def trunc_gradient(g: Tensor) -> Tensor:
    return ops.zeros_like(g)


@rule("pow_grad")
def pow_gradient(x: Tensor, g: Tensor, *, y: float) -> Tensor:
    return g * y * x ** (y - 1) if y else ops.zeros_like(x)


@rule("logit_grad")
def logit_gradient(x: Tensor, g: Tensor, *, eps: float, release: Release) -> Tensor:
    is_flat = eps or release.is_before((3, 1), "the gradient of a logit outside its domain became NaN")
    return where((x < eps) | (x > 1 - eps), 0 if is_flat else math.nan, g * (1 / ((1 - x) * x)))


@rule("clip_grad")
def clip_gradient(x: Tensor, g: Tensor, low: Operand, high: Operand, *, release: Release) -> Tensor:
    low, high = scalar(low, x.dtype), scalar(high, x.dtype)
    if release.is_before((3, 1), "a bound of clip began to pass a gradient"):
        return where((x > low) & (x < high), g, 0)
    return where((x >= low) & (x <= high), g, 0)


def _of_extremum(name: str, wins: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{name}imum_grad")
    def gradient(
        x: Tensor, y: Tensor, g: Tensor, *, axis: int = -1, release: Release
    ) -> tuple[Tensor, Tensor]:
        a, b = aligned(x, y, axis)
        if release.is_before((3, 1), "equal operands began to share a gradient"):
            by_a, by_b = masked(g, wins(a, b)), masked(g, wins(b, a) | (a == b))
        else:
            by_a, by_b = (masked(g, wins(*pair)) + masked(g / 2, a == b) for pair in ((a, b), (b, a)))
        return summed_to(by_a, a).reshape(x.shape), summed_to(by_b, b).reshape(y.shape)

    @rule(f"f{name}_grad")
    def gradient_of_numbers(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        is_first = wins(a, b) | (a == b) | ops.isnan(b)
        return summed_to(masked(g, is_first), a), summed_to(masked(g, ~is_first), b)


_of_extremum("max", ops.greater)
_of_extremum("min", ops.less)


@rule("lerp_grad")
def lerp_gradient(a: Tensor, b: Tensor, weight: Tensor, _y: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    return summed_to((1 - weight) * g, a), summed_to(weight * g, b)


@rule("atan2_grad")
def atan2_gradient(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    square = a * a + b * b
    return summed_to(g * b / square, a), summed_to(-g * a / square, b)


@rule("remainder_grad")
def remainder_gradient(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    return summed_to(g, a), summed_to(-g * op.Floor(a / b), b)


@rule("copysign_grad")
def copysign_gradient(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    return summed_to(where(a == 0, a, g * (ops.copysign(a, b) / a)), a), ops.zeros_like(b)


@rule("heaviside_grad")
def heaviside_gradient(a: Tensor, b: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    return summed_to(0 * g, a), summed_to(masked(g, a == 0), b)


@rule("leaky_relu_grad")
def leaky_relu_gradient(x: Tensor, g: Tensor, *, negative_slope: float) -> Tensor:
    return g * (negative_slope * (x < 0).astype(g.dtype) + (x >= 0).astype(g.dtype))


@rule("rrelu_grad")
def rrelu_gradient(x: Tensor, slopes: Tensor, g: Tensor) -> Tensor:
    return where(x > 0, g, slopes * g)


@rule("elu_grad")
def elu_gradient(x: Tensor, y: Tensor, g: Tensor, *, alpha: float) -> Tensor:
    return where(y > 0, g, g * (y + alpha)) if alpha > 0 else where(x > 0, g, g * alpha * op.Exp(x))


@rule("celu_grad")
def celu_gradient(x: Tensor, g: Tensor, *, alpha: float) -> Tensor:
    curved = g * op.Exp(x / alpha)
    return masked(g, x > 0) + masked(curved, x <= 0) + 0 * g + 0 * curved


@rule("selu_grad")
def selu_gradient(y: Tensor, g: Tensor, *, scale: float, alpha: float) -> Tensor:
    return g * where(y <= 0, y + scale * alpha, scale)


@rule("hardsigmoid_grad", ignore=["offset"])
def hardsigmoid_gradient(y: Tensor, g: Tensor, *, slope: float) -> Tensor:
    return masked(g, (y > 0) & (y < 1)) * slope


@rule("hardtanh_grad")
def hardtanh_gradient(x: Tensor, g: Tensor, *, t_min: float, t_max: float) -> Tensor:
    return masked(g, (x > t_min) & (x < t_max))


@rule("hardshrink_grad")
def hardshrink_gradient(x: Tensor, g: Tensor, *, threshold: float, release: Release) -> Tensor:
    is_open = release.is_before((3, 1), "the threshold of hardshrink began to pass a gradient")
    return masked(g, abs(x) > threshold if is_open else abs(x) >= threshold)


@rule("softshrink_grad")
def softshrink_gradient(x: Tensor, g: Tensor, *, threshold: float) -> Tensor:
    return masked(g, abs(x) > threshold)


@rule("thresholded_relu_grad", ignore=["value"])
def thresholded_relu_gradient(x: Tensor, g: Tensor, *, threshold: float) -> Tensor:
    return masked(g, x > threshold)


@rule("stanh_grad")
def stanh_gradient(x: Tensor, g: Tensor, *, scale_a: float, scale_b: float) -> Tensor:
    return g * scale_a * scale_b * (1 - ops.square(op.Tanh(scale_a * x)))


@rule("silu_grad")
def silu_gradient(x: Tensor, _y: Tensor, g: Tensor) -> Tensor:
    return g * op.Sigmoid(x) * (1 + x * (1 - op.Sigmoid(x)))


@rule("swiglu_grad")
def swiglu_gradient(x: Tensor, other: Tensor | None, g: Tensor) -> tuple[Tensor, ...]:
    gate, value = split(x, 2, -1) if other is None else (x, other)
    opened = gate * op.Sigmoid(gate)
    by_each = g * value * op.Sigmoid(gate) * (1 + gate - opened), g * opened
    return (concat(by_each, -1),) if other is None else by_each


@rule("softplus_grad")
def softplus_gradient(x: Tensor, g: Tensor, *, beta: float, threshold: float) -> Tensor:
    return where(x * beta > threshold, g, g / (1 + op.Exp(-beta * x)))


@rule("mish_grad")
def mish_gradient(x: Tensor, g: Tensor, *, threshold: float) -> Tensor:
    smooth = softplus(x, threshold=threshold)
    gate = op.Tanh(smooth)
    return g * (gate + x * (1 - gate * gate) * (1 - op.Exp(-smooth)))


@rule("gelu_grad")
def gelu_gradient(x: Tensor, g: Tensor, *, approximate: bool) -> Tensor:
    if not approximate:
        return g * (0.5 * (1 + op.Erf(x / math.sqrt(2))) + x * op.Exp(-0.5 * x * x) / math.sqrt(2 * math.pi))
    slope = math.sqrt(2 / math.pi)
    y = op.Tanh(slope * (x + _CUBIC * x * x * x))
    return 0.5 * g * (1 + y + (x - x * y * y) * slope * (1 + 3 * _CUBIC * x * x))
