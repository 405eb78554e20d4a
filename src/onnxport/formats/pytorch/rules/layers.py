"""Attention and recurrent layers."""

import math
from collections.abc import Callable
from functools import partial

from onnxport import ops
from onnxport.formats.pytorch.rules.activations import dropout as dropped
from onnxport.formats.pytorch.rules.linear import linear
from onnxport.formats.pytorch.rules.table import cast, rule, wide
from onnxport.graph.dtypes import BOOL
from onnxport.ops import recurrent
from onnxport.ops.foresight import is_always_true
from onnxport.ops.magnitudes import largest_magnitude
from onnxport.tensor import Tensor, op, where

_LARGEST_SCORE = 2.0**100  # the lowest float32, which a mask may hold, absorbs it


@rule("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """It is written out, for the passes to find. A query whose every score is minus infinity gives zeros."""
    query, key, value = wide(query), wide(key), wide(value)
    if enable_gqa:
        key, value = (ops.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    factor = ops.rsqrt(cast(query.shape[-1], query.dtype)) if scale is None else cast(scale, query.dtype)
    scores = query @ key.mT * factor
    may_overflow = largest_magnitude(scores) > _LARGEST_SCORE
    if may_overflow:
        scores = query * factor @ key.mT  # the fewer steps on all the scores, the better
    if attn_mask is not None and is_always_true(attn_mask):
        attn_mask = None
    if is_causal:
        is_seen = ops.arange(key.shape[-2]) <= ops.arange(query.shape[-2]).unsqueeze(1)
        scores += _as_bias(is_seen, scores)
    # Such a query sees every key here, so that only a NaN among the operands outlasts the product with 0.
    sees_any = None
    if may_overflow:
        scores, sees_any = _opened_scores(
            scores if attn_mask is None else scores + _as_bias(attn_mask, scores)
        )
    elif attn_mask is not None:
        mask, sees_any = _opened_mask(attn_mask)
        scores += _as_bias(mask, scores)
    y = dropped(op.Softmax(scores, axis=-1), p=dropout_p, train=True) @ value
    return y if sees_any is None else y * sees_any.astype(y.dtype)


def _opened_scores(scores: Tensor) -> tuple[Tensor, Tensor]:
    sees_any = scores.max(-1, keepdims=True) != -math.inf
    return ops.maximum(scores, _as_bias(~sees_any, scores)), sees_any


def _opened_mask(mask: Tensor) -> tuple[Tensor, Tensor]:
    """This serves all the layers that share the mask, and leaves attention in a form that can be fused."""
    sees_any = (mask if mask.dtype == BOOL else mask != -math.inf).any(-1, keepdims=True)
    return mask | ~sees_any if mask.dtype == BOOL else where(sees_any, mask, 0), sees_any


def _as_bias(mask: Tensor, like: Tensor) -> Tensor:
    return where(mask, cast(0, like.dtype), -math.inf) if mask.dtype == BOOL else mask.astype(like.dtype)


def _projected_lstm(x: Tensor, cells: list[list[Tensor]], initial: list[Tensor]) -> recurrent.Recurrence:
    """Each step's output passes through a cell's last weights, which ONNX's LSTM cannot do."""

    def run(way: int) -> list[Tensor]:
        w_ih, w_hh, *biases, projection = cells[way]
        b_ih, b_hh = biases or (None, None)

        def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            hidden, cell = _lstm_step(rows[0] + linear(state[0], w_hh, b_hh), state[1])
            hidden = linear(hidden, projection)
            return [hidden, cell], [hidden]

        starts = [state[way] for state in initial]
        lasts, (outputs,) = ops.scan(step, starts, [linear(x, w_ih, b_ih)], reverse=way == 1)
        return [outputs, *lasts]

    outputs, *states = zip(*map(run, range(len(cells))), strict=True)
    return recurrent.Recurrence(ops.concat(outputs, -1), [ops.stack(state) for state in states])


def _stacked(run: Callable[..., recurrent.Recurrence]) -> Callable[..., list[Tensor]]:
    def layers(
        x: Tensor,
        hx: Tensor | list[Tensor],
        params: list[Tensor],
        *,
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Tensor]:
        ways = 1 + bidirectional
        width = len(params) // (num_layers * ways)
        cells = [params[k : k + width] for k in range(0, len(params), width)]
        is_projected = width > (4 if has_biases else 2)
        x, lasts = x.swapaxes(0, 1) if batch_first else x, []
        for first in range(0, len(cells), ways):
            x = dropped(x, p=dropout, train=train and first > 0)
            initial = [state[first : first + ways] for state in (hx if isinstance(hx, list) else [hx])]
            if is_projected:
                x, states = _projected_lstm(x, cells[first : first + ways], initial)
            else:
                own = [recurrent.Cell(*weights) for weights in cells[first : first + ways]]  # type: ignore[arg-type]
                x, states = run(recurrent.Steps(x), own, initial)
            lasts.append(states)
        return [
            x.swapaxes(0, 1) if batch_first else x,
            *(ops.concat(each) for each in zip(*lasts, strict=True)),
        ]

    return layers


rule("lstm")(_stacked(recurrent.lstm))
rule("gru")(_stacked(partial(recurrent.gru, gates="rzh")))
rule("rnn_tanh")(_stacked(recurrent.simple_rnn))
rule("rnn_relu")(_stacked(partial(recurrent.simple_rnn, activation=recurrent.RELU)))


@rule("lstm_cell")
def lstm_cell(
    x: Tensor,
    hx: list[Tensor],
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return _lstm_step(linear(x, w_ih, b_ih) + linear(hx[0], w_hh, b_hh), hx[1])


def _lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    entry, forget, candidate, output = ops.split(gates, 4, -1)
    cell = op.Sigmoid(forget) * cell + op.Sigmoid(entry) * op.Tanh(candidate)
    return op.Sigmoid(output) * op.Tanh(cell), cell


@rule("gru_cell")
def gru_cell(
    x: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    new, old = ops.split(linear(x, w_ih, b_ih), 3, -1), ops.split(linear(hx, w_hh, b_hh), 3, -1)
    candidate = op.Tanh(new[2] + op.Sigmoid(new[0] + old[0]) * old[2])
    return candidate + op.Sigmoid(new[1] + old[1]) * (hx - candidate)


def _simple_cell(activation: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def cell(
        x: Tensor,
        hx: Tensor,
        w_ih: Tensor,
        w_hh: Tensor,
        b_ih: Tensor | None = None,
        b_hh: Tensor | None = None,
    ) -> Tensor:
        return activation(linear(x, w_ih, b_ih) + linear(hx, w_hh, b_hh))

    return cell


rule("rnn_tanh_cell")(_simple_cell(op.Tanh))
rule("rnn_relu_cell")(_simple_cell(op.Relu))
