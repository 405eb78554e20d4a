"""Reshaping, joining, slicing and padding."""

from collections.abc import Sequence

from onnxport.formats.stablehlo.elements import fixed_shape
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.sizes import are_numbers, difference, is_number, shape_in, sizes_in
from onnxport.formats.stablehlo.rules.table import MOVING, for_each_axis, other_axes, require, rule_in
from onnxport.ops.slicing import reverse
from onnxport.tensor import Size, Sizes, Tensor, maximum, minimum, op, pad


@rule_in(MOVING, op="stablehlo.reshape")
def reshape(x: Tensor, *, result: Shaped) -> Tensor:
    return x.reshape(fixed_shape(result))


@rule_in(MOVING, op="stablehlo.dynamic_reshape")
def dynamic_reshape(x: Tensor, shape: Tensor, *, result: Shaped) -> Tensor:
    return x.reshape(shape_in(shape, len(result.dims)))


@rule_in(MOVING, op="stablehlo.concatenate")
def concatenate(*xs: Tensor, dimension: int) -> Tensor:
    return op.Concat(*xs, axis=dimension)


@rule_in(MOVING, op="stablehlo.reverse")
def reverse_axes(x: Tensor, *, dimensions: Sequence[int]) -> Tensor:
    return reverse(x, dimensions)


@rule_in(MOVING, op="stablehlo.slice")
def static_slice(
    x: Tensor, *, start_indices: Sequence[int], limit_indices: Sequence[int], strides: Sequence[int]
) -> Tensor:
    return sliced(x, start_indices, limit_indices, strides)


@rule_in(MOVING, op="stablehlo.real_dynamic_slice")
def real_dynamic_slice(x: Tensor, starts: Tensor, limits: Tensor, strides: Tensor) -> Tensor:
    return sliced(x, *(sizes_in(bounds, x.rank) for bounds in (starts, limits, strides)))


@rule_in(MOVING, op="stablehlo.set_dimension_size")
def set_dimension_size(x: Tensor, size: Size, *, dimension: int) -> Tensor:
    """What lies past the size is padding, which no operator reads."""
    other_axes(x.rank, [dimension])
    return along(x, dimension, slice(size))


def along(x: Tensor, axis: int, index: slice | Size) -> Tensor:
    return x[(*[slice(None)] * axis, index)]


def sliced(x: Tensor, starts: Sizes, limits: Sizes, strides: Sizes) -> Tensor:
    """The bounds lie inside `x`, so they tell the result's sizes, which Slice alone would forget."""
    index, lengths = list[slice](), list[Size | None]()
    bounds = zip(*(for_each_axis(each, x.rank) for each in (starts, limits, strides)), x.shape, strict=True)
    for axis, (start, limit, stride, size) in enumerate(bounds):
        require(not isinstance(stride, int) or stride > 0, "its strides must be positive")
        length = (
            (limit if is_number(start, 0) else difference(limit, start)) if is_number(stride, 1) else None
        )
        if isinstance(start, Tensor) and isinstance(length, int) and length == 1:  # as a scan reads its input
            x, start, limit = op.Gather(x, start, axis=axis).unsqueeze(axis), 0, size
        first, end = None if is_number(start, 0) else start, None if difference(limit, size) == 0 else limit
        index.append(slice(first, end, None if is_number(stride, 1) else stride))
        lengths.append(length)
    y = x[tuple(index)].assume([length if isinstance(length, int) else None for length in lengths])
    names = [
        length.contents[0] if isinstance(length, Tensor) and length.contents else None for length in lengths
    ]
    if all(name in (None, dim) for name, dim in zip(names, y.ranked_dims, strict=True)):
        return y
    return y.reshape(
        [size if length is None else length for length, size in zip(lengths, y.shape, strict=True)]
    )


@rule_in(MOVING, op="stablehlo.pad")
def static_pad(
    x: Tensor,
    fill: Tensor,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
) -> Tensor:
    lows, highs, gaps = (
        for_each_axis(v, x.rank) for v in (edge_padding_low, edge_padding_high, interior_padding)
    )
    return padded(dilated(x, [gap + 1 for gap in gaps], fill), list(zip(lows, highs, strict=True)), fill)


@rule_in(MOVING, op="stablehlo.dynamic_pad")
def dynamic_pad(x: Tensor, fill: Tensor, low: Tensor, high: Tensor, interior: Tensor) -> Tensor:
    lows, highs, gaps = (sizes_in(widths, x.rank) for widths in (low, high, interior))
    return padded(dilated(x, [gap + 1 for gap in gaps], fill), list(zip(lows, highs, strict=True)), fill)


def padded(x: Tensor, widths: Sequence[Sizes], fill: Tensor) -> Tensor:
    """A negative width crops, and may crop what the other end has added."""
    flat = [width for pair in widths for width in pair]
    if not flat or (are_numbers(flat) and all(width >= 0 for width in flat)):
        return pad(x, widths, value=fill) if flat else x
    grown = pad(x, [[maximum(width, 0) for width in pair] for pair in widths], value=fill)
    starts = [-minimum(before, 0) for before, _ in widths]
    limits = [
        size + minimum(after, 0) if not is_number(minimum(after, 0), 0) else size
        for size, (_, after) in zip(grown.shape, widths, strict=True)
    ]
    return sliced(grown, starts, limits, [1] * x.rank)


def dilated(x: Tensor, factors: Sizes, fill: Tensor) -> Tensor:
    """With `factor - 1` of `fill` between each two elements."""
    for axis, factor in enumerate(factors):
        require(not isinstance(factor, int) or factor > 0, "its dilations must be positive")
        if not is_number(factor, 1):
            shape = list(x.shape)
            gaps = [(0, factor - 1 if k == axis + 1 else 0) for k in range(x.rank + 1)]
            shape[axis] *= factor
            spread = pad(x.unsqueeze(axis + 1), gaps, value=fill).reshape(shape)
            x = along(spread, axis, slice(maximum(shape[axis] - (factor - 1), 0)))
    return x
