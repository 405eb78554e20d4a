"""Activations: by name in a layer's settings, as layers, and as operations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import EXPORT, Layer, Release
from onnxport.formats.keras.rules.table import RULES, rule
from onnxport.graph.dtypes import BOOL, FLOAT16
from onnxport.tensor import Tensor, arange, clip, maximum, op, split, where

Activation: TypeAlias = str | Layer | None
SELU = {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}


@rule("ReLU", "ops.ReLU")
def relu(
    x: Tensor,
    *,
    release: Release,
    negative_slope: float = 0.0,
    max_value: float | None = None,
    threshold: float = 0.0,
) -> Tensor:
    if negative_slope and max_value is None and not threshold:
        return op.LeakyRelu(x, alpha=negative_slope)
    y = x
    if threshold:
        y = where(x > threshold, x, 0) if release.since(3, 15) else thresholded_relu(x, theta=threshold)
    if max_value is not None:
        y = clip(y, 0, max_value)
    elif not threshold:
        y = op.Relu(x)
    return y - negative_slope * op.Relu(threshold - x) if negative_slope else y


@rule("LeakyReLU", "ops.LeakyRelu")
def leaky_relu(x: Tensor, *, negative_slope: float = 0.2, alpha: float | None = None) -> Tensor:
    return op.LeakyRelu(x, alpha=float(negative_slope if alpha is None else alpha))


@rule("PReLU", ignore=["shared_axes"])
def prelu(x: Tensor, alpha: Tensor) -> Tensor:
    return op.PRelu(x, alpha)


@rule("ELU", "ops.Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.Elu(x, alpha=float(alpha))


@rule("ThresholdedReLU")
def thresholded_relu(x: Tensor, *, theta: float = 1.0) -> Tensor:
    return x * (x > theta).astype(x.dtype)  # as in Keras, so that NaN stays


@rule("ops.Gelu", "tf.nn.gelu")
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return op.Gelu(x, approximate="tanh" if approximate else "none")


@rule("tf.nn.softmax")
def softmax(x: Tensor, *, axis: Sequence[int] = (-1,)) -> Tensor:
    if len(axis) == 1:
        return op.Softmax(x, axis=axis[0])
    powers = op.Exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@rule("ops.Softmax")
def softmax_operation(x: Tensor, *, axis: Sequence[int] | None = None) -> Tensor:
    return softmax(x, axis=range(x.rank) if axis is None else axis)


@rule("ops.LogSoftmax")
def log_softmax_operation(x: Tensor, *, axis: Sequence[int] | None = None) -> Tensor:
    if axis is not None and len(axis) == 1:
        return log_softmax(x, axis=axis[0])
    below = x - x.max(axis, keepdims=True)
    return below - op.Log(op.Exp(below).sum(axis, keepdims=True))


@rule("tf.nn.log_softmax")
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return op.LogSoftmax(x, axis=axis)


def very_negative(x: Tensor) -> float:
    """What Keras puts in place of a masked score."""
    return -3e4 if x.dtype == FLOAT16 else -1e9


@rule("Softmax")
def masked_softmax(
    x: Tensor,
    *,
    release: Release,
    axis: Sequence[int] = (-1,),
    mask: Tensor | None = None,
    robust_masking: bool = False,
) -> Tensor:
    if mask is None:
        return softmax(x, axis=axis)
    if release.since(3, 13) or robust_masking:
        x = where(mask if mask.dtype == BOOL else mask > 0.5, x, very_negative(x))
    else:
        x += (1 - mask.astype(x.dtype)) * very_negative(x)
    y = softmax(x, axis=axis)
    if release.since(3, 13):
        return where(mask if mask.dtype == BOOL else mask > 0.5, y, 0)
    return y * mask.astype(x.dtype) if release.since(3, 10) else y


@rule("ops.Sparsemax")
def sparsemax(x: Tensor, *, axis: int = -1) -> Tensor:
    """The nearest point of the simplex."""
    x = x.moveaxis(axis, -1)
    ordered, _ = op.TopK(x, op.Shape(x)[-1:], axis=-1)
    stays = ordered - (op.CumSum(ordered, -1) - 1) / (arange(x.shape[-1]) + 1).astype(x.dtype) > 0
    level = (where(stays, ordered, 0).sum(-1, keepdims=True) - 1) / stays.astype(x.dtype).sum(
        -1, keepdims=True
    )
    return op.Relu(x - level).moveaxis(-1, axis)


@rule("ops.Glu")
def glu(x: Tensor, *, axis: int = -1) -> Tensor:
    values, gates = split(x, 2, axis)
    return values * op.Sigmoid(gates)


@rule("ops.Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return op.Celu(x, alpha=float(alpha))


@rule("ops.SoftShrink")
def soft_shrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return where(abs(x) > threshold, x - clip(x, -threshold, threshold), 0)


@rule("ops.HardShrink")
def hard_shrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return where(abs(x) > threshold, x, 0)


@rule("ops.Threshold")
def step(x: Tensor, *, threshold: float, default_value: float) -> Tensor:
    return where(x > threshold, x, default_value)


@rule("ops.Squareplus")
def squareplus(x: Tensor, *, b: float = 4) -> Tensor:
    return (x + op.Sqrt(x * x + b)) / 2


_PLAIN: dict[str, tuple[Callable[[Tensor], Tensor], list[str]]] = {
    "relu": (op.Relu, ["ops.Relu"]),
    "relu6": (lambda x: clip(x, 0, 6), ["ops.Relu6"]),
    "sigmoid": (op.Sigmoid, ["ops.Sigmoid"]),
    "tanh": (op.Tanh, ["ops.Tanh"]),
    "selu": (functools.partial(op.Selu, **SELU), ["ops.Selu"]),
    "softplus": (op.Softplus, ["ops.Softplus"]),
    "softsign": (op.Softsign, ["ops.Softsign"]),
    "silu": (lambda x: x * op.Sigmoid(x), ["ops.Silu", "tf.nn.silu"]),
    "mish": (op.Mish, []),
    "log_sigmoid": (lambda x: -op.Softplus(-x), ["ops.LogSigmoid", "tf.math.log_sigmoid"]),
    "hard_sigmoid": (lambda x: op.HardSigmoid(x, alpha=1 / 6, beta=0.5), ["ops.HardSigmoid"]),
    "hard_silu": (op.HardSwish, ["ops.HardSilu"]),
    "hard_tanh": (lambda x: clip(x, -1, 1), ["ops.HardTanh"]),
    "tanh_shrink": (lambda x: x - op.Tanh(x), ["ops.TanhShrink"]),
    "sparse_sigmoid": (lambda x: op.HardSigmoid(x, alpha=0.5, beta=0.5), ["ops.SparseSigmoid"]),
    "sparse_plus": (lambda x: where(x < 1, maximum(x + 1, 0) ** 2 / 4, x), ["ops.SparsePlus"]),
}
for _function, _kinds in _PLAIN.values():
    RULES.same_as(dict.fromkeys(_kinds, _function), ignore=["name"])

_BY_NAME: dict[str, Callable[[Tensor], Tensor]] = {name: function for name, (function, _) in _PLAIN.items()}
_BY_NAME |= {
    function.__name__: function
    for function in (
        leaky_relu,
        elu,
        gelu,
        softmax,
        log_softmax,
        sparsemax,
        glu,
        celu,
        soft_shrink,
        hard_shrink,
        squareplus,
    )
}
_BY_NAME |= {
    "linear": lambda x: x,
    "exponential": op.Exp,
    "hard_sigmoid_of_keras_2": lambda x: op.HardSigmoid(x, alpha=0.2, beta=0.5),
    "swish": _BY_NAME["silu"],
    "hard_swish": op.HardSwish,
    "gelu_new": functools.partial(gelu, approximate=True),  # TensorFlow.js has it
    "softmax_v2": softmax,
    "log_softmax_v2": log_softmax,
}


def is_known_activation(name: str) -> bool:
    return name in _BY_NAME


def activate(x: Tensor, activation: Activation) -> Tensor:
    if activation is None:
        return x
    if isinstance(activation, Layer):
        if activation.kind in ("ReLU", "LeakyReLU", "ELU", "ThresholdedReLU", "Softmax", "Activation"):
            result: Tensor = RULES.rules[activation.kind](
                [x], activation.config, {"release": activation.release}
            )
            return result
        activation = activation.class_name
    if not isinstance(activation, str) or activation not in _BY_NAME:
        raise UnsupportedError(f"the activation {activation!r:.80} is custom code; {EXPORT}")
    return _BY_NAME[activation](x)


@rule("Activation")
def activation_layer(x: Tensor, *, activation: Any = None) -> Tensor:
    return activate(x, activation)
