"""Eigenvalues and singular values of batches of real matrices, by Jacobi's rotations in float64.

A vector is fixed only up to its sign, or within its space where values repeat. LAPACK may pick another.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from onnxport.graph.dtypes import FLOAT64, INT32
from onnxport.ops.classification import isfinite
from onnxport.ops.factors import qr
from onnxport.ops.solvers import identity_like
from onnxport.tensor import Step, Tensor, arange, broadcast_to, cond, full, loop, op, pad, vector, where

# Of the symmetric matrix that is being diagonalised: the diagonal, and each column's entry at its partner.
_Entries: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_MOST_SWEEPS = 40  # the convergence is quadratic, and takes about ten
_NEGLIGIBLE = 1e-15


def eigh(a: Tensor, lower: bool = True) -> tuple[Tensor, Tensor]:
    """The eigenvalues in ascending order, and their vectors as columns. Reads only one triangle."""
    positions = arange(a.shape[-1])
    rows = positions[:, None]
    symmetric, unit = _scaled(where(rows >= positions if lower else rows <= positions, a, a.mT))

    def entries(m: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
        across = where(rows == partners, m, 0).sum(-2, keepdims=True)
        return _diagonal(m), (across + op.Gather(across, partners, axis=-1)) / 2

    diagonalised, vectors = _rotated(symmetric, entries, both_sides=True)
    values, order = op.TopK(_diagonal(diagonalised), vector(a.shape[-1]), axis=-1, largest=False)
    vectors = _in_order(vectors, order) + 0 * unit
    return (values * unit).squeeze(-2).astype(a.dtype), vectors.astype(a.dtype)


def svd(a: Tensor, complete: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """The u, s and v of `a = u * s @ v.mT`, with s descending. If `complete`, u and v are square."""
    u, s, v = cond(
        a.shape[-2] >= a.shape[-1], lambda: _tall(a, complete), lambda: _tall(a.mT, complete)[::-1]
    )
    return u, s, v


def _tall(a: Tensor, complete: bool) -> list[Tensor]:
    """Rotates the columns until they are orthogonal, which keeps the digits of small singular values."""

    def entries(m: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
        return (m * m).sum(-2, keepdims=True), (m * op.Gather(m, partners, axis=-1)).sum(-2, keepdims=True)

    scaled, unit = _scaled(a)
    columns, v = _rotated(scaled, entries, both_sides=False)
    lengths = op.Sqrt((columns * columns).sum(-2, keepdims=True))
    values, order = op.TopK(lengths, vector(a.shape[-1]), axis=-1)
    # Dividing by the lengths would leave no vector for a singular value of zero.
    u, r = qr(_in_order(columns, order), complete)
    diagonal = _diagonal(r[..., : a.shape[-1], :])
    signs = pad(diagonal, [*[(0, 0)] * (a.rank - 1), (0, u.shape[-1] - a.shape[-1])])
    results = where(signs < 0, -u, u) + 0 * unit, (values * unit).squeeze(-2), _in_order(v, order) + 0 * unit
    return [x.astype(a.dtype) for x in results]


def _scaled(a: Tensor) -> tuple[Tensor, Tensor]:
    """`a` in units of its largest entry, and that unit. If an entry is not finite: zeros, and NaN."""
    wide = a.astype(FLOAT64)
    is_sound = isfinite(wide).all([-2, -1], keepdims=True)
    largest = abs(wide).max([-2, -1], keepdims=True)
    unit = where(is_sound, where(largest > 0, largest, 1), math.nan)
    return where(is_sound, wide / unit, 0), unit


def _rotated(a: Tensor, entries: _Entries, *, both_sides: bool) -> tuple[Tensor, Tensor]:
    """`a` once no rotation changes it any more, and the product of the rotations."""
    size = a.shape[-1]
    positions = arange(size)

    def rotate_pairs(turn: Tensor, m: Tensor, vectors: Tensor, changes: Tensor) -> Step:
        # The pairs of one turn are disjoint, and `size` turns meet every pair.
        partners = (turn + size - positions) % size
        own, across = entries(m, partners)
        other = op.Gather(own, partners, axis=-1)
        is_due = (partners != positions) & (
            abs(across) > _NEGLIGIBLE * (op.Sqrt(abs(own * other)) + _NEGLIGIBLE)
        )
        ratio = (other - own) / (2 * across)
        is_forwards = where(ratio == 0, positions < partners, ratio > 0)
        steepness = 1 / (abs(ratio) + op.Sqrt(ratio * ratio + 1))
        tangent = where(is_due, where(is_forwards, steepness, -steepness), 0)
        cosine = 1 / op.Sqrt(tangent * tangent + 1)

        def turned(x: Tensor) -> Tensor:
            return cosine * (x - tangent * op.Gather(x, partners, axis=-1))

        m = turned(turned(m).mT) if both_sides else turned(m)
        return Step([m, turned(vectors), changes + is_due.astype(INT32).sum()])

    def sweep(_: Tensor, m: Tensor, vectors: Tensor) -> Step:
        m, vectors, changes = loop(rotate_pairs, [m, vectors, full([], 0, INT32)], trips=size)
        return Step([m, vectors], proceed=changes > 0)

    identity = identity_like(full([*a.shape[:-2], size, size], 0, FLOAT64))
    m, vectors = loop(sweep, [a, identity], trips=_MOST_SWEEPS)
    return m, vectors


def _diagonal(m: Tensor) -> Tensor:
    """As a row."""
    positions = arange(m.shape[-1])
    return where(positions[:, None] == positions, m, 0).sum(-2, keepdims=True)


def _in_order(columns: Tensor, order: Tensor) -> Tensor:
    return op.GatherElements(columns, broadcast_to(order, columns.shape), axis=-1)
