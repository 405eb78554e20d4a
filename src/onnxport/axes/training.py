"""Derivatives, assignments, clipping and optimisers."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import overload

from onnxport.autodiff import gradients
from onnxport.autodiff.reverse import is_differentiable
from onnxport.axes import maths
from onnxport.axes.activations import Probabilities
from onnxport.axes.core import NamedTensor, Operand
from onnxport.axes.layout import broadcast
from onnxport.axes.leaves import Variable, variable, variables_of
from onnxport.base.errors import UsageError
from onnxport.tensor import surrogates


@dataclass(frozen=True, eq=False)
class Assignment:
    """Takes effect when an executor's call ends, so that all of the call sees the earlier value."""

    variable: Variable
    value: NamedTensor


def assign(variable: Variable, value: Operand) -> Assignment:
    if not isinstance(variable, Variable):
        raise UsageError(f"only a variable can be assigned, not {variable!r}")
    return Assignment(variable, _like(value, variable))


def _like(value: Operand, x: NamedTensor) -> NamedTensor:
    typed = maths.cast(value, x.dtype) if isinstance(value, NamedTensor) else x.dtype.type(value)
    return broadcast(typed, x)


def stop_gradient(x: NamedTensor) -> NamedTensor:
    return NamedTensor(surrogates.stop_gradient(x.tensor), x.axes)


def deriv(y: NamedTensor, x: NamedTensor, error: Operand = 1) -> NamedTensor:
    """The derivative of `sum(y * error)`, with the axes of `x`."""
    return _derivatives(y, [x], error)[0]


def _derivatives(y: NamedTensor, xs: Sequence[NamedTensor], error: Operand = 1) -> list[NamedTensor]:
    for x in (y, *xs):
        if not is_differentiable(x.tensor):
            raise UsageError(f"derivatives are between tensors of floats, unlike {x}")
    if any(isinstance(x, Probabilities) and x.is_bypassed for x in xs):
        raise UsageError("cross-entropy reads the logits of these probabilities; differentiate by those")
    found = gradients([y.tensor], [_like(error, y).tensor], [x.tensor for x in xs])
    return [NamedTensor(g, x.axes) for g, x in zip(found, xs, strict=True)]


def clip_weight_value(
    weight: NamedTensor, clip_value: float | None = None, min_value_override: float | None = None
) -> NamedTensor:
    """Between `-abs(clip_value)`, or the override, and `abs(clip_value)`. None is no clipping."""
    if clip_value is None:
        return weight
    lowest = -abs(clip_value) if min_value_override is None else min_value_override
    return maths.minimum(maths.maximum(weight, lowest), abs(clip_value))


def clip_gradient_value(grad: NamedTensor, clip_value: float | None = None) -> NamedTensor:
    """Between `-abs(clip_value)` and `abs(clip_value)`. None is no clipping."""
    return clip_weight_value(grad, clip_value)


@overload
def clip_gradient_norm(grads: NamedTensor, clip_norm: float | None = None) -> NamedTensor: ...
@overload
def clip_gradient_norm(grads: Sequence[NamedTensor], clip_norm: float | None = None) -> list[NamedTensor]: ...
def clip_gradient_norm(
    grads: NamedTensor | Sequence[NamedTensor], clip_norm: float | None = None
) -> NamedTensor | list[NamedTensor]:
    """Scaled down alike, until their joint L2 norm is at most `abs(clip_norm)`. None is no clipping."""
    if isinstance(grads, NamedTensor):
        return clip_gradient_norm([grads], clip_norm)[0]
    if clip_norm is None or not grads:
        return list(grads)
    norm = maths.sqrt(functools.reduce(maths.add, [maths.sum(g * g) for g in grads]))
    scale = maths.where(norm > abs(clip_norm), abs(clip_norm) / norm, 1)
    return [g * maths.cast(scale, g.dtype) for g in grads]


@dataclass(frozen=True, eq=False)
class Optimizer(abc.ABC):
    learning_rate: Operand
    _: KW_ONLY
    gradient_clip_norm: float | None = None
    gradient_clip_value: float | None = None
    weight_clip_value: float | None = None
    min_value_override: float | None = None

    def __call__(self, cost: NamedTensor, variables: Sequence[Variable] | None = None) -> list[Assignment]:
        """One step down the sum of `cost`, by default for every trainable variable that it depends on."""
        if variables is None:
            variables = [x for x in variables_of(cost.tensor) if x.trainable and is_differentiable(x.tensor)]
        if not variables:
            raise UsageError("the cost depends on no trainable variable")
        assignments = []
        grads = clip_gradient_norm(_derivatives(cost, variables), self.gradient_clip_norm)
        for weight, grad in zip(variables, grads, strict=True):
            direction, state = self._direction(weight, clip_gradient_value(grad, self.gradient_clip_value))
            moved = weight - self.learning_rate * direction
            assignments += [
                assign(weight, clip_weight_value(moved, self.weight_clip_value, self.min_value_override)),
                *state,
            ]
        return assignments

    @abc.abstractmethod
    def _direction(self, weight: Variable, grad: NamedTensor) -> tuple[NamedTensor, list[Assignment]]:
        """What the learning rate multiplies, and the changes to the optimiser's own variables."""


def _state(weight: Variable, role: str, is_scalar: bool = False) -> Variable:
    name = f"{weight.name or 'variable'}.{role}"
    return variable(
        () if is_scalar else weight.axes, 0, "int64" if is_scalar else weight.dtype, name, trainable=False
    )


@dataclass(frozen=True, eq=False)
class SGD(Optimizer):
    """`velocity = momentum * velocity + grad`, and `weight -= learning_rate * velocity`."""

    momentum: float = 0.0

    def _direction(self, weight: Variable, grad: NamedTensor) -> tuple[NamedTensor, list[Assignment]]:
        if not self.momentum:
            return grad, []
        velocity = _state(weight, "velocity")
        updated = self.momentum * velocity + grad
        return updated, [assign(velocity, updated)]


@dataclass(frozen=True, eq=False)
class Adam(Optimizer):
    """As Kingma and Ba give it, with both moments corrected for their start at zero."""

    learning_rate: Operand = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def _direction(self, weight: Variable, grad: NamedTensor) -> tuple[NamedTensor, list[Assignment]]:
        steps, first, second = (
            _state(weight, "steps", True),
            _state(weight, "first_moment"),
            _state(weight, "second_moment"),
        )
        count = maths.cast(steps + 1, weight.dtype)
        mean = self.beta_1 * first + (1 - self.beta_1) * grad
        square = self.beta_2 * second + (1 - self.beta_2) * grad * grad
        spread = maths.sqrt(square / (1 - self.beta_2**count)) + self.epsilon
        state = [assign(steps, steps + 1), assign(first, mean), assign(second, square)]
        return mean / (1 - self.beta_1**count) / spread, state
