"""Which layers read a mask, and which pass one on. Files leave this out, and releases differ."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Layer, Release

HEADED = re.compile(r"MultiHeadAttention|GroupedQueryAttention")
RECURRENT = re.compile(r"(Simple)?RNN|(CuDNN)?(LSTM|GRU)|ConvLSTM[123]D|Bidirectional")
MERGING = frozenset({"Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"})
_READING = frozenset({"Attention", "AdditiveAttention", "Softmax", "GlobalAveragePooling1D"})
_PASSING = re.compile(
    r"(Ternary)?Dense|Activation|(Leaky|P|Thresholded)?ReLU|ELU|Softmax|.*(Dropout|Noise).*"
    r"|(Sync)?BatchNormalization|(Layer|Group|Unit)Normalization|ActivityRegularization"
    r"|MultiHeadAttention|GroupedQueryAttention"
)
_HEADED_ARGUMENTS = ("value", "key", "query_mask", "value_mask", "key_mask", "attention_mask")
_SECOND_ARGUMENTS = {"CategoryEncoding": ("count_weights",), "ReversibleEmbedding": ("reverse",)}
_PASSING_SINCE_3 = frozenset({"Identity", "Rescaling", "Normalization"})


def reads(layer: Layer) -> bool:
    """Whether its rule takes a `mask`."""
    if layer.release.is_javascript and layer.kind == "GlobalAveragePooling1D":
        return False
    return layer.kind in _READING or layer.kind in MERGING or bool(RECURRENT.fullmatch(layer.kind))


def has_changed_in_keras_3(layer: Layer) -> bool:
    """Whether the releases of Keras 3 differ on what it does with a mask."""
    if RECURRENT.fullmatch(layer.kind):
        return bool(layer.config.get("layer", layer).config.get("return_sequences"))
    return layer.kind in MERGING or layer.kind.endswith(("Attention", "Softmax"))


def _overlooks_lists(release: Release) -> bool:
    """The first releases of Keras 3 passed on no mask from a list of inputs."""
    return release.since(3) and not release.since(3, 4)


def makes(layer: Layer, masks: Sequence[object], release: Release) -> bool:
    """Whether its rule gives a mask after its result. `masks` are its inputs', None where there is none."""
    if layer.kind in MERGING and release.is_javascript:
        return layer.kind == "Concatenate" and any(masks)
    if layer.kind in MERGING and not _overlooks_lists(release):
        needs_all = release.since(3, 4) and layer.kind != "Concatenate"
        return all(masks) if needs_all else any(masks)
    if layer.kind in ("Embedding", "ReversibleEmbedding"):
        return bool(layer.config.get("mask_zero"))
    return layer.kind == "Masking"


def passes_given_mask(release: Release) -> bool:
    """Whether a `mask` argument goes on to later layers, in place of the input's own."""
    return not release.since(3) or release.since(3, 11)


def passes(layer: Layer, release: Release) -> int:
    """How many of its results have the mask of its first input."""
    kind, config = layer.kind, layer.config
    if release.is_javascript:  # a mask stays in the arguments that every later layer is given
        return int(kind not in MERGING and not makes(layer, [], release))
    if kind in ("Attention", "AdditiveAttention"):
        return int(not _overlooks_lists(release))
    if kind == "TimeDistributed":
        return int(not release.since(3, 16))
    if RECURRENT.fullmatch(kind):
        if release.since(3, 16) or not config.get("layer", layer).config.get("return_sequences"):
            return 0
        return 2 if kind == "Bidirectional" and config.get("merge_mode") is None else 1
    return int(bool(_PASSING.fullmatch(kind)) or (release.since(3) and kind in _PASSING_SINCE_3))


def by_keyword(layer: Layer, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A built-in layer's first argument, and all others by their names."""
    x, *others = args
    names: Sequence[str] = _SECOND_ARGUMENTS.get(layer.kind, ("mask",))
    if HEADED.fullmatch(layer.kind):
        names = _HEADED_ARGUMENTS
    elif RECURRENT.fullmatch(layer.kind):
        names = ("initial_state", "mask")
        if isinstance(x, list):
            x, others = x[0], [x[1:]] if x[1:] else []  # Keras 2 lists the states after the sequences
    if len(others) > len(names):
        raise UnsupportedError(f"{layer.name!r} is called with {len(args)} arguments by position")
    return x, {**kwargs, **dict(zip(names, others, strict=False))}
