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
    fused,
    gradients,
    images,
    indexing,
    layers,
    linear,
    losses,
    matrices,
    pooling,
    quantization,
    random,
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
