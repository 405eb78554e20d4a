"""Activations, and the cross-entropies of their results."""

import functools
import math
from dataclasses import dataclass

from onnxport.axes import maths
from onnxport.axes.axis import Axes, AxesLike, Axis
from onnxport.axes.core import NamedTensor, Operand, as_named, elementwise
from onnxport.tensor import op

# Unless told otherwise, softmax and cross-entropy keep the axis of this name apart.
BATCH = Axis("N", None)


class Probabilities(NamedTensor):
    """A result of softmax or sigmoid, whose logarithm can be had without rounding it to 0 first."""

    def __init__(self, values: NamedTensor, log: NamedTensor, log_complement: NamedTensor | None = None):
        super().__init__(values.tensor, values.axes)
        self._logs = log, log_complement
        self.is_bypassed = False  # whether some result depends on it without passing through it

    def log(self, of_complement: bool = False) -> NamedTensor | None:
        self.is_bypassed |= self._logs[of_complement] is not None
        return self._logs[of_complement]


def sigmoid(x: Operand) -> NamedTensor:
    return Probabilities(
        elementwise(op.Sigmoid, x), -elementwise(op.Softplus, -as_named(x)), -elementwise(op.Softplus, x)
    )


def softmax(x: NamedTensor, normalization_axes: AxesLike | None = None) -> NamedTensor:
    """By default over every axis but the one named N."""
    axes = x.axes - BATCH if normalization_axes is None else Axes(normalization_axes)
    positions = list(map(x.axes.position, axes))
    if len(positions) == 1:
        values, log = (form(x.tensor, axis=positions[0]) for form in (op.Softmax, op.LogSoftmax))
    else:
        log = x.tensor - x.tensor.reduce("ReduceLogSumExp", positions, keepdims=True)
        values = op.Exp(log)
    return Probabilities(NamedTensor(values, x.axes), NamedTensor(log, x.axes))


def _weighted_log(y: NamedTensor, weight: NamedTensor, of_complement: bool = False) -> NamedTensor:
    """`weight * log(y)`, which is 0 where both are."""
    log = y.log(of_complement) if isinstance(y, Probabilities) else None
    if log is None:
        y = 1 - y if of_complement else y
        log = maths.log(maths.where((weight == 0) * (y == 0), 1, y))
    return maths.where((log == -math.inf) * (weight == 0), 0, log) * weight


def cross_entropy_multi(y: NamedTensor, t: NamedTensor, out_axes: AxesLike | None = None) -> NamedTensor:
    """`-sum(t * log(y))`, by default over every axis but the one named N."""
    return _negated_total(_weighted_log(y, t), out_axes)


def cross_entropy_binary(y: NamedTensor, t: NamedTensor, out_axes: AxesLike | None = None) -> NamedTensor:
    """`-sum(t * log(y) + (1 - t) * log(1 - y))`, by default over every axis but the one named N."""
    return _negated_total(_weighted_log(y, t) + _weighted_log(y, 1 - t, of_complement=True), out_axes)


def _negated_total(terms: NamedTensor, out_axes: AxesLike | None) -> NamedTensor:
    return -maths.sum(terms, out_axes=terms.axes & BATCH if out_axes is None else out_axes)


@dataclass(frozen=True)
class Rectlin:
    """`max(x, 0) + slope * min(x, 0)`"""

    slope: float = 0.0

    def __call__(self, x: Operand) -> NamedTensor:
        return elementwise(functools.partial(op.LeakyRelu, alpha=self.slope) if self.slope else op.Relu, x)


@dataclass(frozen=True)
class Rectlinclip:
    """`min(Rectlin(slope)(x), cutoff)`"""

    slope: float = 0.0
    cutoff: float = 20.0

    def __call__(self, x: Operand) -> NamedTensor:
        return maths.minimum(Rectlin(self.slope)(x), self.cutoff)


@dataclass(frozen=True)
class Explin:
    """`max(x, 0) + alpha * (exp(min(x, 0)) - 1)`"""

    alpha: float = 1.0

    def __call__(self, x: Operand) -> NamedTensor:
        return elementwise(functools.partial(op.Elu, alpha=self.alpha), x)


@dataclass(frozen=True)
class Tanh:
    def __call__(self, x: Operand) -> NamedTensor:
        return maths.tanh(x)


@dataclass(frozen=True)
class Logistic:
    def __call__(self, x: Operand) -> NamedTensor:
        return sigmoid(x)


@dataclass(frozen=True)
class Softmax:
    normalization_axes: AxesLike | None = None

    def __call__(self, x: NamedTensor) -> NamedTensor:
        return softmax(x, self.normalization_axes)
