"""Reductions by any region, and the normalisation of batches."""

from collections.abc import Sequence

from onnxport import ops
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.arithmetic import compare, select
from onnxport.formats.stablehlo.rules.broadcasts import is_iota
from onnxport.formats.stablehlo.rules.regions import Reducer, Tensors, as_rows, is_neutral, only, tracing
from onnxport.formats.stablehlo.rules.table import (
    TAKING_COMPLEX,
    Number,
    Regions,
    other_axes,
    require,
    rule,
    rule_in,
)
from onnxport.tensor import Tensor, broadcast_to, concat, op
from onnxport.tensor.simplify import is_all


@rule_in(TAKING_COMPLEX, op="stablehlo.reduce")
def reduce(
    *operands: Number, dimensions: Sequence[int], regions: Regions, result_types: Sequence[Shaped]
) -> list[Number]:
    reducer, xs, initials = with_initials(operands, regions, result_types)
    axes = sorted(dimensions)
    other_axes(xs[0].rank, axes)
    if reducer.is_plain:
        return reducer.values(reducer.starting_from(initials, reducer.over(xs, axes)))
    if len(axes) == 1 and (found := _extreme_and_position(reducer, xs, initials, axes[0])):
        return reducer.values(found)
    rows = [as_rows(x, axes) for x in xs]
    led = [
        concat([broadcast_to(first, [1, *x.shape[1:]]), x]) for first, x in zip(initials, rows, strict=True)
    ]
    return reducer.values(reducer.over_rows(led))


def with_initials(
    operands: Sequence[Number], regions: Regions, result_types: Sequence[Shaped]
) -> tuple[Reducer, list[Tensor], list[Tensor]]:
    """The operands are the inputs, and then a scalar for each to start from."""
    inputs, starts = operands[: len(result_types)], operands[len(result_types) :]
    reducer = Reducer(only(regions), inputs, result_types)
    xs, initials = reducer.tensors(inputs), reducer.tensors(starts)
    require(
        len({x.rank for x in xs}) == 1 and all(x.dims == () for x in initials), "its operands do not pair up"
    )
    return reducer, xs, initials


def _extreme_and_position(reducer: Reducer, xs: Tensors, initials: Tensors, axis: int) -> list[Tensor] | None:
    """JAX's argmax and argmin, for which the first NaN wins, and else the first of the extremes."""
    if len(xs) != 2 or not is_iota(xs[1], axis) or not is_all(initials[1], 0):
        return None
    x, positions = xs
    if x.ranked_dims[axis] == 0:
        return None
    if is_neutral("max", initials[0]) and _picks(reducer, xs, "GT"):
        return [ops.amax(x, axis), ops.argmax(x, axis).astype(positions.dtype)]
    if is_neutral("min", initials[0]) and _picks(reducer, xs, "LT"):
        return [ops.amin(x, axis), ops.argmin(x, axis).astype(positions.dtype)]
    return None


def _picks(reducer: Reducer, xs: Tensors, direction: str) -> bool:
    with tracing(xs) as ((a, i), (b, j)):
        value, position = reducer([a, i], [b, j])
        wins = compare(a, b, comparison_direction=direction) | (a != a)
        comes_first = wins | ((a == b) & (i < j))
        return value is select(wins, a, b) and position is select(comes_first, i, j)


@rule("stablehlo.batch_norm_inference")
def batch_norm_inference(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    feature_index: int,
) -> Tensor:
    scale, offset, mean, variance = _along(x, feature_index, scale, offset, mean, variance)
    return (x - mean) * (scale / op.Sqrt(variance + epsilon)) + offset


@rule("stablehlo.batch_norm_training")
def batch_norm_training(
    x: Tensor, scale: Tensor, offset: Tensor, *, epsilon: float, feature_index: int
) -> list[Tensor]:
    axes = other_axes(x.rank, [feature_index])
    mean, variance = x.mean(axes), ops.var(x, axes)
    y = batch_norm_inference(x, scale, offset, mean, variance, epsilon=epsilon, feature_index=feature_index)
    return [y, mean, variance]


@rule("stablehlo.batch_norm_grad")
def batch_norm_grad(
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    incoming: Tensor,
    *,
    epsilon: float,
    feature_index: int,
) -> list[Tensor]:
    """The gradients of the input, the scale and the offset."""
    axes = other_axes(x.rank, [feature_index])
    scale, mean, variance = _along(x, feature_index, scale, mean, variance)
    spread = op.Sqrt(variance + epsilon)
    normal = (x - mean) / spread
    direct = (
        incoming - incoming.mean(axes, keepdims=True) - normal * (incoming * normal).mean(axes, keepdims=True)
    )
    return [direct * (scale / spread), (incoming * normal).sum(axes), incoming.sum(axes)]


def _along(x: Tensor, axis: int, *vectors: Tensor) -> list[Tensor]:
    other_axes(x.rank, [axis])
    return [v.reshape([-1, *[1] * (x.rank - 1 - axis)]) for v in vectors]
