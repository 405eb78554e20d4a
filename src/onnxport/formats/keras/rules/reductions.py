"""Operations as layers: reductions, scans, sorting and products."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.maths import floating, in_common_type, spelt, typed
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, is_float
from onnxport.tensor import Operand, Size, Tensor, op, where

Axes: TypeAlias = Sequence[int] | None


def _counting(x: Tensor) -> Tensor:
    """Keras 3 adds up narrow integers in 32 bits."""
    if is_float(x.dtype) or x.dtype.itemsize >= 4:
        return x
    return x.astype("uint32" if x.dtype.kind == "u" else INT32)


def _variance(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return ops.var(floating(x), axis, keepdims=keepdims)


def _log_sum_exp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return ops.logsumexp(x, axis, keepdims=keepdims)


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
REDUCTIONS = frozenset(f"ops.{name}" for name, *_ in _REDUCTIONS)


@rule("ops.Prod")
def product(x: Tensor, *, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
    """On TensorFlow a `dtype` does nothing but keep the type from being widened."""
    return (x if dtype else _counting(x)).prod(axis, keepdims)


@rule("ops.CountNonzero")
def count_nonzero(x: Tensor, *, axis: Axes = None) -> Tensor:
    return ops.count_nonzero(x, axis).astype(INT32)


@rule("ops.Moments", ignore=["synchronized"])
def moments(x: Tensor, *, axes: Sequence[int], keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return x.mean(axes, keepdims), _variance(x, axes, keepdims)


@rule("ops.Average")
def average(x: Tensor, weights: Operand | None = None, *, axis: Axes = None) -> Tensor:
    if weights is None:
        return floating(x).mean(axis)
    x, shares = in_common_type(floating(x), weights)
    if shares.rank != x.rank and axis is not None:
        shares = shares.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis[0])))
    return (x * shares).sum(axis) / op.Expand(shares, op.Shape(x)).sum(axis)


@rule("ops.Norm", "tf.compat.v1.norm")
def norm(x: Tensor, *, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    if len(range(x.rank) if axis is None else axis) > 1 and ord not in (None, "fro", "euclidean"):
        raise UnsupportedError("of the matrix norms only Frobenius' is supported")
    return ops.vector_norm(
        floating(x), axis, ord=ord if isinstance(ord, int | float) else 2, keepdims=keepdims
    )


def _position(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, release: Release, axis: int | None = None, keepdims: bool = False) -> Tensor:
        if is_float(x.dtype) and release.since(3, 9):  # -0 is less than 0
            x = x.astype(FLOAT64 if x.dtype == FLOAT64 else FLOAT32)
            x = where((x == 0) & ops.signbit(x), -float(np.finfo(x.dtype).tiny), x)
        return operator(x, axis, keepdims).astype(INT32)

    return apply


rule("ops.Argmax")(_position(ops.nanargmax))
rule("ops.Argmin")(_position(ops.nanargmin))


def _scan(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int | None = None, dtype: str | None = None) -> Tensor:
        x = typed(x, dtype, INT32 if x.dtype == BOOL else None)
        return operator(x, axis)

    return apply


rule("ops.Cumsum")(_scan(ops.cumsum))
rule("ops.Cumprod")(_scan(ops.cumprod))


@rule("ops.TopK", ignore=["sorted", "is_stable"])
def top_k(x: Tensor, *, k: Size) -> tuple[Tensor, Tensor]:
    """TensorFlow gives NaN no fixed place, here or in a sort."""
    values, indices = ops.top_k(x, k, assume_no_nan=True)
    return values, indices.astype(INT32)


@rule("ops.Sort")
def sort(x: Tensor, *, axis: int | None = None) -> Tensor:
    return ops.sort(x, axis, assume_no_nan=True)


@rule("ops.Argsort", "ops.Argpartition", ignore=["kth"])
def argsort(x: Tensor, *, axis: int | None = None) -> Tensor:
    return ops.argsort(x, axis, assume_no_nan=True).astype(INT32)


@rule("ops.Matmul")
def matmul(a: Operand, b: Operand) -> Tensor:
    return op.MatMul(*in_common_type(a, b))


@rule("ops.Einsum")
def einsum(*operands: Operand, subscripts: str) -> Tensor:
    return op.Einsum(*in_common_type(*operands), equation=subscripts)


@rule("ops.Tensordot", "tf.tensordot")
def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Tensor:
    left, right = in_common_type(a, b)
    return ops.tensordot(left, right, axes)


@rule("ops.Dot")
def dot(a: Operand, b: Operand) -> Tensor:
    return ops.dot(*in_common_type(a, b))


@rule("ops.Outer")
def outer(a: Operand, b: Operand) -> Tensor:
    return ops.outer(*in_common_type(a, b))
