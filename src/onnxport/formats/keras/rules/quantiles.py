"""Keras 3's quantiles, percentiles and medians."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.maths import floating
from onnxport.formats.keras.rules.reductions import Axes
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import INT64
from onnxport.tensor import Tensor, as_tensor, concat, full, maximum, op, where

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
