"""Fused recurrent layers. After its results, each rule gives the new values of its state operands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.operands import LstmEncodings
from onnxport.formats.tflite.rules.activations import activate
from onnxport.formats.tflite.rules.table import rule
from onnxport.ops import recurrent
from onnxport.tensor import Tensor, clip, concat, op, scan, split

MaybeTensor: TypeAlias = Tensor | None
# From the states and one step's share of the gates, the new states. The first is the step's output.
Advance: TypeAlias = Callable[[Sequence[Tensor], Tensor], list[Tensor]]

# LiteRT has an integer tanh only for cells whose scale is one of these powers of two.
_TANH_EXPONENTS = range(-15, -8)
_NATIVE = {"NONE": recurrent.IDENTITY, "RELU": recurrent.RELU, "TANH": recurrent.TANH}


@dataclass(frozen=True)
class _Lstm:
    """Each sequence has the input, forget, candidate and output gates, or those of them that exist."""

    input_weights: Sequence[MaybeTensor]
    state_weights: Sequence[MaybeTensor]
    peepholes: Sequence[MaybeTensor]
    biases: Sequence[MaybeTensor]
    projection: MaybeTensor
    projection_bias: MaybeTensor
    norms: Sequence[MaybeTensor] = (None,) * 4
    activation: str = "NONE"
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    encodings: LstmEncodings | None = None

    @staticmethod
    def of(
        weights: Sequence[Any], fused_activation_function: str, cell_clip: float, proj_clip: float
    ) -> "_Lstm":
        """From 17 operands, and 4 more for layer normalisation."""
        peepholes = [*weights[8:10], None, weights[10]]
        cell = _Lstm(weights[:4], weights[4:8], peepholes, weights[11:15], weights[15], weights[16])
        norms = weights[17:] or cell.norms
        return replace(
            cell, norms=norms, activation=fused_activation_function, cell_clip=cell_clip, proj_clip=proj_clip
        )

    def in_integers(self, encodings: LstmEncodings) -> "_Lstm":
        """The integer kernel knows no activation but tanh."""
        cell = replace(self, activation="TANH", encodings=encodings)
        if cell.skips_tanh and self.input_weights[0] is None:
            warn("at this scale of its cell, LiteRT's coupled LSTM reads memory that it never wrote")
        return cell

    @property
    def skips_tanh(self) -> bool:
        """LiteRT then finds the input gate where the cell's tanh should be, since they share a buffer."""
        return (
            self.encodings is not None and round(math.log2(self.encodings.cell.scale)) not in _TANH_EXPONENTS
        )

    @property
    def is_native(self) -> bool:
        """ONNX's `clip` bounds the gates rather than the cell, so it cannot stand in for `cell_clip`."""
        plain = self.projection is None and self.norms[1] is None and self.cell_clip <= 0
        whole = all(weights is not None and weights.rank == 2 for weights in self.state_weights)
        return plain and whole and self.activation in _NATIVE and self.encodings is None

    def run(self, steps: recurrent.Steps, h: Tensor, c: Tensor) -> list[Tensor]:
        """The outputs of all steps, and the last states."""
        input_weights, bias = _joined(self.input_weights), _joined(self.biases)
        if self.is_native:
            cell = recurrent.Cell(
                input_weights, _joined(self.state_weights), bias, None, _present(self.peepholes)
            )
            function = _NATIVE[self.activation]
            return _native(
                recurrent.lstm, steps, cell, [h, c], activations=[recurrent.SIGMOID, function, function]
            )
        # Layer normalisation comes before the bias.
        gates = _affine(steps.x, input_weights, bias if self.norms[1] is None else None)
        state_weights = _joined(self.state_weights)
        y, *states = _iterate(
            lambda states, row: self._advance(state_weights, row, *states), steps._replace(x=gates), [h, c]
        )
        if self.encodings is not None:
            y = self.encodings.state.read_as(self.encodings.output, y)
        return [y, *states]

    def _advance(self, state_weights: Tensor, gates: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        count = len(_present(self.input_weights))
        if state_weights.rank == 1:
            gates += op.Tile(h, [1, count]) * state_weights
        else:
            gates = op.Gemm(h, state_weights, gates, transB=True)
        parts = split(gates, count, -1)

        def gate(index: int, cell: Tensor) -> Tensor:
            value, peephole, norm = parts[index - 4], self.peepholes[index], self.norms[index]
            value = value if peephole is None else value + peephole * cell
            return (
                value
                if norm is None
                else op.LayerNormalization(value, norm, self.biases[index], epsilon=1e-8)
            )

        forget = op.Sigmoid(gate(1, c))
        admit = op.Sigmoid(gate(0, c)) if count == 4 else 1 - forget
        added = admit * activate(self.activation, gate(2, c))
        c = _bounded(self._sum(forget * c, added), self.cell_clip)
        h = op.Sigmoid(gate(3, c)) * (
            admit if self.skips_tanh and count == 4 else activate(self.activation, c)
        )
        return [self._state_from(h), c]

    def _sum(self, kept: Tensor, added: Tensor) -> Tensor:
        """In an integer cell, what is added wraps around in 16 bits, and the sum saturates."""
        if self.encodings is None:
            return kept + added
        span = float(self.encodings.cell.scale) * 2**16
        if span < 2:
            added -= op.Floor(added / span + 0.5) * span
        return self.encodings.cell.saturate(kept + added)

    def _state_from(self, h: Tensor) -> Tensor:
        if self.encodings is not None:
            h = self.encodings.hidden.saturate(h)
        if self.projection is not None:
            h = _bounded(_affine(h, self.projection, self.projection_bias), self.proj_clip)
        elif self.encodings is not None:
            h = self.encodings.hidden.read_as(self.encodings.state, h)
        return h if self.encodings is None else self.encodings.state.saturate(h)


def _present(tensors: Sequence[MaybeTensor]) -> list[Tensor]:
    return [x for x in tensors if x is not None]


def _joined(gates: Sequence[MaybeTensor]) -> Tensor:
    return concat(_present(gates))


def _bounded(x: Tensor, limit: float) -> Tensor:
    return clip(x, -limit, limit) if limit > 0 else x


def _affine(x: Tensor, weights: Tensor, bias: MaybeTensor) -> Tensor:
    return x @ weights.T if bias is None else x @ weights.T + bias


def _as_rows(states: Sequence[Tensor], steps: recurrent.Steps) -> list[Tensor]:
    """A state may be stored in any shape that has the right number of elements."""
    batch = steps.x.shape[int(steps.time_major)]
    return [state if state.rank == 2 else state.reshape(batch, -1) for state in states]


def _shaped_like(states: Sequence[Tensor], stored: Sequence[Tensor]) -> list[Tensor]:
    return [new.reshape(old.shape) for new, old in zip(states, stored, strict=True)]


def _native(
    layer: Callable[..., recurrent.Recurrence],
    steps: recurrent.Steps,
    cell: recurrent.Cell,
    states: Sequence[Tensor],
    **options: Any,
) -> list[Tensor]:
    output, last = layer(steps, [cell], _as_rows(states, steps), **options)
    return [output, *_shaped_like(last, states)]


def _iterate(advance: Advance, steps: recurrent.Steps, states: Sequence[Tensor]) -> list[Tensor]:
    axis, initial = int(not steps.time_major), _as_rows(states, steps)
    if steps.x.ranked_dims[axis] == 1:  # a streaming model takes one step a call
        last = advance(initial, steps.x.squeeze(axis))
        return [last[0].unsqueeze(axis), *_shaped_like(last, states)]

    def step(carried: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        advanced = advance(carried, rows[0])
        return advanced, advanced[:1]

    last, (outputs,) = scan(step, initial, [steps.x.swapaxes(0, axis)], reverse=steps.reverse)
    return [outputs.swapaxes(0, axis), *_shaped_like(last, states)]


def _require_count(operands: Sequence[Any], *counts: int) -> None:
    if len(operands) + 1 not in counts:
        raise InvalidModelError(f"it has {len(operands) + 1} operands, not {' or '.join(map(str, counts))}")


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM", ignore=["diagonal_recurrent_tensors"])
def sequence_lstm(
    x: Tensor,
    *operands: Any,
    time_major: bool,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    encodings: LstmEncodings | None = None,
) -> list[Tensor]:
    _require_count(operands, 20, 24)
    cell = _Lstm.of([*operands[:17], *operands[19:]], fused_activation_function, cell_clip, proj_clip)
    cell = cell.in_integers(encodings) if encodings else cell
    return cell.run(recurrent.Steps(x, time_major), *operands[17:19])


@rule("LSTM")
def lstm(
    x: Tensor,
    *operands: Any,
    kernel_type: str,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    encodings: LstmEncodings | None = None,
) -> list[Tensor]:
    if kernel_type == "BASIC":
        _require_count(operands, 5)
        return _basic_lstm(x, *operands)
    _require_count(operands, 20, 24)
    cell = _Lstm.of([*operands[:17], *operands[19:]], fused_activation_function, cell_clip, proj_clip)
    cell = cell.in_integers(encodings) if encodings else cell
    y, *states = cell.run(recurrent.Steps(x[None] if x.rank == 2 else x), *operands[17:19])
    return [y.squeeze(0) if x.rank == 2 else y, *states]


def _basic_lstm(x: Tensor, h: Tensor, weights: Tensor, bias: Tensor, c: Tensor) -> list[Tensor]:
    """Its results include two scratch tensors."""
    joined = concat([x, h], -1)
    gates = _affine(joined, weights, bias)
    admit, candidate, forget, emit = split(gates, 4, -1)
    c = op.Sigmoid(admit) * op.Tanh(candidate) + op.Sigmoid(forget) * c
    h = op.Sigmoid(emit) * op.Tanh(c)
    return [h, c, joined, gates, h, c]


def _both_ways(x: Tensor, extra: MaybeTensor, weighted: bool, time_major: bool) -> list[recurrent.Steps]:
    """An auxiliary input with weights feeds both directions; one without is the backward one's input."""
    if extra is None or 0 in extra.ranked_dims:
        extra = x
    elif weighted:
        x = extra = concat([x, extra], -1)
    return [recurrent.Steps(x, time_major), recurrent.Steps(extra, time_major, reverse=True)]


def _widened(weights: Any, extra: MaybeTensor) -> Any:
    return weights if extra is None else concat([weights, extra], 1)


def _merged(forward: list[Tensor], backward: list[Tensor], merge: bool) -> list[Tensor]:
    outputs = [concat([forward[0], backward[0]], -1)] if merge else [forward[0], backward[0]]
    return [*outputs, *forward[1:], *backward[1:]]


@rule("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    x: Tensor,
    *operands: Any,
    time_major: bool,
    merge_outputs: bool,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
) -> list[Tensor]:
    _require_count(operands, 48)
    results = []
    for side, steps in enumerate(_both_ways(x, operands[38], operands[40] is not None, time_major)):
        weights, states, extras = (
            operands[17 * side :][:17],
            operands[34 + 2 * side :][:2],
            operands[39 + 4 * side :],
        )
        weights = (*map(_widened, weights[:4], extras), *weights[4:])
        results.append(_Lstm.of(weights, fused_activation_function, cell_clip, proj_clip).run(steps, *states))
    return _merged(results[0], results[1], merge_outputs)


def _rnn(
    steps: recurrent.Steps, activation: str, weights: Tensor, state_weights: Tensor, bias: Tensor, h: Tensor
) -> list[Tensor]:
    if activation in _NATIVE:
        cell = recurrent.Cell(weights, state_weights, bias)
        return _native(recurrent.simple_rnn, steps, cell, [h], activation=_NATIVE[activation])

    def advance(states: Sequence[Tensor], row: Tensor) -> list[Tensor]:
        return [activate(activation, op.Gemm(states[0], state_weights, row, transB=True))]

    return _iterate(advance, steps._replace(x=_affine(steps.x, weights, bias)), [h])


@rule("RNN")
def rnn(
    x: Tensor,
    weights: Tensor,
    state_weights: Tensor,
    bias: Tensor,
    h: Tensor,
    *,
    fused_activation_function: str,
) -> list[Tensor]:
    gates = op.Gemm(h, state_weights, op.Gemm(x, weights, bias, transB=True), transB=True)
    return [activate(fused_activation_function, gates)] * 2


@rule("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(x: Tensor, *operands: Any, time_major: bool, fused_activation_function: str) -> list[Tensor]:
    _require_count(operands, 5)
    return _rnn(recurrent.Steps(x, time_major), fused_activation_function, *operands)


@rule("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    x: Tensor, *operands: Any, time_major: bool, merge_outputs: bool, fused_activation_function: str
) -> list[Tensor]:
    _require_count(operands, 12)
    results = []
    weighted = operands[9] is not None
    # Batch-major, LiteRT's backward direction overlooks an auxiliary input that has no weights.
    extra = operands[8] if weighted or time_major else None
    for side, steps in enumerate(_both_ways(x, extra, weighted, time_major)):
        weights, *rest = operands[4 * side :][:4]
        results.append(_rnn(steps, fused_activation_function, _widened(weights, operands[9 + side]), *rest))
    return _merged(results[0], results[1], merge_outputs)


@rule("SVDF")
def svdf(
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: MaybeTensor,
    memory: Tensor,
    *,
    rank: int,
    fused_activation_function: str,
) -> list[Tensor]:
    """Each filter weighs its last few features, and each unit adds up `rank` filters."""
    filters, length = map(int, time_weights.shape)
    features = op.Gemm(x, feature_weights, transB=True).unsqueeze(-1)
    history = concat([memory.reshape(-1, filters, length)[..., 1:], features], -1)
    y = (history * time_weights).reshape(-1, filters // rank, rank * length).sum(-1)
    return [
        activate(fused_activation_function, y if bias is None else y + bias),
        history.reshape(memory.shape),
    ]
