"""The rules for Keras' layers, by family. A rule takes a layer's input, then its weights."""

from onnxport.formats.keras.rules import (  # noqa: F401
    activations,
    algebra,
    arrays,
    attention,
    audio,
    categories,
    complex,
    convolution,
    core,
    ctc,
    functions,
    hub,
    images,
    maths,
    merging,
    noise,
    normalization,
    numerics,
    pictures,
    pooling,
    qkeras,
    recurrent,
    reductions,
    reshaping,
    statistics,
    tensorflow,
    warps,
    wrappers,
)
from onnxport.formats.keras.rules.table import RULES

__all__ = ["RULES"]
