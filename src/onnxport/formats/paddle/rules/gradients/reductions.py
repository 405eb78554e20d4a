"""Gradients of reductions, norms and softmax."""

import math
from collections.abc import Sequence

from onnxport import ops
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.gradients.derived import derive, masked, summed_to
from onnxport.formats.paddle.spellings import rule
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Sizes, Tensor, op

derive("x g", "sum mean mean_all cumsum squared_l2_norm")
derive("x _ g", "logcumsumexp cumprod")


def _axes(x: Tensor, axis: Sizes) -> Sequence[int]:
    return [x.axis(int(one)) for one in axis if x.rank] or range(x.rank)


def _against(x: Tensor, axis: Sizes, *results: Tensor) -> list[Tensor]:
    """Values in the shape of a reduction's result, made to broadcast against its operand."""
    kept = [1 if one in _axes(x, axis) else size for one, size in enumerate(x.shape)]
    return [result.reshape(kept) for result in results]


def _shared(x: Tensor, y: Tensor, g: Tensor, axis: Sizes) -> Tensor:
    """The elements that equal the result have equal shares of its gradient."""
    y, g = _against(x, axis, y, g)
    is_extreme = (x == y).astype(g.dtype)
    return g * is_extreme / is_extreme.sum(_axes(x, axis), keepdims=True)


@rule("max_grad", "min_grad", ignore=["keepdim", "reduce_all"])
def extreme_gradient(x: Tensor, y: Tensor, g: Tensor, axis: Sizes, *, release: Release) -> Tensor:
    if release.is_before((3, 1), "equal extremes began to share a gradient"):
        y, g = _against(x, axis, y, g)
        return masked(g, x == y)
    return _shared(x, y, g, axis)


@rule("amax_grad", "amin_grad", ignore=["keepdim", "reduce_all"])
def shared_extreme_gradient(x: Tensor, y: Tensor, g: Tensor, *, axis: Sequence[int]) -> Tensor:
    return _shared(x, y, g, axis)


@rule("prod_grad", ignore=["keepdim"])
def prod_gradient(x: Tensor, y: Tensor, g: Tensor, axis: Sizes, *, reduce_all: bool) -> Tensor:
    """Paddle divides the product by each factor, so that of a zero is NaN."""
    y, g = _against(x, () if reduce_all else axis, y, g)
    return g * y * (1 / x)


def _of_segments(x: Tensor, ids: Tensor, y: Tensor, g: Tensor, kind: str) -> Tensor:
    """Each of several equal extremes gets the whole gradient."""
    own = op.Gather(g, ids)
    if kind == "MEAN":
        return own / op.Gather(unsorted_segment("sum", ops.ones_like(x), ids, g.shape[0]), ids)
    return own if kind == "SUM" else masked(own, x == op.Gather(y, ids))


@rule("segment_pool_grad")
def segment_pool_gradient(
    x: Tensor, ids: Tensor, y: Tensor, _counts: None, g: Tensor, *, pooltype: str
) -> Tensor:
    return _of_segments(x, ids, y, g, pooltype)


@rule("send_u_recv_grad")
def send_and_receive_gradient(
    x: Tensor, sources: Tensor, targets: Tensor, y: Tensor, _counts: None, g: Tensor, *, reduce_op: str
) -> Tensor:
    by_message = _of_segments(op.Gather(x, sources), targets, y, g, reduce_op)
    return unsorted_segment("sum", by_message, sources, x.shape[0])


@rule("logsumexp_grad", ignore=["keepdim"])
def logsumexp_gradient(x: Tensor, y: Tensor, g: Tensor, *, axis: Sequence[int], reduce_all: bool) -> Tensor:
    y, g = _against(x, () if reduce_all else axis, y, g)
    return g * op.Exp(x - y)


@rule("frobenius_norm_grad", ignore=["keepdim"])
def frobenius_norm_gradient(x: Tensor, y: Tensor, g: Tensor, axis: Sizes, *, reduce_all: bool) -> Tensor:
    y, g = _against(x, () if reduce_all else axis, y, g)
    return x / (y + 1e-12) * g


@rule("p_norm_grad", ignore=["keepdim"])
def p_norm_gradient(
    x: Tensor, y: Tensor, g: Tensor, *, porder: float, axis: int, epsilon: float, asvector: bool
) -> Tensor:
    y, g = _against(x, () if asvector else [axis], y, g)
    if porder == 0:
        return ops.zeros_like(x)
    if math.isinf(porder):
        return masked(op.Sign(x), abs(x) == y) * g
    return abs(x) ** (porder - 1) / (y ** (porder - 1) + epsilon) * g * op.Sign(x)


@rule("dist_grad")
def dist_gradient(a: Tensor, b: Tensor, y: Tensor, g: Tensor, *, p: float) -> tuple[Tensor, Tensor]:
    by_gap = p_norm_gradient(a - b, y, g, porder=p, axis=-1, epsilon=1e-12, asvector=True)
    return summed_to(by_gap, a), -summed_to(by_gap, b)


@rule("softmax_grad")
def softmax_gradient(y: Tensor, g: Tensor, *, axis: int) -> Tensor:
    return (g - (g * y).sum(axis, keepdims=True)) * y


@rule("log_softmax_grad")
def log_softmax_gradient(y: Tensor, g: Tensor, *, axis: int) -> Tensor:
    return g - op.Exp(y) * g.sum(axis, keepdims=True)
