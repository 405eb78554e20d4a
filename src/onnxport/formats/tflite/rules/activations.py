"""Activations, alone and fused into other operators."""

from collections.abc import Callable

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule, same_as
from onnxport.tensor import Tensor, clip, op

_CLAMPS: dict[str, Callable[[Tensor], Tensor]] = {
    "RELU": op.Relu,
    "RELU6": lambda x: clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: clip(x, -1, 1),
}
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **_CLAMPS,
    "NONE": op.Identity,
    "TANH": op.Tanh,
    # The reciprocal tells the two zeros apart.
    "SIGN_BIT": lambda x: ((x < 0) | (1 / x < 0)).astype(x.dtype),
}


def activate(name: str, x: Tensor) -> Tensor:
    """The activation of a recurrent cell."""
    if name not in _FUNCTIONS:
        raise UnsupportedError(f"the activation {name} is not known")
    return _FUNCTIONS[name](x)


def fused(name: str, x: Tensor) -> Tensor:
    """The activation of any other operator, whose kernel can only clamp."""
    if name in ("TANH", "SIGN_BIT"):
        notify(f"a fused {name} is left out, as LiteRT applies one only in recurrent operators")
        return x
    return activate(name, x)


same_as(
    {
        **_CLAMPS,
        "ELU": op.Elu,
        "HARD_SWISH": op.HardSwish,
        "LOGISTIC": op.Sigmoid,
        "LOG_SOFTMAX": op.LogSoftmax,
        "PRELU": op.PRelu,
        "RELU_0_TO_1": lambda x: clip(x, 0, 1),
        "TANH": op.Tanh,
    }
)


@rule("GELU")
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return op.Gelu(x, approximate="tanh" if approximate else "none")


@rule("LEAKY_RELU")
def leaky_relu(x: Tensor, *, alpha: float = 0.0) -> Tensor:
    return op.LeakyRelu(x, alpha=alpha)


@rule("SOFTMAX")
def softmax(x: Tensor, *, beta: float = 0.0) -> Tensor:
    return op.Softmax(x * beta)
