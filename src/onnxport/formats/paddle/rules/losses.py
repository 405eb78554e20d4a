"""Losses, which a model may compute beside its predictions."""

from onnxport import ops
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import FLOAT32, INT32
from onnxport.tensor import Tensor, as_tensor, maximum, op, where


@rule("bce_loss(X, Label)")
def bce_loss(x: Tensor, label: Tensor) -> Tensor:
    return (label - 1) * maximum(op.Log(1 - x), -100) - label * maximum(op.Log(x), -100)


@rule("log_loss(Predicted, Labels) -> Loss")
def log_loss(x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    return -(label * op.Log(x + epsilon)) - (1 - label) * op.Log(1 - x + epsilon)


@rule("huber_loss(X, Y) -> Out, Residual")
def huber_loss(x: Tensor, label: Tensor, *, delta: float) -> tuple[Tensor, Tensor]:
    gap = label - x
    return where(abs(gap) <= delta, 0.5 * gap * gap, delta * (abs(gap) - 0.5 * delta)), gap


@rule("hinge_loss(Logits, Labels) -> Loss")
def hinge_loss(x: Tensor, label: Tensor) -> Tensor:
    return maximum(1 - x * (2 * label - 1), 0)


@rule("kldiv_loss(X, Target) -> Loss")
def kldiv_loss(x: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    terms = (
        op.Exp(target) * (target - x) if log_target else where(target <= 0, 0, target * (op.Log(target) - x))
    )
    if reduction == "batchmean":
        return terms.sum() / as_tensor(maximum(x.shape[0], 1)).astype(x.dtype)
    return terms if reduction == "none" else terms.mean() if reduction == "mean" else terms.sum()


@rule("nll_loss(X, Label, Weight) -> Out, Total_weight")
def nll_loss(
    x: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor | tuple[Tensor, Tensor]:
    counts, classes = label != ignore_index, where(label == ignore_index, 0, label)
    weights = where(counts, as_tensor(1, x) if weight is None else op.Gather(weight, classes), 0)
    terms = where(counts, -op.GatherElements(x, classes.unsqueeze(1), axis=1).squeeze(1) * weights, 0)
    if reduction == "none":
        return terms
    total = weights.sum()
    return terms.sum() / where(total == 0, 1, total) if reduction == "mean" else terms.sum(), total


@rule("sigmoid_cross_entropy_with_logits(X, Label, pos_weight)")
def sigmoid_cross_entropy(
    x: Tensor,
    label: Tensor,
    pos_weight: Tensor | None = None,
    *,
    normalize: bool = False,
    ignore_index: int = -100,
) -> Tensor:
    tail = op.Log(1 + op.Exp(-abs(x)))
    if pos_weight is None:
        terms = maximum(x, 0) - x * label + tail
    else:
        terms = (1 - label) * x + pos_weight * (tail + maximum(-x, 0))
    terms = where(ops.trunc(label) == ignore_index, 0, terms)
    return (
        terms / maximum((abs(label - ignore_index) > 1e-6).sum().astype(x.dtype), 1e-5)
        if normalize
        else terms
    )


@rule("accuracy(Out, Indices, Label) -> Accuracy, Correct, Total")
def accuracy(_scores: Tensor, guesses: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    correct, total = (guesses == label.reshape(-1, 1)).any(1).sum(), as_tensor(guesses.shape[0])
    return (
        correct.astype(FLOAT32) / maximum(total, 1).astype(FLOAT32),
        correct.astype(INT32),
        total.astype(INT32),
    )
