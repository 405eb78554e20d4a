"""Asks the framework for the right answers, and for how far its own answers lie apart."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.graph.dtypes import FLOAT16, FLOAT32, Array, is_float
from onnxport.graph.families import RESHAPING
from onnxport.oracles import UNVERIFIED, Oracle, RunError, Values
from onnxport.tensor.simplify import producer, source_through
from onnxport.verification.measures import largest_gap
from onnxport.verification.ports import Port
from onnxport.verification.records import Answers, Record
from onnxport.verification.sources import Source
from onnxport.verification.witnesses import sample

# A few roundings in float32.
_NUDGE = 4 * float(np.finfo(np.float32).eps)
_HALF_NUDGE, _HALF_TRIALS = float(np.finfo(np.float16).eps), 3
# Ours is one more set of kernels, so it may lie as far from each of the others as they do from one another.
_KERNEL_GAPS, _FLOAT_KERNEL_GAPS = 2, 1.5
_PARTS = ("outputs", "inner", "scores", "draws")


class _Scores(NamedTuple):
    """The tensor of which an output is the ArgMax or ArgMin."""

    tensor: str
    axis: int
    sign: int

    def rows(self, value: Array) -> Array:
        rows = np.moveaxis(value, self.axis, -1).reshape(-1, value.shape[self.axis])
        return self.sign * (rows if is_float(rows.dtype) else rows.astype(np.int64))


def _scores_behind(source: Source, port: Port) -> _Scores | None:
    choice = producer(source_through(source.outputs[port.tensor], "Cast", *RESHAPING), "ArgMax", "ArgMin")
    if choice is None or port.is_nchw:
        return None
    for x in (choice[0], source_through(choice[0], "Cast", "DequantizeLinear")):
        if x.label and source.inner.get(x.label.name) is x:
            return _Scores(x.label.name, choice.attrs["axis"], 1 if choice.op == "ArgMax" else -1)
    return None


class Reference:
    """The framework, made to take and give what the ONNX model does."""

    def __init__(
        self,
        source: Source,
        oracle: Oracle,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        inner: Sequence[str],
    ):
        self.source, self.oracle, self.inputs, self.outputs = source, oracle, inputs, outputs
        self._inner, self._draws = list(inner), source.draws
        self._has_refused = False
        self._scores = {y.name: scores for y in outputs if (scores := _scores_behind(source, y))}

    def to_source(self, call: Values) -> Values:
        return {x.tensor: self.source.as_stored(x.tensor, x.to_source(call[x.name])) for x in self.inputs}

    def on_data(self, calls: Sequence[Values]) -> Record:
        for port, call in itertools.product(self.inputs, calls):
            encoding = self.source.removed_encoding(port.tensor)
            if encoding and not encoding.covers(port.to_source(call[port.name])):
                raise UsageError(
                    f"the data for {port.name!r} lies outside the range of the quantized source; "
                    "with --dequantize it is real numbers, not the stored integers"
                )
        try:
            return self.record(calls)
        except RunError as error:
            raise UsageError(
                f"{self.oracle.framework} cannot run the source on these inputs: {error}"
            ) from error

    def record(self, calls: Sequence[Values]) -> Record:
        """A framework that fails only when it shows inner tensors is asked for no more of them."""
        if not (self._inner or self._scores or self._draws):
            return self._record(calls)
        if not self._has_refused:
            with suppress(RunError, UnsupportedError):
                return self._record(calls)
        # Asking for other tensors makes it load the model again, so after a refusal the outputs go first.
        was_asked, self._has_refused = not self._has_refused, True
        plain = Reference(self.source, self.oracle, self.inputs, self.outputs, [])
        plain._scores, plain._draws = {}, []
        record = plain._record(calls)
        self._has_refused = False
        if not was_asked:
            return self.record(calls)
        self._inner, self._scores, self._draws = [], {}, []
        return record

    def extended(self, record: Record | None, calls: Sequence[Values]) -> Record:
        """With further calls. The earlier ones run again only where state or a failure calls for it."""
        if record is None or self.source.variables:
            return self.record([*(record.inputs if record else ()), *calls])
        more = self.record(calls)
        parts = {part: (getattr(record, part), getattr(more, part)) for part in _PARTS}
        if any(old.names != new.names for old, new in parts.values()):
            return self.record([*record.inputs, *calls])
        joined = {part: replace(old, calls=[*old.calls, *new.calls]) for part, (old, new) in parts.items()}
        return replace(record, inputs=[*record.inputs, *calls], **joined)

    def _record(
        self,
        calls: Sequence[Values],
        variant: str = "default",
        change: Callable[[Array], Array] = np.asarray,
        draws: Sequence[Values] = (),
    ) -> Record:
        source, ends = self.source, [port.tensor for port in self.outputs]
        scores = (x.tensor for x in self._scores.values())
        tensors = list(dict.fromkeys([*ends, *self._inner, *scores, *self._draws]))
        fed = [{tensor: change(x) for tensor, x in self.to_source(call).items()} for call in calls]
        for call, drawn in zip(fed, draws, strict=False):
            call.update(drawn)
        found = self.oracle.run(fed, tensors, variant)
        shown = {tensor for tensor in tensors if all(tensor in values for values in found)}
        for tensor in (tensor for tensor in ends if tensor not in shown):
            raise UnsupportedError(f"{UNVERIFIED}{self.oracle.framework} cannot show {tensor!r}")

        def answers(wanted: Iterator[tuple[str, str, Callable[[Array], Array]]]) -> Answers:
            kept = [(name, tensor, shaped) for name, tensor, shaped in wanted if tensor in shown]
            values = source.inner | source.outputs
            steps = {name: source.step(tensor, values[tensor]) for name, tensor, _ in kept}
            return Answers(
                [
                    {name: shaped(source.as_converted(x, call[x])) for name, x, shaped in kept}
                    for call in found
                ],
                {name: step for name, step in steps.items() if step},
            )

        return Record(
            self.oracle.framework,
            calls,
            answers((y.name, y.tensor, y.from_source) for y in self.outputs),
            answers((tensor, tensor, sample) for tensor in self._inner),
            answers((name, x.tensor, x.rows) for name, x in self._scores.items()),
            frozenset(y.name for y in self.outputs if source.outputs[y.tensor] not in source.varying),
            answers((tensor, tensor, np.asarray) for tensor in self._draws),
        )

    def with_wide(self, record: Record) -> Record:
        """A model that computes in float16 also runs in float32, if its framework can do that."""
        wide = self._variants(record, self.oracle.idealised[:1]) if self.source.has_float16 else []
        return replace(record, wide=_samples(wide[0])) if wide else record

    def with_spreads(self, record: Record) -> Record:
        """A model runs on each set of kernels, and a float one also on inputs with other last bits."""
        kernels = [record]
        if not self.source.contents.has_quantized_kernels:
            kernels += self._variants(record, ["default"], _nudged)
        # What one rounding to 16 bits comes to depends much on the luck of a few elements.
        for seed in range(_HALF_TRIALS if self.source.has_float16 else 0):
            kernels += self._variants(record, ["default"], partial(_nudged, size=_HALF_NUDGE, seed=seed))
        kernels += self._variants(record, self.oracle.kernel_sets)
        pairs = [
            *((_KERNEL_GAPS, *pair) for pair in itertools.combinations(kernels, 2)),
            *((_FLOAT_KERNEL_GAPS, record, x) for x in self._variants(record, self.oracle.idealised)),
        ]

        def spread(part: Callable[[Record], Answers]) -> Answers:
            def of(name: str) -> float:
                both = ((k, part(a), part(b)) for k, a, b in pairs)
                gaps = (
                    k * largest_gap(a.of(name), b.of(name)) for k, a, b in both if name in a.names & b.names
                )
                return max(gaps, default=0.0)

            return replace(part(record), spreads={name: of(name) for name in part(record).names})

        return replace(
            record,
            outputs=spread(lambda x: x.outputs),
            inner=spread(lambda x: x.inner),
            scores=spread(lambda x: x.scores),
        )

    def _variants(
        self, first: Record, variants: Sequence[str], change: Callable[[Array], Array] = np.asarray
    ) -> list[Record]:
        """One that cannot run the model widens nothing. Nor does one that draws other random numbers."""
        records = []
        for variant in variants:
            with suppress(ConversionError):
                records.append(self._record(first.inputs, variant, change, first.draws.calls))
        return [record for record in records if _are_same(first.draws, record.draws)]


def _samples(record: Record) -> Answers:
    pairs = zip(record.inner.calls, record.outputs.calls, strict=True)
    return Answers(
        [{**inner, **{name: sample(y) for name, y in outputs.items()}} for inner, outputs in pairs]
    )


def _are_same(left: Answers, right: Answers) -> bool:
    pairs = (pair for name in left.names for pair in zip(left.of(name), right.of(name), strict=True))
    return left.names == right.names and all(itertools.starmap(np.array_equal, pairs))


def _nudged(x: Array, size: float = _NUDGE, seed: int = 0) -> Array:
    """Whole numbers stay, since they may be indices or counts."""
    if x.dtype not in (FLOAT16, FLOAT32):
        return x
    change = np.random.default_rng(seed).uniform(-size, size, x.shape)
    return np.where(x == np.rint(x), x, x * (1 + change)).astype(x.dtype)
