"""Products of tensors, as MatMul."""

import math
import re
from collections.abc import Callable, Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.arithmetic import converted
from onnxport.formats.stablehlo.rules.quantization import computed_type
from onnxport.formats.stablehlo.rules.table import (
    TAKING_COMPLEX,
    Number,
    for_each_axis,
    other_axes,
    require,
    rule,
    rule_in,
)
from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, INT64, is_float
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, arange, op, where


def multiplied(x: Number, y: Number, result: Shaped, times: Callable[[Tensor, Tensor], Tensor]) -> Number:
    """A sum of products, taken in the result's type, or in a wider one if an operand needs that."""
    dtype = computed_type(result)
    computed = INT32 if dtype == BOOL else dtype
    if is_float(dtype):
        widest = max(x.dtype, y.dtype, dtype, key=lambda each: each.itemsize * is_float(each))
        is_mixed = any(
            is_float(each) and each != widest and each.itemsize == widest.itemsize
            for each in (x.dtype, y.dtype, dtype)
        )
        computed = FLOAT32 if is_mixed or widest.itemsize == 1 else widest
    x, y = converted(x, computed), converted(y, computed)
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return converted(times(x, y), dtype)
    return Complex.of(x).product(Complex.of(y), times)


@rule_in(TAKING_COMPLEX, op="stablehlo.dot_general")
def dot_general(
    x: Number,
    y: Number,
    *,
    lhs_batching_dimensions: Sequence[int] = (),
    rhs_batching_dimensions: Sequence[int] = (),
    lhs_contracting_dimensions: Sequence[int] = (),
    rhs_contracting_dimensions: Sequence[int] = (),
    result: Shaped,
) -> Number:
    """The result has the batch's axes, then the other axes of `x`, then those of `y`."""
    batches = lhs_batching_dimensions, for_each_axis(rhs_batching_dimensions, len(lhs_batching_dimensions))
    inners = (
        lhs_contracting_dimensions,
        for_each_axis(rhs_contracting_dimensions, len(lhs_contracting_dimensions)),
    )
    return multiplied(x, y, result, lambda a, b: _contracted(a, b, batches, inners))


_Axes = tuple[Sequence[int], Sequence[int]]  # of the two operands


def _contracted(x: Tensor, y: Tensor, batches: _Axes, inners: _Axes) -> Tensor:
    rows, columns = other_axes(x.rank, batches[0], inners[0]), other_axes(y.rank, batches[1], inners[1])
    count = len(batches[0])
    if not inners[0]:
        left = _grouped(x, [*batches[0], *rows]).unsqueeze(range(-len(columns), 0))
        return left * _grouped(y, [*batches[1], *columns]).unsqueeze(range(count, count + len(rows)))
    # Attention has its values first and its weights second, which would need both transposed.
    if rows and columns and inners[0][-1] != x.rank - 1 and inners[1][-1] == y.rank - 1 and not y.is_constant:
        swapped, first_row = _contracted(y, x, batches[::-1], inners[::-1]), count + len(columns)
        return swapped.transpose([*range(count), *range(first_row, swapped.rank), *range(count, first_row)])
    # Against a plain matrix, MatMul takes the rows as they are.
    left = _grouped(x, [*batches[0], *([rows] if count or not rows else rows), inners[0]])
    product = left @ _grouped(y, [*batches[1], inners[1], columns])
    if product.rank == count + len(rows) + len(columns) and len(columns) == 1 and rows:
        return product
    left_shape, right_shape = x.shape, y.shape
    return product.reshape(
        [*(left_shape[a] for a in (*batches[0], *rows)), *(right_shape[a] for a in columns)]
    )


def _grouped(x: Tensor, axes: Sequence[int | Sequence[int]]) -> Tensor:
    """With these axes in this order, and each list of them merged into one."""
    groups = [[axis] if isinstance(axis, int) else axis for axis in axes]
    moved = x.transpose([axis for group in groups for axis in group]) if x.rank > 1 else x
    if all(len(group) == 1 for group in groups):
        return moved
    shape = x.shape
    return moved.reshape([math.prod(shape[axis] for axis in group) for group in groups])


@rule_in(TAKING_COMPLEX, op="stablehlo.dot")
def dot(x: Number, y: Number, *, result: Shaped) -> Number:
    return dot_general(
        x, y, lhs_contracting_dimensions=[x.rank - 1], rhs_contracting_dimensions=[0], result=result
    )


@rule("stablehlo.einsum", "stablehlo.unary_einsum")
def einsum(*operands: Tensor, einsum_config: str) -> Tensor:
    terms = einsum_config.partition("->")[0].split(",")
    fits = len(terms) == len(operands) and re.fullmatch(r"[A-Za-z,. ]*(->[A-Za-z. ]*)?", einsum_config)
    require(bool(fits), f"{einsum_config!r:.80} is not an equation of {len(operands)} operands")
    return op.Einsum(*operands, equation=einsum_config)


@rule("chlo.ragged_dot")
def ragged_dot(
    x: Tensor,
    y: Tensor,
    group_sizes: Tensor,
    *,
    lhs_batching_dimensions: Sequence[int] = (),
    rhs_batching_dimensions: Sequence[int] = (),
    lhs_contracting_dimensions: Sequence[int] = (),
    rhs_contracting_dimensions: Sequence[int] = (),
    lhs_ragged_dimensions: Sequence[int],
    rhs_group_dimensions: Sequence[int] = (),
    result: Shaped,
) -> Number:
    """One axis of `x` is cut into groups. Each gets a copy of `x` that is zero outside it."""
    (ragged,) = for_each_axis(lhs_ragged_dimensions, 1)
    other_axes(x.rank, [ragged])
    batches = lhs_batching_dimensions, for_each_axis(rhs_batching_dimensions, len(lhs_batching_dimensions))
    inners = (
        lhs_contracting_dimensions,
        for_each_axis(rhs_contracting_dimensions, len(lhs_contracting_dimensions)),
    )
    if ragged in batches[0]:
        return multiplied(x, y, result, lambda a, b: _contracted(a, b, batches, inners))
    copies = where(_membership(x, group_sizes, ragged, batches[0]), x, 0)
    batches, inners = (([axis + 1 for axis in own], others) for own, others in (batches, inners))
    if ragged in lhs_contracting_dimensions:
        return multiplied(
            copies, y, result, lambda a, b: _contracted(a, b, batches, inners).moveaxis(len(batches[0]), 0)
        )
    inners = [0, *inners[0]], [*for_each_axis(rhs_group_dimensions, 1), *inners[1]]
    return multiplied(copies, y, result, lambda a, b: _contracted(a, b, batches, inners))


def _membership(x: Tensor, sizes: Tensor, ragged: int, batch: Sequence[int]) -> Tensor:
    """For each group, where along `x` it is. The sizes are one vector, or one for each entry of the batch."""
    if sizes.rank != 1 and (sizes.rank != len(batch) + 1 or list(batch) != sorted(batch)):
        raise UnsupportedError("its groups may vary only along the axes of the batch")
    varying = batch if sizes.rank > 1 else ()
    sizes = sizes.astype(INT64).moveaxis(-1, 0).unsqueeze([1 + axis for axis in other_axes(x.rank, varying)])
    ends, positions = op.CumSum(sizes, 0), arange(x.shape[ragged]).unsqueeze(range(1, x.rank - ragged))
    return (positions >= ends - sizes) & (positions < ends)
