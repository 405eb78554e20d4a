"""Convolutions, pools and patches. Each also takes an image that has no batch axis."""

import math
from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.formats.pytorch.rules.movement import unfold
from onnxport.formats.pytorch.rules.table import require, rule
from onnxport.graph.dtypes import FLOAT64, INT64, is_float
from onnxport.ops.pool import adaptive_bins, keeping_nan
from onnxport.tensor import Sizes, Tensor, op, vector


def _batched(x: Tensor, count: int, apply: Callable[[Tensor], Tensor]) -> Tensor:
    """`count` is the number of spatial axes."""
    return apply(x) if x.rank == count + 2 else apply(x.unsqueeze(0)).squeeze(0)


def _each(values: Sequence[int], count: int) -> list[int]:
    return list(values) * count if len(values) == 1 else list(values)


def _both_sides(padding: Sequence[int], count: int) -> list[tuple[int, int]]:
    return [(width, width) for width in _each(padding, count)]


@rule("convolution conv1d conv2d conv3d")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] | str = (0,),
    dilation: Sequence[int] = (1,),
    transposed: bool = False,
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
) -> Tensor:
    count = weight.rank - 2
    strides, dilations = _each(stride, count), _each(dilation, count)
    if padding == "same":
        totals = [(int(size) - 1) * step for size, step in zip(weight.shape[2:], dilations, strict=True)]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        pads = _both_sides([0] if isinstance(padding, str) else padding, count)
    if transposed:
        pads = [(a, b - extra) for (a, b), extra in zip(pads, _each(output_padding, count), strict=True)]

    def apply(x: Tensor) -> Tensor:
        convolve = ops.conv_transpose if transposed else ops.conv
        return convolve(x, weight, bias, strides=strides, dilations=dilations, padding=pads, groups=groups)

    return _batched(x, count, apply)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d")
def conv_transpose(x: Tensor, weight: Tensor, bias: Tensor | None = None, **settings: object) -> Tensor:
    return convolution(x, weight, bias, transposed=True, **settings)  # type: ignore[arg-type]


def _or_last_nan(positions: Tensor, pool: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The position of each window's maximum is that of its last NaN, if it has any."""
    if not is_float(x.dtype):
        return positions
    last = pool(ops.where(ops.isnan(x), _pixel_numbers(x.shape[2:]).astype(FLOAT64), -1)).astype(INT64)
    return ops.where(last < 0, positions, last)


def _pixel_numbers(image: Sizes) -> Tensor:
    return ops.arange(math.prod(image)).reshape(image)


def _register_pools(count: int) -> None:
    @rule(f"max_pool{count}d max_pool{count}d_with_indices")
    def max_pool(
        x: Tensor,
        *,
        kernel_size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        dilation: Sequence[int] = (1,),
        ceil_mode: bool = False,
        result_types: Sequence[object],
    ) -> list[Tensor]:
        window, strides, dilations = (
            _each(each, count) for each in (kernel_size, stride or kernel_size, dilation)
        )

        def pooled(x: Tensor, outputs: int) -> Tensor:
            pads = _each(padding, count) * 2
            results = op.MaxPool(
                x,
                kernel_shape=window,
                strides=strides,
                dilations=dilations,
                pads=pads,
                ceil_mode=ceil_mode,
                outputs=outputs,
            )
            # ONNX counts positions through the whole batch, and PyTorch within each channel.
            return results[0] if outputs == 1 else results[1] % math.prod(x.shape[2:])

        # The values get a node of their own, since the positions are seldom read.
        values = _batched(x, count, lambda x: keeping_nan(lambda x: pooled(x, 1), x))
        if len(result_types) == 1:
            return [values]
        return [values, _batched(x, count, lambda x: _or_last_nan(pooled(x, 2), lambda x: pooled(x, 1), x))]

    @rule(f"avg_pool{count}d")
    def avg_pool(
        x: Tensor,
        *,
        kernel_size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        require(is_float(x.dtype) or divisor_override is None, "for integers with divisor_override")
        window, strides = _each(kernel_size, count), _each(stride or kernel_size, count)
        pads = _both_sides(padding, count)

        def pooled(x: Tensor) -> Tensor:
            counts_padding = count_include_pad and any(padding)
            y = ops.average_pool(
                x,
                window,
                strides=strides,
                padding=pads,
                ceil_mode=ceil_mode,
                count_padding=counts_padding,
                overhangs=True,
            )
            if divisor_override is None:
                return y
            # With room for the windows that overhang, every mean is over a whole one.
            roomy = ops.pad(
                x, [(0, 0), (0, 0), *((a, b + s - 1) for (a, b), s in zip(pads, strides, strict=True))]
            )
            means = ops.average_pool(roomy, window, strides=strides, overhangs=True)
            return means[(..., *map(slice, y.shape[2:]))] * (math.prod(window) / divisor_override)

        return _batched(x, count, pooled)

    @rule(f"adaptive_avg_pool{count}d")
    def adaptive_avg_pool(x: Tensor, *, output_size: Sizes) -> Tensor:
        return _batched(x, count, lambda x: ops.adaptive_pool(x, output_size, is_max=False))

    @rule(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(x: Tensor, *, output_size: Sizes) -> tuple[Tensor, Tensor]:
        def pooled(x: Tensor) -> Tensor:
            return ops.adaptive_pool(x, output_size, is_max=True)

        values = _batched(x, count, lambda x: keeping_nan(pooled, x))
        return values, _batched(
            x, count, lambda x: _or_last_nan(_adaptive_positions(x, output_size), pooled, x)
        )


for _count in (1, 2, 3):
    _register_pools(_count)


def _adaptive_positions(x: Tensor, counts: Sizes) -> Tensor:
    """The last axis goes first, so that of equal elements the first in the image wins."""
    positions = ops.broadcast_to(_pixel_numbers(x.shape[2:]), x.shape)
    for axis, count in zip(range(x.rank - 1, -1, -1), reversed(counts), strict=False):
        bins, _ = adaptive_bins(x.shape[axis], count)
        binned = [op.Gather(each, bins, axis=axis) for each in (x, positions)]
        best = ops.argmax(binned[0], axis + 1, keepdims=True, assume_no_nan=True)
        x, positions = (op.GatherElements(each, best, axis=axis + 1).squeeze(axis + 1) for each in binned)
    return positions


@rule("max_unpool2d max_unpool3d", ignore="stride padding")
def max_unpool(x: Tensor, indices: Tensor, *, output_size: Sizes) -> Tensor:
    first = x.rank - len(output_size)
    empty = ops.zeros([*x.shape[:first], math.prod(output_size)], x.dtype)
    filled = op.ScatterElements(empty, indices.flatten(first), x.flatten(first), axis=-1)
    return filled.reshape(*x.shape[:first], *output_size)


@rule("im2col")
def im2col(
    x: Tensor, *, kernel_size: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    x = ops.pad(x, [*[(0, 0)] * (x.rank - 2), *_both_sides(padding, 2)])
    for size, spacing, step in zip(
        *(_each(each, 2) for each in (kernel_size, dilation, stride)), strict=True
    ):
        x = unfold(x, dimension=-2, size=(size - 1) * spacing + 1, step=step)[..., ::spacing]
    return ops.moveaxis(x, [-2, -1], [-4, -3]).flatten(-2).flatten(-4, -2)


@rule("col2im")
def col2im(
    x: Tensor,
    *,
    output_size: Sizes,
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    def folded(x: Tensor) -> Tensor:
        dilations, pads, strides = _each(dilation, 2), _each(padding, 2) * 2, _each(stride, 2)
        return op.Col2Im(
            x, vector(output_size), _each(kernel_size, 2), dilations=dilations, pads=pads, strides=strides
        )

    return _batched(x, 1, folded)
