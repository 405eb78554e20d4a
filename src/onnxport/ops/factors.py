"""LU, QR and their kin for batches of real matrices, with LAPACK's pivots, signs and packed forms."""

from typing import NamedTuple

from onnxport.graph.dtypes import FLOAT64, INT64
from onnxport.ops.arithmetic import copysign
from onnxport.ops.creation import eye
from onnxport.ops.diagonals import tril, triu
from onnxport.tensor import Size, Step, Tensor, arange, broadcast_to, loop, maximum, minimum, op, where


class LU(NamedTuple):
    packed: Tensor  # U, and below it L without its diagonal of ones
    pivots: Tensor  # the row that each step swapped its own with, from 0
    permutation: Tensor  # the rows of the matrix, in the order of L @ U


class Reflectors(NamedTuple):
    """A product of Householder's reflections `I - scale * v @ v.mT`, and what they left of a matrix."""

    packed: Tensor  # what is left, and below it each v without its leading 1
    scales: Tensor


def lu(a: Tensor) -> LU:
    """With partial pivoting."""
    *batch, height, width = a.shape
    rows, columns = arange(height)[:, None], arange(width)

    def swapped(m: Tensor, k: Tensor, best: Tensor) -> Tensor:
        leading = op.GatherElements(m, broadcast_to(best, [*batch, 1, m.shape[-1]]), axis=-2)
        return where(rows == k, leading, where(rows == best, m[..., k, None, :], m))

    def turn(k: Tensor, m: Tensor, order: Tensor) -> Step:
        best = op.ArgMax(where(rows >= k, abs(m[..., k, None]), -1), axis=-2)
        m = swapped(m, k, best)
        leading = m[..., k, None, :]
        pivot = leading[..., k, None]
        factors = m[..., k, None] / where(pivot == 0, 1, pivot)
        reduced = where(columns == k, factors, m - factors * leading)
        m = where((rows > k) & (columns >= k), reduced, m)
        return Step([m.assume(a.ranked_dims), swapped(order, k, best)], [best.squeeze([-2, -1])])

    steps = minimum(height, width)
    packed, order, pivots = loop(turn, [a, broadcast_to(rows, [*batch, height, 1])], trips=steps)
    return LU(packed, pivots.moveaxis(0, -1).reshape([*batch, steps]), order.reshape([*batch, height]))


def unpacked(packed: Tensor, pivots: Tensor) -> list[Tensor]:
    """The P, L and U of `P @ L @ U`."""
    rows, count = arange(packed.shape[-2]), pivots.shape[-1]

    def swap(step: Tensor, order: Tensor) -> Step:
        other = pivots[..., step, None].astype(INT64)
        moved = where(rows == other, order[..., step, None], order)
        return Step([where(rows == step, op.GatherElements(order, other, axis=-1), moved)])

    (order,) = loop(swap, [broadcast_to(rows, [*pivots.shape[:-1], 1])], trips=count)
    permutation = (rows[:, None] == order.unsqueeze(-2)).astype(packed.dtype)
    lower = tril(packed[..., :count], -1) + eye(packed.shape[-2], count, dtype=packed.dtype)
    return [permutation, lower, triu(packed[..., :count, :])]


def qr(a: Tensor, complete: bool = False) -> tuple[Tensor, Tensor]:
    """Q is square if `complete`, and else no wider than `a`."""
    reflectors = householder(a)
    width = a.shape[-2] if complete else minimum(a.shape[-2], a.shape[-1])
    return householder_product(reflectors, width), op.Trilu(reflectors.packed[..., :width, :])


def householder(a: Tensor) -> Reflectors:
    """The reflections that leave R."""
    return _reflected(a, minimum(a.shape[-2], a.shape[-1]), both_sides=False)


def hessenberg(a: Tensor) -> Reflectors:
    """The reflections that, from both sides, leave nothing under the first diagonal below the main one."""
    return _reflected(a, maximum(a.shape[-1] - 1, 0), both_sides=True)


def householder_product(reflectors: Reflectors, width: Size) -> Tensor:
    """The first `width` columns of Q."""
    packed, scales = reflectors
    rows, count = arange(packed.shape[-2])[:, None], scales.shape[-1]

    def turn(index: Tensor, q: Tensor) -> Step:
        k = count - 1 - index
        v = where(rows > k, packed[..., k, None], (rows == k).astype(q.dtype))
        return Step([q - scales[..., k, None, None] * v * (v.mT @ q)])

    identity = broadcast_to((rows == arange(width)).astype(packed.dtype), [*packed.shape[:-1], width])
    return loop(turn, [identity], trips=count)[0]


def _reflected(a: Tensor, steps: Size, *, both_sides: bool) -> Reflectors:
    rows, columns = arange(a.shape[-2])[:, None], arange(a.shape[-1])

    def turn(k: Tensor, m: Tensor) -> Step:
        top, column = k + int(both_sides), m[..., k, None]
        v, scale, length = _reflector(column, rows, top)
        reflected = m - scale * v * (v.mT @ m)
        if both_sides:
            reflected -= scale * (reflected @ v) * v.mT
        finished = where(rows > top, v, where(rows == top, length, column))
        m = where(columns > k, reflected, where(columns == k, finished, m))
        return Step([m.assume(a.ranked_dims)], [scale.squeeze([-2, -1])])

    packed, scales = loop(turn, [a], trips=steps)
    return Reflectors(packed, scales.moveaxis(0, -1).reshape([*a.shape[:-2], steps]))


def _reflector(column: Tensor, rows: Tensor, top: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The v and the scale that clear a column below the row `top`, and what they leave in that row."""
    wide = column.astype(FLOAT64)  # in which the squares neither overflow nor vanish
    head, tail = wide[..., top, None, :], where(rows > top, wide, 0)
    rest = (tail * tail).sum(-2, keepdims=True)
    is_clear = rest == 0
    length = where(is_clear, head, -copysign(op.Sqrt(head * head + rest), head))
    v = where(rows == top, 1, tail / where(is_clear, 1, head - length))
    scale = where(is_clear, 0, (length - head) / length)
    return v.astype(column.dtype), scale.astype(column.dtype), length.astype(column.dtype)
