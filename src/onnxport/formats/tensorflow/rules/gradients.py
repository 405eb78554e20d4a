"""The operators that a GradientTape leaves in a graph."""

import math
from collections.abc import Sequence

from typing_extensions import Unpack

from onnxport import ops
from onnxport.formats.tensorflow.rules.arrays import is_channels_last
from onnxport.formats.tensorflow.rules.convolution import WindowAttributes, spatial, taps_of, window_of
from onnxport.formats.tensorflow.rules.quantization import along_axis
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.contents import elements
from onnxport.graph.dtypes import INT64, lowest
from onnxport.ops.conv import kernel_gradient
from onnxport.ops.fake_quant import nudged
from onnxport.ops.segments import unsorted_segment
from onnxport.ops.slicing import mirror_pad, pairs_of
from onnxport.ops.windows import explicit_padding, extents, per_axis, to_channels_first
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    constant,
    maximum,
    op,
    pad,
    stack,
    unstack,
    vector,
    where,
)

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_TIE = 1e-5

# `x` is the operand of the operator that is differentiated, and `y` its result.
same_as(
    {
        "ReluGrad": lambda g, x: g * (x > 0).astype(g.dtype),
        "Relu6Grad": lambda g, x: g * ((x > 0) & (x < 6)).astype(g.dtype),
        "EluGrad": lambda g, y: where(y < 0, (y + 1) * g, g),
        "SeluGrad": lambda g, y: g * where(y >= 0, _SELU_SCALE, y + _SELU_SCALE * _SELU_ALPHA),
        "SoftplusGrad": lambda g, x: g / (op.Exp(-x) + 1),
        "SoftsignGrad": lambda g, x: g / ((abs(x) + 1) * (abs(x) + 1)),
        "SigmoidGrad": lambda y, g: g * y * (1 - y),
        "TanhGrad": lambda y, g: g * (1 - y * y),
        "SqrtGrad": lambda y, g: where(g == 0, 0, 0.5 * g / y),
        "RsqrtGrad": lambda y, g: where(g == 0, 0, -0.5 * (g * y) * (y * y)),
        **dict.fromkeys(["ReciprocalGrad", "InvGrad"], lambda y, g: where(g == 0, 0, -g * (y * y))),
    }
)


@rule("LeakyReluGrad")
def leaky_relu(g: Tensor, x: Tensor, *, alpha: float) -> Tensor:
    return where(x > 0, g, g * alpha)


@rule("FakeQuantWithMinMaxArgsGradient")
def fake_quant(
    g: Tensor, x: Tensor, *, min: Tensor, max: Tensor, num_bits: int, narrow_range: bool
) -> Tensor:
    low, high, _ = nudged(min, max, num_bits, narrow_range)
    return g * ((x >= low) & (x <= high)).astype(g.dtype)


@rule("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quant_and_range(
    g: Tensor, x: Tensor, min: Tensor, max: Tensor, *, num_bits: int, narrow_range: bool
) -> list[Tensor]:
    low, high, _ = nudged(min, max, num_bits, narrow_range)
    is_unused, axes = (min == 0) & (max == 0), range(x.rank - min.rank)
    by_ends = [(g * outside.astype(g.dtype)).sum(axes) for outside in (x < low, x > high)]
    by_x = fake_quant(g, x, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range)
    return [where(is_unused, g, by_x), *(where(is_unused, 0, by_end) for by_end in by_ends)]


@rule("QuantizeAndDequantizeV4Grad")
def quantize_and_dequantize(g: Tensor, x: Tensor, low: Tensor, high: Tensor, *, axis: int) -> list[Tensor]:
    is_inside = (x >= along_axis(low, x, axis)) & (x <= along_axis(high, x, axis))
    return [g * is_inside.astype(g.dtype), ops.zeros_like(low), ops.zeros_like(high)]


def _of_gathered_rows(kind: str) -> None:
    def by_each(g: Tensor, ids: Tensor) -> Tensor:
        sizes = unsorted_segment("sum", ops.ones_like(ids, g.dtype), ids, g.shape[0]).unsqueeze(
            range(1, g.rank)
        )
        return op.Gather(g if kind == "Sum" else g * (1 / (sizes if kind == "Mean" else op.Sqrt(sizes))), ids)

    @rule(f"SparseSegment{kind}Grad")
    def dense(g: Tensor, indices: Tensor, ids: Tensor, count: Size) -> Tensor:
        return unsorted_segment("sum", by_each(g, ids), indices, count)

    @rule(f"SparseSegment{kind}GradV2")
    def sparse(g: Tensor, indices: Tensor, ids: Tensor, count: Size) -> list[Tensor]:
        """Just the rows that were read, and which they are."""
        rows, _, places, _ = op.Unique(indices)
        return [dense(g, places, ids, rows.shape[0]), rows]


for _kind in ("Sum", "Mean", "SqrtN"):
    _of_gathered_rows(_kind)


@rule("BiasAddGrad")
def bias_add(g: Tensor, *, data_format: str) -> Tensor:
    return g.sum(range(g.rank - 1) if is_channels_last(data_format) else [0, *range(2, g.rank)])


@rule("BroadcastGradientArgs")
def broadcast_axes(a: Tensor, b: Tensor) -> list[Tensor]:
    """For each of two shapes, the axes over which its gradient is summed."""
    rank = maximum(a.shape[0], b.shape[0])
    wide = [pad(shape, [(rank - shape.shape[0], 0)], value=1) for shape in (a, b)]
    differ = (wide[0] != wide[1]).any() | (as_tensor(a.shape[0]) != b.shape[0])
    found = [op.NonZero((shape == 1) & differ).reshape(-1) for shape in wide]
    sizes = [elements(shape) for shape in (a, b)]
    if sizes[0] is not None and sizes[1] is not None and not (a.is_constant and b.is_constant):
        first, second = ((1,) * (int(rank) - len(each)) + each for each in (sizes[0], sizes[1]))
        for k, pairs in enumerate(
            [list(zip(first, second, strict=True)), list(zip(second, first, strict=True))]
        ):
            # Summing over a size of 1 changes nothing, so a free size matters only if the other may differ.
            if all(isinstance(own, int) or (own is not None and other in (own, 1)) for own, other in pairs):
                found[k] = vector([axis for axis, (own, _) in enumerate(pairs) if own == 1])
    return [axes.astype(a.dtype) for axes in found]


@rule("ConcatOffset")
def concat_offsets(axis: Size, shapes: list[Tensor]) -> list[Tensor]:
    rank = shapes[0].shape[0]
    starts = op.CumSum(stack(shapes), 0, exclusive=True)
    return unstack(where(arange(rank) == axis % rank, starts, 0), count=len(shapes))


def _by_kernel(
    x: Tensor, g: Tensor, window: Sequence[int], groups: int, attributes: WindowAttributes
) -> Tensor:
    """As [*window, channels / groups, filters]."""
    options, count = window_of(**attributes), len(window)
    x, g = (to_channels_first(each, options["channels_last"], count + 2) for each in (x, g))
    strides, dilations = options["strides"], per_axis(options["dilations"], count)
    reach = extents(window, dilations)
    befores = [before for before, _ in explicit_padding(x.shape[2:], reach, strides, options["padding"])]
    axes = zip(befores, x.shape[2:], g.shape[2:], reach, strides, strict=True)
    margins = [
        (before, (n - 1) * stride + extent - size - before) for before, size, n, extent, stride in axes
    ]
    kernel = kernel_gradient(pad(x, [(0, 0), (0, 0), *margins]), g, strides, dilations, groups)
    return kernel.transpose(*range(2, count + 2), 1, 0)


@rule("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
def convolution(x: Tensor, shape: Sizes, g: Tensor, **window: Unpack[WindowAttributes]) -> Tensor:
    channels = x.assume([None] * len(shape)).shape[-1 if window_of(**window)["channels_last"] else 1]
    groups = channels // int(shape[-2]) if isinstance(channels, int) else 1
    return _by_kernel(x, g, list(map(int, shape[:-2])), groups, window).reshape(shape)


@rule("DepthwiseConv2dNativeBackpropFilter")
def depthwise(x: Tensor, shape: Sizes, g: Tensor, **window: Unpack[WindowAttributes]) -> Tensor:
    return _by_kernel(x, g, list(map(int, shape[:2])), int(shape[2]), window).reshape(shape)


def _scattered(g: Tensor, positions: Tensor, shape: Sizes) -> Tensor:
    """The totals at these positions of a flattened tensor. A negative one lies in the padding."""
    return unsorted_segment("sum", g.reshape(-1), positions.reshape(-1), math.prod(shape)).reshape(shape)


def _window_positions(shape: Sizes, window: Sizes, strides: Sizes, padding: str | Sequence[Sizes]) -> Tensor:
    return taps_of(arange(math.prod(shape)).reshape(shape), window, strides, [1] * len(window), padding, -1)


@rule("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad")
def max_pool(
    x: Tensor,
    y: Tensor,
    g: Tensor,
    ksize: Sequence[int],
    strides: Sequence[int],
    *,
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Tensor:
    """Of the elements that tie in a window the first takes its gradient, and in three dimensions all do."""
    options = window_of(
        strides=strides, padding=padding, explicit_paddings=explicit_paddings, data_format=data_format
    )
    last, window = options["channels_last"], spatial(ksize, options["channels_last"])
    x, g = (each.assume([None] * len(ksize)).moveaxis(-1 if last else 1, -1) for each in (x, g))
    positions = _window_positions(x.shape, window, options["strides"], options["padding"])
    values = taps_of(x, window, options["strides"], [1] * len(window), options["padding"], lowest(x.dtype))
    if len(window) == 3:
        ties = abs(values - values.max(-2, keepdims=True)) < _TIE
        return _scattered(where(ties, g.unsqueeze(-2), 0), positions, x.shape).moveaxis(-1, -1 if last else 1)
    return _scattered(g, _first_largest(values, positions), x.shape).moveaxis(-1, -1 if last else 1)


def _first_largest(values: Tensor, positions: Tensor) -> Tensor:
    is_largest = (values == values.max(-2, keepdims=True)) & (positions >= 0)
    return op.GatherElements(positions, op.ArgMax(is_largest.astype(INT64), axis=values.rank - 2), axis=-2)


@rule("MaxPoolGradGrad", "MaxPoolGradGradV2", ignore=["data_format"])  # a CPU has only channels last
def max_pool_again(
    x: Tensor, y: Tensor, h: Tensor, ksize: Sequence[int], strides: Sequence[int], *, padding: str
) -> Tensor:
    x, window, steps = x.assume([None] * 4), ksize[1:3], strides[1:3]
    values = taps_of(x, window, steps, [1, 1], padding, lowest(x.dtype))
    chosen = _first_largest(values, _window_positions(x.shape, window, steps, padding))
    return op.Gather(h.reshape(-1), chosen.squeeze(-2))


@rule("MaxPoolGradWithArgmax", ignore=["ksize", "strides", "padding"])
def unpool(x: Tensor, g: Tensor, indices: Tensor, *, include_batch_in_index: bool) -> Tensor:
    shape, positions = x.assume([None] * 4).shape, indices.astype(INT64)
    starts = 0 if include_batch_in_index else (arange(shape[0]) * math.prod(shape[1:])).reshape(-1, 1, 1, 1)
    return _scattered(g, positions + starts, shape)


@rule("AvgPoolGrad", "AvgPool3DGrad")
def average_pool(
    shape: Sizes, g: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str
) -> Tensor:
    last = is_channels_last(data_format)
    shape, g = [shape[0], *spatial(shape, last), shape[-1 if last else 1]], g.moveaxis(-1 if last else 1, -1)
    positions = _window_positions(shape, spatial(ksize, last), spatial(strides, last), padding)
    shares = g.unsqueeze(-2) / (positions >= 0).sum(-2, keepdims=True).astype(g.dtype)
    return _scattered(broadcast_to(shares, op.Shape(positions)), positions, shape).moveaxis(
        -1, -1 if last else 1
    )


@rule("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm(
    g: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *scratch: Tensor,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """In training the mean and the variance are the batch's own, and so have gradients too."""
    last, rank = is_channels_last(data_format), len(data_format)
    seeds, wide = (
        each.assume([None] * rank).moveaxis(-1 if last else 1, -1).astype(scale.dtype) for each in (g, x)
    )
    axes, centred, inverse = range(rank - 1), wide - mean, 1 / op.Sqrt(variance + epsilon)
    own = seeds
    if is_training:
        own = seeds - seeds.mean(axes) - centred * ((seeds * centred).mean(axes) * (inverse * inverse))
    by_x = (own * (scale * inverse)).moveaxis(-1, -1 if last else 1).astype(x.dtype)
    return [by_x, (seeds * centred * inverse).sum(axes), seeds.sum(axes), *[constant([], scale.dtype)] * 2]


@rule("LRNGrad")
def local_response_norm(
    g: Tensor, x: Tensor, y: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    def of_neighbours(terms: Tensor) -> Tensor:
        wide = pad(terms.assume([None] * 4), [*[(0, 0)] * 3, (depth_radius, depth_radius)])
        return op.Gather(wide, arange(terms.shape[3])[:, None] + arange(2 * depth_radius + 1), axis=3).sum(4)

    norm = bias + alpha * of_neighbours(x * x)
    return g * norm**-beta - 2 * alpha * beta * x * of_neighbours(g * y / norm)


def totals_along(g: Tensor, axis: int, sources: Tensor, size: Size) -> Tensor:
    return unsorted_segment("sum", g.moveaxis(axis, 0), sources, size).moveaxis(0, axis)


@rule("MirrorPadGrad")
def mirrored(g: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    for axis, (before, after) in enumerate(pairs_of(paddings)):
        size = g.shape[axis] - before - after
        g = totals_along(g, axis, mirror_pad(arange(size), paddings[axis : axis + 1], mode), size)
    return g
