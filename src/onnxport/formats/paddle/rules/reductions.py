"""Reductions, running totals and norms."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.rules.gradients.derived import summed_to
from onnxport.formats.paddle.spellings import rule, same_as
from onnxport.graph.dtypes import BOOL, INT32, INT64, is_float
from onnxport.graph.types import TensorType
from onnxport.tensor import Size, Sizes, Tensor, arange, full_like, op, scan, vector, where

Reduction = Callable[[Tensor, Tensor | None, bool], Tensor]


def _axes(x: Tensor, axis: Sizes, reduce_all: bool = False) -> Tensor | None:
    return None if reduce_all or not axis or x.dims == () else vector(axis)


def _reduction(name: str, legacy: str, function: Reduction) -> None:
    @rule(name, f"{legacy}(X, axis=AxisTensorList*|AxisTensor|dim, dtype=out_dtype)", ignore=["in_dtype"])
    def reduce(
        x: Tensor,
        axis: Sizes = (),
        *,
        keepdim: bool = False,
        reduce_all: bool = False,
        dtype: TypeCode = -1,
        declared: TensorType | None = None,
    ) -> Tensor:
        if name == "sum" and x.dtype in (BOOL, INT32):
            # Paddle 1 kept the type, where later releases add these up as int64.
            x = x.astype(dtype_of(dtype, declared.dtype if declared else INT64))
        else:
            x = x.astype(dtype_of(dtype, x.dtype))
        return function(x, _axes(x, axis, reduce_all), keepdim)


def _mean(x: Tensor, axes: Tensor | None, keepdim: bool) -> Tensor:
    return x.reduce("ReduceMean", axes, keepdim)  # that of integers is an integer


def _log_sum_exp(x: Tensor, axes: Tensor | None, keepdim: bool) -> Tensor:
    """Paddle subtracts the largest even if it is infinite, and so gives NaN."""
    y = ops.logsumexp(x, axes, keepdims=keepdim)
    return where(op.IsInf(y) & (x.size > 0), math.nan, y)


_reduction("sum", "reduce_sum", Tensor.sum)
_reduction("prod", "reduce_prod", Tensor.prod)
_reduction("mean", "reduce_mean", _mean)
_reduction("max", "reduce_max", ops.amax)
_reduction("min", "reduce_min", ops.amin)
_reduction("amax", "reduce_amax", ops.amax)
_reduction("amin", "reduce_amin", ops.amin)
_reduction("all", "reduce_all", Tensor.all)
_reduction("any", "reduce_any", Tensor.any)
_reduction("logsumexp", "logsumexp", _log_sum_exp)
_reduction("frobenius_norm", "frobenius_norm", lambda x, axes, keep: x.reduce("ReduceL2", axes, keep))

same_as(
    {
        "mean_all mean": Tensor.mean,
        "squared_l2_norm": lambda x: (x * x).sum().unsqueeze(0),
        "l1_norm": lambda x: abs(x).sum(),
    }
)


@rule("nansum")
def nansum(x: Tensor, *, axis: Sequence[int] = (), dtype: TypeCode = -1, keepdim: bool = False) -> Tensor:
    terms = x.astype(dtype_of(dtype, x.dtype if is_float(x.dtype) else INT64))
    return ops.nansum(terms, _axes(x, axis), keepdims=keepdim)


@rule("var", ignore=["unbiased"])
def var(x: Tensor, *, axis: Sequence[int] = (), keepdim: bool = False, correction: float = 1.0) -> Tensor:
    return ops.var(x, _axes(x, axis), ddof=correction, keepdims=keepdim)


@rule("std", ignore=["unbiased"])
def std(x: Tensor, *, axis: Sequence[int] = (), keepdim: bool = False, correction: float = 1.0) -> Tensor:
    return op.Sqrt(var(x, axis=axis, keepdim=keepdim, correction=correction))


@rule("cumsum(X)")
def cumsum(
    x: Tensor, axis: Size = -1, *, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    totals = ops.cumsum(x, None if flatten else axis, exclusive=exclusive, reverse=reverse)
    return totals.squeeze(0) if x.dims == () and not flatten else totals


def _running_extreme(name: str, beats: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{name}(x) -> out, indices")
    def running(x: Tensor, *, axis: int = -1, dtype: TypeCode = "int64") -> tuple[Tensor, ...]:
        """Of equal elements the latest counts, and NaN beats all."""

        def step(best: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            is_better = beats(row[0], best[0]) | (row[0] != row[0])
            best = [where(is_better, new, old) for new, old in zip(row, best, strict=True)]
            return best, best

        rows = x.swapaxes(0, axis)
        first = rows[:1].sum(0)  # which an empty tensor has too
        positions = arange(rows.shape[0]).astype(dtype_of(dtype))
        _, results = scan(step, [first, full_like(first, 0, positions.dtype)], [rows, positions])
        return tuple(result.swapaxes(0, axis) for result in results)


_running_extreme("cummax", operator.ge)
_running_extreme("cummin", operator.le)


@rule("cumprod(X)")
def cumprod(x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return x if x.dims == () else ops.cumprod(x, dim, exclusive=exclusive, reverse=reverse)


def _norm(x: Tensor, p: float, axis: int | None = None, keepdim: bool = False) -> Tensor:
    norm = ops.vector_norm(x, axis, ord=p, keepdims=keepdim)
    return norm if 0 <= p < math.inf else where(x.size == 0, 0, norm)


@rule("p_norm(X)", ignore=["epsilon"])  # only the gradient uses it
def p_norm(
    x: Tensor, *, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    return _norm(x, porder, None if asvector or x.dims == () else axis, keepdim)


@rule("dist(X, Y)")
def dist(x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    return _norm(x - y, p)


@rule("norm(X) -> Out, Norm")
def l2_normalize(x: Tensor, *, axis: int, epsilon: float = 1e-10) -> tuple[Tensor, Tensor]:
    length = op.Sqrt((x * x).sum(axis, keepdims=True) + epsilon)
    return x / length, length


@rule("logcumsumexp(X)")
def logcumsumexp(
    x: Tensor, *, axis: int = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    rows, axis = (x.flatten(), 0) if flatten or x.dims == () else (x, axis)
    totals = ops.logcumsumexp(rows, axis, exclusive=exclusive, reverse=reverse)
    totals = where(totals == -math.inf, np.finfo(x.dtype).min, totals) if exclusive else totals
    return totals.squeeze(0) if x.dims == () and not flatten else totals


@rule("clip_by_norm(X)")
def clip_by_norm(x: Tensor, *, max_norm: float) -> Tensor:
    norm = ops.vector_norm(x)
    return where(norm <= max_norm, x, x * (max_norm / norm))


@rule("renorm(X)")
def renorm(x: Tensor, *, p: float, axis: int, max_norm: float) -> Tensor:
    norms = ops.vector_norm(
        x, [other for other in range(x.rank) if other != x.axis(axis)], ord=p, keepdims=True
    )
    return x * where(norms > max_norm, max_norm / norms, 1)


@rule("reduce_as")
def reduce_as(x: Tensor, target: Tensor) -> Tensor:
    return summed_to(x.astype(INT64) if x.dtype in (BOOL, INT32) else x, target)
