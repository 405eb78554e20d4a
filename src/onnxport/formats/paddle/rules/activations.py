"""Activation functions."""

import math

import numpy as np

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.spellings import legacy_rule, rule, same_as
from onnxport.graph.dtypes import is_float
from onnxport.graph.families import RESHAPING
from onnxport.tensor import Tensor, as_tensor, clip, full_like, maximum, op, split, where
from onnxport.tensor.simplify import producer

# These make no NaN of finite numbers.
_KEEPING_NUMBERS = RESHAPING | frozenset(
    """Add AveragePool BatchNormalization Clip Concat Conv ConvTranspose Gemm GlobalAveragePool HardSigmoid
    HardSwish MatMul MaxPool Mul Pad ReduceMean Resize Sigmoid Slice Split Sub Tanh Transpose""".split()
)
_FREE_OF_NAN = ("DequantizeLinear", "Relu", "ThresholdedRelu")
_LONGEST_SEARCH = 256


def relu(x: Tensor) -> Tensor:
    """Paddle's makes 0 of NaN. Runtimes fuse only the plain one, so that serves wherever no NaN can come."""
    return op.ThresholdedRelu(x, alpha=0.0) if is_float(x.dtype) and _may_hold_nan(x) else op.Relu(x)


def _may_hold_nan(x: Tensor) -> bool:
    pending, seen = [x], {x}
    while pending and len(seen) < _LONGEST_SEARCH:
        value = pending.pop()
        if value.known is not None and is_float(value.dtype) and np.isnan(value.known).any():
            return True
        if value.is_constant or not is_float(value.dtype) or producer(value, *_FREE_OF_NAN):
            continue
        if (node := producer(value, *_KEEPING_NUMBERS)) is None:
            return True
        pending += set(node.dependencies) - seen
        seen.update(node.dependencies)
    return bool(pending)


same_as(
    {
        "logsigmoid": lambda x: where(x == -math.inf, math.nan, -op.Softplus(-x)),
        "relu": relu,
        "sigmoid": op.Sigmoid,
        "silu": op.Swish,
        "softsign": op.Softsign,
        "tanh": op.Tanh,
        "tanh_shrink": lambda x: x - op.Tanh(x),
    }
)


@rule("relu6(X)")
def relu6(x: Tensor, *, threshold: float = 6.0, release: Release) -> Tensor:
    honoured = threshold != 6 and release.is_before((2, 6), "relu6 lost its threshold")
    return clip(x, 0, threshold if honoured else 6)


@rule("swish(X)", ignore=["slope"])  # Paddle 1 stores its argument as `slope`, which nothing reads
def swish(x: Tensor, *, beta: float = 1.0, release: Release) -> Tensor:
    honoured = beta != 1 and release.is_before((2, 6), "swish lost its beta")
    return op.Swish(x, alpha=beta if honoured else 1.0)


@rule("hardswish", "hard_swish(X)")
def hardswish(
    x: Tensor, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0, release: Release
) -> Tensor:
    is_usual = (threshold, scale, offset) == (6, 6, 3)
    if not is_usual and release.is_before((2, 5), "hard_swish lost its attributes"):
        return clip(x + offset, 0, threshold) * x / scale
    return op.HardSwish(x)


@rule("hardsigmoid", "hard_sigmoid(X)")
def hardsigmoid(x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return op.HardSigmoid(x, alpha=slope, beta=offset)


@rule("hardtanh", "brelu(X)")
def hardtanh(x: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    return clip(x, t_min, t_max)


def _masked(x: Tensor | float, mask: Tensor, like: Tensor) -> Tensor:
    """Paddle chooses by multiplying, so an infinity that is not chosen still makes NaN."""
    return x * mask.astype(like.dtype)


@rule("hardshrink", "hard_shrink(X)")
def hardshrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return _masked(x, abs(x) > threshold, x)


@rule("softshrink(X)")
def softshrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return _masked(x - threshold, x > threshold, x) + _masked(x + threshold, x < -threshold, x)


@rule("thresholded_relu(X)")
def thresholded_relu(x: Tensor, *, threshold: float = 1.0, value: float = 0.0) -> Tensor:
    above = _masked(x, x > threshold, x)
    return above + _masked(value, x <= threshold, x) if value else above


@rule("leaky_relu(X, negative_slope=alpha)")
def leaky_relu(x: Tensor, *, negative_slope: float = 0.02, release: Release) -> Tensor:
    if negative_slope > 1 and release.is_before((2, 0), "leaky_relu changed for slopes above 1"):
        return maximum(x, x * negative_slope)
    return op.LeakyRelu(x, alpha=negative_slope)


def slopes_for(x: Tensor, alpha: Tensor, mode: str, data_format: str) -> Tensor:
    """A PRelu's, made to broadcast against its operand."""
    if mode == "element":
        return alpha.reshape(x.shape[1:])
    if mode == "all" or x.rank == 0:
        return alpha.reshape(())
    return alpha.reshape(-1, *[1] * (0 if data_format.endswith("C") else x.rank - 2))


@rule("prelu(X, Alpha)")
def prelu(x: Tensor, alpha: Tensor, *, mode: str = "all", data_format: str = "NCHW") -> Tensor:
    return op.PRelu(x, slopes_for(x, alpha, mode, data_format))


@rule("elu(X)")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.Elu(x, alpha=alpha)


@rule("celu(X)")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.Celu(x, alpha=alpha)


@rule("selu(X)")
def selu(x: Tensor, *, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772) -> Tensor:
    return op.Selu(x, alpha=alpha, gamma=scale)


@rule("gelu(X)")
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return op.Gelu(x, approximate="tanh" if approximate else "none")


def _is_seamless(x: Tensor, threshold: float) -> bool:
    """Whether softplus has become the identity, to the type's precision, where Paddle switches to it."""
    return threshold >= (37 if x.dtype.itemsize == 8 else 17)


@rule("softplus(X)")
def softplus(x: Tensor, *, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    smooth = op.Softplus(x * beta) / beta
    return smooth if beta == 1 and _is_seamless(x, threshold) else where(x * beta > threshold, x, smooth)


@rule("mish(X)")
def mish(x: Tensor, *, threshold: float = 20.0, release: Release) -> Tensor:
    if _is_seamless(x, threshold):
        return op.Mish(x)
    smooth = softplus(x, threshold=threshold)
    if release.is_before((2, 2), "mish lost its lower threshold"):
        smooth = where(x < -threshold, op.Exp(x), smooth) if threshold > 0 else op.Softplus(x)
    return x * op.Tanh(smooth)


@rule("stanh(X)")
def stanh(x: Tensor, *, scale_a: float = 0.67, scale_b: float = 1.7159) -> Tensor:
    return scale_b * op.Tanh(scale_a * x)


@legacy_rule("soft_relu(X)")
def soft_relu(x: Tensor, *, threshold: float = 40.0) -> Tensor:
    return op.Softplus(clip(x, -threshold, threshold))


@rule("softmax(X)", ignore=["data_format"])
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return full_like(x, 1) if x.dims == () else op.Softmax(x, axis=axis)


@rule("log_softmax(X)")
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    """Paddle counts no logit as more than 64 below the largest."""
    if x.dims == ():
        return full_like(x, 0)
    below = maximum(x - x.max(axis, keepdims=True), -64)
    return below - op.Log(op.Exp(below).sum(axis, keepdims=True))


@rule("maxout(X)")
def maxout(x: Tensor, *, groups: int, axis: int = 1) -> Tensor:
    axis, shape = x.axis(axis), x.shape
    return x.reshape(*shape[:axis], shape[axis] // groups, groups, *shape[axis + 1 :]).max(axis + 1)


@rule("swiglu")
def swiglu(x: Tensor, y: Tensor | None = None) -> Tensor:
    gate, value = split(x, 2, -1) if y is None else (x, y)
    return op.Swish(gate) * value


@rule("rrelu(X) -> Out, Noise")
def rrelu(x: Tensor, *, lower: float, upper: float, is_test: bool = False) -> tuple[Tensor, Tensor]:
    share = as_tensor(0.5, x) if is_test else ops.random_uniform(x.shape, x.dtype)
    slopes = where(x < 0, lower + share * (upper - lower), 1)
    return x * slopes, slopes
