"""Recognises a loop that is an LSTM, a GRU or a plain RNN by what its body computes.

Keras 2, Keras 3 and TensorFlow 1's cells join, split and order their weights differently, so each
gate is reduced to the affine map of the step's input and the state that it amounts to.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from onnxport.formats.tensorflow.rules.arrays import is_filled_with
from onnxport.graph.dtypes import FLOAT32, INT32, INT64
from onnxport.ops import recurrent
from onnxport.ops.recurrent import SIGMOID, Activation, Cell, Recurrence, Steps
from onnxport.tensor import Tensor, arange, clip, concat, full, full_like, split
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer

Match = TypeVar("Match")
_DEEPEST = 16


class _NoMatchError(Exception):
    pass


class _Affine(NamedTuple):
    """The sum of `term @ weights` over its terms, and a bias."""

    weights: dict[Tensor, Tensor]
    bias: Tensor

    def columns(self, picked: Tensor) -> "_Affine":
        return _Affine({term: w[:, picked] for term, w in self.weights.items()}, self.bias[picked])

    def plus(self, other: "_Affine") -> "_Affine":
        _require(self.weights.keys().isdisjoint(other.weights) and self.bias.dims == other.bias.dims)
        return _Affine(self.weights | other.weights, self.bias + other.bias)


class _Layer(NamedTuple):
    """A cell's gates, with the step's input that they read, and its states before and after."""

    kind: str
    cell: Cell
    row: Tensor
    states: dict[Tensor, Tensor]
    options: dict[str, object]


def as_recurrent_layer(results: Sequence[Tensor]) -> list[Tensor]:
    """The results of a loop, from one recurrent node if that computes the same."""
    loops = [node for result in results if (node := producer(result, "Loop"))]
    if loops:
        loop = max(loops, key=lambda node: node.serial)
        try:
            replaced = dict(zip(loop.outputs, _replacement(loop), strict=True))
        except _NoMatchError:
            return list(results)
        return [replaced.get(result, result) for result in results]
    return list(results)


def _require(condition: object) -> None:
    if not condition:
        raise _NoMatchError


def _made_by(value: Tensor, *ops: str) -> Node:
    node = producer(value, *ops)
    if node is None:
        raise _NoMatchError
    return node


def _replacement(loop: Node) -> list[Tensor]:
    body: Graph = loop.attrs["body"]
    carried = body.inputs[2:]
    _require(loop.input(0) is not None and is_all(loop[1], True) and is_all(body.outputs[0], True))
    _require(len(carried) in (1, 2) and all(x.dtype == FLOAT32 and _has_rank(x, 2) for x in carried))
    results, lengths = _unmasked(body)
    layer = _layer(dict(zip(carried, results, strict=False)))
    reading = _made_by(layer.row, "Gather")
    _require(reading.attrs["axis"] == 0 and _is_turn(reading[1], body) and _is_outer(reading[0], body))
    hidden = next(iter(layer.states.values()))
    _require(all(scanned is hidden for scanned in results[len(carried) :]))

    starts = dict(zip(carried, loop.dependencies[2:], strict=False))
    steps = Steps(
        reading[0][: loop[0]], lengths=None if lengths is None else clip(lengths.astype(INT64), 0, loop[0])
    )
    run: Recurrence = getattr(recurrent, layer.kind)(
        steps, [layer.cell], [starts[x] for x in layer.states], **layer.options
    )
    finals = dict(zip(layer.states, run.states, strict=True))
    return [finals[x].squeeze(0) for x in carried] + [run.output] * (len(results) - len(carried))


def _has_rank(x: Tensor, rank: int) -> bool:
    return x.dims is not None and x.rank == rank


def _is_turn(value: Tensor, body: Graph) -> bool:
    while value.dtype in (INT32, INT64) and (cast := producer(value, "Cast")):
        value = cast[0]
    return value is body.inputs[0]


def _is_outer(value: Tensor, body: Graph) -> bool:
    return value.is_constant or (value in set(body.captures))


def _unmasked(body: Graph) -> tuple[list[Tensor], Tensor | None]:
    """Past a sequence's length `dynamic_rnn` keeps the state and gives zeros, as ONNX's layers do."""
    results, carried = list(body.outputs[1:]), body.inputs[2:]
    if not producer(results[0], "Where"):
        return results, None
    choices = [_made_by(result, "Where") for result in results]
    tests = {_made_by(_made_by(choice[0], "Unsqueeze")[0], "GreaterOrEqual") for choice in choices}
    test = tests.pop()
    _require(all(_has_rank(choice[0], 2) and choice[0].ranked_dims[1] == 1 for choice in choices))
    _require(not tests and _is_turn(test[0], body) and _is_outer(test[1], body) and _has_rank(test[1], 1))
    _require(all(choice[1] is state for choice, state in zip(choices, carried, strict=False)))
    _require(all(is_filled_with(choice[1], 0) for choice in choices[len(carried) :]))
    return [choice[2] for choice in choices], test[1]


def _layer(following: dict[Tensor, Tensor]) -> _Layer:
    states = list(following)
    attempts = (
        [(_lstm, states), (_lstm, states[::-1])] if len(states) == 2 else [(_gru, states), (_rnn, states)]
    )
    for match, order in attempts:
        try:
            return match({state: following[state] for state in order})
        except _NoMatchError:
            continue
    raise _NoMatchError


def _lstm(states: dict[Tensor, Tensor]) -> _Layer:
    """c' = f c + i g;  h' = o tanh(c')"""
    (h, new_h), (c, new_c) = states.items()
    output, way_out = _one(
        (a, node)
        for a, b in _operands(new_h, "Mul")
        if (node := producer(b, "Tanh", "Relu")) and node[0] is new_c
    )
    forget, added = _one((f, b) for a, b in _operands(new_c, "Add") for f in _other_factor(a, c))
    entry, candidate = _one((a, b) for a, b in _operands(added, "Mul") if producer(b, "Tanh", "Relu"))
    activation = _made_by(candidate, "Tanh", "Relu")
    cell, row = _cell([_gate(entry), _gate(forget), _affine(activation[0]), _gate(output)], h)
    return _Layer(
        "lstm",
        cell,
        row,
        states,
        {"activations": (SIGMOID, Activation(activation.op), Activation(way_out.op))},
    )


def _gru(states: dict[Tensor, Tensor]) -> _Layer:
    """h' = z h + (1 - z) g"""
    ((h, new_h),) = states.items()
    update, added = _one((z, b) for a, b in _operands(new_h, "Add") for z in _other_factor(a, h))
    candidate = _one(
        b
        for a, b in _operands(added, "Mul")
        if (rest := producer(a, "Sub")) and is_all(rest[0], 1) and rest[1] is update
    )
    activation = _made_by(candidate, "Tanh", "Relu")
    resets = [(a, b) for a, b in _operands(activation[0], "Add") if producer(b, "Mul")]
    if resets:  # g = tanh(x W + r (h R + b))
        direct, product = _one(iter(resets))
        reset, inner = _one((a, _affine(b)) for a, b in _operands(product, "Mul") if _is_gate(a))
        outer, state_bias = _affine(direct), inner.bias
        _require(set(inner.weights) == {h})
        mixed = outer.plus(inner._replace(bias=full_like(state_bias, 0)))
    else:  # g = tanh(x W + (r h) R)
        mixed, state_bias = _affine(activation[0]), None
        product, reset = _one((term, r) for term in mixed.weights for r in _other_factor(term, h))
        _require(h not in mixed.weights)
        mixed = mixed._replace(
            weights={h if term is product else term: w for term, w in mixed.weights.items()}
        )
    cell, row = _cell([_gate(update), _gate(reset), mixed], h)
    if state_bias is not None:
        cell = cell._replace(state_bias=concat([full(2 * len(state_bias), 0, FLOAT32), state_bias]))
    return _Layer(
        "gru",
        cell,
        row,
        states,
        {"activations": (SIGMOID, Activation(activation.op)), "reset_after": bool(resets)},
    )


def _rnn(states: dict[Tensor, Tensor]) -> _Layer:
    ((h, new_h),) = states.items()
    activation = _made_by(new_h, "Tanh", "Relu", "Sigmoid")
    return _Layer(
        "simple_rnn", *_cell([_affine(activation[0])], h), states, {"activation": Activation(activation.op)}
    )


def _cell(gates: Sequence[_Affine], h: Tensor) -> tuple[Cell, Tensor]:
    """The weights of gates that each read the state and one other tensor, and that tensor."""
    row = _one(term for term in gates[0].weights if term is not h)
    _require(all(set(gate.weights) == {row, h} and gate.bias.dims == h.ranked_dims[1:] for gate in gates))
    input_weights, state_weights = (concat([gate.weights[term] for gate in gates], 1).T for term in (row, h))
    return Cell(input_weights, state_weights, concat([gate.bias for gate in gates])), row


def _one(matches: Iterator[Match]) -> Match:
    for match in matches:
        return match
    raise _NoMatchError


def _operands(value: Tensor, operator: str) -> list[tuple[Tensor, Tensor]]:
    """Both ways round, or none if another operator makes the value."""
    node = producer(value, operator)
    return [] if node is None else [(node[0], node[1]), (node[1], node[0])]


def _other_factor(product: Tensor, factor: Tensor) -> list[Tensor]:
    return [a for a, b in _operands(product, "Mul") if b is factor]


def _is_gate(value: Tensor) -> bool:
    part = producer(value, "Split", "Slice")
    return producer(part[0] if part else value, "Sigmoid") is not None


def _gate(value: Tensor) -> _Affine:
    """What goes into a sigmoid. Several gates may be split apart after it."""
    if part := producer(value, "Split", "Slice"):
        whole = _gate(part[0])
        return whole.columns(_picked(value, part, len(whole.bias)))
    return _affine(_made_by(value, "Sigmoid")[0])


def _affine(value: Tensor, depth: int = 0) -> _Affine:
    node = _made_by(value, "Add", "MatMul", "Split", "Slice")
    _require(_has_rank(value, 2) and depth < _DEEPEST)
    if node.op == "MatMul":
        joined = producer(node[0], "Concat")
        terms = joined.dependencies if joined and joined.attrs["axis"] == 1 else [node[0]]
        _require(node[1].is_constant and node[1].rank == 2 and len(set(terms)) == len(terms))
        widths = [term.shape[-1] for term in terms] if len(terms) > 1 else node[1].shape[:1]
        _require(all(isinstance(width, int) for width in widths))
        return _Affine(
            dict(zip(terms, split(node[1], widths), strict=True)), full(node[1].shape[1], 0, FLOAT32)
        )
    if node.op != "Add":
        whole = _affine(node[0], depth + 1)
        return whole.columns(_picked(value, node, len(whole.bias)))
    for varying, bias in _operands(value, "Add"):
        if bias.is_constant:
            rest = _affine(varying, depth + 1)
            _require(bias.dims in ((), (1,), rest.bias.dims, (1, len(rest.bias))))
            return rest._replace(bias=rest.bias + bias.reshape(-1))
    return _affine(node[0], depth + 1).plus(_affine(node[1], depth + 1))


def _picked(part: Tensor, node: Node, width: int) -> Tensor:
    """The columns that a Split or a Slice takes."""
    _require(all(operand.is_constant for operand in node.dependencies[1:]))
    axes = (
        [node.attrs["axis"]]
        if node.op == "Split"
        else [0]
        if node.input(3) is None
        else node[3].numpy().tolist()
    )
    _require(axes in ([1], [-1]))
    return reapply(node, [arange(width)[None], *node.inputs[1:]])[part.index][0]
