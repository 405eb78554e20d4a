"""Loss functions. `reduction` is 0 for none, 1 for the mean and 2 for the sum."""

import math

from onnxport import ops
from onnxport.formats.pytorch.rules.activations import log_sigmoid
from onnxport.formats.pytorch.rules.reductions import pairwise_distance
from onnxport.formats.pytorch.rules.special import times_log
from onnxport.formats.pytorch.rules.table import PROMOTED, rule
from onnxport.graph.dtypes import INT64, is_float
from onnxport.tensor import Tensor, op, where


def _reduced(losses: Tensor, reduction: int, weight: Tensor | None = None) -> Tensor:
    losses = losses if weight is None else losses * weight
    return losses.mean() if reduction == 1 else losses.sum() if reduction == 2 else losses


@rule("l1_loss", PROMOTED)
def l1_loss(x: Tensor, target: Tensor, *, reduction: int = 1) -> Tensor:
    return _reduced(abs(x - target), reduction)


@rule("mse_loss", PROMOTED)
def mse_loss(x: Tensor, target: Tensor, *, reduction: int = 1) -> Tensor:
    return _reduced(ops.square(x - target), reduction)


@rule("smooth_l1_loss", PROMOTED)
def smooth_l1_loss(x: Tensor, target: Tensor, *, reduction: int = 1, beta: float = 1.0) -> Tensor:
    gap = abs(x - target)
    return _reduced(where(gap < beta, gap * gap / (2 * beta), gap - beta / 2), reduction)


@rule("huber_loss", PROMOTED)
def huber_loss(x: Tensor, target: Tensor, *, reduction: int = 1, delta: float = 1.0) -> Tensor:
    return smooth_l1_loss(x, target, reduction=reduction, beta=delta) * delta


@rule("soft_margin_loss", PROMOTED)
def soft_margin_loss(x: Tensor, target: Tensor, *, reduction: int = 1) -> Tensor:
    return _reduced(ops.log1p(ops.exp(-x * target)), reduction)


@rule("kl_div", PROMOTED)
def kl_div(x: Tensor, target: Tensor, *, reduction: int = 1, log_target: bool = False) -> Tensor:
    return _reduced(
        ops.exp(target) * (target - x) if log_target else times_log(target, target) - target * x, reduction
    )


@rule("poisson_nll_loss", PROMOTED)
def poisson_nll_loss(
    x: Tensor, target: Tensor, *, log_input: bool, full: bool, eps: float, reduction: int
) -> Tensor:
    losses = ops.exp(x) - target * x if log_input else x - target * ops.log(x + eps)
    stirling = target * ops.log(target) - target + ops.log(2 * math.pi * target) / 2
    return _reduced(losses + where(target <= 1, 0, stirling) if full else losses, reduction)


@rule("binary_cross_entropy", PROMOTED)
def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: int = 1
) -> Tensor:
    hit, miss = ops.maximum(ops.log(x), -100), ops.maximum(ops.log1p(-x), -100)
    return _reduced((target - 1) * miss - target * hit, reduction, weight)


@rule("binary_cross_entropy_with_logits", PROMOTED)
def binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    *,
    reduction: int = 1,
) -> Tensor:
    hit = log_sigmoid(x) if pos_weight is None else log_sigmoid(x) * ((pos_weight - 1) * target + 1)
    return _reduced((1 - target) * x - hit, reduction, weight)


@rule("hinge_embedding_loss", PROMOTED)
def hinge_embedding_loss(x: Tensor, target: Tensor, *, margin: float = 1.0, reduction: int = 1) -> Tensor:
    return _reduced(where(target != 1, op.Relu(margin - x), 0) + where(target != -1, x, 0), reduction)


@rule("margin_ranking_loss", PROMOTED)
def margin_ranking_loss(
    x1: Tensor, x2: Tensor, target: Tensor, *, margin: float = 0.0, reduction: int = 1
) -> Tensor:
    return _reduced(op.Relu(margin - target * (x1 - x2)), reduction)


@rule("cosine_embedding_loss", PROMOTED)
def cosine_embedding_loss(
    x1: Tensor, x2: Tensor, target: Tensor, *, margin: float = 0.0, reduction: int = 1
) -> Tensor:
    cosine = (x1 * x2).sum(-1) / ops.sqrt(((x1 * x1).sum(-1) + 1e-12) * ((x2 * x2).sum(-1) + 1e-12))
    return _reduced(
        where(target == 1, 1 - cosine, where(target == -1, op.Relu(cosine - margin), 0)), reduction
    )


@rule("triplet_margin_loss", PROMOTED)
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: int = 1,
) -> Tensor:
    pairs = (anchor, positive), (anchor, negative), (positive, negative)
    near, far, across = (pairwise_distance(a, b, p=p, eps=eps) for a, b in pairs)
    return _reduced(op.Relu(margin + near - (ops.minimum(far, across) if swap else far)), reduction)


@rule("multi_margin_loss")
def multi_margin_loss(
    x: Tensor,
    target: Tensor,
    *,
    p: int = 1,
    margin: float = 1,
    weight: Tensor | None = None,
    reduction: int = 1,
) -> Tensor:
    rows, wanted = x.reshape(-1, x.shape[-1] if x.rank else 1), target.reshape(-1, 1)
    gaps = margin - op.GatherElements(rows, wanted, axis=1) + rows
    losses = where((gaps > 0) & (ops.arange(rows.shape[1]) != wanted), gaps**p, 0).mean(1)
    return _reduced(losses.reshape(target.shape), reduction, None if weight is None else weight[target])


@rule("multilabel_margin_loss")
def multilabel_margin_loss(x: Tensor, target: Tensor, *, reduction: int = 1) -> Tensor:
    """A row's targets end at the first that is negative."""
    rows, wanted = (each.reshape(-1, x.shape[-1] if x.rank else 1) for each in (x, target))
    counts = (ops.cumsum((wanted < 0).astype(INT64), 1) == 0).unsqueeze(2)
    is_target = (counts & (wanted.unsqueeze(2) == ops.arange(rows.shape[1]))).any(1, keepdims=True)
    gaps = 1 - op.GatherElements(rows, ops.maximum(wanted, 0), axis=1).unsqueeze(2) + rows.unsqueeze(1)
    losses = where(counts & ~is_target & (gaps > 0), gaps, 0).sum(1).mean(1)
    return _reduced(losses.reshape(x.shape[:-1]), reduction)


def _by_class(x: Tensor, weight: Tensor | None) -> tuple[Tensor, int]:
    """The weighted scores, and the axis of their classes."""
    return x if weight is None else x * weight.reshape(-1, *[1] * (x.rank - 2)), min(x.rank - 1, 1)


def _over_targets(
    losses: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> Tensor:
    """The mean is by the weights of the targets that count."""
    counts = target != ignored
    losses = where(counts, losses, 0)
    shares = (
        counts.astype(losses.dtype) if weight is None else where(counts, weight[where(counts, target, 0)], 0)
    )
    return losses.sum() / shares.sum() if reduction == 1 else _reduced(losses, reduction)


@rule("nll_loss nll_loss_nd")
def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: int = 1, ignore_index: int = -100
) -> Tensor:
    (scores, axis), target = _by_class(x, weight), target.astype(INT64)
    target = target.reshape(()) if x.rank == 1 else target
    picked = op.GatherElements(scores, where(target == ignore_index, 0, target).unsqueeze(axis), axis=axis)
    return _over_targets(-picked.squeeze(axis), target, weight, reduction, ignore_index)


@rule("cross_entropy_loss")
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Tensor:
    logs = op.LogSoftmax(x, axis=min(x.rank - 1, 1))
    scores, axis = _by_class(logs, weight)
    if is_float(target.dtype):
        shares = target * (1 - label_smoothing) + label_smoothing / x.shape[axis]
        return _reduced(-(scores * shares).sum(axis), reduction)
    sharp = nll_loss(logs, target, weight, reduction=reduction, ignore_index=ignore_index)
    if not label_smoothing:
        return sharp
    flat = _over_targets(-scores.mean(axis), target, weight, reduction, ignore_index)
    return sharp * (1 - label_smoothing) + flat * label_smoothing
