"""Normalisations. Narrow floats are normalised in float32, and float64 stays float64."""

import math
from collections.abc import Iterable

from onnxport.graph.dtypes import FLOAT32
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.retyping import precise
from onnxport.tensor import Tensor, op, pad, where


def _moments(x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor]:
    axes = list(axes)
    mean = x.mean(axes, keepdims=True)
    return mean, op.Pow(x - mean, 2).mean(axes, keepdims=True)


def _standardized(x: Tensor, axes: Iterable[int], epsilon: float) -> Tensor:
    mean, variance = _moments(precise(x), axes)
    return ((precise(x) - mean) / op.Sqrt(variance + epsilon)).astype(x.dtype)


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.astype(x.dtype).unsqueeze(range(1, x.rank - 1))


def _trailing(x: Tensor, axis: int) -> range:
    return range(axis, 0) if axis < 0 else range(axis - x.rank, 0)


@decomposes("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int,
) -> list[Tensor]:
    work, running = precise(x), []
    if training_mode:
        batch = [m.flatten() for m in _moments(work, [0, *range(2, x.rank)])]
        pairs = zip((mean, variance), batch, strict=True)
        running = [old * momentum + new.astype(old.dtype) * (1 - momentum) for old, new in pairs]
        mean, variance = batch
    scale, bias, mean, variance = (_per_channel(v, work) for v in (scale, bias, mean, variance))
    return [((work - mean) * (scale / op.Sqrt(variance + epsilon)) + bias).astype(x.dtype), *running]


@decomposes("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return _standardized(x, range(2, x.rank), epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


@decomposes("GroupNormalization")
def group_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int) -> Tensor:
    groups = precise(x).reshape(x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups)
    normal = op.InstanceNormalization(groups, [1.0] * num_groups, [0.0] * num_groups, epsilon=epsilon)
    return normal.reshape(x.shape).astype(x.dtype) * _per_channel(scale, x) + _per_channel(bias, x)


@decomposes("LayerNormalization")
def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int, epsilon: float
) -> list[Tensor]:
    mean, variance = _moments(precise(x), _trailing(x, axis))
    y = _standardized(x, _trailing(x, axis), epsilon) * scale
    return [
        y if bias is None else y + bias,
        mean.astype(FLOAT32),
        (1 / op.Sqrt(variance + epsilon)).astype(FLOAT32),
    ]


@decomposes("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    work = precise(x)
    normal = work / op.Sqrt((work * work).mean(_trailing(x, axis), keepdims=True) + epsilon)
    return normal.astype(scale.dtype) * scale


@decomposes("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: tuple[int, ...], epsilon: float) -> Tensor:
    mean, variance = _moments(precise(x), axes or range(x.rank))
    return ((precise(x) - mean) / (op.Sqrt(variance) + epsilon)).astype(x.dtype)


@decomposes("LpNormalization")
def lp_norm(x: Tensor, *, axis: int, p: int) -> Tensor:
    norm = x.reduce(f"ReduceL{p}", axis, keepdims=True)
    return x / where(norm == 0, 1, norm)


@decomposes("LRN")
def local_response_norm(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    squares = pad(precise(x) * precise(x), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.rank - 2)])
    total = op.Sum(*(squares[:, start : start + 1 - size or None] for start in range(size)))
    return (precise(x) / (bias + alpha / size * total) ** beta).astype(x.dtype)
