"""The rules for Keras' layers, by family. A rule takes a layer's input, then its weights."""

from onnxport.formats.keras.rules import (  # noqa: F401
    activations,
    arrays,
    attention,
    audio,
    categories,
    convolution,
    core,
    images,
    maths,
    merging,
    noise,
    normalization,
    pooling,
    recurrent,
    reductions,
    reshaping,
    tensorflow,
)
from onnxport.formats.keras.rules.table import RULES

__all__ = ["RULES"]
