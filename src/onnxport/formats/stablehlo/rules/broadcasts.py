"""Broadcasts, which StableHLO always writes out and ONNX's element-wise operators do by themselves.

A broadcast is built as an Expand, or as a constant that repeats its elements by strides of zero. An
element-wise operator takes what was repeated instead, so the Expand stays only if another operator reads it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxport.formats.stablehlo.elements import fixed_shape
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.sizes import shape_in, sizes_in
from onnxport.formats.stablehlo.rules.table import (
    MOVING,
    TAKING_COMPLEX,
    Number,
    other_axes,
    require,
    rule,
    rule_in,
)
from onnxport.graph.dims import broadcast, is_static
from onnxport.graph.dtypes import INT32, INT64
from onnxport.graph.folding import GROWTH_LIMIT
from onnxport.ops.carried import flattened, rebuilt
from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, constant, op, vector
from onnxport.tensor.simplify import is_all, producer, source_through
from onnxport.tensor.sizes import as_size


def unrepeated(x: Tensor) -> Tensor:
    """The least that broadcasts to `x`."""
    if isinstance(array := x.data, np.ndarray) and array.size:
        least = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        leading = next((axis for axis, size in enumerate(least.shape) if size != 1), least.ndim)
        return x if least.shape[leading:] == array.shape else constant(least.reshape(least.shape[leading:]))
    if node := producer(x, "Expand"):
        return unrepeated(node[0])
    if (
        (node := producer(x, "Unsqueeze"))
        and node[0].dims is not None
        and x.ranked_dims[x.rank - node[0].rank :] == node[0].dims
    ):
        return unrepeated(node[0])
    return x


def repeated(x: Tensor, shape: Sizes | Tensor) -> Tensor:
    sizes = vector(shape)
    if sizes.known is not None and is_static(x.dims):
        dims = broadcast(x.dims, tuple(sizes.known.tolist()))
        assert is_static(dims)
        require(min(dims, default=0) >= 0, f"{list(dims)} is not a shape")
        if x.is_constant and dims != x.dims and math.prod(dims) <= GROWTH_LIMIT:
            return constant(np.broadcast_to(x.numpy(), dims))
    expanded = op.Expand(x, sizes)
    leading = expanded.rank - x.rank
    only_adds_axes = leading and expanded.dims == (1,) * leading + x.ranked_dims
    return x.unsqueeze(range(leading)) if only_adds_axes else expanded


def shape_of(x: Tensor) -> Tensor:
    """Without keeping a broadcast alive for its shape alone."""
    node = producer(x, "Expand")
    if node and node[1].dims == (x.rank,) and node[1].contents == x.dims:
        return node[1]
    return op.Shape(x)


def apply(operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """An element-wise rule, on what its operands repeat."""
    whole = flattened(operands)
    least = [x for operand in operands for x in _unrepeated_parts(operand)]
    if all(a is b for a, b in zip(whole, least, strict=True)):
        return rule(operands)
    results, rank = rule(rebuilt(operands, least)), max(x.rank for x in whole)
    widest = [(a, b) for a, b in zip(whole, least, strict=True) if a.rank == rank]
    has_whole_operand = any(a is b for a, b in widest) and not any(
        isinstance(x, Complex) for x in operands + results
    )
    if has_whole_operand:
        return results
    expand = producer(first := widest[0][0], "Expand")
    shape = shape_of(first) if expand is None or expand[1].dims != (rank,) else expand[1]
    return rebuilt(results, [repeated(x, shape) for x in flattened(results)])


def _unrepeated_parts(x: Any) -> list[Tensor]:
    """The two parts of a complex number must keep one shape."""
    parts = flattened([x])
    least = list(map(unrepeated, parts))
    return least if len({part.dims for part in least}) == 1 else parts


@rule_in(MOVING, op="stablehlo.broadcast_in_dim")
def broadcast_in_dim(x: Tensor, *, broadcast_dimensions: Sequence[int] = (), result: Shaped) -> Tensor:
    return _placed(x, broadcast_dimensions, fixed_shape(result))


@rule_in(MOVING, op="stablehlo.dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(
    x: Tensor, shape: Tensor, *, broadcast_dimensions: Sequence[int], result: Shaped
) -> Tensor:
    return _placed(x, broadcast_dimensions, shape_in(shape, len(result.dims)))


@rule_in(MOVING, op="stablehlo.broadcast")
def broadcast_leading(x: Tensor, *, broadcast_sizes: Sequence[int]) -> Tensor:
    return repeated(unrepeated(x), [*broadcast_sizes, *x.shape])


@rule_in(MOVING, op="stablehlo.transpose")
def transpose(x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    require(not other_axes(x.rank, permutation), f"{permutation} does not name every axis")
    if unrepeated(x).dims == x.dims or not (x.is_constant or producer(x, "Expand")):
        return x.transpose(permutation)
    places = [permutation.index(axis) for axis in range(x.rank)]
    return _placed(x, places, [size_of(x, axis) for axis in permutation])


def _placed(x: Tensor, axes: Sequence[int], shape: Sizes | Tensor) -> Tensor:
    """`axes` has the result's axis for each of the operand's."""
    other_axes(len(shape), axes)
    require(len(axes) == x.rank, f"{axes} does not place each axis of a {x.type}")
    least = unrepeated(x)
    axes = axes[x.rank - least.rank :]
    first = min(axes, default=len(shape))
    least = least.transpose(np.argsort(axes).tolist()) if list(axes) != sorted(axes) else least
    gaps = [axis - first for axis in range(first, len(shape)) if axis not in axes]
    return repeated(least.unsqueeze(gaps) if gaps else least, shape)


def size_of(x: Tensor, axis: int) -> Size:
    other_axes(x.rank, [axis])
    return size if isinstance(size := x.ranked_dims[axis], int) else as_size(op.Gather(shape_of(x), axis))


@rule_in(TAKING_COMPLEX, op="stablehlo.get_dimension_size")
def get_dimension_size(x: Number, *, dimension: int) -> Tensor:
    return as_tensor(size_of(flattened([x])[0], dimension), INT64).astype(INT32)


@rule("stablehlo.iota")
def iota(*, iota_dimension: int, result: Shaped) -> Number:
    return _counting(fixed_shape(result), iota_dimension, result)


@rule("stablehlo.dynamic_iota")
def dynamic_iota(shape: Tensor, *, iota_dimension: int, result: Shaped) -> Number:
    return _counting(sizes_in(shape, len(result.dims)), iota_dimension, result)


def _counting(shape: Sizes, axis: int, result: Shaped) -> Number:
    other_axes(len(shape), [axis])
    dtype = np.empty(0, result.dtype).real.dtype
    counts = _placed(arange(shape[axis]).astype(dtype), [axis], shape)
    return Complex(counts, repeated(constant(0, dtype), shape)) if result.dtype.kind == "c" else counts


def is_iota(x: Tensor, axis: int) -> bool:
    """Whether each element is its own position along an axis."""
    least, size = unrepeated(x), x.ranked_dims[axis]
    if x.dtype not in (INT32, INT64) or least.dims != (size, *[1] * (x.rank - 1 - axis)):
        return size == 1 and is_all(least, 0)
    if least.is_constant:
        return bool(np.array_equal(least.numpy().ravel(), np.arange(int(least.size))))
    cast = producer(counts := source_through(least, "Unsqueeze"), "Cast")
    node = producer(cast[0] if cast else counts, "Range")
    return node is not None and is_all(node[0], 0) and is_all(node[2], 1)
