"""Dropout and noise. They act only in a call with `training=True`, which a model may make at inference."""

import math
from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.base.diagnostics import notify
from onnxport.formats.keras.rules.activations import SELU
from onnxport.formats.keras.rules.convolution import is_channels_last
from onnxport.formats.keras.rules.table import ranks, rule
from onnxport.tensor import Tensor, op, where


def _is_active(training: bool, amount: float) -> bool:
    if training and amount > 0:
        notify("a layer called with training=True is random, with Keras' distribution but not its numbers")
    return training and amount > 0


def _kept(x: Tensor, rate: float, noise_shape: Sequence[int | None] | None) -> Tensor:
    """A size of None is the input's own."""
    if noise_shape is None:
        return ops.random_mask(op.Shape(x), rate)
    sizes = [
        x.shape[axis] if size is None else size for axis, size in enumerate(noise_shape, -len(noise_shape))
    ]
    return ops.random_mask(sizes, rate)


@rule("Dropout")
def dropout(x: Any, *, rate: float, noise_shape: Any = None, training: bool = False) -> Any:
    if not _is_active(training, rate):
        return tuple(x) if isinstance(x, list) else x
    return where(_kept(x, rate, noise_shape), x / (1 - rate), 0)


@rule(*ranks("SpatialDropout{}D"), ignore=["noise_shape"])
def spatial_dropout(x: Tensor, *, rate: float, data_format: str | None = None, training: bool = False) -> Any:
    ones = [1] * (x.rank - 2)
    shape = [None, *ones, None] if is_channels_last(data_format) else [None, None, *ones]
    return dropout(x, rate=rate, noise_shape=shape, training=training)


@rule("AlphaDropout")
def alpha_dropout(x: Tensor, *, rate: float, noise_shape: Any = None, training: bool = False) -> Tensor:
    """A dropped element takes SELU's lowest value, and then the mean and the variance are restored."""
    if not _is_active(training, rate):
        return x
    lowest = -SELU["alpha"] * SELU["gamma"]
    factor: float = ((1 - rate) * (1 + rate * lowest**2)) ** -0.5
    return factor * (where(_kept(x, rate, noise_shape), x, lowest) - lowest * rate)


@rule("GaussianDropout")
def gaussian_dropout(x: Tensor, *, rate: float, training: bool = False) -> Tensor:
    if not _is_active(training, rate):
        return x
    return x * (1 + math.sqrt(rate / (1 - rate)) * ops.random_normal(op.Shape(x), x.dtype))


@rule("GaussianNoise")
def gaussian_noise(x: Tensor, *, stddev: float, training: bool = False) -> Tensor:
    return x + stddev * ops.random_normal(op.Shape(x), x.dtype) if _is_active(training, stddev) else x


@rule("StochasticDepth")
def stochastic_depth(x: Tensor, *, drop_path_rate: float, training: bool = False) -> Any:
    """ConvNeXt's, from keras.applications."""
    return dropout(x, rate=drop_path_rate, noise_shape=[None, *[1] * (x.rank - 1)], training=training)
