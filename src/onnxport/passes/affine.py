"""Constant scales and offsets as one function, and when two of them may be merged into one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import FLOAT32, FLOAT64, Array
from onnxport.graph.nodes import Attributes
from onnxport.passes.rewriting import Site, made_by
from onnxport.tensor import Tensor, op

AFFINE_OPS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")

_WIDEST = 1 << 18  # elements of a constant
# From the smallest normal number to the one below which a product with a weight cannot overflow.
_RANGES = {x: (float(np.finfo(x).tiny), float(np.sqrt(np.finfo(x).max))) for x in (FLOAT32, FLOAT64)}
# An offset that is moved past a scale is rounded at its own size, however small the result is. These bound
# that size in the units of the operand, where it may be a pixel's mean, and of the result.
_MODEST_IN_OPERAND = 256
_MODEST_IN_RESULT = 16
_SMALLEST_SCALE_TO_UNDO = 2.0**-20
_ONE, _ZERO = np.ones(()), np.zeros(())
_broadcast_shapes = functools.lru_cache(maxsize=1 << 10)(np.broadcast_shapes)


class Affine(NamedTuple):
    """`x * scale + offset`, where neither constant changes the shape. They are float64, and broadcast."""

    x: Tensor
    scale: Array = _ONE
    offset: Array = _ZERO

    def then(self, outer: Affine) -> Affine:
        """Both in a row, as real numbers. `merges_with` says whether floats agree."""
        return Affine(self.x, self.scale * outer.scale, self.offset * outer.scale + outer.offset)

    def merges_with(self, outer: Affine) -> bool:
        return (
            self.offset_is_modest(outer.scale)
            and not self.offset_is_undone_by(outer)
            and not self._scale_is_undone_by(outer)
            and self.then(outer).is_in_range
        )

    def offset_is_modest(self, later_scale: Array = _ONE) -> bool:
        """`(x - c) * s` is exact for `x` near a large `c`, where `x * s - c * s` is not."""
        in_result = np.abs(self.offset * later_scale) <= _MODEST_IN_RESULT
        return bool(np.all(in_result & ~self._is_far))

    def offset_is_undone_by(self, outer: Affine) -> bool:
        """`(x + c) - c` rounds `x` to the precision of `c`, and may be there for just that."""
        carried = self.offset * outer.scale
        before, after = np.abs(carried), np.abs(carried + outer.offset)
        wholly = before.any() and np.all(after <= before / 1024)
        return bool(wholly or np.any(self._is_far & (after < 0.75 * before)))

    @property
    def _is_far(self) -> Array:
        return np.asarray(np.abs(self.offset) > _MODEST_IN_OPERAND * np.abs(self.scale))

    def _scale_is_undone_by(self, outer: Affine) -> bool:
        """What the first scale overflowed or flushed to zero, the second does not bring back."""
        first, second = np.abs(self.scale), np.abs(outer.scale)
        return bool(np.any(((first > 1) & (second < 1)) | ((first < _SMALLEST_SCALE_TO_UNDO) & (second > 1))))

    @property
    def is_in_range(self) -> bool:
        """Whether no constant is NaN or huge, and no scale too small for the type to hold all its digits."""
        smallest, largest = _RANGES[self.x.dtype]
        if self.offset is not _ZERO and not _greatest(np.abs(self.offset)) < largest:
            return False
        if self.scale is _ONE:
            return True
        scale = np.abs(self.scale)
        return _greatest(scale) < largest and not np.count_nonzero(scale[scale < smallest])

    @property
    def scales(self) -> bool:
        return self.scale is not _ONE and bool(np.count_nonzero(self.scale != 1))

    @property
    def is_identity(self) -> bool:
        return not self.scales and not self.offset.any()

    def along(self, axis: int) -> Vectors | None:
        """The scale and offset as vectors, if they vary along no other axis."""
        shape, size = [1] * self.x.rank, self.x.ranked_dims[axis]
        if not isinstance(size, int):
            return None
        shape[axis] = size
        return self.flattened(tuple(shape))

    def flattened(self, shape: tuple[int, ...]) -> Vectors | None:
        """The scale and offset broadcast to a shape and flattened, if they fit in it."""
        if _broadcast_shapes(self.scale.shape, self.offset.shape, shape) != shape:
            return None
        scale, offset = np.empty(shape, self.x.dtype), np.empty(shape, self.x.dtype)
        scale[...], offset[...] = self.scale, self.offset
        return Vectors(scale.ravel(), offset.ravel())


class Vectors(NamedTuple):
    """A scale and an offset for each channel, in the operand's type."""

    scale: Array
    offset: Array


def _greatest(values: Array) -> float:
    """NaN if there is one. For a few elements, `max` takes three times as long."""
    return float(values.item(values.argmax())) if values.size else 0.0


def are_powers_of_two(values: Array) -> bool:
    """Scaling by them rounds nothing."""
    return bool(np.all(np.abs(np.frexp(values.astype(FLOAT64))[0]) == 0.5))


def as_affine(name: str, operands: Sequence[Tensor], attrs: Attributes) -> Affine | None:
    """float16 is left alone: it has too few digits to spare for another order of operations."""
    result = _batch_norm(operands, attrs) if name == "BatchNormalization" else _arithmetic(name, *operands)
    return result if result and result.is_in_range else None


def _is_variable(x: Tensor) -> bool:
    return x.data is None and x.dtype in _RANGES


def _is_coefficient(c: Tensor) -> bool:
    return c.data is not None and c.data.size <= _WIDEST


def _batch_norm(operands: Sequence[Tensor], attrs: Attributes) -> Affine | None:
    x, *constants = operands
    if attrs["training_mode"] or x.rank < 2 or not (_is_variable(x) and all(map(_is_coefficient, constants))):
        return None
    per_channel = -1, *[1] * (x.rank - 2)
    gamma, beta, mean, variance = (v.numpy().astype(FLOAT64).reshape(per_channel) for v in constants)
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + attrs["epsilon"])
        return Affine(x, scale, beta - mean * scale)


@functools.lru_cache(maxsize=1 << 10)
def _broadcasts_into(shape: Dims, dims: Dims) -> bool:
    pairs = zip(reversed(dims), reversed(shape), strict=False)
    return len(shape) <= len(dims) and all(size in (1, dim) for dim, size in pairs)


def _arithmetic(name: str, first: Tensor, second: Tensor) -> Affine | None:
    comes_first = first.data is None
    x, other = (first, second) if comes_first else (second, first)
    if not (_is_variable(x) and _is_coefficient(other)):
        return None
    c = other.numpy().astype(FLOAT64)
    if not _broadcasts_into(c.shape, x.ranked_dims):
        return None
    match name:
        case "Add":
            return Affine(x, offset=c)
        case "Sub":
            return Affine(x, offset=-c) if comes_first else Affine(x, -_ONE, c)
        case "Mul":
            return Affine(x, scale=c)
    with np.errstate(all="ignore"):
        return Affine(x, scale=1 / c) if comes_first else None


def affine_of(value: Tensor) -> Affine | None:
    """The node that makes a value, as an affine function."""
    node = made_by(value, *AFFINE_OPS)
    return as_affine(node.op, node.dependencies, node.attrs) if node else None


def affine_at(site: Site) -> tuple[Affine, int] | None:
    """A site as an affine function, and which of its inputs is the variable."""
    node = site.node
    affine = as_affine(node.op, [x for x in site.inputs if x is not None], node.attrs)
    return affine and (affine, 0 if site.inputs[0] is affine.x else 1)


def extended(affine: Affine, steps: int = 2) -> Affine:
    """With the affine nodes before it, as far as they merge. A merged chain is at most a Mul and an Add."""
    for _ in range(steps):
        inner = affine_of(affine.x)
        if inner is None or not inner.merges_with(affine):
            break
        affine = inner.then(affine)
    return affine


def private_steps(site: Site, index: int) -> int:
    """How many affine nodes in a row lead to an input and nowhere else."""
    value, count = site.node[index], 0
    while count < 2 and site.facts.has_one_reader(value) and (inner := affine_of(value)) is not None:
        value, count = inner.x, count + 1
    return count


def chain_at(site: Site) -> Affine | None:
    """A site and the affine nodes that lead only to it, as one function."""
    own = affine_at(site)
    return own and extended(own[0], private_steps(site, own[1]))


def as_batch_norm(affine: Affine) -> Tensor | None:
    """One node that scales and shifts each channel of an image."""
    if (vectors := affine.along(1)) is None:
        return None
    scale, offset = vectors
    # Some runtimes refuse an epsilon of zero. This one and its variance add up to exactly 1.
    epsilon = 2.0**-16
    return op.BatchNormalization(
        affine.x, scale, offset, np.zeros_like(scale), np.full_like(scale, 1 - epsilon), epsilon=epsilon
    )
