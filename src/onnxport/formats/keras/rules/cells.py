"""Recurrent cells, and running one over whole sequences: as one ONNX node where its activations allow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.activations import Activation, activate
from onnxport.formats.keras.rules.convolution import Sliding, as_correlation, is_channels_last
from onnxport.ops import recurrent
from onnxport.tensor import Tensor, arange, concat, full, scan, split, stack, where

_NATIVE = {
    "sigmoid": recurrent.SIGMOID,
    "tanh": recurrent.TANH,
    "relu": recurrent.RELU,
    "linear": recurrent.IDENTITY,
    "softsign": recurrent.Activation("Softsign"),
    "hard_sigmoid": recurrent.Activation("HardSigmoid", 1 / 6, 0.5),
    "hard_sigmoid_of_keras_2": recurrent.Activation("HardSigmoid", 0.2, 0.5),
}
_GATES = {"SimpleRNN": 1, "GRU": 3, "LSTM": 4}


@dataclass(frozen=True)
class Cell:
    family: str  # SimpleRNN, GRU or LSTM
    kernel: Tensor
    recurrent_kernel: Tensor
    bias: Tensor | None
    state_bias: Tensor | None  # which a GRU has if it resets after the product
    activation: Activation
    gate_activation: Activation
    reset_after: bool
    sliding: Sliding | None  # a ConvLSTM's

    @property
    def state_names(self) -> str:
        return "hc" if self.family == "LSTM" else "h"

    @property
    def units(self) -> int:
        return int(self.recurrent_kernel.shape[-2])

    @property
    def native_form(self) -> tuple[Any, ...] | None:
        """What two cells must agree on to be the directions of one node. None if no node can run it."""
        if self.sliding or self.activation not in _NATIVE or self.gate_activation not in _NATIVE:
            return None
        return self.family, self.units, self.activation, self.gate_activation, self.reset_after

    @property
    def _channel_axis(self) -> int:
        return -1 if self.sliding is None or is_channels_last(self.sliding.data_format) else 1

    def project(self, x: Tensor) -> Tensor:
        """The inputs' share of the gates."""
        if self.sliding is not None:
            return self.sliding.convolve(x, self.kernel, self.bias)
        return x @ self.kernel if self.bias is None else x @ self.kernel + self.bias

    def zeros(self, x: Tensor) -> Tensor:
        """The state before the first step of these sequences."""
        shape = [x.shape[0], self.units] if self.sliding is None else list(self.project(x[:, 0]).shape)
        shape[self._channel_axis] = self.units
        return full(shape, 0, x.dtype)

    def step(self, projected: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        h = states[0]
        if self.family == "GRU":
            return [self._gru_step(projected, h)]
        if self.sliding is None:
            total = projected + h @ self.recurrent_kernel
        else:
            same = Sliding(padding="same", data_format=self.sliding.data_format)
            total = projected + same.convolve(h, self.recurrent_kernel)
        if self.family == "SimpleRNN":
            return [activate(total, self.activation)]
        i, f, candidate, o = split(total, 4, self._channel_axis)
        i, f, o = (activate(gate, self.gate_activation) for gate in (i, f, o))
        c = f * states[1] + i * activate(candidate, self.activation)
        return [o * activate(c, self.activation), c]

    def _gru_step(self, projected: Tensor, h: Tensor) -> Tensor:
        inner = h @ self.recurrent_kernel
        xs, hs = (
            split(projected, 3, -1),
            split(inner if self.state_bias is None else inner + self.state_bias, 3, -1),
        )
        z, r = (activate(xs[gate] + hs[gate], self.gate_activation) for gate in (0, 1))
        kept = r * hs[2] if self.reset_after else (r * h) @ self.recurrent_kernel[:, 2 * self.units :]
        return z * h + (1 - z) * activate(xs[2] + kept, self.activation)


def cell_of(kind: str, config: Mapping[str, Any], weights: Sequence[Tensor], release: Release) -> Cell:
    family = next(family for family in _GATES if family in kind)
    kernel, recurrent_kernel, bias = weights[0], weights[1], weights[2] if len(weights) > 2 else None
    state_bias = sliding = None
    activations = config.get("activation") or "linear", config.get("recurrent_activation") or "linear"
    is_cudnn = kind.startswith("CuDNN")
    activations = ("tanh", "sigmoid") if is_cudnn else activations
    reset_after = is_cudnn or bool(config.get("reset_after"))
    # Keras loads the weights of either kind of layer into the other, and knows them by the bias.
    if bias is not None and bias.dims == (2 * int(kernel.shape[-1]),):
        # cuDNN keeps each gate's block in another order, and has a bias for either product.
        blocks = split(kernel, _GATES[family], 1)
        kernel = concat([block.reshape(block.shape[::-1]).T for block in blocks], 1)
        recurrent_kernel = concat([block.T for block in split(recurrent_kernel, _GATES[family], 1)], 1)
        bias, state_bias = split(weights[2], 2)
        if family == "LSTM":
            bias, state_bias = bias + state_bias, None
    elif kind.startswith("Conv"):
        kernel, recurrent_kernel = as_correlation(kernel, release), as_correlation(recurrent_kernel, release)
        sliding = Sliding(**{key: config[key] for key in Sliding._fields if key in config})
    elif bias is not None and bias.rank == 2:
        bias, state_bias = bias
    return Cell(family, kernel, recurrent_kernel, bias, state_bias, *activations, reset_after, sliding)


def run_natively(
    cells: Sequence[Cell], x: Tensor, initial: Sequence[Sequence[Tensor] | None], lengths: Tensor | None
) -> tuple[Tensor, list[list[Tensor]]]:
    """One cell, or two of which the second runs backwards. Gives the outputs, and each cell's states."""
    first, steps = cells[0], recurrent.Steps(x, time_major=False, lengths=lengths)
    weights = [recurrent.Cell(c.kernel.T, c.recurrent_kernel.T, c.bias, c.state_bias) for c in cells]
    given = [states for states in initial if states is not None]
    starts = [stack(states) for states in zip(*given, strict=True)]
    candidate, gate = _NATIVE[str(first.activation)], _NATIVE[str(first.gate_activation)]
    if first.family == "LSTM":
        y, states = recurrent.lstm(steps, weights, starts, activations=(gate, candidate, candidate))
    elif first.family == "GRU":
        y, states = recurrent.gru(
            steps, weights, starts, activations=(gate, candidate), reset_after=first.reset_after
        )
    else:
        y, states = recurrent.simple_rnn(steps, weights, starts, activation=candidate)
    return y, [[state[way] for state in states] for way in range(len(cells))]


def run(
    cell: Cell, x: Tensor, initial: Sequence[Tensor] | None, lengths: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """The outputs and last states for [batch, time, ...]. Past its length a sequence keeps its state."""
    if cell.native_form is not None:
        y, (states,) = run_natively([cell], x, [initial], lengths)
        return y, states

    def step(states: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = cell.step(rows[0], states)
        if lengths is not None:
            running = (rows[1] < lengths).unsqueeze(range(1, new[0].rank))
            new = [where(running, after, before) for after, before in zip(new, states, strict=True)]
        return new, new[:1]

    starts = initial or [cell.zeros(x)] * len(cell.state_names)
    states, (y,) = scan(step, starts, [cell.project(x).swapaxes(0, 1), arange(x.shape[1])])
    return y.swapaxes(0, 1), states
