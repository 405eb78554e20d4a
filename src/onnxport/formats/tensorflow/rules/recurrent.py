"""Recurrent cells and layers that are one operator: the block LSTM and GRU, and cuDNN's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.ops import recurrent
from onnxport.ops.nms import pad_rows
from onnxport.ops.recurrent import RELU, TANH, Cell, Recurrence, Steps
from onnxport.tensor import Size, Tensor, clip, concat, op, scan, split

_CUDNN_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


@rule("LSTMBlockCell")
def lstm_cell(
    x: Tensor,
    c: Tensor,
    h: Tensor,
    weights: Tensor,
    entry_peephole: Tensor,
    forget_peephole: Tensor,
    output_peephole: Tensor,
    bias: Tensor,
    *,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
    gates: str = "icfo",
) -> list[Tensor]:
    parts = dict(zip(gates, split(concat([x, h], 1) @ weights + bias, 4, 1), strict=True))

    def gate(name: str, state: Tensor, peephole: Tensor) -> Tensor:
        return op.Sigmoid(parts[name] + state * peephole if use_peephole else parts[name])

    parts["f"] += forget_bias
    entry, forget, candidate = (
        gate("i", c, entry_peephole),
        gate("f", c, forget_peephole),
        op.Tanh(parts["c"]),
    )
    c = candidate * entry + c * forget
    c = clip(c, -cell_clip, cell_clip) if cell_clip > 0 else c
    output, squashed = gate("o", c, output_peephole), op.Tanh(c)
    return [entry, c, forget, output, candidate, squashed, squashed * output]


def _block_lstm(gates: str) -> Any:
    def layer(
        length: Size,
        x: Tensor,
        c: Tensor,
        h: Tensor,
        *parameters: Tensor,
        cell_clip: float,
        use_peephole: bool,
        wanted: Sequence[Any],
        forget_bias: float = 0.0,
    ) -> list[Tensor | None]:
        """Gives every step's gates and states, but ONNX's LSTM only its hidden states."""
        weights, *peepholes, bias = parameters
        if cell_clip <= 0 and not any(wanted[:-1]):
            units = len(bias) // 4
            bias += np.repeat([forget_bias * (gate == "f") for gate in gates], units).astype(bias.dtype)
            cell = Cell(weights[:-units].T, weights[-units:].T, bias, None, peepholes if use_peephole else ())
            hidden = recurrent.lstm(Steps(x[:length]), [cell], [h, c], gates=gates).output
            return [*[None] * 6, pad_rows(hidden, x.shape[0])]

        def step(states: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            results = lstm_cell(
                *rows,
                *states,
                *parameters,
                forget_bias=forget_bias,
                cell_clip=cell_clip,
                use_peephole=use_peephole,
                gates=gates,
            )
            return [results[1], results[-1]], results

        return [pad_rows(y, x.shape[0]) for y in scan(step, [c, h], [x[:length]])[1]]

    return layer


rule("BlockLSTM")(_block_lstm("icfo"))
rule("BlockLSTMV2")(_block_lstm("ifco"))


@rule("GRUBlockCell")
def gru_cell(
    x: Tensor, h: Tensor, gate_weights: Tensor, weights: Tensor, gate_bias: Tensor, bias: Tensor
) -> list[Tensor]:
    reset, update = split(op.Sigmoid(concat([x, h], 1) @ gate_weights + gate_bias), 2, 1)
    candidate = op.Tanh(concat([x, reset * h], 1) @ weights + bias)
    return [reset, update, candidate, update * h + (1 - update) * candidate]


@rule("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", ignore=["seed", "seed2"])
def cudnn_rnn(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    parameters: Tensor,
    lengths: Tensor | None = None,
    *,
    rnn_mode: str,
    direction: str,
    dropout: float,
    is_training: bool,
    time_major: bool = True,
) -> list[Tensor]:
    if dropout and is_training:
        raise UnsupportedError("it drops units between its layers at random, as in training")
    directions = 2 if direction == "bidirectional" else 1
    # With time as the second axis of `x`, the states have their layers as theirs.
    states = [
        state if time_major else state.swapaxes(0, 1) for state in ([h, c] if rnn_mode == "lstm" else [h])
    ]
    cells = _cudnn_cells(parameters, _CUDNN_GATES[rnn_mode], int(x.shape[-1]), int(h.shape[-1]), directions)
    finals = []
    for start in range(0, len(cells), directions):
        layer = slice(start, start + directions)
        x, final = _cudnn_layer(
            rnn_mode, Steps(x, time_major, lengths), cells[layer], [s[layer] for s in states]
        )
        finals.append(final)
    return [
        x,
        *(concat(each) if time_major else concat(each).swapaxes(0, 1) for each in zip(*finals, strict=True)),
    ]


def _cudnn_layer(mode: str, steps: Steps, cells: Sequence[Cell], states: Sequence[Tensor]) -> Recurrence:
    if mode == "lstm":
        return recurrent.lstm(steps, cells, states)
    if mode == "gru":
        return recurrent.gru(steps, cells, states, gates="rzh")
    return recurrent.simple_rnn(steps, cells, states, activation=TANH if mode == "rnn_tanh" else RELU)


def _cudnn_cells(parameters: Tensor, gates: int, features: int, units: int, directions: int) -> list[Cell]:
    """One flat buffer holds each cell's input and state weights in turn, and then each one's two biases."""
    rows = gates * units
    first, later = (directions * rows * (width + units + 2) for width in (features, directions * units))
    more_layers, remainder = divmod(len(parameters) - first, later)
    if more_layers < 0 or remainder:
        raise InvalidModelError(f"{len(parameters)} parameters do not make layers of {units} units")
    widths = [features] * directions + [directions * units] * directions * more_layers
    sizes = [rows * size for width in widths for size in (width, units)]
    pieces = split(parameters, sizes + [rows] * len(sizes))
    weights, biases = [w.reshape(rows, -1) for w in pieces[: len(sizes)]], pieces[len(sizes) :]
    return list(map(Cell, weights[::2], weights[1::2], biases[::2], biases[1::2]))
