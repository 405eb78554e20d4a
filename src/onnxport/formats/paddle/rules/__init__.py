"""Paddle's operators, by family."""

from onnxport.formats.paddle.rules import (  # noqa: F401
    activations,
    arrays,
    boxes,
    complex,
    control,
    convolution,
    creation,
    elementwise,
    images,
    indexing,
    layers,
    linear,
    pooling,
    quantization,
    recurrent,
    reductions,
    search,
    segments,
    sequences,
    shapes,
    signal,
    suppression,
)
from onnxport.formats.paddle.spellings import RULES

__all__ = ["RULES"]
