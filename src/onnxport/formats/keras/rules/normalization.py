"""Normalisation. Narrow floats are widened for it, as in Keras."""

import math
from collections.abc import Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.table import as_float, rule
from onnxport.graph.dtypes import FLOAT32, FLOAT64, Array
from onnxport.tensor import Tensor, as_tensor, full, maximum, op

_EPSILON = 1e-7  # Keras' own
_FOR_TRAINING = (
    "momentum renorm renorm_clipping renorm_momentum synchronized fused virtual_batch_size".split()
)


def _widened(x: Tensor) -> Tensor:
    return x if x.dtype == FLOAT64 else x.astype(FLOAT32)


def _along(weight: Tensor, x: Tensor, axes: Sequence[int]) -> Tensor:
    """A weight that has these axes of `x`, ready to broadcast."""
    kept = sorted(map(x.axis, axes))
    if weight.rank != len(kept):
        return weight.astype(x.dtype)  # Keras 2 stores some with every axis
    sizes = iter(weight.shape)
    shape = [next(sizes) if axis in kept else 1 for axis in range(kept[0], x.rank)]
    return weight.astype(x.dtype).reshape(shape)


def _affine_weights(
    weights: Sequence[Tensor], scale: bool, center: bool
) -> tuple[Tensor | None, Tensor | None]:
    return weights[0] if scale else None, weights[int(scale)] if center else None


def _affine(y: Tensor, axes: Sequence[int], gamma: Tensor | None, beta: Tensor | None) -> Tensor:
    y = y if gamma is None else y * _along(gamma, y, axes)
    return y if beta is None else y + _along(beta, y, axes)


def _standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    centred = x - x.mean(axes, keepdims=True)
    return centred / op.Sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)


@rule("BatchNormalization", "SyncBatchNormalization", ignore=_FOR_TRAINING)
def batch_normalization(
    x: Tensor,
    *weights: Tensor,
    axis: Sequence[int] = (-1,),
    epsilon: float = 1e-3,
    scale: bool = True,
    center: bool = True,
    training: bool = False,
) -> Tensor:
    gamma, beta = _affine_weights(weights, scale, center)
    if training:
        others = sorted(set(range(x.rank)) - set(map(x.axis, axis)))
        return _affine(_standardized(_widened(x), others, epsilon), axis, gamma, beta).astype(x.dtype)
    return batch_norm(x, weights[-2], weights[-1], beta, gamma, axis=axis, epsilon=epsilon)


@rule("ops.BatchNorm")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor | None = None,
    scale: Tensor | None = None,
    *,
    axis: Sequence[int],
    epsilon: float = 1e-3,
) -> Tensor:
    wide = _widened(x)
    if len(axis) > 1 or x.axis(axis[0]) == 0:
        y = (wide - _along(mean, wide, axis)) / op.Sqrt(_along(variance, wide, axis) + epsilon)
        return _affine(y, axis, scale, offset).astype(x.dtype)
    scale = full(mean.shape, 1, wide.dtype) if scale is None else scale
    offset = full(mean.shape, 0, wide.dtype) if offset is None else offset
    statistics = (weight.astype(wide.dtype) for weight in (scale, offset, mean, variance))
    y = op.BatchNormalization(wide.moveaxis(axis[0], 1), *statistics, epsilon=epsilon)
    return y.moveaxis(1, axis[0]).astype(x.dtype)


@rule("LayerNormalization")
def layer_normalization(
    x: Tensor,
    *weights: Tensor,
    axis: Sequence[int] = (-1,),
    epsilon: float = 1e-3,
    scale: bool = True,
    center: bool = True,
    rms_scaling: bool = False,
) -> Tensor:
    gamma, beta = _affine_weights(weights, scale or rms_scaling, center and not rms_scaling)
    return layer_norm(x, gamma, beta, axis=axis, epsilon=epsilon, rms_scaling=rms_scaling)


@rule("ops.LayerNorm")
def layer_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    axis: Sequence[int] = (-1,),
    epsilon: float = _EPSILON,
    rms_scaling: bool = False,
) -> Tensor:
    wide, axes = _widened(x), sorted(map(x.axis, axis))
    if rms_scaling:
        # In spite of its name, this divides by the standard deviation.
        centred = wide - wide.mean(axes, keepdims=True)
        y = _affine(
            wide / op.Sqrt((centred * centred).mean(axes, keepdims=True) + epsilon), axes, gamma, None
        )
    elif axes == list(range(axes[0], x.rank)):
        gamma = full(x.shape[axes[0] :], 1, wide.dtype) if gamma is None else _along(gamma, wide, axes)
        beta = None if beta is None else _along(beta, wide, axes)
        y = op.LayerNormalization(wide, gamma, beta, axis=axes[0] - x.rank, epsilon=epsilon)
    else:
        y = _affine(_standardized(wide, axes, epsilon), axes, gamma, beta)
    return y.astype(x.dtype)


@rule("RMSNormalization", "ops.RMSNorm")
def rms_normalization(
    x: Tensor, scale: Tensor | None = None, *, axis: Sequence[int] = (-1,), epsilon: float = _EPSILON
) -> Tensor:
    wide = _widened(x)
    y = wide / op.Sqrt((wide * wide).mean(axis, keepdims=True) + epsilon)
    return (y if scale is None else y * scale.astype(y.dtype)).astype(x.dtype)


@rule("GroupNormalization")
def group_normalization(
    x: Tensor,
    *weights: Tensor,
    groups: int,
    axis: int = -1,
    epsilon: float = 1e-3,
    scale: bool = True,
    center: bool = True,
) -> Tensor:
    wide = _widened(x).moveaxis(axis, 1)
    channels = int(wide.shape[1])
    gamma, beta = _affine_weights(weights, scale, center)
    gamma = full(channels, 1, wide.dtype) if gamma is None else gamma.astype(wide.dtype)
    beta = full(channels, 0, wide.dtype) if beta is None else beta.astype(wide.dtype)
    if groups in (-1, channels) and x.rank > 2:
        y = op.InstanceNormalization(wide, gamma, beta, epsilon=epsilon)
    else:
        y = op.GroupNormalization(
            wide, gamma, beta, num_groups=channels if groups == -1 else groups, epsilon=epsilon
        )
    return y.moveaxis(1, axis).astype(x.dtype)


@rule("tf.math.l2_normalize")
def l2_normalize(x: Tensor, *, axis: Sequence[int] | None = None, epsilon: float = 1e-12) -> Tensor:
    return x / op.Sqrt(maximum((x * x).sum(axis, keepdims=True), epsilon))


@rule("ops.Normalize")
def normalize(x: Tensor, *, axis: Sequence[int] = (-1,), order: int = 2, epsilon: float = _EPSILON) -> Tensor:
    if order == 2:
        return l2_normalize(x, axis=axis, epsilon=epsilon**2)
    return x / maximum((abs(x) ** order).sum(axis, keepdims=True) ** (1 / order), epsilon)


@rule("UnitNormalization")
def unit_normalization(
    x: Tensor, *, release: Release, policy: str | None, axis: Sequence[int] = (-1,)
) -> Tensor:
    x = as_float(x, policy)
    return l2_normalize(_widened(x), axis=axis, epsilon=1e-24 if release.since(3, 6) else 1e-12).astype(
        x.dtype
    )


@rule("Normalization")
def normalization(
    x: Tensor,
    *adapted: Tensor,
    policy: str | None,
    axis: Sequence[int] = (),
    mean: Array | None = None,
    variance: Array | None = None,
    invert: bool = False,
) -> Tensor:
    x, kept = as_float(x, policy), {x.axis(one) for one in axis}
    if adapted:
        centre, spread = (
            _along(weight, x, axis) if axis else weight.astype(x.dtype) for weight in adapted[:2]
        )
    else:
        shape = [int(x.shape[one]) if one in kept else 1 for one in range(x.rank)]
        centre, spread = (_fitted(value, shape).astype(x.dtype) for value in (mean, variance))
    deviation = maximum(op.Sqrt(spread), _EPSILON)
    return centre + x * deviation if invert else (x - centre) / deviation


def _fitted(value: Array | None, shape: Sequence[int]) -> Tensor:
    if value is None:
        raise UnsupportedError("it has a mean or a variance, but not both")
    return as_tensor(value.reshape(shape) if value.size == math.prod(shape) else value)
