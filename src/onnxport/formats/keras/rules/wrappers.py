"""What tensorflow-model-optimization wraps layers in, for quantization-aware training and for pruning."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras.config import EXPORT, Layer
from onnxport.formats.keras.roles import ends_in_activation, roles_of
from onnxport.formats.keras.rules.activations import activate
from onnxport.formats.keras.rules.table import RULES, is_built_in, rule
from onnxport.formats.keras.rules.weights import Weights
from onnxport.tensor import Tensor

_SCHEMES = ("Default8Bit", "DefaultNBit", "NoOpQuantizeConfig")
_QUANTIZERS = ("AllValuesQuantizer", "LastValueQuantizer", "MovingAverageQuantizer")


def _by_role(weights: Weights) -> dict[str, Tensor]:
    return {name.rpartition("/")[2].replace("depthwise_", ""): weight for name, weight in weights.items()}


def _called(layer: Layer, inputs: Sequence[Tensor], own: Mapping[str, Tensor], **changes: object) -> Tensor:
    if not is_built_in(layer) or "/" in "".join(roles_of(layer)):
        raise UnsupportedError(f"it wraps a {layer.class_name}; {EXPORT}")
    if missing := [role for role in roles_of(layer) if role not in own]:
        raise InvalidModelError(f"the file does not name its {missing[0]}; save the model as .h5")
    config = {key: value for key, value in (layer.config | changes).items() if value is not None}
    inner = RULES.rules[layer.kind]
    if unknown := [key for key in config if not inner.heeds(key) and key != "batch_input_shape"]:
        raise UnsupportedError(f"the setting {unknown[0]!r} of {layer.kind} is not understood")
    operands = [inputs[0] if len(inputs) == 1 else list(inputs), *(own[role] for role in roles_of(layer))]
    results = inner(operands, config, {"release": layer.release, "policy": layer.policy})
    result: Tensor = results[0] if type(results) is tuple else results
    return result


@rule("QuantizeLayer", ignore=["batch_input_shape"])
def quantize_layer(x: Tensor, *, weights: Weights, quantizer: Any) -> Tensor:
    if quantizer is None:
        return x
    if quantizer["class_name"] not in _QUANTIZERS:
        raise UnsupportedError(f"its {quantizer['class_name']} is custom code; {EXPORT}")
    low, high, *_ = weights.values()
    return ops.fake_quant(x, low, high, quantizer["config"]["num_bits"], quantizer["config"]["narrow_range"])


@rule("QuantizeWrapper", "QuantizeWrapperV2", ignore=["batch_input_shape"])
def quantize_wrapper(*inputs: Tensor, weights: Weights, layer: Layer, quantize_config: Any) -> Tensor:
    """Whatever has a range among the weights is rounded to it."""
    scheme, settings, own = quantize_config["class_name"], quantize_config["config"], _by_role(weights)
    if not scheme.startswith(_SCHEMES):
        raise UnsupportedError(f"its {scheme} is custom code; {EXPORT}")

    def rounded(x: Tensor, name: str) -> Tensor:
        if f"{name}_min" not in own:
            return x
        is_weight = name in own
        bits = settings.get("num_bits_weight" if is_weight else "num_bits_activation", 8)
        axis = -2 if is_weight and layer.kind == "Conv2DTranspose" else -1
        y = ops.fake_quant(x.swapaxes(axis, -1), own[f"{name}_min"], own[f"{name}_max"], bits, is_weight)
        return y.swapaxes(axis, -1)

    given = {role: rounded(weight, role) for role, weight in own.items() if role in roles_of(layer)}
    activation = layer.config.get("activation")
    if not (isinstance(activation, Layer) and activation.class_name == "QuantizeAwareActivation"):
        return rounded(_called(layer, inputs, given), "output")
    if not ends_in_activation(layer):
        raise UnsupportedError(f"it wraps a {layer.class_name}; {EXPORT}")
    y = rounded(_called(layer, inputs, given, activation=None), "pre_activation")
    function = activation.config.get("activation")
    is_plain = isinstance(function, dict) and function.get("class_name") == "NoOpActivation"
    return rounded(rounded(y if is_plain else activate(y, function), "post_activation"), "output")


@rule(
    "PruneLowMagnitude",
    ignore="pruning_schedule block_size block_pooling_type sparsity_m_by_n batch_input_shape".split(),
)
def pruned(*inputs: Tensor, weights: Weights, layer: Layer) -> Tensor:
    own = _by_role(weights)
    if "mask" in own:
        if len(weights) > len(own) or "kernel" not in own:
            raise UnsupportedError(f"it prunes a {layer.class_name}; call `strip_pruning` and save again")
        own["kernel"] *= own["mask"]
    return _called(layer, inputs, own)
