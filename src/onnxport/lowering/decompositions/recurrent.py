"""RNN, GRU and LSTM: time-major from batch-major, and as a loop over plain arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from onnxport.graph.nodes import Attributes
from onnxport.graph.schemas import schema_of
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.spelling import DEFAULT_ACTIVATIONS
from onnxport.tensor import Tensor, arange, clip, full, op, scan, split, stack, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

Activation: TypeAlias = Callable[[Tensor], Tensor]
Cell: TypeAlias = Callable[[Tensor, list[Tensor]], list[Tensor]]

_STATES = (5, 6)  # the inputs that hold the initial h and c


@decomposes("RNN", "GRU", "LSTM")
def time_major(*inputs: Tensor | None, layout: int, node: Node) -> list[Tensor] | None:
    if not layout:
        return None
    swapped = [x.swapaxes(0, 1) if x is not None and i in (0, *_STATES) else x for i, x in enumerate(inputs)]
    y, *states = reapply(node, swapped, layout=0)
    return [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]


@decomposes("RNN", "GRU", "LSTM")
def forwards(x: Tensor, *rest: Tensor | None, direction: str, layout: int, node: Node) -> list[Tensor] | None:
    if layout or direction != "reverse" or node.input(4) is not None:
        return None
    y, *states = reapply(node, [x[::-1], *rest], direction="forward")
    return [y[::-1], *states]


@decomposes("RNN", "GRU", "LSTM")
def from_given_states(x: Tensor, *_: Tensor | None, layout: int, node: Node) -> Sequence[Tensor] | None:
    wanted = _STATES[: 2 if node.op == "LSTM" else 1]
    if layout or all(node.input(index) is not None for index in wanted):
        return None
    zeros = full([node[2].shape[0], x.shape[1], node[2].shape[2]], 0, x.dtype)
    return reapply(
        node, [zeros if i in wanted and node.input(i) is None else node.input(i) for i in range(8)]
    )


@decomposes("RNN", "GRU", "LSTM")
def as_loop(*_: Tensor | None, direction: str, layout: int, node: Node) -> list[Tensor] | None:
    if layout:
        return None
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    activations = _activations(node, len(backwards))
    runs = [_one_direction(node, index, reverse, activations) for index, reverse in enumerate(backwards)]
    ys, *states = zip(*runs, strict=True)
    return [stack(ys, 1), *map(stack, states)]


def _one_direction(node: Node, index: int, reverse: bool, activations: Iterator[Activation]) -> list[Tensor]:
    x, lengths = node[0], node.input(4)
    weights, recurrence, bias, _, *initial, peepholes = (
        None if (value := node.input(i)) is None or i == 4 else value[index] for i in range(1, 8)
    )
    assert weights is not None and recurrence is not None
    zeros = full([x.shape[1], recurrence.shape[1]], 0, x.dtype)
    biases = split(full([2 * weights.shape[0]], 0, x.dtype) if bias is None else bias, 2)
    own = [next(activations) for _ in DEFAULT_ACTIVATIONS[node.op]]
    cell = _cell(node, recurrence, biases[1], peepholes, own)

    def step(states: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = cell(row[0], states)
        if lengths is None:
            return after, after[:1]
        running = (row[1] < lengths)[:, None]
        return [where(running, *pair) for pair in zip(after, states, strict=True)], [
            where(running, after[0], 0)
        ]

    starts = [zeros if state is None else state for state in initial[: 2 if node.op == "LSTM" else 1]]
    rows = [x @ weights.T + biases[0], arange(x.shape[0], dtype="int32")]
    states, (y,) = scan(step, starts, rows, reverse=reverse)
    return [y, *states]


def _cell(
    node: Node, recurrence: Tensor, bias: Tensor, peepholes: Tensor | None, activations: Sequence[Activation]
) -> Cell:
    limit = node.attrs.get("clip")

    def activate(which: int, x: Tensor) -> Tensor:
        return activations[which](x if limit is None else clip(x, -limit, limit))

    def rnn(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [activate(0, x + states[0] @ recurrence.T + bias)]

    def gru(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        (h,), (x_z, x_r, x_h) = states, split(x, 3, -1)
        h_z, h_r, h_h = split(h @ recurrence.T + bias, 3, -1)
        keep, reset = activate(0, x_z + h_z), activate(0, x_r + h_r)
        if node.attrs["linear_before_reset"]:
            memory = reset * h_h
        else:
            memory = (reset * h) @ split(recurrence, 3)[2].T + split(bias, 3)[2]
        return [(1 - keep) * activate(1, x_h + memory) + keep * h]

    def lstm(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        h, c = states
        i, o, f, g = split(x + h @ recurrence.T + bias, 4, -1)
        if peepholes is not None:
            p_i, p_o, p_f = split(peepholes, 3)
            i, f = i + p_i * c, f + p_f * c
        admit = activate(0, i)
        c = (1 - admit if node.attrs["input_forget"] else activate(0, f)) * c + admit * activate(1, g)
        return [activate(0, o if peepholes is None else o + p_o * c) * activations[2](c), c]

    return {"RNN": rnn, "GRU": gru, "LSTM": lstm}[node.op]


def _activations(node: Node, directions: int) -> Iterator[Activation]:
    """Each takes the next alpha and beta, if it has such a parameter."""
    supplies = {name: iter(node.attrs.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in node.attrs.get("activations") or DEFAULT_ACTIVATIONS[node.op] * directions:
        takes = supplies if name in ("Affine", "ScaledTanh") else schema_of(name).attribute_kinds
        yield _activation(name, {key: next(supply, None) for key, supply in supplies.items() if key in takes})


def _activation(name: str, attrs: Attributes) -> Activation:
    if name == "Affine":
        return lambda x: attrs["alpha"] * x + attrs["beta"]
    if name == "ScaledTanh":
        return lambda x: attrs["alpha"] * op.Tanh(attrs["beta"] * x)
    return lambda x: op.call(name, x, **attrs)
