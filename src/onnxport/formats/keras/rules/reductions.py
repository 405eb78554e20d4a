"""Operations as layers: reductions, scans, sorting and products."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.maths import floating, in_common_type, spelt, typed
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, is_float
from onnxport.tensor import Size, Tensor, op, where

Axes: TypeAlias = Sequence[int] | None


def _counting(x: Tensor) -> Tensor:
    """Keras 3 adds up narrow integers in 32 bits."""
    if is_float(x.dtype) or x.dtype.itemsize >= 4:
        return x
    return x.astype("uint32" if x.dtype.kind == "u" else INT32)


def _variance(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    centred = floating(x) - floating(x).mean(axis, keepdims=True)
    return (centred * centred).mean(axis, keepdims)


def _log_sum_exp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return x.reduce("ReduceLogSumExp", axis, keepdims)


def _reduction(function: Callable[[Tensor, Axes, bool], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return function(x, axis, keepdims)

    return apply


_REDUCTIONS: list[tuple[str, str, Callable[[Tensor, Axes, bool], Tensor]]] = [
    ("Sum", "", lambda x, axis, keepdims: _counting(x).sum(axis, keepdims)),
    ("Mean", "", lambda x, axis, keepdims: floating(x).mean(axis, keepdims)),
    ("Max", "", ops.amax),
    ("Min", "", ops.amin),
    ("Any", "", Tensor.any),
    ("All", "", Tensor.all),
    ("Var", "math.reduce_variance", _variance),
    ("Std", "math.reduce_std", lambda x, axis, keepdims: op.Sqrt(_variance(x, axis, keepdims))),
    ("Logsumexp", "math.reduce_logsumexp", _log_sum_exp),
]
for _keras, _tensorflow, _function in _REDUCTIONS:
    rule(*spelt(_keras, _tensorflow))(_reduction(_function))


@rule("ops.Prod")
def product(x: Tensor, *, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
    """On TensorFlow a `dtype` does nothing but keep the type from being widened."""
    return (x if dtype else _counting(x)).prod(axis, keepdims)


@rule("ops.CountNonzero")
def count_nonzero(x: Tensor, *, axis: Axes = None) -> Tensor:
    return x.astype(BOOL).astype(INT32).sum(axis)


@rule("ops.Moments", ignore=["synchronized"])
def moments(x: Tensor, *, axes: Sequence[int], keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return x.mean(axes, keepdims), _variance(x, axes, keepdims)


@rule("ops.Average")
def average(x: Tensor, weights: Any = None, *, axis: Axes = None) -> Tensor:
    if weights is None:
        return floating(x).mean(axis)
    x, shares = in_common_type(floating(x), weights)
    if shares.rank != x.rank and axis is not None:
        shares = shares.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis[0])))
    return (x * shares).sum(axis) / op.Expand(shares, op.Shape(x)).sum(axis)


def _vector_norm(x: Tensor, order: Any, axis: Axes, keepdims: bool) -> Tensor:
    if order in (None, "fro", "euclidean", 2):
        return x.reduce("ReduceL2", axis, keepdims)
    if abs(order) == math.inf:
        return (ops.amax if order > 0 else ops.amin)(abs(x), axis, keepdims)
    if order == 0:
        return (x != 0).astype(x.dtype).sum(axis, keepdims)
    return (abs(x) ** float(order)).sum(axis, keepdims) ** (1 / float(order))


@rule("ops.Norm", "tf.compat.v1.norm")
def norm(x: Tensor, *, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    if len(range(x.rank) if axis is None else axis) > 1 and ord not in (None, "fro", "euclidean"):
        raise UnsupportedError("of the matrix norms only Frobenius' is supported")
    return _vector_norm(floating(x), ord, axis, keepdims)


def _position(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, release: Release, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if is_float(x.dtype) and release.since(3, 9):  # -0 is less than 0
            x = x.astype(FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
            x = where((x == 0) & ops.signbit(x), -float(np.finfo(x.dtype).tiny), x)
        if axis is None:
            y = operator(x.reshape(-1), axis=0, keepdims=False).reshape([1] * (x.rank if keepdims else 0))
        else:
            y = operator(x, axis=axis, keepdims=keepdims)
        return y.astype(INT32)

    return apply


rule("ops.Argmax")(_position(ops.nanargmax))
rule("ops.Argmin")(_position(ops.nanargmin))


def _scan(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int | None = None, dtype: Any = None) -> Tensor:
        x = typed(x, dtype, INT32 if x.dtype == BOOL else None)
        return operator(x.reshape(-1), 0) if axis is None else operator(x, axis)

    return apply


rule("ops.Cumsum")(_scan(op.CumSum))
rule("ops.Cumprod")(_scan(op.CumProd))


@rule("ops.TopK", ignore=["sorted", "is_stable"])
def top_k(x: Tensor, *, k: Size) -> tuple[Tensor, Tensor]:
    values, indices = ops.top_k(x, k)
    return values, indices.astype(INT32)


def _sorting(result: int) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int | None = None) -> Tensor:
        x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
        values, indices = ops.top_k(x, x.shape[axis], axis, largest=False)
        return (values, indices.astype(INT32))[result]

    return apply


rule("ops.Sort")(_sorting(0))
rule("ops.Argsort")(_sorting(1))


@rule("ops.Matmul")
def matmul(a: Any, b: Any) -> Tensor:
    return op.MatMul(*in_common_type(a, b))


@rule("ops.Einsum")
def einsum(*operands: Any, subscripts: str) -> Tensor:
    return op.Einsum(*in_common_type(*operands), equation=subscripts)


@rule("ops.Tensordot", "tf.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = in_common_type(a, b)
    if isinstance(axes, int):
        axes = [range(left.rank - axes, left.rank), range(axes)]
    summed = [
        list(map(x.axis, [own] if isinstance(own, int) else own))
        for x, own in zip((left, right), axes, strict=True)
    ]
    free = [
        [axis for axis in range(x.rank) if axis not in own]
        for x, own in zip((left, right), summed, strict=True)
    ]
    rows, columns = [left.shape[axis] for axis in free[0]], [right.shape[axis] for axis in free[1]]
    depth = math.prod(right.shape[axis] for axis in summed[1])
    matrix = right.transpose(summed[1] + free[1]).reshape(depth, math.prod(columns))
    return (left.transpose(free[0] + summed[0]).reshape(*rows, depth) @ matrix).reshape([*rows, *columns])


@rule("ops.Dot")
def dot(a: Any, b: Any) -> Tensor:
    left, right = in_common_type(a, b)
    if not left.rank or not right.rank:
        return left * right
    return tensordot(left, right, [-1, max(right.rank - 2, 0)])


@rule("ops.Outer")
def outer(a: Any, b: Any) -> Tensor:
    left, right = in_common_type(a, b)
    return left.reshape(-1, 1) * right.reshape(1, -1)
