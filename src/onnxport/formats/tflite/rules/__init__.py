"""The rules for TFLite's operators, by family."""

from onnxport.formats.tflite.rules import (  # noqa: F401
    activations,
    audio,
    control,
    detection,
    filter_banks,
    hashing,
    indexing,
    layers,
    maths,
    mediapipe,
    poses,
    random,
    recurrent,
    reductions,
    resources,
    sentencepiece,
    shapes,
    signal,
    stablehlo,
    text,
    tokens,
)
from onnxport.formats.tflite.rules.table import RULES

__all__ = ["RULES"]
