"""The less common of the operations that Keras 3 has from numpy."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.arrays import listed
from onnxport.formats.keras.rules.maths import floating, in_common_type, tensor_of, typed
from onnxport.formats.keras.rules.reductions import Axes
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, INT32, INT64, is_float
from onnxport.ops.bits import bitcast
from onnxport.tensor import Operand, Sizes, Tensor, arange, as_tensor, concat, full, maximum, op, where


@rule("ops.Rot90")
def rotated(x: Tensor, *, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        x = ops.flip(x, axes[1]).swapaxes(*axes)
    return x


def _flip(axis: int) -> Callable[[Tensor], Tensor]:
    def flip(x: Tensor) -> Tensor:
        return ops.flip(x, axis)

    return flip


rule("ops.Flipud")(_flip(0))
rule("ops.Fliplr")(_flip(1))


def _split(axis: int) -> Callable[..., tuple[Tensor, ...]]:
    def split(x: Tensor, *, indices_or_sections: int | list[int]) -> tuple[Tensor, ...]:
        return tuple(ops.split_at(x, indices_or_sections, min(axis, x.rank - 1)))

    return split


for _axis, _name in enumerate("VHD"):
    rule(f"ops.{_name}split")(_split(_axis))


@rule("ops.ArraySplit")
def array_split(x: Tensor, *, indices_or_sections: int, axis: int = 0) -> tuple[Tensor, ...]:
    size, spare = x.shape[axis] // indices_or_sections, x.shape[axis] % indices_or_sections
    ends = [size * k + ops.minimum(spare, k) for k in range(1, indices_or_sections)]
    return tuple(ops.split_at(x, ends, axis))


@rule("ops.Dstack")
def dstack(values: Tensor | list[Operand]) -> Tensor:
    return concat(
        [x.unsqueeze([[0, 1, 2], [0, 2], [2]][x.rank]) if x.rank < 3 else x for x in listed(values)], 2
    )


@rule("ops.ColumnStack")
def column_stack(values: Tensor | list[Operand]) -> Tensor:
    return concat([x.reshape(-1, 1) if x.rank < 2 else x for x in listed(values)], 1)


@rule("ops.Meshgrid")
def meshgrid(*vectors: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    return tuple(ops.meshgrid(*(x.flatten() for x in vectors), indexing=indexing))


@rule("ops.Diag")
def diag(x: Tensor, *, k: int = 0) -> Tensor:
    if x.rank > 1:
        return ops.diagonal(x, k)
    column = ops.pad(x, [(max(-k, 0), max(k, 0))]).unsqueeze(1)
    places = arange(column.shape[0])
    return where(places.unsqueeze(1) + k == places, column, 0)


@rule("ops.Diagflat")
def diagflat(x: Tensor, *, k: int = 0) -> Tensor:
    return diag(x.flatten(), k=k)


@rule("ops.Diagonal")
def diagonal(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(x, offset, axis1, axis2)


@rule("ops.Trace")
def trace(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.trace(x, offset, axis1, axis2)


@rule("ops.Cross")
def cross(
    a: Operand, b: Operand, *, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis, axis, axis)
    x, y = in_common_type(a, b)
    return ops.cross(x.moveaxis(axisa, -1), y.moveaxis(axisb, -1)).moveaxis(-1, axisc)


@rule("ops.Kron")
def kron(a: Operand, b: Operand) -> Tensor:
    return ops.kron(*in_common_type(a, b))


@rule("ops.Inner")
def inner(a: Operand, b: Operand) -> Tensor:
    x, y = in_common_type(a, b)
    return ops.tensordot(x, y, [[-1], [-1]]) if x.rank and y.rank else x * y


@rule("ops.Vdot")
def vdot(a: Operand, b: Operand) -> Tensor:
    x, y = in_common_type(a, b)
    return (x.flatten() * y.flatten()).sum()


@rule("ops.Vander")
def vander(x: Tensor, *, N: int | None = None, increasing: bool = False) -> Tensor:
    powers = arange(x.shape[0] if N is None else N)[:: 1 if increasing else -1]
    return x.unsqueeze(1) ** powers.astype(x.dtype)


@rule("ops.Select")
def select(conditions: list[Tensor], choices: list[Operand], default: Operand = 0) -> Tensor:
    result, *options = in_common_type(default, *choices)
    for condition, option in zip(conditions[::-1], options[::-1], strict=True):
        result = where(condition, option, result)
    return result


@rule("ops.Isclose")
def isclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, *, equal_nan: bool = False
) -> Tensor:
    x, y = in_common_type(a, b)
    return ops.isclose(x, y, rtol, atol, equal_nan) if is_float(x.dtype) else x == y


@rule("ops.AllClose")
def allclose(a: Operand, b: Operand, *, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    return isclose(a, b, rtol, atol, equal_nan=equal_nan).all()


@rule("ops.IsIn", ignore=["assume_unique"])
def isin(a: Operand, b: Operand, *, invert: bool = False) -> Tensor:
    found = ops.isin(*in_common_type(a, b))
    return ~found if invert else found


@rule("ops.SearchSorted")
def searchsorted(ordered: Operand, values: Operand, *, side: str = "left") -> Tensor:
    row, wanted = in_common_type(ordered, values)
    return ops.searchsorted(row, wanted, side).astype(INT32)


@rule("ops.Digitize")
def digitize(x: Operand, bins: Operand) -> Tensor:
    values, edges = in_common_type(x, bins)
    return (~(values.unsqueeze(-1) < edges)).sum(-1).astype(INT32)


@rule("ops.UnravelIndex")
def unravel_index(indices: Tensor, *, shape: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(indices // math.prod(shape[k + 1 :]) % size for k, size in enumerate(shape))


@rule("ops.Full")
def filled(fill_value: Operand, *, shape: Sizes, dtype: str | None = None) -> Tensor:
    return op.Expand(typed(tensor_of(fill_value), dtype or "float32"), as_tensor(list(shape)).astype(INT64))


@rule("ops.Linspace", ignore=["retstep"])  # with which no model can be built
def linspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, axis: int) -> Tensor:
    first, last = ops.broadcast_arrays(*map(floating, in_common_type(start, stop)))
    last = last if endpoint or num < 2 else last - (last - first) / num
    step = (last - first) / max(num - 1, 1)
    points = first + step * arange(num).astype(step.dtype).unsqueeze(range(1, 1 + step.rank))
    points = concat([first.unsqueeze(0), points[1:]])[:num]
    points = concat([points[:-1], last.unsqueeze(0)]) if num > 1 else points
    return points.moveaxis(0, axis)


@rule("ops.Logspace")
def logspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, base: float, axis: int) -> Tensor:
    return float(base) ** linspace(start, stop, num=num, endpoint=endpoint, axis=axis)


@rule("ops.Geomspace")
def geomspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, axis: int) -> Tensor:
    first, last = map(floating, in_common_type(start, stop))
    low, high = ops.log10(abs(first)), ops.log10(abs(last))
    return logspace(low, high, num=num, endpoint=endpoint, base=10, axis=axis) * op.Sign(first)


@rule("ops.View")
def view(x: Tensor, *, dtype: str | None = None) -> Tensor:
    target = dtype_of(dtype) if dtype else x.dtype
    if (pieces := target.itemsize // x.dtype.itemsize) > 1:
        return bitcast(x.reshape(*x.shape[:-1], x.shape[-1] // pieces, pieces), target)
    return bitcast(x, target) if pieces else bitcast(x, target).flatten(-2)


@rule("ops.Trapezoid")
def trapezoid(y: Tensor, *, dx: float, axis: int) -> Tensor:
    rows = floating(y).moveaxis(axis, -1)
    return ((rows[..., 1:] + rows[..., :-1]) * 0.5 * dx).sum(-1)


@rule("ops.Ptp")
def peak_to_peak(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.amax(x, axis, keepdims) - ops.amin(x, axis, keepdims)


def _without_nan(x: Tensor, value: float) -> Tensor:
    return where(ops.isnan(x), value, x) if is_float(x.dtype) else x


def _nan_mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    x = floating(x)
    return ops.nansum(x, axis, keepdims=keepdims) / (~ops.isnan(x)).sum(axis, keepdims).astype(x.dtype)


def _nan_variance(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    x = floating(x)
    gaps = where(ops.isnan(x), 0, x - _nan_mean(x, axis, True))
    return (gaps * gaps).sum(axis, keepdims) / (~ops.isnan(x)).sum(axis, keepdims).astype(x.dtype)


def _nan_extreme(sign: int, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    y = (ops.amax if sign > 0 else ops.amin)(_without_nan(x, -sign * math.inf), axis, keepdims)
    return where(ops.isnan(x).all(axis, keepdims), math.nan, y) if is_float(x.dtype) else y


_SKIPPING_NAN: dict[str, Callable[[Tensor, Axes, bool], Tensor]] = {
    "Nansum": lambda x, axis, keepdims: ops.nansum(x, axis, keepdims=keepdims),
    "Nanprod": lambda x, axis, keepdims: _without_nan(x, 1).prod(axis, keepdims),
    "Nanmean": _nan_mean,
    "Nanvar": _nan_variance,
    "Nanstd": lambda x, axis, keepdims: op.Sqrt(_nan_variance(x, axis, keepdims)),
    "Nanmax": functools.partial(_nan_extreme, 1),
    "Nanmin": functools.partial(_nan_extreme, -1),
}


def _skipping_nan(function: Callable[[Tensor, Axes, bool], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, *, keepdims: bool, axis: Axes = None) -> Tensor:
        return function(x, axis, keepdims)

    return reduce


for _name, _function in _SKIPPING_NAN.items():
    rule(f"ops.{_name}")(_skipping_nan(_function))


def _nan_position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, keepdims: bool, axis: int | None = None) -> Tensor:
        return where(ops.isnan(x).all(axis, keepdims), -1, find(x, axis, keepdims)).astype(INT32)

    return apply


rule("ops.Nanargmax")(_nan_position(ops.nanargmax))
rule("ops.Nanargmin")(_nan_position(ops.nanargmin))


def _nan_scan(scan: Callable[..., Tensor], neutral: int) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int | None = None, dtype: str | None = None) -> Tensor:
        return scan(typed(_without_nan(x, neutral), dtype, INT32 if x.dtype == BOOL else None), axis)

    return apply


rule("ops.Nancumsum")(_nan_scan(ops.cumsum, 0))
rule("ops.Nancumprod")(_nan_scan(ops.cumprod, 1))

_PLACES: dict[str, Callable[[Tensor], Tensor]] = {"lower": op.Floor, "higher": op.Ceil, "nearest": op.Round}


def _quantiles(x: Tensor, shares: Tensor, axis: Axes, method: str, keepdims: bool, skips_nan: bool) -> Tensor:
    """The axes of `shares` come first."""
    x = floating(x)
    axes = list(range(x.rank)) if axis is None else sorted(map(x.axis, axis))
    rows = ops.moveaxis(x, axes, range(-len(axes), 0)).flatten(-len(axes))
    counts = (~ops.isnan(rows)).sum(-1, keepdims=True)
    ordered = ops.sort(concat([rows, full([*rows.shape[:-1], 1], math.nan, x.dtype)], -1), -1)
    places = maximum(counts - 1, 0).astype("float64") * shares.flatten().astype("float64")

    def at(positions: Tensor) -> Tensor:
        return op.GatherElements(ordered, positions.astype(INT64), axis=-1)

    if method in _PLACES:
        y = at(_PLACES[method](places))
    elif method == "midpoint":
        y = 0.5 * (at(op.Floor(places)) + at(op.Ceil(places)))
    elif method == "linear" and skips_nan:
        low, high = at(op.Floor(places)), at(op.Ceil(places))
        y = low + (high - low) * (places - op.Floor(places)).astype(x.dtype)
    elif method == "linear":
        short = (op.Ceil(places) - places).astype(x.dtype)
        y = at(op.Ceil(places)) * (1 - short) + at(maximum(op.Ceil(places) - 1, 0)) * short
    else:
        raise UnsupportedError(f"the method {method!r} is not known")
    y = (y if skips_nan else where(counts < rows.shape[-1], math.nan, y)).moveaxis(-1, 0)
    y = y.unsqueeze([one + 1 for one in axes]) if keepdims else y
    return y if shares.rank else y.squeeze(0)


def _quantile(whole: int, skips_nan: bool) -> Callable[..., Tensor]:
    def apply(x: Tensor, q: Any, *, method: str, keepdims: bool, axis: Axes = None) -> Tensor:
        shares = q if isinstance(q, Tensor) else as_tensor(np.asarray(q, "float32"))
        method = "linear" if whole == 1 and not skips_nan else method  # in a model, Keras passes it over
        return _quantiles(x, floating(shares) / whole, axis, method, keepdims, skips_nan)

    return apply


def _median(skips_nan: bool) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, keepdims: bool, axis: Axes = None) -> Tensor:
        return _quantiles(x, as_tensor(0.5), axis, "linear", keepdims, skips_nan)

    return apply


for _prefix in ("", "nan"):
    rule(f"ops.{(_prefix + 'quantile').title()}")(_quantile(1, bool(_prefix)))
    rule(f"ops.{(_prefix + 'percentile').title()}")(_quantile(100, bool(_prefix)))
    rule(f"ops.{(_prefix + 'median').title()}")(_median(bool(_prefix)))
