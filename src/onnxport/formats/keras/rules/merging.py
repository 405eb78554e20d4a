"""Layers that merge a list of tensors. Each also gives the mask of its result, if any input has one."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.maths import in_common_type
from onnxport.formats.keras.rules.normalization import l2_normalize
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL
from onnxport.tensor import Tensor, concat, full_like, maximum, minimum, op, where

Masks: TypeAlias = Sequence[Tensor | None]
Merged: TypeAlias = tuple[Tensor, Tensor | None]


def _aligned(inputs: Sequence[Tensor]) -> list[Tensor]:
    """An input that lacks axes gets them after its batch."""
    rank = max(x.rank for x in inputs)
    return [x.unsqueeze(range(1, 1 + rank - x.rank)) if x.rank < rank else x for x in in_common_type(*inputs)]


def _joint_mask(masks: Masks, release: Release) -> Tensor | None:
    present = [mask for mask in masks if mask is not None]
    return functools.reduce(op.Or if release.since(3, 4) else op.And, present) if present else None


def _merging(function: Callable[[list[Tensor]], Tensor]) -> Callable[..., Merged]:
    def merge(inputs: list[Tensor], *, release: Release, mask: Masks = ()) -> Merged:
        return function(_aligned(inputs)), _joint_mask(mask, release)

    return merge


rule("Add")(_merging(lambda xs: functools.reduce(op.Add, xs)))
rule("Subtract")(_merging(lambda xs: op.Sub(*xs)))
rule("Average")(_merging(lambda xs: functools.reduce(op.Add, xs) / len(xs)))


@rule("Multiply")
def multiply(inputs: list[Tensor], *, release: Release, mask: Masks = ()) -> Merged:
    factors, joint = _aligned(inputs), _joint_mask(mask, release)
    if joint is None or not release.since(3, 4):
        return functools.reduce(op.Mul, factors), joint
    factors = [
        x if own is None else where(own.unsqueeze(-1), x, 1) for x, own in zip(factors, mask, strict=True)
    ]
    y = functools.reduce(op.Mul, factors)
    return (y if any(own is None for own in mask) else where(joint.unsqueeze(-1), y, 0)), joint


def _extreme(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Merged]:
    def merge(inputs: list[Tensor], *, release: Release, mask: Masks = ()) -> Merged:
        """Since Keras 3.4 an input counts only where its mask is set."""
        masks = mask if mask and release.since(3, 4) else [None] * len(inputs)
        (y, valid), *others = zip(_aligned(inputs), masks, strict=True)
        for x, own in others:
            x = x if own is None else where(own.unsqueeze(-1), x, y)
            y = function(y if valid is None else where(valid.unsqueeze(-1), y, x), x)
            valid = None if valid is None or own is None else valid | own
        return y, _joint_mask(mask, release)

    return merge


rule("Maximum")(_extreme(maximum))
rule("Minimum")(_extreme(minimum))


@rule("Concatenate")
def concatenate(
    inputs: Tensor | list[Tensor], *, release: Release, axis: int = -1, mask: Tensor | Masks = ()
) -> Merged:
    inputs = [inputs] if isinstance(inputs, Tensor) else inputs
    masks = [mask] if isinstance(mask, Tensor) else mask
    y = concat(in_common_type(*inputs), axis)
    if not masks:
        return y, None
    columns = [
        full_like(x[..., :1], True, BOOL) if own is None else own.unsqueeze(-1) if own.rank < x.rank else own
        for x, own in zip(inputs, masks, strict=True)
    ]
    return y, concat(columns, axis).any(-1) if release.since(3, 4) else concat(columns, axis).all(-1)


@rule("Dot")
def dot(inputs: list[Tensor], *, release: Release, axes: Sequence[int], normalize: bool = False) -> Tensor:
    """For each item of the batch, the product over one axis of either input."""
    a, b = in_common_type(*inputs)
    left, right = a.axis(axes[0]), b.axis(axes[-1])
    if normalize:
        epsilon = 1e-14 if release.since(3) else 1e-7 if release.is_javascript else 1e-12
        a, b = l2_normalize(a, axis=[left], epsilon=epsilon), l2_normalize(b, axis=[right], epsilon=epsilon)
    a, b = a.moveaxis(left, -1), b.moveaxis(right, 1)
    rows = a.unsqueeze(1) if a.rank == 2 else a.flatten(1, -2)
    columns = b.unsqueeze(2) if b.rank == 2 else b.flatten(2)
    sizes = [*a.shape[1:-1], *b.shape[2:]]
    return (rows @ columns).reshape(a.shape[0], *(sizes or [1]))
