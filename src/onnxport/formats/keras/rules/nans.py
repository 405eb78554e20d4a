"""Keras 3's reductions and scans that pass over NaN."""

import functools
import math
from collections.abc import Callable

from onnxport import ops
from onnxport.formats.keras.rules.maths import floating, typed
from onnxport.formats.keras.rules.reductions import Axes
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, INT32, is_float
from onnxport.tensor import Tensor, op, where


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
