"""Core ATen's backward operators. Each is the gradient of its forward rule."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from onnxport import ops
from onnxport.formats.pytorch.rules.table import RULES, rule
from onnxport.formats.pytorch.rules.windows import convolution
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Size, Sizes, Tensor, op, where


def _pullback(forward: Callable[..., Sequence[Tensor]], xs: Sequence[Tensor], g: Tensor) -> list[Tensor]:
    from onnxport.autodiff.reverse import pullback  # few programs need it, and it is slow to import

    return pullback(forward, xs, [g])


def _of_pool(name: str) -> Callable[..., list[Tensor]]:
    def backward(g: Tensor, x: Tensor, **settings: Any) -> list[Tensor]:
        settings = settings or {"output_size": g.shape[-2:]}
        return _pullback(lambda x: [RULES.rules[name]([x], settings, {})], [x], g)

    return backward


rule("avg_pool2d_backward")(_of_pool("aten.avg_pool2d"))
rule("_adaptive_avg_pool2d_backward")(_of_pool("aten.adaptive_avg_pool2d"))


@rule("max_pool2d_with_indices_backward", ignore="kernel_size stride padding dilation ceil_mode")
def max_pool_backward(g: Tensor, x: Tensor, *, indices: Tensor) -> Tensor:
    empty = ops.zeros_like(x).flatten(-2)
    return op.ScatterElements(empty, indices.flatten(-2), g.flatten(-2), axis=-1, reduction="add").reshape(
        x.shape
    )


@rule("convolution_backward", ignore="bias_sizes output_mask")
def convolution_backward(g: Tensor, x: Tensor, weight: Tensor, **settings: Any) -> list[Tensor]:
    settings = {name: value for name, value in settings.items() if name not in ("bias_sizes", "output_mask")}
    found = _pullback(lambda x, weight: [convolution(x, weight, **settings)], [x, weight], g)
    return [*found, g.sum([0, *range(2, g.rank)])]


@rule("embedding_dense_backward")
def embedding_backward(
    g: Tensor, indices: Tensor, *, num_weights: Size, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    rows = where(indices == padding_idx, -1, indices)
    totals = unsorted_segment("sum", g, rows, num_weights)
    if not scale_grad_by_freq:
        return totals
    return totals / ops.maximum(unsorted_segment("sum", ops.ones_like(g), rows, num_weights), 1)


def _through_norm(g: Tensor, normal: Tensor, rstd: Tensor, axes: Sequence[int]) -> Tensor:
    """From the gradient of a normalised tensor to that of the tensor."""
    return (g - g.mean(axes, True) - normal * (g * normal).mean(axes, True)) * rstd


@rule("native_layer_norm_backward", ignore="bias output_mask")
def layer_norm_backward(
    g: Tensor, x: Tensor, *, normalized_shape: Sizes, mean: Tensor, rstd: Tensor, weight: Tensor | None
) -> list[Tensor]:
    first, normal = x.rank - len(normalized_shape), (x - mean) * rstd
    of_x = _through_norm(g if weight is None else g * weight, normal, rstd, range(first, x.rank))
    return [of_x, (g * normal).sum(range(first)), g.sum(range(first))]


@rule("native_group_norm_backward", ignore="N C HxW output_mask")
def group_norm_backward(
    g: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, *, group: int
) -> list[Tensor]:
    shape = x.shape
    g, x = (each.reshape(shape[0], group, shape[1] // group, math.prod(shape[2:])) for each in (g, x))
    mean, rstd = mean.unsqueeze([2, 3]), rstd.unsqueeze([2, 3])
    normal = (x - mean) * rstd
    of_x = _through_norm(g if weight is None else g * weight.reshape(group, -1, 1), normal, rstd, [2, 3])
    return [of_x.reshape(shape), (g * normal).sum([0, 3]).reshape(-1), g.sum([0, 3]).reshape(-1)]
