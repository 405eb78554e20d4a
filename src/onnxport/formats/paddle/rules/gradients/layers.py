"""Gradients of convolutions, pools, resizing, normalisations and losses."""

import math
from functools import partial
from typing import Any

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules import activations, layers, pooling
from onnxport.formats.paddle.rules.convolution import is_channels_last, padding_of
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.rules.gradients.derived import (
    derive,
    forward_rule,
    masked,
    pulled_back,
    summed_to,
)
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import INT64
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Operand, Sizes, Tensor, arange, broadcast_to, maximum, minimum, op, where

derive("x x g", "conv2d depthwise_conv2d conv3d conv2d_transpose depthwise_conv2d_transpose conv3d_transpose")
derive("x x g", "grid_sample")
derive("x c c c g", "linear_interp bilinear_interp trilinear_interp bicubic_interp")
derive("x c c g", "roi_align")
derive("x c _ g", "unpool")
derive("x g", "affine_grid")
derive("x x x _ _ g", "layer_norm")
derive("x x x _ _ _ g", "group_norm")


@rule("batch_norm_grad")
def batch_norm_gradient(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    *rest: Any,
    **attrs: Any,
) -> tuple[Tensor, ...]:
    normalise = forward_rule("batch_norm", attrs)
    return pulled_back(lambda x, *affine: normalise(x, mean, variance, *affine), [x, scale, bias], rest[-1:])


@rule("instance_norm_grad")
def instance_norm_gradient(x: Tensor, scale: Tensor | None, *rest: Any, epsilon: float) -> tuple[Tensor, ...]:
    """Paddle 3.0 does not give it the bias, on which no gradient depends."""
    normalise = partial(layers.instance_norm, epsilon=epsilon)
    return pulled_back(normalise, [x, scale, ops.zeros([x.shape[1]], x.dtype)], rest[-1:])


@rule("pool2d_grad", "pool3d_grad")
def pool_gradient(
    x: Tensor, y: Tensor, g: Tensor, kernel_size: Sizes, *, release: Release, **attrs: Any
) -> Tensor:
    if attrs["pooling_type"] != "max":
        pool = forward_rule("pool2d", attrs | {"release": release})
        by_x: Tensor = pulled_back(lambda x: pool(x, kernel_size), [x], [g])[0]
        return by_x
    channels_last = is_channels_last(attrs["data_format"])
    x, y, g = (to_channels_first(each, channels_last) for each in (x, y, g))
    if attrs["global_pooling"] or attrs["adaptive"]:
        windows = pooling.adaptive_windows(x, y)
    else:
        padding = padding_of(attrs["paddings"], attrs["padding_algorithm"], len(kernel_size))
        windows = pooling.sliding_windows(x, y, list(map(int, kernel_size)), attrs["strides"], padding)
    g = where(y == -math.inf, 0, g)  # the kernel's maximum starts from the lowest finite number
    return from_channels_first(at_positions(x, pooling.first_largest(x, y, windows), g), channels_last)


@rule(
    "max_pool2d_with_index_grad",
    "max_pool3d_with_index_grad",
    ignore=["kernel_size", "strides", "paddings", "global_pooling", "adaptive", "ceil_mode"],
)
def at_positions(x: Tensor, positions: Tensor, g: Tensor) -> Tensor:
    """`positions` are within one plane of `x`."""
    # Where a window holds only minus infinity its position is past the end, and its gradient is lost.
    size = math.prod(x.shape[2:])
    planes, places = (
        ops.zeros([*x.shape[:2], size + 1], g.dtype),
        minimum(positions.flatten(2).astype(INT64), size),
    )
    return op.ScatterElements(planes, places, g.flatten(2), axis=2, reduction="add")[..., :size].reshape(
        x.shape
    )


@rule("nearest_interp_grad")
def nearest_gradient(x: Tensor, *rest: Any, data_format: str, **attrs: Any) -> Tensor:
    """Resizing the pixels' positions tells where each was read."""
    *sizes, g = rest
    channels_last = is_channels_last(data_format)
    x, g = (to_channels_first(each, channels_last) for each in (x, g))
    positions = arange(math.prod(x.shape[2:])).reshape(1, 1, *x.shape[2:])
    sources = forward_rule("nearest_interp", attrs)(positions, *sizes)
    return from_channels_first(at_positions(x, broadcast_to(sources, g.shape), g), channels_last)


@rule("prelu_grad")
def prelu_gradient(
    x: Tensor, alpha: Tensor, g: Tensor, *, mode: str, data_format: str
) -> tuple[Tensor, Tensor]:
    slopes = activations.slopes_for(x, alpha, mode, data_format)
    return where(x > 0, g, slopes * g), summed_to(where(x > 0, 0, x * g), slopes).reshape(alpha.shape)


@rule("dropout_grad", ignore=["seed", "fix_seed"])
def dropout_gradient(kept: Tensor, g: Tensor, p: Operand, *, is_test: bool, mode: str) -> Tensor:
    if is_test:
        return layers.dropout(g, None, p, mode=mode)[0]
    rate = scalar(p, g.dtype)
    return (
        where(rate == 1, 0 * g, masked(g, kept) / (1 - rate))
        if mode == "upscale_in_train"
        else masked(g, kept)
    )


@rule("cross_entropy_with_softmax_grad", ignore=["numeric_stable_mode"])
def cross_entropy_gradient(
    label: Tensor, p: Tensor, g: Tensor, *, soft_label: bool, use_softmax: bool, ignore_index: int, axis: int
) -> Tensor:
    if soft_label:
        return g * (p - label) if use_softmax else g * (-label / p)
    index = (label.squeeze(axis) if label.rank == p.rank else label).astype(INT64)
    is_label = ops.one_hot(index, p.shape[axis], axis=axis) != 0
    slopes = where(is_label, g * p - g, g * p) if use_softmax else where(is_label, -g / p, 0)
    return where((index == ignore_index).unsqueeze(axis), 0, slopes)


@rule("bce_loss_grad")
def bce_loss_gradient(x: Tensor, label: Tensor, g: Tensor) -> Tensor:
    return g * ((x - label) / maximum((1 - x) * x, 1e-12))


@rule("log_loss_grad")
def log_loss_gradient(x: Tensor, label: Tensor, g: Tensor, *, epsilon: float) -> Tensor:
    return g * ((1 - label) / (1 - x + epsilon) - label / (x + epsilon))


@rule("huber_loss_grad")
def huber_loss_gradient(gap: Tensor, g: Tensor, *, delta: float) -> tuple[Tensor, Tensor]:
    by_label = g * where(abs(gap) <= delta, gap, where(gap > 0, delta, ops.full_like(gap, -delta)))
    return -by_label, by_label
