"""Sums of products."""

import math
from collections.abc import Sequence

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dims import is_static
from onnxport.ops.movement import moveaxis
from onnxport.tensor import Operand, Tensor, op
from onnxport.tensor.arithmetic import promote
from onnxport.tensor.einsum import einsum_as_matmul
from onnxport.tensor.sizes import as_scalars


def einsum(equation: str, *operands: Operand) -> Tensor:
    tensors, terms = promote(*operands), equation.replace(" ", "").partition("->")[0].split(",")
    pairs = zip(tensors, terms, strict=False)
    spreads = {x.rank - len(term) for x, term in pairs if x.dims is not None and "..." in term}
    # ONNX's wants `...` to stand for as many axes in every operand.
    product = einsum_as_matmul(equation, tensors) if len(spreads) > 1 and len(terms) == len(tensors) else None
    return op.Einsum(*tensors, equation=equation) if product is None else product


def tensordot(a: Operand, b: Operand, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """`axes` is how many of the last axes of `a` meet the first of `b`, or the axes of each that meet."""
    left, right = promote(a, b)
    if isinstance(axes, int):
        axes = [list(range(left.rank - axes, left.rank)), list(range(axes))]
    left_summed, right_summed = (
        list(map(x.axis, as_scalars(own))) for x, own in zip((left, right), axes, strict=True)
    )
    left_free = [axis for axis in range(left.rank) if axis not in left_summed]
    right_free = [axis for axis in range(right.rank) if axis not in right_summed]
    rows, columns = [left.shape[axis] for axis in left_free], [right.shape[axis] for axis in right_free]
    depth = math.prod(right.shape[axis] for axis in right_summed)
    matrix = right.transpose(right_summed + right_free).reshape(depth, math.prod(columns))
    vectors = left.transpose(left_free + left_summed).reshape([*rows, depth])
    return (vectors @ matrix).reshape([*rows, *columns])


def dot(a: Operand, b: Operand) -> Tensor:
    left, right = promote(a, b)
    if not left.rank or not right.rank:
        return left * right
    return tensordot(left, right, [-1, max(right.rank - 2, 0)])


def vecdot(a: Operand, b: Operand, *, axis: int = -1) -> Tensor:
    """The other axes broadcast."""
    left, right = (x.moveaxis(axis, -1) for x in promote(a, b))
    if is_static(lengths := (left.ranked_dims[-1], right.ranked_dims[-1])) and lengths[0] != lengths[1]:
        raise InvalidModelError(f"vectors of {lengths[0]} and {lengths[1]} elements have no dot product")
    return (left * right).sum(-1)


def outer(a: Operand, b: Operand) -> Tensor:
    left, right = promote(a, b)
    return left.flatten()[:, None] * right.flatten()


def cross(a: Operand, b: Operand, *, axis: int = -1) -> Tensor:
    """Of vectors of three elements."""
    left, right = (moveaxis(x, axis, -1) for x in promote(a, b))
    following, preceding = [1, 2, 0], [2, 0, 1]
    product = left[..., following] * right[..., preceding] - left[..., preceding] * right[..., following]
    return product.moveaxis(-1, axis)


def kron(a: Operand, b: Operand) -> Tensor:
    """A block for each element of `a`, which is that element times `b`."""
    left, right = promote(a, b)
    rank = max(left.rank, right.rank)
    blocks, within = ((1,) * (rank - x.rank) + x.shape for x in (left, right))
    spread = left.reshape([n for size in blocks for n in (size, 1)])
    product = spread * right.reshape([n for size in within for n in (1, size)])
    return product.reshape([m * n for m, n in zip(blocks, within, strict=True)])
