"""Recurrent layers as ONNX's LSTM, GRU and RNN, from weights in any gate order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import INT32
from onnxport.ops.foresight import is_free_of_nan
from onnxport.tensor import Tensor, arange, concat, full, minimum, op, split, stack, where


class Cell(NamedTuple):
    """The weights of one direction, with the gates one after another along the first axis."""

    input_weights: Tensor  # [gates * units, features]
    state_weights: Tensor  # [gates * units, units]
    input_bias: Tensor | None = None
    state_bias: Tensor | None = None
    peepholes: Sequence[Tensor] = ()  # an LSTM's, for its input, forget and output gates


class Activation(NamedTuple):
    """One of ONNX's, such as `Activation("HardSigmoid", 0.2, 0.5)`."""

    name: str
    alpha: float | None = None
    beta: float | None = None


SIGMOID = Activation("Sigmoid")
TANH = Activation("Tanh")
RELU = Activation("Relu")
IDENTITY = Activation("Affine", 1.0, 0.0)


class Steps(NamedTuple):
    """The sequences that a layer reads. Past its length a sequence gives zeros and keeps its state."""

    x: Tensor  # [time, batch, features], or [batch, time, features] unless `time_major`
    time_major: bool = True
    lengths: Tensor | None = None
    reverse: bool = False  # for a single cell; of two, the second always runs backwards


class Recurrence(NamedTuple):
    output: Tensor  # laid out as the input and in step with it, with the directions side by side
    states: list[Tensor]  # the last hidden state, then an LSTM's cell state: [directions, batch, units]


def lstm(
    steps: Steps,
    cells: Sequence[Cell],
    initial: Sequence[Tensor | None] = (),
    *,
    gates: str = "ifco",
    activations: Sequence[Activation] = (SIGMOID, TANH, TANH),
) -> Recurrence:
    """`gates` orders input, forget, candidate and output.

    `activations` are for the gates, the candidate and the cell state's way out. `initial` is like the
    result's `states`; with one cell its first axis may be left out.
    """
    peepholes = None
    if cells[0].peepholes:
        peepholes = stack([concat([i, o, f]) for i, f, o in (cell.peepholes for cell in cells)])
    order = [gates.index(gate) for gate in "iofc"]
    return _run("LSTM", steps, cells, order, [*initial, None, None][:2], activations, peepholes)


def gru(
    steps: Steps,
    cells: Sequence[Cell],
    initial: Sequence[Tensor | None] = (),
    *,
    gates: str = "zrh",
    activations: Sequence[Activation] = (SIGMOID, TANH),
    reset_after: bool = True,
) -> Recurrence:
    """`gates` orders update (z, the share of the old state that is kept), reset and candidate (h).

    With `reset_after` the reset gate scales the state's product and bias, and otherwise the state.
    """
    order = [gates.index(gate) for gate in "zrh"]
    return _run(
        "GRU", steps, cells, order, [*initial, None][:1], activations, linear_before_reset=reset_after
    )


def simple_rnn(
    steps: Steps,
    cells: Sequence[Cell],
    initial: Sequence[Tensor | None] = (),
    *,
    activation: Activation = TANH,
) -> Recurrence:
    return _run("RNN", steps, cells, [0], [*initial, None][:1], [activation])


def _run(
    operator: str,
    steps: Steps,
    cells: Sequence[Cell],
    order: Sequence[int],
    initial: Sequence[Tensor | None],
    activations: Sequence[Activation],
    peepholes: Tensor | None = None,
    **attributes: Any,
) -> Recurrence:
    rows, units = map(int, cells[0].state_weights.shape)
    if rows != len(order) * units:
        raise InvalidModelError(f"state weights of [{rows}, {units}] do not make {len(order)} gates")
    x = steps.x.assume([None] * 3) if steps.time_major else steps.x.transpose(1, 0, 2)
    lengths = None if steps.lengths is None else steps.lengths.astype(INT32).reshape(-1)
    starts = [h.unsqueeze(0) if h is not None and h.rank == 2 else h for h in initial]
    batches = [h.dims[1] for h in starts if h is not None and h.dims is not None]
    if batches and isinstance(batches[0], int) and batches[0] and not isinstance(x.shape[1], int):
        x = x.reshape(x.shape[0], batches[0], x.shape[2])  # some runtimes must see that the two agree
    functions = list(activations) * len(cells)
    y, *states = op.call(
        operator,
        x,
        stack([_reordered(cell.input_weights, order) for cell in cells]),
        stack([_reordered(cell.state_weights, order) for cell in cells]),
        _biases(cells, order),
        lengths,
        *starts,
        *([] if peepholes is None else [peepholes]),
        hidden_size=units,
        direction="bidirectional" if len(cells) == 2 else "reverse" if steps.reverse else "forward",
        activations=[function.name for function in functions],
        activation_alpha=[f.alpha for f in functions if f.alpha is not None] or None,
        activation_beta=[f.beta for f in functions if f.beta is not None] or None,
        **attributes,
    )
    hidden = None if starts[0] is None or is_free_of_nan(starts[0]) else starts[0]
    may_meet_nan = hidden is not None or not is_free_of_nan(x)
    if may_meet_nan and (operator != "RNN" or RELU in functions):
        backwards = [False, True] if len(cells) == 2 else [steps.reverse]
        so_far, at_end = _nan_marks(x, hidden, lengths, backwards)
        y, states = y + so_far, [state + at_end for state in states]
    if lengths is not None:
        # ONNX leaves open what state an empty sequence ends in.
        empty = (lengths == 0).unsqueeze(1)
        states = [h if h0 is None else where(empty, h0, h) for h0, h in zip(starts, states, strict=True)]
    return Recurrence(_side_by_side(y, len(cells), units, steps.time_major), states)


def _nan_marks(
    x: Tensor, hidden: Tensor | None, lengths: Tensor | None, backwards: Sequence[bool]
) -> tuple[Tensor, Tensor]:
    """NaN wherever a sequence has met one, and zero elsewhere: for each step, and for the last states.

    Fused gates clamp what they are given, which turns a NaN into a number that looks sound.
    """

    def marks(rows: Tensor) -> Tensor:
        return minimum(rows.reduce("ReduceL1", 2, keepdims=True), 0)

    def within_lengths(steps: Tensor) -> Tensor:
        if lengths is None:
            return steps
        return where(arange(x.shape[0], dtype=INT32).reshape(-1, 1, 1, 1) < lengths[:, None], steps, 0)

    each = within_lengths(marks(x).unsqueeze(1))
    so_far, at_end = concat([op.CumSum(each, 0, reverse=flag) for flag in backwards], 1), each.sum(0)
    if hidden is not None:
        so_far, at_end = so_far + marks(hidden), at_end + marks(hidden)
    return within_lengths(so_far), at_end


def _reordered(weights: Tensor, order: Sequence[int]) -> Tensor:
    if list(order) == sorted(order):
        return weights
    parts = split(weights, len(order))
    return concat([parts[index] for index in order])


def _biases(cells: Sequence[Cell], order: Sequence[int]) -> Tensor | None:
    pairs = [(cell.input_bias, cell.state_bias) for cell in cells]
    if all(bias is None for pair in pairs for bias in pair):
        return None
    weights = cells[0].state_weights
    zeros = full(weights.shape[0], 0, weights.dtype)
    return stack([concat([zeros if b is None else _reordered(b, order) for b in pair]) for pair in pairs])


def _side_by_side(y: Tensor, directions: int, units: int, time_major: bool) -> Tensor:
    """From ONNX's [time, directions, batch, units]."""
    if directions == 1:
        return y.squeeze(1) if time_major else y.squeeze(1).swapaxes(0, 1)
    y = y.transpose(0, 2, 1, 3) if time_major else y.transpose(2, 0, 1, 3)
    return op.Reshape(y, [0, 0, directions * units])
