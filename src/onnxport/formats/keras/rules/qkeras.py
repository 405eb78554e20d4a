"""QKeras, whose layers round their weights and results to a few bits."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import EXPORT, Layer, Release
from onnxport.formats.keras.rules.activations import activate, is_known_activation
from onnxport.formats.keras.rules.table import RULES, rule
from onnxport.formats.keras.rules.weights import Weights
from onnxport.tensor import Tensor, clip, maximum, minimum, op, where

_EPSILON = 1e-7
_FOR_TRAINING = ("use_stochastic_rounding", "use_ste", "use_variables", "var_name")
_IDLE = ["kernel_range", "bias_range", "depthwise_range", "batch_input_shape"]


def _power_of_two(scale: Tensor) -> Tensor:
    return 2.0 ** op.Round(ops.log2(scale + _EPSILON))


def _fitted(alpha: str, x: Tensor, q: Tensor) -> Tensor:
    """The factor that brings `q` nearest to `x`, for each channel."""
    scale = (x * q).mean(range(x.rank - 1), keepdims=True) / (
        (q * q).mean(range(x.rank - 1), keepdims=True) + _EPSILON
    )
    return _power_of_two(scale) if alpha == "auto_po2" else scale


def _signs(x: Tensor) -> Tensor:
    return where(x == 0, 1, op.Sign(x))


def _bits(
    x: Tensor, bits: int = 8, integer: int = 0, symmetric: int = 0, keep_negative: int = 1, alpha: Any = None
) -> Tensor:
    steps, top = 2 ** (bits - keep_negative), 2.0**integer
    if not isinstance(alpha, str):
        if steps > 1:
            q = clip(op.Round(x * (steps / top)), keep_negative * (symmetric - steps), steps - 1) * (
                top / steps
            )
        else:
            q = _signs(x) if keep_negative else (_signs(x) + 1) / 2
        return op.Mul(q, 1 if alpha is None else alpha)

    def rounded(scale: Tensor) -> Tensor:
        return op.Sign(x) * minimum(op.Floor(abs(x) / scale + 0.5), most)

    x, most = x / top, 2 ** (bits - 1) - 1
    scale = abs(x).max(range(max(x.rank - 1, 1)), keepdims=True) / most
    q = rounded(scale)
    if alpha == "auto_po2":
        scale = _power_of_two(scale)
        for _ in range(5):
            q = rounded(scale)
            scale = _fitted(alpha, x, q)
    return op.Mul(scale * q, top)


def _relu(
    x: Tensor,
    bits: int = 8,
    integer: int = 0,
    use_sigmoid: int = 0,
    negative_slope: float = 0.0,
    relu_upper_bound: float | None = None,
) -> Tensor:
    if use_sigmoid or relu_upper_bound is not None:
        raise UnsupportedError(f"quantized_relu has a sigmoid or an upper bound; {EXPORT}")
    steps = 2 ** (bits - bool(negative_slope))
    scaled = x * (steps / 2.0**integer)
    q = clip(op.Round(scaled), 0, steps - 1)
    if negative_slope:
        q += clip(op.Round(scaled * negative_slope), -negative_slope * steps, 0)
    return op.Mul(q, 2.0**integer / steps)


def _po2(
    x: Tensor,
    bits: int = 8,
    max_value: float | None = None,
    quadratic_approximation: bool = False,
    log2_rounding: str = "rnd",
) -> Tensor:
    if quadratic_approximation or log2_rounding != "rnd":
        raise UnsupportedError(f"quantized_po2 has a quadratic approximation, or rounds down; {EXPORT}")
    reach = 2 ** (bits - 1 - (max_value is None or max_value > 1))
    size = maximum(abs(x), _EPSILON) if max_value is None else clip(abs(x), _EPSILON, max_value)
    exponent = where(abs(x) < _EPSILON, -reach, clip(op.Round(ops.log2(size)), -reach, reach - 1))
    return _signs(x) * 2.0**exponent


def _binary(x: Tensor, use_01: bool = False, alpha: Any = None) -> Tensor:
    q = (_signs(x) + 1) / 2 if use_01 else _signs(x)
    return q * (_fitted(alpha, x, q) if isinstance(alpha, str) else 1 if alpha is None else alpha)


def _ternary(
    x: Tensor, alpha: Any = None, threshold: float | None = None, number_of_unrolls: int = 5
) -> Tensor:
    if not isinstance(alpha, str):
        q = where(abs(x) >= (0.33 if threshold is None else threshold), op.Sign(x), 0)
        return q * (1 if alpha is None else alpha)
    scale = 2 * abs(x).max(range(max(x.rank - 1, 1)), keepdims=True) / 3
    scale, q = _power_of_two(scale) if alpha == "auto_po2" else scale, x
    for _ in range(min(number_of_unrolls, 64)):
        q = where(abs(scale * op.Round(x / scale)) >= scale / 2, op.Sign(x), 0)
        scale = _fitted(alpha, x, q)
    return scale * q


# With how many of its settings are in QKeras' order.
_QUANTIZERS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "quantized_bits": (_bits, 5),
    "quantized_relu": (_relu, 4),
    "quantized_po2": (_po2, 2),
    "binary": (_binary, 2),
    "ternary": (_ternary, 2),
}


def _parsed(text: str) -> tuple[str, list[object], dict[str, object]]:
    """A call such as `quantized_relu(3, 1)`. It is read, never run."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Name(name):
                return name, [], {}
            case ast.Call(ast.Name(name), args, keywords):
                named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return name, list(map(ast.literal_eval, args)), named
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return text, [], {}


def _quantized(x: Tensor, how: Any) -> Tensor:
    if how is None or (isinstance(how, str) and is_known_activation(how)):
        return activate(x, how)
    if isinstance(how, str):
        name, args, settings = _parsed(how)
    else:
        name, settings = (
            (how.class_name, how.config) if isinstance(how, Layer) else (how["class_name"], how["config"])
        )
        args = []
    settings = {key: value for key, value in settings.items() if key not in _FOR_TRAINING}
    if name in _QUANTIZERS and settings.pop("qnoise_factor", 1) == 1:
        function, positional = _QUANTIZERS[name]
        names = list(inspect.signature(function).parameters)[1 + len(args) :]
        if len(args) <= positional and settings.keys() <= set(names):
            return function(x, *args, **settings)
    raise UnsupportedError(f"the quantizer {name!r:.80} is not known with these settings; {EXPORT}")


@rule("QActivation", ignore=_IDLE)
def quantized_activation(x: Tensor, *, weights: Weights, activation: Any) -> Tensor:
    return _quantized(x, activation)


def _layer(kind: str) -> None:
    @rule(f"Q{kind}")
    def layer(
        x: Tensor, *, weights: Weights, release: Release, policy: str | None, **settings: Any
    ) -> Tensor:
        names = "depthwise_quantizer" if "Depthwise" in kind else "kernel_quantizer", "bias_quantizer"
        quantizers, activation = (
            [settings.pop(name, None) for name in names],
            settings.pop("activation", None),
        )
        plain = RULES.rules[kind]
        if unknown := [key for key in settings if not plain.heeds(key) and key not in _IDLE]:
            raise UnsupportedError(f"its setting {unknown[0]!r} is not understood")
        operands = [x, *map(_quantized, weights.values(), quantizers)]
        return _quantized(plain(operands, settings, {"release": release, "policy": policy}), activation)


for _kind in ("Dense", "Conv1D", "Conv2D", "DepthwiseConv2D"):
    _layer(_kind)
