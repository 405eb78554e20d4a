"""Activations over primitives, with ONNX's defaults. None overflows for large inputs.

These are also `onnxport.functions`, so they must work on operands of unknown type and rank.
"""

import math

from onnxport.graph.dtypes import is_float
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Tensor, op, where


@decomposes("Relu")
def relu(x: Tensor) -> Tensor:
    return op.Max(x, 0)


@decomposes("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return where(x < 0, alpha * x, x)


@decomposes("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, slope * x, x)


@decomposes("ThresholdedRelu")
def thresholded_relu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


@decomposes("Elu")
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return where(x < 0, alpha * op.Expm1(op.Min(x, 0)), x)


@decomposes("Selu")
def selu(
    x: Tensor, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return gamma * elu(x, alpha)


@decomposes("Celu")
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return op.Max(x, 0) + op.Min(alpha * op.Expm1(x / alpha), 0)


@decomposes("Clip")
def clip_with_both_bounds(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor | None:
    if not is_float(x.dtype) or (min is not None and max is not None):
        return None
    return op.Clip(x, -math.inf if min is None else min, math.inf if max is None else max)


@decomposes("Clip")
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    x = x if min is None else op.Max(x, min)
    return x if max is None else op.Min(x, max)


@decomposes("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return op.Min(op.Max(alpha * x + beta, 0), 1)


@decomposes("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5)


@decomposes("Shrink")
def shrink(x: Tensor, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return op.CastLike(where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)), x)


@decomposes("Softplus")
def softplus(x: Tensor) -> Tensor:
    return op.Max(x, 0) + op.Log1p(op.Exp(-abs(x)))


@decomposes("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@decomposes("Mish")
def mish(x: Tensor) -> Tensor:
    return x * op.Tanh(op.Softplus(x))


@decomposes("Swish")
def swish(x: Tensor, alpha: float = 1.0) -> Tensor:
    return x * op.Sigmoid(x * alpha)


@decomposes("Gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    # In the order of operations that onnxruntime recognises and fuses again.
    if approximate == "tanh":
        return x * 0.5 * (op.Tanh((x + op.Pow(x, 3) * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (op.Erf(x / math.sqrt(2)) + 1)
