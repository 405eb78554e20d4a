"""Activations, softmax and dropout."""

import math
from typing import Any

from onnxport import ops
from onnxport.formats.pytorch.rules.elementwise import scaled
from onnxport.formats.pytorch.rules.table import ALONG, PROMOTED, Scalar, cast, rule, same_as
from onnxport.graph.dtypes import BOOL, DType
from onnxport.tensor import Sizes, Tensor, op, where

_SELU_DEPTH = 1.7580993408473766


def log_sigmoid(x: Tensor) -> Tensor:
    return ops.minimum(x, 0) - ops.log1p(ops.exp(-abs(x)))


same_as(
    {
        "relu": op.Relu,
        "relu6": lambda x: ops.clip(x, 0, 6),
        "sigmoid": op.Sigmoid,
        "log_sigmoid": log_sigmoid,
        "silu": lambda x: x * op.Sigmoid(x),
        "mish": op.Mish,
        "selu": op.Selu,
        "hardswish": op.HardSwish,
        "hardsigmoid": lambda x: op.HardSigmoid(x, alpha=1 / 6),
    },
    PROMOTED,
)


@rule("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return op.Gelu(x, approximate=approximate)


@rule("elu")
def elu(x: Tensor, *, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if input_scale == 1:
        return scaled(op.Elu(x, alpha=alpha), scale)
    return where(x > 0, x * scale, ops.expm1(x * input_scale) * (alpha * scale))


@rule("celu")
def celu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return elu(x, alpha=alpha, input_scale=1 / alpha)


@rule("leaky_relu")
def leaky_relu(x: Tensor, *, negative_slope: float = 0.01) -> Tensor:
    return op.LeakyRelu(x, alpha=negative_slope)


@rule("rrelu")
def rrelu(x: Tensor, *, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    if training:
        return where(x > 0, x, x * (ops.random_uniform(x.shape, x.dtype) * (upper - lower) + lower))
    return op.LeakyRelu(x, alpha=(lower + upper) / 2)


@rule("rrelu_with_noise_functional")
def core_rrelu(x: Tensor, noise: Tensor, **settings: Any) -> Tensor:
    """Its second result, the slopes that it drew, serves only training."""
    return rrelu(x, **settings)


@rule("prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return op.PRelu(x, weight.reshape([-1, *[1] * (x.rank - 2)] if x.rank > 1 else []))


@rule("hardtanh")
def hardtanh(x: Tensor, *, min_val: Scalar = -1, max_val: Scalar = 1) -> Tensor:
    return ops.clip(x, cast(min_val, x.dtype), cast(max_val, x.dtype))


@rule("softplus")
def softplus(x: Tensor, *, beta: float = 1, threshold: float = 20) -> Tensor:
    steep = scaled(x, beta)
    return where(steep > threshold, x, scaled(op.Softplus(steep), 1 / beta))


@rule("threshold")
def above(x: Tensor, *, threshold: Scalar, value: Scalar) -> Tensor:
    return where(x <= cast(threshold, x.dtype), cast(value, x.dtype), x)


@rule("hardshrink")
def hardshrink(x: Tensor, *, lambd: float = 0.5) -> Tensor:
    return where(abs(x) <= lambd, 0, x)


@rule("softshrink")
def softshrink(x: Tensor, *, lambd: float = 0.5) -> Tensor:
    return x - ops.clip(x, -lambd, lambd)


@rule("glu")
def glu(x: Tensor, *, dim: int = -1) -> Tensor:
    value, gate = ops.split(x, 2, dim)
    return value * op.Sigmoid(gate)


@rule("softmax _softmax", ALONG, ignore="half_to_float")
def softmax(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
    return op.Softmax(x.astype(dtype), axis=dim)


@rule("log_softmax _log_softmax", ALONG, ignore="half_to_float")
def log_softmax(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
    return op.LogSoftmax(x.astype(dtype), axis=dim)


@rule("_safe_softmax", ALONG)
def safe_softmax(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
    return where((x == -math.inf).all(dim, keepdims=True), 0, softmax(x, dim=dim, dtype=dtype))


def _dropped(x: Tensor, kept: Tensor, p: float) -> Tensor:
    return x * kept.astype(x.dtype) * (1 / (1 - p) if p < 1 else 0)


@rule("dropout")
def dropout(x: Tensor, *, p: float, train: bool) -> Tensor:
    return _dropped(x, ops.random_mask(x.shape, p), p) if train and p else x


@rule("feature_dropout")
def feature_dropout(x: Tensor, *, p: float, train: bool) -> Tensor:
    return _dropped(x, ops.random_mask(_channels(x), p), p) if train and p else x


@rule("native_dropout")
def native_dropout(x: Tensor, *, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False or not p:
        return x, ops.ones_like(x, BOOL)
    kept = ops.random_mask(x.shape, p)
    return _dropped(x, kept, p), kept


def _alpha_dropped(x: Tensor, shape: Sizes, p: float) -> Tensor:
    """What is dropped becomes SELU's lowest value, and then the mean and the variance are restored."""
    factor = ((_SELU_DEPTH**2 * p + 1) * (1 - p)) ** -0.5 if p < 1 else 0
    return (where(ops.random_mask(shape, p), x, -_SELU_DEPTH) + _SELU_DEPTH * p) * factor


@rule("alpha_dropout")
def alpha_dropout(x: Tensor, *, p: float, train: bool) -> Tensor:
    return _alpha_dropped(x, x.shape, p) if train and p else x


@rule("feature_alpha_dropout")
def feature_alpha_dropout(x: Tensor, *, p: float, train: bool) -> Tensor:
    return _alpha_dropped(x, _channels(x), p) if train and p else x


def _channels(x: Tensor) -> Sizes:
    return [*x.shape[:2], *[1] * (x.rank - 2)]
