"""The normalisations. Those of Core ATen also give the statistics that they used."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.table import cast, rule, wide
from onnxport.graph.dtypes import DType
from onnxport.tensor import Sizes, Tensor, op


def _or_full(x: Tensor | None, shape: Sizes, value: int, dtype: DType) -> Tensor:
    return ops.full(shape, value, dtype) if x is None else x.astype(dtype)


def _moments(x: Tensor, axes: Iterable[int], eps: float, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean, and the reciprocal of the standard deviation."""
    x, axes = wide(x), list(axes)
    return x.mean(axes, keepdims), ops.rsqrt(ops.var(x, axes, keepdims=keepdims) + eps)


def _as_precise_as(weight: Tensor | None, x: Tensor) -> Tensor:
    """Under autocast, the weights stay in single precision."""
    return x if weight is None or weight.dtype == x.dtype else wide(x)


def _by_channel(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    shape = [-1, *[1] * (x.rank - 2)]
    x = x if weight is None else x * weight.astype(x.dtype).reshape(shape)
    return x if bias is None else x + bias.astype(x.dtype).reshape(shape)


@rule("layer_norm native_layer_norm", ignore="cudnn_enable")
def layer_norm(
    x: Tensor,
    *,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    result_types: Sequence[object],
) -> list[Tensor]:
    x = _as_precise_as(weight, x)
    axis, scale = -len(normalized_shape), _or_full(weight, normalized_shape, 1, x.dtype)
    y = op.LayerNormalization(
        x, scale, None if bias is None else bias.astype(x.dtype), axis=axis, epsilon=eps
    )
    return [y, *_moments(x, range(axis, 0), eps, keepdims=True)] if len(result_types) > 1 else [y]


@rule("rms_norm")
def rms_norm(
    x: Tensor, *, normalized_shape: Sizes, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    x = wide(x)
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    y = x / ops.sqrt(ops.square(x).mean(range(-len(normalized_shape), 0), keepdims=True) + eps)
    return y if weight is None else y * weight.astype(y.dtype)


@rule("group_norm", ignore="cudnn_enabled")
def group_norm(
    x: Tensor, *, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    x = _as_precise_as(weight, x)
    ones, zeros = ops.ones([num_groups], x.dtype), ops.zeros([num_groups], x.dtype)
    y = op.InstanceNormalization(_grouped(x, num_groups), ones, zeros, epsilon=eps)
    return _by_channel(y.reshape(x.shape), weight, bias)


def _grouped(x: Tensor, groups: int) -> Tensor:
    return x.reshape(x.shape[0], groups, math.prod(x.shape[2:], start=x.shape[1] // groups))


@rule("native_group_norm", ignore="N C HxW")
def native_group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, group: int, eps: float
) -> list[Tensor]:
    return [
        group_norm(x, num_groups=group, weight=weight, bias=bias, eps=eps),
        *_moments(_grouped(x, group), [2], eps),
    ]


@rule("_native_batch_norm_legit_no_training", ignore="momentum")
def frozen_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    *,
    eps: float,
) -> Tensor:
    channels, dtype = x.shape[1:2], running_mean.dtype
    scale, shift = _or_full(weight, channels, 1, dtype), _or_full(bias, channels, 0, dtype)
    return op.BatchNormalization(x.astype(dtype), scale, shift, running_mean, running_var, epsilon=eps)


@rule("batch_norm _native_batch_norm_legit", ignore="momentum cudnn_enabled")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    *,
    training: bool,
    eps: float,
) -> list[Tensor]:
    if not training and running_mean is not None and running_var is not None:
        y = frozen_batch_norm(x, weight, bias, running_mean, running_var, eps=eps)
        return [y, ops.zeros(0), ops.zeros(0)]
    mean, inverse = _moments(x, [0, *range(2, x.rank)], eps, keepdims=True)
    y = _by_channel((x.astype(mean.dtype) - mean) * inverse, weight, bias)
    return [y, mean.reshape(-1), inverse.reshape(-1)]


@rule("_native_batch_norm_legit_functional")
def tracking_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    *,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Tensor]:
    moved = running_statistics(x, running_mean, running_var, momentum=momentum, by_instance=False)
    results = batch_norm(x, weight, bias, running_mean, running_var, training=training, eps=eps)
    return [*results, *(moved if training else [running_mean, running_var])]


@rule("instance_norm", ignore="momentum cudnn_enabled")
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    use_input_stats: bool,
    eps: float,
) -> Tensor:
    if not use_input_stats:
        return batch_norm(x, weight, bias, running_mean, running_var, training=False, eps=eps)[0]
    scale, shift = _or_full(weight, x.shape[1:2], 1, x.dtype), _or_full(bias, x.shape[1:2], 0, x.dtype)
    return op.InstanceNormalization(x, scale, shift, epsilon=eps)


def running_statistics(
    x: Tensor, mean: Tensor, variance: Tensor, *, momentum: float, by_instance: bool
) -> list[Tensor]:
    """After one more step of training."""
    x, axes = x.astype(mean.dtype), [*([] if by_instance else [0]), *range(2, x.rank)]
    found = [x.mean(axes), ops.var(x, axes, ddof=1)]
    return [
        old * (1 - momentum) + (new.mean(0) if by_instance else new) * cast(momentum, old.dtype)
        for old, new in zip([mean, variance], found, strict=True)
    ]
