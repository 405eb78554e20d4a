"""Losses, which a model may compute beside its predictions."""

from onnxport.formats.paddle.spellings import rule
from onnxport.tensor import Tensor, maximum, op, where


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
