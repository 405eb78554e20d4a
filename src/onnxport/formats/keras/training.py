"""What it means that a model calls a layer with `training=True`, which then holds at inference too."""

import re

from onnxport.base.diagnostics import notify, warn
from onnxport.formats.keras.config import Layer, Release

_NOISE = re.compile(r"(Alpha|Gaussian|Spatial)?Dropout([123]D)?|GaussianNoise|StochasticDepth")
_AUGMENTING = re.compile(r"Rand[A-Za-z]+|AugMix|CutMix|MixUp|Mosaic|Solarization|Equalization")
_BATCH_NORMS = ("BatchNormalization", "SyncBatchNormalization")


def is_on(given: object, name: str, release: Release) -> bool:
    """What a call's own `training` comes to, in a model that is run for inference."""
    if release.is_javascript:
        return False  # it saves a call's arguments, but `predict` does not pass them
    if given and release.since(3) and not release.tells(f"whether {name!r} trains").since(3, 16):
        notify("training=True has no effect, as in `predict` and `export` of Keras 3.0 to 3.15")
        return False
    return bool(given)


def uses_batch_statistics(layer: Layer, release: Release) -> bool:
    """Whether it does so in training. Since tf.keras, a frozen batch norm is always as at inference."""
    return layer.kind in _BATCH_NORMS and (layer.is_trainable or release.is_standalone)


def is_heeded(layer: Layer, name: str, release: Release) -> bool:
    """Whether its rule takes `training`. A layer that trains in a way which no rule repeats is refused."""
    is_unusual_norm = any(layer.config.get(key) for key in ("renorm", "virtual_batch_size"))
    if _AUGMENTING.fullmatch(layer.kind) or _drops_inside(layer):
        refuse(name)
    elif uses_batch_statistics(layer, release) and is_unusual_norm:
        refuse(name)
        return False
    return uses_batch_statistics(layer, release) or bool(_NOISE.fullmatch(layer.kind))


def refuse(name: str) -> None:
    warn(f"{name!r} is called with training=True, but can only be converted as it is at inference")


def _drops_inside(layer: Layer) -> bool:
    """As recurrent and attention layers may."""
    inner = [part for part in (*layer.config.values(), *layer.layers) if isinstance(part, Layer)]
    rates = [layer.config.get(key) for key in ("dropout", "recurrent_dropout")]
    return any(rates) or any(map(_drops_inside, inner))
