"""Recurrent layers: their masks, directions and state."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.calls import leaves
from onnxport.formats.keras.config import Layer, Release
from onnxport.formats.keras.roles import roles_of
from onnxport.formats.keras.rules.cells import Cell, cell_of, run, run_natively
from onnxport.formats.keras.rules.table import ranks, rule
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, INT64
from onnxport.ops.gathering import gather
from onnxport.tensor import Tensor, arange, broadcast_to, concat, constant, maximum, op, split, where
from onnxport.translation import state

_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "concat": lambda a, b: concat([a, b], -1),
    "sum": op.Add,
    "mul": op.Mul,
    "ave": lambda a, b: (a + b) / 2,
}
# What the cells and the directions read of a layer's settings, and those that cannot change the result.
_SETTINGS = frozenset(
    """
    cell activation recurrent_activation reset_after return_sequences return_state go_backwards stateful
    time_major zero_output_for_mask num_constants reverse_state_order strides padding data_format
    units filters kernel_size use_bias unit_forget_bias unroll implementation dropout recurrent_dropout seed
    dilation_rate input_dim input_length use_cudnn
    """.split()
)


class _Packing:
    """Moves each sequence's unmasked steps to its front, so that any mask becomes a length."""

    def __init__(self, mask: Tensor):
        self.mask = mask.astype(BOOL).flatten(1)
        self._seen = op.CumSum(self.mask.astype(INT64), 1)  # the unmasked steps so far
        self.lengths = self._seen[:, -1]

    def pack(self, x: Tensor) -> Tensor:
        times = broadcast_to(arange(self.mask.shape[1]), self.mask.shape)
        places = where(self.mask, self._seen - 1, self.lengths[:, None] + times - self._seen)
        return gather(x, op.ScatterElements(times, places, times, axis=1), 1, batch_dims=1)

    def unpack(self, y: Tensor, zeros: bool) -> Tensor:
        """A masked step gives zeros, or repeats the output before it."""
        spread = gather(y, maximum(self._seen - 1, 0), 1, batch_dims=1)
        return _kept(self.mask if zeros else self._seen > 0, spread)

    def last(self, h: Tensor, zeros: bool) -> Tensor:
        """The last of the unpacked outputs, given the last state."""
        return _kept(self.mask[:, -1] if zeros else self.lengths > 0, h)


def _kept(mask: Tensor, x: Tensor) -> Tensor:
    return where(mask.unsqueeze(range(mask.rank, x.rank)), x, 0)


class _Direction(NamedTuple):
    """A recurrent layer, or one half of a bidirectional one."""

    cells: list[Cell]  # stacked
    config: Mapping[str, Any]
    path: str
    release: Release

    @property
    def zeros(self) -> bool:
        return bool(self.config.get("zero_output_for_mask"))

    @property
    def variables(self) -> list[str]:
        if not self.config.get("stateful"):
            return []
        numbers = range(len(self.cells)) if len(self.cells) > 1 else [""]
        return [
            f"{self.path}/{s}{n}"
            for n, cell in zip(numbers, self.cells, strict=True)
            for s in cell.state_names
        ]

    def initial(self, x: Tensor, given: Sequence[Tensor]) -> list[Tensor]:
        """Every cell's states, or none where all are zero."""
        given = [h.astype(x.dtype) for h in given]
        if not self.variables:
            return given
        shapes = [cell.zeros(x).dims for cell in self.cells for _ in cell.state_names]
        if not all(map(is_static, shapes)):
            raise UnsupportedError("its state needs a fixed batch size; give one with --shape")
        zeros = [constant(np.zeros(shape, x.dtype)) for shape in shapes if is_static(shape)]
        kept = list(map(state.read, self.variables, zeros))
        if not given or self.release.since(3):
            return given or kept
        # Keras 2 takes the given state only while the kept one is all zeros.
        has_run = functools.reduce(op.Or, [(h != 0).any() for h in kept])
        return [where(has_run, *pair) for pair in zip(kept, given, strict=True)]

    def keep(self, states: Sequence[Tensor]) -> None:
        for name, value in zip(self.variables, states, strict=False):
            state.assign(name, value)

    def run(self, x: Tensor, given: Sequence[Tensor], mask: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """Going backwards, the outputs are in the order in which they are made."""
        if self.config.get("go_backwards"):
            x, mask = x[:, ::-1], None if mask is None else mask[:, ::-1]
        remaining, states = self.initial(x, given), list[Tensor]()
        packing = None if mask is None else _Packing(mask)
        y = x if packing is None else packing.pack(x)
        for cell in self.cells:
            count = len(cell.state_names)
            y, own = run(cell, y, remaining[:count] or None, packing.lengths if packing else None)
            remaining, states, h = remaining[count:], states + own, own[0]
        self.keep(states)
        if self.config.get("return_sequences"):
            return y if packing is None else packing.unpack(y, self.zeros), states
        return h if packing is None else packing.last(h, self.zeros), states


def _direction(
    layer: Layer, weights: Sequence[Tensor], path: str, release: Release, **changes: Any
) -> _Direction:
    inner = layer.config.get("cell", layer)
    cells, remaining = [], list(weights)
    for part in inner.layers or [inner]:
        for name in sorted({*layer.config, *part.config} - _SETTINGS - {"batch_input_shape", "autocast"}):
            warn(f"the setting {name!r} of {layer.kind} is not understood, and can only be ignored")
        count = len(roles_of(part))
        cells.append(cell_of(part.kind, part.config, remaining[:count], release))
        remaining = remaining[count:]
    if inner.config.get("reverse_state_order") or layer.config.get("num_constants"):
        raise UnsupportedError("constants and a reversed order of states are not supported")
    return _Direction(cells, layer.config | changes, path, release)


def _batch_major(x: Tensor, config: Mapping[str, Any]) -> Tensor:
    """Its own inverse."""
    return x.swapaxes(0, 1) if config.get("time_major") else x


def _states(initial_state: Any) -> list[Tensor]:
    return [h for h in leaves(initial_state) if h is not None]


def _recurrent(kind: str) -> Callable[..., tuple[Tensor, ...]]:
    def apply(
        x: Tensor,
        *weights: Tensor,
        path: str,
        release: Release,
        initial_state: Any = None,
        mask: Tensor | None = None,
        **config: Any,
    ) -> tuple[Tensor, ...]:
        direction = _direction(Layer(kind, path, config), weights, path, release)
        x, mask = (
            _batch_major(x.astype(weights[0].dtype), config),
            None if mask is None else _batch_major(mask, config),
        )
        y, states = direction.run(x, _states(initial_state), mask)
        return _batch_major(y, config) if config.get("return_sequences") else y, *states

    return apply


for _kind in ("SimpleRNN", "LSTM", "GRU", "RNN", "CuDNNLSTM", "CuDNNGRU", *ranks("ConvLSTM{}D")):
    rule(_kind)(_recurrent(_kind))


@rule("Bidirectional")
def bidirectional(
    x: Tensor,
    *weights: Tensor,
    path: str,
    release: Release,
    layer: Layer,
    backward_layer: Layer | None = None,
    merge_mode: str | None = None,
    initial_state: Any = None,
    mask: Tensor | None = None,
) -> tuple[Tensor, ...]:
    config, count, given = layer.config, len(roles_of(layer)), _states(initial_state)
    sequences = bool(config.get("return_sequences"))
    zeros = {"zero_output_for_mask": sequences and not release.is_standalone}
    turned = {} if backward_layer else {"go_backwards": not config.get("go_backwards")}
    forward = _direction(layer, weights[:count], f"{path}/forward", release, **zeros)
    backward = _direction(
        backward_layer or layer, weights[count:], f"{path}/backward", release, **zeros, **turned
    )
    x, mask = (
        _batch_major(x.astype(weights[0].dtype), config),
        None if mask is None else _batch_major(mask, config),
    )
    halves = given[: len(given) // 2], given[len(given) // 2 :]

    if _make_one_node(forward, backward) and (mask is None or forward.zeros == sequences):
        (a, b), states = _run_together(forward, backward, x, halves, mask)
    else:
        (a, ahead), (b, behind) = forward.run(x, halves[0], mask), backward.run(x, halves[1], mask)
        b, states = b[:, ::-1] if sequences else b, ahead + behind
    outputs = [a, b] if merge_mode is None else [_MERGES[merge_mode](a, b)]
    return *(_batch_major(y, config) if sequences else y for y in outputs), *states


def _make_one_node(forward: _Direction, backward: _Direction) -> bool:
    forms = [cell.native_form for cell in (*forward.cells, *backward.cells)]
    return (
        len(forms) == 2
        and forms[0] is not None
        and forms[0] == forms[1]
        and not forward.config.get("go_backwards")
    )


def _run_together(
    forward: _Direction,
    backward: _Direction,
    x: Tensor,
    given: Sequence[Sequence[Tensor]],
    mask: Tensor | None,
) -> tuple[list[Tensor], list[Tensor]]:
    packing = None if mask is None else _Packing(mask)
    initial = [forward.initial(x, given[0]) or None, backward.initial(x, given[1]) or None]
    packed = x if packing is None else packing.pack(x)
    y, (ahead, behind) = run_natively(
        forward.cells + backward.cells, packed, initial, packing.lengths if packing else None
    )
    forward.keep(ahead)
    backward.keep(behind)
    if forward.config.get("return_sequences"):
        outputs = split(y if packing is None else packing.unpack(y, zeros=True), 2, -1)
    else:
        outputs = [h if packing is None else packing.last(h, zeros=False) for h in (ahead[0], behind[0])]
    return outputs, ahead + behind
