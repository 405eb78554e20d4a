"""Recurrent layers: `rnn`, and the `gru` and `lstm` of Paddle 1."""

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.ops import recurrent
from onnxport.ops.recurrent import IDENTITY, RELU, SIGMOID, TANH, Cell, Recurrence, Steps
from onnxport.tensor import Tensor, concat, constant, full, op, scan, split

_ACTIVATIONS = {"sigmoid": SIGMOID, "tanh": TANH, "relu": RELU, "identity": IDENTITY, "": IDENTITY}


def _layer(mode: str, steps: Steps, cells: list[Cell], initial: list[Tensor]) -> Recurrence:
    match mode:
        case "LSTM":
            return recurrent.lstm(steps, cells, initial, gates="ifco")
        case "GRU":
            return recurrent.gru(steps, cells, initial, gates="rzh")
        case "RNN_TANH" | "RNN_RELU":
            return recurrent.simple_rnn(
                steps, cells, initial, activation=TANH if mode == "RNN_TANH" else RELU
            )
    raise InvalidModelError(f"{mode!r} is not a kind of recurrent layer")


@rule(
    "rnn(Input, PreState*, WeightList*, SequenceLength) -> Out, DropoutState, State*",
    ignore=["input_size", "hidden_size", "seed"],
)
def rnn(
    x: Tensor,
    initial: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None = None,
    _dropout_state: Tensor | None = None,
    *,
    mode: str = "RNN_TANH",
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0.0,
    is_test: bool = True,
) -> tuple[Tensor, Tensor | None, list[Tensor]]:
    if dropout_prob and num_layers > 1 and not is_test:
        warn("an rnn was saved in training mode, but can only be converted without its dropout")
    directions = 2 if is_bidirec else 1
    # Two matrices for each layer and direction, and then two biases for each.
    matrices, biases = weights[: 2 * num_layers * directions], weights[2 * num_layers * directions :]
    cells = list(map(Cell, matrices[::2], matrices[1::2], biases[::2], biases[1::2]))
    if len(cells) != num_layers * directions:
        raise InvalidModelError(f"{len(weights)} weights do not make {num_layers} layers")
    finals = []
    for first in range(0, len(cells), directions):
        own = slice(first, first + directions)
        x, states = _layer(mode, Steps(x, lengths=lengths), cells[own], [state[own] for state in initial])
        finals.append(states)
    return x, None, [concat(layers) for layers in zip(*finals, strict=True)]


def _gru_weights(weight: Tensor) -> list[Tensor]:
    """The weight is declared as one matrix, but holds the gates' and then the candidate's."""
    units = int(weight.shape[0])
    return [part.reshape(units, -1) for part in split(weight.flatten(), [2 * units * units, units * units])]


@legacy_rule("gru_unit(Input, HiddenPrev, Weight, Bias) -> Gate, ResetHiddenPrev, Hidden")
def gru_unit(
    x: Tensor,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: int = 2,
    gate_activation: int = 1,
    origin_mode: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    functions, units = (IDENTITY, SIGMOID, TANH, RELU), int(weight.shape[0])
    (for_gates, for_candidate), x = _gru_weights(weight), x if bias is None else x + bias
    gates = _activate(x[:, : 2 * units] + hidden @ for_gates, functions[gate_activation])
    update, reset = split(gates, 2, 1)
    candidate = _activate(x[:, 2 * units :] + (reset * hidden) @ for_candidate, functions[activation])
    base, target = (candidate, hidden) if origin_mode else (hidden, candidate)
    return concat([gates, candidate], 1), reset * hidden, base + update * (target - base)


@rule("gru(Input, H0, Weight, Bias) -> BatchGate, BatchResetHiddenPrev, BatchHidden, Hidden")
def gru(
    x: Tensor,
    initial: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> tuple[None, None, None, Tensor]:
    if not origin_mode and gate_activation != "sigmoid":
        raise UnsupportedError(f"gates of {gate_activation} convert only with origin_mode")
    units, state_weights = int(weight.shape[0]), concat(_gru_weights(weight), 1).T
    # Outside origin_mode the update gate is the share of the candidate, and 1 - sigmoid(a) = sigmoid(-a).
    signs = constant(np.repeat([1 if origin_mode else -1, 1, 1], units), x.dtype)
    cell = Cell(
        constant(np.diag(signs.numpy())),
        state_weights * signs.unsqueeze(1),
        None if bias is None else bias.flatten() * signs,
    )
    functions = [_ACTIVATIONS[gate_activation], _ACTIVATIONS[activation]]
    steps = Steps(x.unsqueeze(1), reverse=is_reverse)
    y = recurrent.gru(steps, [cell], [initial], activations=functions, reset_after=False).output
    return None, None, None, y.squeeze(1)


@rule("lstm(Input, H0, C0, Weight, Bias) -> Hidden, Cell")
def lstm(
    x: Tensor,
    hidden: Tensor | None,
    memory: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Tensor, Tensor]:
    units = int(weight.shape[0])
    bias, peepholes = (
        bias.flatten()[: 4 * units],
        split(bias.flatten()[4 * units :], 3) if use_peepholes else [],
    )
    functions = [_ACTIVATIONS[name] for name in (gate_activation, candidate_activation, cell_activation)]
    cell = Cell(constant(np.eye(4 * units), x.dtype), weight.T, bias, peepholes=peepholes)
    steps = Steps(x.unsqueeze(1), reverse=is_reverse)
    y = recurrent.lstm(steps, [cell], [hidden, memory], gates="cifo", activations=functions).output.squeeze(1)

    # ONNX gives only the last cell state, so where all are read they are worked out from the hidden ones.
    hidden, memory = (full([1, units], 0, x.dtype) if state is None else state for state in (hidden, memory))
    previous = concat([y[1:], hidden] if is_reverse else [hidden, y[:-1]])

    def remember(states: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (state,), (candidate, write, keep, _) = states, split(rows[0], 4)
        if peepholes:
            write, keep = write + state * peepholes[0], keep + state * peepholes[1]
        candidate = _activate(candidate, functions[1])
        state = _activate(keep, functions[0]) * state + _activate(write, functions[0]) * candidate
        return [state], [state]

    _, (memories,) = scan(remember, [memory.flatten()], [x + previous @ weight + bias], reverse=is_reverse)
    return y, memories


def _activate(x: Tensor, function: recurrent.Activation) -> Tensor:
    result: Tensor = x if function == IDENTITY else op.call(function.name, x)
    return result
