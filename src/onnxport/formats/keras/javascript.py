"""Models that were made in TensorFlow.js, whose layers have Keras' names but not always its meaning."""

from onnxport.base.diagnostics import warn
from onnxport.formats.keras.config import Layer


def adapt(model: Layer) -> None:
    """Change the settings to those with which Keras would compute the same."""
    for layer in model.walk():
        if layer.kind == "DepthwiseConv2D":
            layer.config.pop("dilation_rate", None)  # it is saved, but never applied
        if _is_peculiar(layer):
            warn(
                f"TensorFlow.js computes the {layer.kind} {layer.name!r} in a way of its own, "
                "and it can only be converted as Keras does it"
            )


def _is_peculiar(layer: Layer) -> bool:
    if layer.kind == "SeparableConv2D":
        return layer.config.get("data_format") == "channels_first" and bool(layer.config.get("use_bias"))
    return layer.kind in ("CenterCrop", "RandomHeight", "RandomWidth", "Resizing")


def refuse_stray_mask(name: str) -> None:
    """There a layer that has no mask is given the last one that any layer had."""
    warn(f"TensorFlow.js may give {name!r} the mask of another branch, but it can only be converted without")
