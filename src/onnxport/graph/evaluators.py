"""ONNX's operators on numpy arrays, for folding. Each takes the inputs, then the attributes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import (
    FLOAT32,
    INT4,
    INT8,
    STRING,
    UINT64,
    Array,
    from_onnx,
    highest,
    is_float,
    is_integer,
    lowest,
)

EVALUATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "BitCast": lambda x, to: x.view(from_onnx(to)),
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "ConstantOfShape": lambda shape, value=None: np.broadcast_to(
        0 if value is None else value.flat[0], shape
    ),
    "Cos": np.cos,
    "Equal": np.equal,
    "Exp": np.exp,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Expm1": np.expm1,
    "Flatten": lambda x, axis: x.reshape(np.prod(x.shape[:axis], dtype=int), -1),
    "Floor": np.floor,
    "Gather": lambda x, indices, axis: np.take(x, indices, axis),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "MatMul": np.matmul,
    "Max": lambda *xs: functools.reduce(np.maximum, xs),
    "Min": lambda *xs: functools.reduce(np.minimum, xs),
    "Mod": lambda a, b, fmod: np.fmod(a, b) if fmod else np.mod(a, b),
    "Mul": np.multiply,
    "Neg": np.negative,
    "NonZero": lambda x: np.argwhere(x).T,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": lambda x: x.dtype.type(1) / x,
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "Round": np.rint,
    "Sigmoid": lambda x: _sigmoid(_precise(x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: np.squeeze(x, _axes(axes)),
    "Sub": np.subtract,
    "Sum": lambda *xs: functools.reduce(np.add, map(_precise, xs)),
    "Tanh": np.tanh,
    "Tile": np.tile,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Trilu": lambda x, k=0, *, upper: (np.triu if upper else np.tril)(x, int(np.reshape(k, ()))),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel())),
    "Where": np.where,
    "Xor": np.logical_xor,
}


def _evaluates(op: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return functools.partial(EVALUATORS.setdefault, op)


def _axes(axes: Array | None) -> tuple[int, ...] | None:
    return None if axes is None else tuple(axes.ravel().tolist())


def _reduce(
    reduction: Callable[..., Any],
    x: Array,
    axes: Array | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int,
) -> Any:
    return reduction(x, axis=_axes(axes) or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))


def _mean(x: Array, **where: Any) -> Any:
    """numpy takes the mean of integers in float64."""
    total = np.sum(_precise(x), **where)
    count = x.size // max(total.size, 1)
    return _div(total, np.array(count if is_float(x.dtype) else max(count, 1), total.dtype))


def _sigmoid(x: Array) -> Any:
    one = x.dtype.type(1)  # beside a Python number, numpy 1 would compute a scalar in float64
    return one / (one + np.exp(-x))


def _precise(x: Array) -> Array:
    """Runtimes compute the narrow floats in float32. In float16, a sum of ones stops at 2048."""
    return x.astype(FLOAT32) if is_float(x.dtype) and x.dtype.itemsize < 4 else x


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceMax": lambda x, **where: np.max(x, initial=lowest(x.dtype), **where),
    "ReduceMean": _mean,
    "ReduceMin": lambda x, **where: np.min(x, initial=highest(x.dtype), **where),
    "ReduceProd": lambda x, **where: np.prod(_precise(x), **where),
    "ReduceSum": lambda x, **where: np.sum(_precise(x), **where),
}
EVALUATORS.update({op: functools.partial(_reduce, reduction) for op, reduction in _REDUCTIONS.items()})


def can_cast(source: Any, to: int) -> bool:
    """numpy formats strings, and rounds to the narrowest types, differently from ONNX."""
    target = from_onnx(to)
    if (source, target) == (INT8, INT4):
        return True
    return (
        STRING not in (source, target)
        and (target.kind in "biuf" or target.name == "bfloat16")
        and (target.name != "float8_e5m2")
    )


@_evaluates("Cast")
def _cast(x: Array, *, to: int, **_: Any) -> Array:
    return x.astype(from_onnx(to))


@_evaluates("Clip")
def _clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@_evaluates("CumSum")
def _cumsum(x: Array, axis: Array, *, exclusive: int, reverse: int) -> Array:
    x = np.moveaxis(_precise(x), axis.item(), 0)[:: -1 if reverse else 1]
    sums = np.cumsum(x, 0, x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis.item())


@_evaluates("Div")
def _div(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


@_evaluates("Pow")
def _pow(base: Array, exponent: Array) -> Any:
    if not (is_integer(base.dtype) and is_integer(exponent.dtype)):
        return np.power(base[..., None], exponent[..., None])[..., 0]  # numpy 1 would ignore a scalar's type
    # numpy refuses a negative exponent, and mixes int64 with uint64 in float64.
    is_negative = exponent < 0
    parity = exponent & exponent.dtype.type(1)
    bits = np.power(base.astype(UINT64), np.where(is_negative, parity, exponent).astype(UINT64))
    return np.where(is_negative & (abs(base) != 1), 0, bits)


@_evaluates("GatherElements")
def _gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    grid: list[Array] = list(np.indices(indices.shape, sparse=True))
    grid[axis] = indices
    return x[tuple(grid)]


@_evaluates("Pad")
def _pad(x: Array, pads: Array, value: Array | None = None, axes: Array | None = None, *, mode: Any) -> Any:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    x = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    fill = ("" if x.dtype == STRING else 0) if value is None else value.reshape(())
    options = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(x, np.maximum(widths, 0), mode, **options)


def range_length(start: Array, limit: Array, delta: Array) -> int:
    if is_integer(start.dtype):
        return max(-((start.item() - limit.item()) // delta.item()), 0)
    steps = (limit.item() - start.item()) / delta.item()
    if not math.isfinite(steps):
        raise InvalidModelError(f"a range from {start} to {limit} in steps of {delta} has no length")
    return max(math.ceil(steps), 0)


@_evaluates("Range")
def _range(start: Array, limit: Array, delta: Array, **_: Any) -> Any:
    return start + np.arange(range_length(start, limit, delta)) * delta


@_evaluates("Reshape")
def _reshape(x: Array, shape: Array, *, allowzero: int) -> Array:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape.tolist())])


@_evaluates("Slice")
def _slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(max(starts[i], -x.shape[axis]), ends[i], None if steps is None else steps[i])
    return x[tuple(index)]


@_evaluates("Split")
def _split(x: Array, split: Array | None = None, *, axis: int, num_outputs: int = 1) -> list[Array]:
    sizes = [-(-x.shape[axis] // num_outputs)] * num_outputs if split is None else split
    return np.split(x, np.cumsum(sizes)[:-1], axis)
