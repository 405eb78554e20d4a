"""The table that every Keras rule is registered in, and the casts that a layer's policy makes."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from onnxport.formats.keras.config import Layer, dtype_of
from onnxport.graph.dtypes import FLOAT32, DType, is_float
from onnxport.tensor import Tensor, vector
from onnxport.translation.registry import Function, RuleSet

_INSIDE_OTHERS = frozenset({"SimpleRNNCell", "LSTMCell", "GRUCell", "StackedRNNCells"})
RULES = RuleSet("keras", frozenset({"autocast"}), lists_are_values=True, resolved=_INSIDE_OTHERS)

# Settings that the weights' shapes repeat, or that only training or the choice of a kernel depends on.
_IDLE = """
    units filters kernel_size use_bias input_dim output_dim input_length depth_multiplier implementation
    dropout recurrent_dropout seed unit_forget_bias unroll sparse name rng_type
""".split()


def rule(*kinds: str, ignore: Iterable[str] = ()) -> Callable[[Function], Function]:
    return RULES.rule(*kinds, ignore=[*_IDLE, *ignore])


def is_built_in(layer: Layer) -> bool:
    """Whether its rule takes the weights of `roles_of`. Any other is called as a user's rule is."""
    rule = None if layer.is_custom else RULES.rules.get(layer.kind)
    return layer.kind in RULES.resolved or (rule is not None and not rule.takes("weights"))


def ranks(*patterns: str) -> list[str]:
    """`ranks("Conv{}D")` is Conv1D, Conv2D and Conv3D."""
    return [pattern.format(rank) for pattern in patterns for rank in (1, 2, 3)]


def tensorflow_op(name: str, *operands: Any, **attrs: Any) -> Any:
    """The result of TensorFlow's rule for one of its operators. That format loads only now."""
    from onnxport.formats.tensorflow import rules
    from onnxport.formats.tensorflow.operators import signature_of

    signature = signature_of(name)
    assert signature is not None
    given = [vector(x) if _is_numbers(x) else x for x in operands]
    result = rules.RULES.rules[name](given, attrs, signature.defaults)
    is_one = type(result) in (tuple, list) and len(result) == 1 and not name.startswith(("Unpack", "Split"))
    return result[0] if is_one else result


def _is_numbers(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, int) for item in value)


def named(prefix: str, names: str) -> list[str]:
    return [f"{prefix}.{name}" for name in names.split()]


@functools.cache
def compute_dtype(policy: str | None) -> DType:
    """A policy is a type, `mixed_` and a type, or a quantization and `_from_` and either."""
    return dtype_of(policy.rpartition("_")[2]) if policy else FLOAT32


def as_float(x: Tensor, policy: str | None) -> Tensor:
    return x if is_float(x.dtype) else x.astype(compute_dtype(policy))


def in_compute_type(x: Tensor, policy: str | None) -> Tensor:
    is_cast = policy is not None and is_float(compute_dtype(policy)) and is_float(x.dtype)
    return x.astype(compute_dtype(policy)) if is_cast else x


def with_policy(kind: str, operands: list[Any], policy: str | None) -> list[Any]:
    """A layer's input and weights, as its policy casts them."""

    def cast(value: object) -> object:
        if isinstance(value, list):
            return list(map(cast, value))
        return in_compute_type(value, policy) if isinstance(value, Tensor) else value

    if not operands or kind.startswith(("tf.", "TensorFlowOp")):
        return operands
    x, *weights = operands
    keeps_weights = kind.endswith("Normalization")  # these compute in float32
    return [x if kind == "Embedding" else cast(x), *(weights if keeps_weights else map(cast, weights))]
