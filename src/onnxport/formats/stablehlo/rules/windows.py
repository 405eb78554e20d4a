"""Reductions over sliding windows, which is also how pools and running totals are written."""

import functools
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.indexing import scattered_rows
from onnxport.formats.stablehlo.rules.movement import along, dilated, padded
from onnxport.formats.stablehlo.rules.reductions import with_initials
from onnxport.formats.stablehlo.rules.regions import Reducer, Tensors, predicate
from onnxport.formats.stablehlo.rules.sizes import are_numbers, difference, is_number, pairs, sizes_in
from onnxport.formats.stablehlo.rules.table import (
    TAKING_COMPLEX,
    Number,
    Regions,
    for_each_axis,
    require,
    rule,
    rule_in,
)
from onnxport.graph.dtypes import FLOAT32, INT64, is_float
from onnxport.ops.conv import conv
from onnxport.ops.pool import keeping_nan, max_pool
from onnxport.tensor import (
    Size,
    Sizes,
    Step,
    Tensor,
    arange,
    broadcast_to,
    cond,
    constant,
    loop,
    maximum,
    op,
    where,
)

_WIDEST_UNROLLED = 8
_LARGEST_KERNEL = 1 << 18


class Slide(NamedTuple):
    """How a window moves along one axis."""

    width: Size
    stride: Size = 1
    dilation: Size = 1
    before: Size = 0
    after: Size = 0

    @property
    def extent(self) -> Size:
        return (self.width - 1) * self.dilation + 1

    @property
    def is_idle(self) -> bool:
        return are_numbers(self) and (self.width, self.stride, self.before, self.after) == (1, 1, 0, 0)

    def positions(self, size: Size) -> Tensor:
        """A row for each window, of where its elements are along a padded axis."""
        starts = arange(0, maximum(size - self.extent + 1, 0), self.stride)
        return starts[:, None] + arange(self.width) * self.dilation


def slides_of(rank: int, window: Sizes, strides: Sizes, dilations: Sizes, padding: Sizes) -> list[Slide]:
    steps = zip(
        for_each_axis(window, rank),
        for_each_axis(strides, rank, 1),
        for_each_axis(dilations, rank, 1),
        strict=True,
    )
    slides = [Slide(*step, *pair) for step, pair in zip(steps, pairs(padding, rank), strict=True)]
    require(
        all(n > 0 for slide in slides for n in slide[:3] if isinstance(n, int)), "its window must be positive"
    )
    return slides


@rule_in(TAKING_COMPLEX, op="stablehlo.reduce_window")
def reduce_window(
    *operands: Number,
    window_dimensions: Sizes,
    window_strides: Sizes = (),
    base_dilations: Sizes = (),
    window_dilations: Sizes = (),
    padding: Sizes = (),
    regions: Regions,
    result_types: Sequence[Shaped],
) -> list[Number]:
    reducer, xs, initials = with_initials(operands, regions, result_types)
    slides = slides_of(xs[0].rank, window_dimensions, window_strides, window_dilations, padding)
    factors = for_each_axis(base_dilations, len(slides), 1)
    xs = [dilated(x, factors, initial) for x, initial in zip(xs, initials, strict=True)]
    return reducer.values(
        _running(reducer, xs, initials, slides)
        or _pooled(reducer, xs, initials, slides)
        or _windowed(reducer, xs, initials, slides)
    )


@rule_in(TAKING_COMPLEX, op="stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(
    *operands: Number, regions: Regions, result_types: Sequence[Shaped]
) -> list[Number]:
    """Its last five operands are what `reduce_window` has as attributes."""
    given = [x for x in operands[-5:] if isinstance(x, Tensor)]
    require(len(operands) > 5 == len(given), "it lacks the operands that describe its window")
    rank = operands[0].rank
    window, strides, base_dilations, dilations = (sizes_in(x, rank) for x in given[:4])
    return reduce_window(
        *operands[:-5],
        window_dimensions=window,
        window_strides=strides,
        base_dilations=base_dilations,
        window_dilations=dilations,
        padding=sizes_in(given[4], 2 * rank),
        regions=regions,
        result_types=result_types,
    )


def _running(
    reducer: Reducer, xs: Tensors, initials: Tensors, slides: Sequence[Slide]
) -> list[Tensor] | None:
    """A window as long as its axis, with all the padding at one end, would take quadratic time."""
    moving = [(axis, slide) for axis, slide in enumerate(slides) if not slide.is_idle]
    if len(moving) != 1 or (reducer.kinds and not reducer.are_neutral(initials)):
        return None
    ((axis, (width, stride, dilation, before, after)),) = moving
    reverse = is_number(before, 0)
    is_one_sided = difference(width, after if reverse else before) == 1 and (reverse or is_number(after, 0))
    if not (is_one_sided and is_number(stride, 1) and is_number(dilation, 1)):
        return None
    size = xs[0].shape[axis]
    surplus = difference(width, size)
    if surplus is None and isinstance(width, int):
        return None
    return cond(
        width >= size if surplus is None else surplus >= 0,
        lambda: reducer.starting_from(initials, reducer.running(xs, axis, reverse)),
        lambda: _windowed(reducer, xs, initials, slides),
    )


def _pooled(reducer: Reducer, xs: Tensors, initials: Tensors, slides: Sequence[Slide]) -> list[Tensor] | None:
    """A maximum or a sum over the pixels of an image. The sum is a convolution with ones, which is exact."""
    x, idle = xs[0], [axis for axis, slide in enumerate(slides) if slide.is_idle]
    is_image = len(xs) == 1 and is_float(x.dtype) and 3 <= x.rank <= 5 and len(idle) >= 2
    if not (is_image and reducer.are_neutral(initials) and all(are_numbers(slide[:3]) for slide in slides)):
        return None
    outer = [idle[0], idle[-1] if idle[-1] == x.rank - 1 else idle[1]]
    spatial = [axis for axis in range(x.rank) if axis not in outer]
    window, strides, dilations = ([int(slides[axis][part]) for axis in spatial] for part in range(3))
    image, channels = x.transpose(outer + spatial), x.ranked_dims[outer[1]]
    widths = [(slides[axis].before, slides[axis].after) for axis in spatial]
    if reducer.kinds == ["max"]:
        pool = partial(max_pool, window=window, strides=strides, dilations=dilations, padding=widths)
        y = keeping_nan(pool, image)
    elif reducer.kinds == ["add"] and x.dtype == FLOAT32 and _suits_a_kernel(channels, window):
        ones = constant(np.ones([int(x.shape[outer[1]]), 1, *window], x.dtype))
        y = conv(image, ones, strides=strides, dilations=dilations, padding=widths)
    else:
        return None
    return [y.transpose(np.argsort(outer + spatial).tolist())]


def _suits_a_kernel(channels: object, window: Sequence[int]) -> bool:
    return isinstance(channels, int) and 0 < channels * math.prod(window) <= _LARGEST_KERNEL


def _windowed(reducer: Reducer, xs: Tensors, initials: Tensors, slides: Sequence[Slide]) -> list[Tensor]:
    """One axis at a time. From the last to the first keeps the elements' order."""
    widths = [(slide.before, slide.after) for slide in slides]
    ys = [padded(x, widths, initial) for x, initial in zip(xs, initials, strict=True)]
    for axis, slide in reversed(list(enumerate(slides))):
        if not slide.is_idle:
            ys = _slid(reducer, ys, axis, slide)
    return reducer.starting_from(initials, ys)


def _slid(reducer: Reducer, xs: Tensors, axis: int, slide: Slide) -> list[Tensor]:
    if not are_numbers(slide[:3]) or slide.width > _WIDEST_UNROLLED:
        positions = slide.positions(xs[0].shape[axis])
        return reducer.over([op.Gather(x, positions, axis=axis) for x in xs], [axis + 1])
    reach = int(slide.extent) - 1
    taps = (
        slice(start, start - reach or None, slide.stride)
        for start in range(0, reach + 1, int(slide.dilation))
    )
    return functools.reduce(reducer, [[along(x, axis, tap) for x in xs] for tap in taps])


@rule("stablehlo.select_and_scatter")
def select_and_scatter(
    x: Tensor,
    source: Tensor,
    initial: Tensor,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] = (),
    padding: Sequence[int] = (),
    regions: Regions,
    result_types: Sequence[Shaped],
) -> Tensor:
    """The gradient of a pool: each window chooses an element, which is never padding, to get its source."""
    require(
        len(regions) == 2 and source.rank == x.rank > 0, "it needs two regions, and a source for each window"
    )
    slides, flat = slides_of(x.rank, window_dimensions, window_strides, (), padding), x.flatten()
    # For each offset within a window, the element that every window has there, or -1.
    places = padded(arange(x.size).reshape(x.shape), [slide[3:] for slide in slides], constant(-1, INT64))
    axis = x.rank - 1  # where each axis in turn stands, as the offsets along the later ones go to the front
    for slide in reversed(slides):
        places = op.Gather(places, slide.positions(places.shape[axis]), axis=axis).moveaxis(axis + 1, 0)
    places = places.reshape([math.prod(window_dimensions), source.size])

    def choose(turn: Tensor, chosen: Tensor) -> Step:
        rival = places[turn + 1]
        stays = predicate(regions[0], op.Gather(flat, chosen), op.Gather(flat, rival))
        return Step([where((rival < 0) | ((chosen >= 0) & stays), chosen, rival)])

    (chosen,) = loop(choose, [places[0]], trips=len(places) - 1)
    reducer = Reducer(regions[1], [source], result_types)
    base = [broadcast_to(start, [x.size + 1]) for start in reducer.tensors([initial])]
    (result,) = scattered_rows(
        reducer, base, where(chosen < 0, x.size, chosen), reducer.tensors([source.flatten()])
    )
    return result[:-1].reshape(x.shape)
