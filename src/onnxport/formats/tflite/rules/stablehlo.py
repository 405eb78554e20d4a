"""The StableHLO operators that LiteRT runs, but for control flow and random bits."""

import math
import operator
from collections.abc import Callable, Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.shapes import dilate
from onnxport.formats.tflite.rules.table import rule, same_as
from onnxport.graph.dtypes import INT64
from onnxport.graph.types import TensorType
from onnxport.tensor import (
    Size,
    Sizes,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    builder,
    clip,
    maximum,
    op,
    pad,
    parameter,
    where,
)
from onnxport.translation.source import Body

same_as(
    {
        "STABLEHLO_ADD": operator.add,
        "STABLEHLO_AND": operator.and_,
        "STABLEHLO_MAXIMUM": op.Max,
        "STABLEHLO_MINIMUM": op.Min,
        "STABLEHLO_MULTIPLY": operator.mul,
        "STABLEHLO_SHIFT_LEFT": operator.lshift,
    }
)

# Ways to combine elements, by the names that ScatterElements has for them.
_BY_OPERATOR = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Or": "max", "And": "min"}
_BY_FUNCTION = {"ADD": "add", "MUL": "mul", "MAXIMUM": "max", "MINIMUM": "min", "ANY": "max", "ALL": "min"}
_REDUCTIONS: dict[str, tuple[str, Callable[[Tensor, Tensor], Tensor]]] = {
    "add": ("ReduceSum", op.Add),
    "mul": ("ReduceProd", op.Mul),
    "max": ("ReduceMax", op.Max),
    "min": ("ReduceMin", op.Min),
}


def _combination(body: Body, like: Tensor) -> str:
    """What a subgraph does with an old and a new element. LiteRT, too, runs only single operators."""
    old, new = (parameter(TensorType(like.dtype, ())) for _ in range(2))
    with builder.new_graph():
        (result,) = body(old, new)
    if result is new:
        return "none"
    if result.node is None or result.node.op not in _BY_OPERATOR or set(result.node.inputs) != {old, new}:
        raise UnsupportedError("its subgraph must be one sum, product, maximum, minimum, 'and' or 'or'")
    return _BY_OPERATOR[result.node.op]


@rule("STABLEHLO_PAD")
def stablehlo_pad(
    x: Tensor,
    value: Tensor,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
) -> Tensor:
    x = dilate(x, [gap + 1 for gap in interior_padding], value)
    return pad(x, list(zip(edge_padding_low, edge_padding_high, strict=True)), value=value)


@rule("REDUCE_WINDOW")
def reduce_window(
    x: Tensor, initial: Tensor, window: Sizes, strides: Sizes, dilations: Sizes, *, reduce_function: str
) -> Tensor:
    return _reduce_windows(x, initial, window, strides, dilations, _BY_FUNCTION.get(reduce_function, ""))


@rule("STABLEHLO_REDUCE_WINDOW")
def stablehlo_reduce_window(
    x: Tensor,
    initial: Tensor,
    *,
    body: Body,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    base_dilations: Sequence[int],
    window_dilations: Sequence[int],
    padding: Sequence[int],
) -> Tensor:
    x, ones = dilate(x, base_dilations, initial), [1] * x.rank
    if padding:
        x = pad(x, list(zip(padding[::2], padding[1::2], strict=True)), value=initial)
    strides, dilations = window_strides or ones, window_dilations or ones
    return _reduce_windows(x, initial, window_dimensions, strides, dilations, _combination(body, x))


def _reduce_windows(
    x: Tensor, initial: Tensor, window: Sizes, strides: Sizes, dilations: Sizes, combination: str
) -> Tensor:
    """The order of reducing is free, so one axis is done at a time."""
    if combination not in _REDUCTIONS:
        raise UnsupportedError("it has no function to reduce with")
    reduction, combine = _REDUCTIONS[combination]
    for axis, (width, stride, dilation) in enumerate(zip(window, strides, dilations, strict=True)):
        starts = arange(0, maximum(x.shape[axis] - (width - 1) * dilation, 0), stride)
        if isinstance(width, int) and width == 1:
            x = x[*[slice(None)] * axis, ::stride]
        else:
            x = op.Gather(x, starts[:, None] + arange(width) * dilation, axis=axis).reduce(
                reduction, axis + 1
            )
    return combine(x, initial.reshape(()))


def _start_vectors(indices: Tensor, index_vector_dim: int) -> Tensor:
    """The indices with each vector along the last axis."""
    indices = indices.astype(INT64)
    return (
        indices.unsqueeze(-1) if index_vector_dim == indices.rank else indices.moveaxis(index_vector_dim, -1)
    )


def _coordinates(
    starts: dict[int, Tensor], window: dict[int, Size], window_dims: Sequence[int], rank: int, axes: int
) -> list[Tensor]:
    """Each element's position along each axis of the operand, in shapes that broadcast to `rank` dims.

    `window` has the sizes of the operand's axes that appear, in order, as `window_dims`.
    """
    coordinates = [starts[axis] if axis in starts else as_tensor(0, INT64) for axis in range(axes)]
    if window_dims:
        coordinates = [c.unsqueeze(window_dims) if a in starts else c for a, c in enumerate(coordinates)]
    for (axis, size), dim in zip(window.items(), window_dims, strict=True):
        coordinates[axis] += arange(size).reshape([-1, *[1] * (rank - 1 - dim)])
    return coordinates


def _flat_positions(coordinates: Sequence[Tensor], shape: Sizes) -> Tensor:
    terms = [position * math.prod(shape[axis + 1 :]) for axis, position in enumerate(coordinates)]
    return sum(terms, as_tensor(0, INT64))


@rule("STABLEHLO_GATHER", ignore=["indices_are_sorted"])
def stablehlo_gather(
    x: Tensor,
    indices: Tensor,
    *,
    offset_dims: Sequence[int],
    collapsed_slice_dims: Sequence[int],
    start_index_map: Sequence[int],
    index_vector_dim: int,
    slice_sizes: Sequence[int],
) -> Tensor:
    """A slice that would stick out is moved until it fits."""
    vectors = _start_vectors(indices, index_vector_dim)
    starts = {
        axis: clip(vectors[..., position], 0, x.shape[axis] - slice_sizes[axis])
        for position, axis in enumerate(start_index_map)
    }
    window: dict[int, Size] = {a: size for a, size in enumerate(slice_sizes) if a not in collapsed_slice_dims}
    coordinates = _coordinates(starts, window, offset_dims, vectors.rank - 1 + len(offset_dims), x.rank)
    return op.Gather(x.flatten(), _flat_positions(coordinates, x.shape))


@rule("STABLEHLO_SCATTER", ignore=["indices_are_sorted", "unique_indices"])
def stablehlo_scatter(
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    update_window_dims: Sequence[int],
    inserted_window_dims: Sequence[int],
    scatter_dims_to_operand_dims: Sequence[int],
    index_vector_dim: int,
    update_computation: Body,
) -> Tensor:
    """An update that falls outside goes to one more element, which is then cut off."""
    vectors = _start_vectors(indices, index_vector_dim)
    starts = {axis: vectors[..., position] for position, axis in enumerate(scatter_dims_to_operand_dims)}
    windowed = [axis for axis in range(x.rank) if axis not in inserted_window_dims]
    window = {axis: updates.shape[dim] for axis, dim in zip(windowed, update_window_dims, strict=True)}
    coordinates = _coordinates(starts, window, update_window_dims, updates.rank, x.rank)
    positions = _flat_positions(coordinates, x.shape)
    for axis in starts:
        positions = where((coordinates[axis] >= 0) & (coordinates[axis] < x.shape[axis]), positions, x.size)
    scattered = op.ScatterElements(
        pad(x.flatten(), [(0, 1)]),
        broadcast_to(positions, updates.shape).flatten(),
        updates.flatten(),
        reduction=_combination(update_computation, x),
    )
    return scattered[:-1].reshape(x.shape)
