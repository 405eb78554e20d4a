"""Totals, moments and norms."""

import itertools
import math
from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.formats.pytorch.rules.movement import along
from onnxport.formats.pytorch.rules.table import ALONG, Scalar, cast, require, rule, same_as, wide
from onnxport.graph.dtypes import BOOL, INT64, UINT8, DType
from onnxport.tensor import Sizes, Tensor, where


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """No axes stand for all of them. The operand takes the result's type first."""

    def reduction(x: Tensor, *, dim: Sequence[int] = (), keepdim: bool = False, dtype: DType) -> Tensor:
        return reduce(wide(x.astype(INT64 if dtype == BOOL else dtype)), dim or None, keepdims=keepdim)

    return reduction


def _nanmean(x: Tensor, axis: Sequence[int] | None, keepdims: bool) -> Tensor:
    return ops.nansum(x, axis, keepdims=keepdims) / (~ops.isnan(x)).astype(x.dtype).sum(axis, keepdims)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": ops.sum,
    "prod": ops.prod,
    "mean": ops.mean,
    "amax": ops.amax,
    "amin": ops.amin,
    "nansum": ops.nansum,
    "nanmean": _nanmean,
    "logsumexp": ops.logsumexp,
}
for _name, _reduce in _REDUCTIONS.items():
    rule(_name, ALONG)(_reduction(_reduce))


@rule("any", ALONG)
def any_of(x: Tensor, *, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
    return ops.any(x, dim, keepdims=keepdim)


@rule("all", ALONG)
def all_of(x: Tensor, *, dim: list[int] | None = None, keepdim: bool = False) -> Tensor:
    return ops.all(x, dim, keepdims=keepdim)


@rule("count_nonzero", ALONG)
def count_nonzero(x: Tensor, *, dim: Sequence[int] = ()) -> Tensor:
    return ops.count_nonzero(x, dim or None)


@rule("aminmax", ALONG)
def aminmax(x: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    x = x.astype(UINT8) if x.dtype == BOOL else x
    return ops.amin(x, dim, keepdim), ops.amax(x, dim, keepdim)


@rule("sum_to_size")
def sum_to_size(x: Tensor, *, size: Sizes) -> Tensor:
    new = x.rank - len(size)
    ones = [new + axis for axis, length in enumerate(size) if isinstance(length, int) and length == 1]
    return x.sum([*range(new), *ones], keepdims=True).reshape(size)


def _spread(finish: Callable[[Tensor], Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def spread(
        x: Tensor,
        *,
        dim: Sequence[int] = (),
        unbiased: bool = True,
        correction: float | None = None,
        keepdim: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The mean comes second, for the operators that give it too."""
        x, axes = wide(x), dim or range(x.rank)
        count = cast(math.prod(x.shape[axis] for axis in axes), x.dtype)
        freedom = ops.maximum(count - (int(unbiased) if correction is None else correction), 0)
        return finish(ops.square(x - x.mean(axes, True)).sum(axes, keepdim) / freedom), x.mean(axes, keepdim)

    return spread


rule("var var_mean", ALONG)(_spread(ops.positive))
rule("std std_mean", ALONG)(_spread(ops.sqrt))


def _running(total: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def running(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
        return total(wide(x.astype(dtype)), dim)

    return running


for _name, _total in {"cumsum": ops.cumsum, "cumprod": ops.cumprod, "logcumsumexp": ops.logcumsumexp}.items():
    rule(_name, ALONG)(_running(_total))


@rule("diff")
def diff(
    x: Tensor,
    *,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    dtype: DType,
) -> Tensor:
    parts = [part.astype(dtype) for part in (prepend, x, append) if part is not None]
    return ops.diff(ops.concat(parts, dim), n, dim) if n else x


@rule("gradient")
def gradient(
    x: Tensor,
    *coordinates: object,
    spacing: list[float] | None = None,
    dim: list[int] | None = None,
    edge_order: int = 1,
    dtype: DType,
) -> list[Tensor]:
    """Central differences, and one-sided ones at the ends, of evenly spaced samples."""
    require(not coordinates, "with tensors for its spacing")
    axes, steps = dim or range(x.rank), spacing or [1]

    def slopes(axis: int, step: float) -> Tensor:
        y = x.astype(dtype).moveaxis(axis, 0)
        if edge_order == 1:
            first, last = y[1:2] - y[:1], y[-1:] - y[-2:-1]
        else:
            first, last = 2 * y[1:2] - 1.5 * y[:1] - y[2:3] / 2, y[-3:-2] / 2 - 2 * y[-2:-1] + 1.5 * y[-1:]
        return (ops.concat([first, (y[2:] - y[:-2]) / 2, last]) / step).moveaxis(0, axis)

    return list(map(slopes, axes, itertools.cycle(steps)))


def _trapezoids(add_up: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def trapezoids(
        y: Tensor, x: Tensor | None = None, *, dx: Scalar = 1, dim: int = -1, dtype: DType
    ) -> Tensor:
        y, axis = y.astype(dtype), y.axis(dim) - y.rank
        if x is not None:
            dx = ops.diff(x.reshape(-1, *[1] * (-1 - axis)) if x.rank == 1 else x, 1, axis)
        heights = along(y, axis, slice(1, None)) + along(y, axis, slice(-1))
        return add_up(heights * cast(dx, dtype), axis) / 2

    return trapezoids


rule("trapezoid")(_trapezoids(ops.sum))
rule("cumulative_trapezoid")(_trapezoids(ops.cumsum))


@rule("linalg_vector_norm", ALONG)
def vector_norm(
    x: Tensor, *, ord: float = 2, dim: Sequence[int] = (), keepdim: bool = False, dtype: DType
) -> Tensor:
    return ops.vector_norm(wide(x.astype(dtype)), dim or None, ord=ord, keepdims=keepdim)


@rule("norm", ALONG)
def norm(x: Tensor, *, p: float = 2, dim: Sequence[int] = (), keepdim: bool = False, dtype: DType) -> Tensor:
    return vector_norm(x, ord=p, dim=dim, keepdim=keepdim, dtype=dtype)


@rule("linalg_matrix_norm")
def matrix_norm(
    x: Tensor, *, ord: float | str = "fro", dim: Sequence[int] = (-2, -1), keepdim: bool = False, dtype: DType
) -> Tensor:
    matrices = ops.moveaxis(x.astype(dtype), dim, [-2, -1])
    if ord == "fro":
        y = ops.vector_norm(matrices, [-2, -1])
    elif isinstance(ord, str):
        y = ops.svd(matrices)[1].sum(-1)
    else:
        sizes = ops.svd(matrices)[1] if abs(ord) == 2 else abs(matrices).sum(-2 if abs(ord) == 1 else -1)
        y = (ops.amax if ord > 0 else ops.amin)(sizes, -1)
    return y.unsqueeze(sorted(map(x.axis, dim))) if keepdim else y


@rule("linalg_norm", ALONG)
def linalg_norm(
    x: Tensor, *, ord: float | str | None = None, dim: Sequence[int] = (), keepdim: bool = False, dtype: DType
) -> Tensor:
    if ord is not None and (len(dim) or x.rank) == 2:
        return matrix_norm(x, ord=ord, dim=dim or (0, 1), keepdim=keepdim, dtype=dtype)
    return vector_norm(x, ord=2 if ord is None else float(ord), dim=dim, keepdim=keepdim, dtype=dtype)


@rule("dist")
def dist(x: Tensor, other: Tensor, *, p: float = 2) -> Tensor:
    return ops.vector_norm(x - other, ord=p)


@rule("cdist _cdist_forward", ignore="compute_mode")
def cdist(x1: Tensor, x2: Tensor, *, p: float = 2) -> Tensor:
    return ops.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), -1, ord=p)


@rule("pdist _pdist_forward")
def pdist(x: Tensor, *, p: float = 2) -> Tensor:
    rows = ops.arange(x.shape[0])
    first, second = ops.nonzero(rows.unsqueeze(1) < rows)
    return ops.vector_norm(x[first] - x[second], -1, ord=p)


@rule("pairwise_distance")
def pairwise_distance(
    x1: Tensor, x2: Tensor, *, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return ops.vector_norm(x1 - x2 + eps, -1, ord=p, keepdims=keepdim)


@rule("cosine_similarity")
def cosine_similarity(x1: Tensor, x2: Tensor, *, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = (
        x / ops.maximum(ops.vector_norm(x, dim, keepdims=True), eps)
        for x in ops.broadcast_arrays(wide(x1), wide(x2))
    )
    return (a * b).sum(dim)


@rule("renorm")
def renorm(x: Tensor, *, p: float, dim: int, maxnorm: float) -> Tensor:
    sizes = ops.vector_norm(x, [axis for axis in range(x.rank) if axis != x.axis(dim)], ord=p, keepdims=True)
    return x * where(sizes > maxnorm, maxnorm / (sizes + 1e-7), 1)


@rule("_weight_norm")
def weight_norm(v: Tensor, g: Tensor, *, dim: int = 0) -> Tensor:
    """The axis -1 stands for none."""
    require(dim >= -1, "for an axis that is counted from the end")
    return v * (g / ops.vector_norm(v, [axis for axis in range(v.rank) if axis != dim], keepdims=True))


same_as({"trace": lambda x: ops.trace(x.astype(INT64) if x.dtype.kind in "iub" else x)})
