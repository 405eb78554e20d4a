"""Optimisers, and the step that takes a loss downhill. Their formulas and defaults are those of Keras."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from onnxport import ops
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import FLOAT32, INT64, is_float
from onnxport.graph.weights import Data
from onnxport.scripting import Function, eager
from onnxport.scripting.differentiation import grad
from onnxport.scripting.function import Export
from onnxport.scripting.parameters import Cell, Parameters, standing_in
from onnxport.scripting.signature import Signature
from onnxport.tensor import Tensor, as_tensor, builder, constant, op, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.simplify import producer
from onnxport.translation.state import NEXT
from onnxport.writer.names import Names

__all__ = ["SGD", "Adam", "Parameters", "cross_entropy"]

State: TypeAlias = dict[str, Tensor]


def cross_entropy(scores: Tensor, labels: Tensor, *, from_logits: bool = False) -> Tensor:
    """The mean loss of scores whose last axis is the classes, for labels that are indices or one-hot."""
    softmax = producer(scores, "Softmax")
    if from_logits:
        logarithms = op.LogSoftmax(scores, axis=-1)
    elif softmax is not None:
        # Its operand still tells apart what it rounds to 0.
        logarithms = op.LogSoftmax(softmax[0], axis=softmax.attrs["axis"])
    else:
        logarithms = op.Log(ops.clip(scores, 1e-7, 1 - 1e-7))
    if is_float(labels.dtype) and labels.rank == scores.rank:
        return -(labels.astype(scores.dtype) * logarithms).sum(-1).mean()
    indices = labels.astype(INT64).reshape(*scores.shape[:-1], 1)
    return -op.GatherElements(logarithms, indices, axis=-1).mean()


class Optimizer(abc.ABC):
    """It remembers each parameter's history, whichever way that is updated."""

    def __init__(self, learning_rate: float, weight_decay: float, global_clipnorm: float | None):
        self.rate = Cell("learning_rate", np.array(learning_rate, FLOAT32))
        self._weight_decay = weight_decay
        self._global_clipnorm = global_clipnorm
        self._states: dict[Cell, dict[str, Cell]] = {}

    @property
    def learning_rate(self) -> float:
        return float(self.rate.array)

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.rate.assign(value)

    def update(self, parameters: Parameters, gradients: Mapping[str, npt.ArrayLike]) -> None:
        """Take one step for each of the parameters that `gradients` names."""
        slopes = {}
        for name, gradient in gradients.items():
            cell = parameters.cells.get(name)
            if cell is None or np.shape(gradient) != cell.array.shape:
                raise UsageError(f"there is no parameter {name!r} of shape {list(np.shape(gradient))}")
            slopes[cell] = constant(np.asarray(gradient, cell.array.dtype))
        with eager.running():
            updated = {cell: x.numpy() for cell, x in self.next_values(slopes).items()}
        for cell, array in updated.items():
            cell.assign(array)

    def minimize(self, loss: Callable[..., Any], parameters: Parameters) -> TrainingStep:
        """A function of the arguments of `loss`. Each call gives the loss, and then takes one step."""
        return TrainingStep(loss, parameters, self)

    def state_of(self, weight: Cell) -> Mapping[str, Cell]:
        if weight not in self._states:
            initial = self._initial_state(np.zeros_like(weight.array))
            self._states[weight] = {role: Cell(f"{weight.name}.{role}", x) for role, x in initial.items()}
        return self._states[weight]

    def next_values(self, gradients: Mapping[Cell, Tensor]) -> dict[Cell, Tensor]:
        """What the parameters, and all that is remembered of them, are after one step."""
        values: dict[Cell, Tensor] = {}
        for cell, gradient in zip(gradients, self._clipped(list(gradients.values())), strict=True):
            weight, cells = cell.tensor(), self.state_of(cell)
            rate = self.rate.tensor().astype(weight.dtype)
            if self._weight_decay:
                weight -= weight * self._weight_decay * rate
            change, state = self._change(gradient, rate, {role: x.tensor() for role, x in cells.items()})
            values |= {cell: weight + change, **{cells[role]: x for role, x in state.items()}}
        return values

    def _clipped(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        if self._global_clipnorm is None or not gradients:
            return gradients
        norm = op.Sqrt(op.Sum(*(ops.square(g.astype(FLOAT32)).sum() for g in gradients)))
        scale = ops.minimum(self._global_clipnorm / norm, 1)
        return [g * scale.astype(g.dtype) for g in gradients]

    @abc.abstractmethod
    def _initial_state(self, zeros: npt.NDArray[Any]) -> dict[str, npt.NDArray[Any]]: ...

    @abc.abstractmethod
    def _change(self, gradient: Tensor, rate: Tensor, state: State) -> tuple[Tensor, State]:
        """What is added to a parameter, and its next state."""


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *,
        weight_decay: float = 0.0,
        global_clipnorm: float | None = None,
    ):
        super().__init__(learning_rate, weight_decay, global_clipnorm)
        self._momentum = momentum
        self._nesterov = nesterov

    def _initial_state(self, zeros: npt.NDArray[Any]) -> dict[str, npt.NDArray[Any]]:
        return {"velocity": zeros} if self._momentum else {}

    def _change(self, gradient: Tensor, rate: Tensor, state: State) -> tuple[Tensor, State]:
        descent = gradient * -rate
        if not self._momentum:
            return descent, {}
        velocity = state["velocity"] * self._momentum + descent
        return velocity * self._momentum + descent if self._nesterov else velocity, {"velocity": velocity}


class Adam(Optimizer):
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *,
        weight_decay: float = 0.0,
        global_clipnorm: float | None = None,
    ):
        super().__init__(learning_rate, weight_decay, global_clipnorm)
        self._betas = beta_1, beta_2
        self._epsilon = epsilon

    def _initial_state(self, zeros: npt.NDArray[Any]) -> dict[str, npt.NDArray[Any]]:
        return {"steps": np.array(0, INT64), "first_moment": zeros, "second_moment": zeros}

    def _change(self, gradient: Tensor, rate: Tensor, state: State) -> tuple[Tensor, State]:
        (beta_1, beta_2), steps = self._betas, state["steps"] + 1
        mean = state["first_moment"] + (gradient - state["first_moment"]) * (1 - beta_1)
        square = state["second_moment"] + (gradient * gradient - state["second_moment"]) * (1 - beta_2)
        # Both moments start at zero. The rate makes up for that, so epsilon is added to the plain one.
        count = steps.astype(gradient.dtype)
        rate = rate * op.Sqrt(1 - beta_2**count) / (1 - beta_1**count)
        change = mean * -rate / (op.Sqrt(square) + self._epsilon)
        return change, {"steps": steps, "first_moment": mean, "second_moment": square}


class TrainingStep(Function):
    """In an export, each value `v` that a step changes is an optional input and an output `v.next`."""

    def __init__(self, loss: Callable[..., Any], parameters: Parameters, optimizer: Optimizer):
        self._gradient = grad(loss, parameters, with_value=True)
        inner = self._gradient.signature
        super().__init__(Signature("training_step", inner.python, inner.onnx_names))
        self._weights = parameters.cells
        self._optimizer = optimizer
        states = [cell for weight in self._weights.values() for cell in optimizer.state_of(weight).values()]
        self._changed = [*self._weights.values(), *states]
        for cell in (optimizer.rate, *self._changed):
            cell.varies = True

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if builder.current_scope() is not None:
            raise UsageError("a training step changes its parameters, so no function of tensors can call it")
        loss, *arrays = (x.numpy() for x in self._run(self.signature.bind(args, keywords)))
        for cell, array in zip(self._changed, arrays, strict=True):
            cell.assign(array)
        return loss

    def build(self, call: inspect.BoundArguments) -> list[Tensor]:
        loss, gradients = self._gradient.build(call)
        values = self._optimizer.next_values({self._weights[name]: g for name, g in gradients.items()})
        return [as_tensor(loss), *(values[cell] for cell in self._changed)]

    def outline(self, call: inspect.BoundArguments) -> Any:
        return self._gradient.outline(call), [
            cell.tensor() for cell in (self._optimizer.rate, *self._changed)
        ]

    def _trace(self, export: Export) -> Model:
        names = Names(map(self.signature.onnx_name, self.signature.inputs))
        own = {cell: names.unique(cell.name) for cell in (self._optimizer.rate, *self._changed)}
        inputs = {cell: parameter(cell.type, name) for cell, name in own.items()}
        outputs = [*(export.output_names or ["loss"]), *(own[cell] + NEXT for cell in self._changed)]
        with standing_in(inputs):
            model = super()._trace(replace(export, output_names=outputs))
        defaults: dict[str, Data] = {name: cell.array for cell, name in own.items()}
        return replace(
            model,
            graph=Graph([*model.graph.inputs, *inputs.values()], model.graph.outputs),
            input_names=[*model.input_names, *own.values()],
            defaults={**model.defaults, **defaults},
        )
