"""Asks the framework for the right answers, and for how far its own answers lie apart."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.graph.dtypes import FLOAT32, Array
from onnxport.verification.generation import Generator
from onnxport.verification.measures import largest_gap
from onnxport.verification.oracles import UNVERIFIED, Oracle
from onnxport.verification.ports import Port
from onnxport.verification.records import Record
from onnxport.verification.sessions import RunError, Values
from onnxport.verification.sources import Source

_STATEFUL_CALLS = 4
# A few roundings in float32.
_NUDGE = 4 * float(np.finfo(np.float32).eps)
# Ours is one more set of kernels, so it may lie as far from each of the others as they do from one another.
_KERNEL_GAPS, _FLOAT_KERNEL_GAPS = 2, 1.5


@dataclass(frozen=True)
class Reference:
    """The framework, made to take and give what the ONNX model does."""

    source: Source
    oracle: Oracle
    inputs: Sequence[Port]
    outputs: Sequence[Port]

    def to_source(self, call: Values) -> Values:
        return {x.tensor: self.source.as_stored(x.tensor, x.to_source(call[x.name])) for x in self.inputs}

    def _answers(self, calls: Sequence[Values], variant: str = "default") -> list[Values]:
        """For inputs as the source takes them."""
        tensors = list(dict.fromkeys(port.tensor for port in self.outputs))
        answers = self.oracle.run(calls, tensors, variant)
        for tensor in (tensor for tensor in tensors for values in answers if tensor not in values):
            raise UnsupportedError(f"{UNVERIFIED}{self.oracle.framework} cannot show {tensor!r}")
        return [
            {
                y.name: y.from_source(self.source.as_converted(y.tensor, values[y.tensor]))
                for y in self.outputs
            }
            for values in answers
        ]

    def _record(self, calls: Sequence[Values], answers: Sequence[Values]) -> Record:
        steps = {y.name: self.source.step(y.tensor, self.source.outputs[y.tensor]) for y in self.outputs}
        return Record(self.oracle.framework, calls, answers, {name: x for name, x in steps.items() if x})

    def on_data(self, calls: Sequence[Values]) -> Record:
        for port, call in itertools.product(self.inputs, calls):
            encoding = self.source.encodings.get(port.tensor) if self.source.options.dequantize else None
            if encoding and not encoding.covers(port.to_source(call[port.name])):
                raise UsageError(
                    f"the data for {port.name!r} lies outside the range of the quantized source; "
                    "with --dequantize it is real numbers, not the stored integers"
                )
        try:
            return self._record(calls, self._answers(list(map(self.to_source, calls))))
        except RunError as error:
            raise UsageError(
                f"{self.oracle.framework} cannot run the source on these inputs: {error}"
            ) from error

    def on_generated(self, generator: Generator, notes: list[str]) -> Record:
        """Two calls, at the first two sizes that the source takes. State needs more, all of one size."""
        is_varied = generator.is_dynamic and not self.source.variables
        count = 1 if is_varied else _STATEFUL_CALLS if self.source.variables else 2
        calls, answers, refusals = list[Values](), list[Values](), []
        taken: list[dict[str, tuple[int, ...]]] = []
        # Every other call has zeros and negative numbers, unless the source takes none with them.
        for is_bold, shapes in itertools.product((True, False), generator.shapes()):
            if shapes in taken:
                continue
            signs = (is_bold and (len(calls) + k) % 2 == 0 for k in range(count))
            tried = [generator.call(shapes, is_signed) for is_signed in signs]
            try:
                answers += self._answers(list(map(self.to_source, tried)))
            except RunError as error:
                refusals.append(str(error))
                continue
            calls += tried
            taken.append(shapes)
            if len(calls) > 1:
                break
        if not calls:
            raise UsageError(
                f"{UNVERIFIED}{self.oracle.framework} takes none of the made-up inputs; "
                f"give real ones with --data. It says: {refusals[0]}"
            )
        if len(calls) == 1:
            notes.append("the source took only one of the sizes that were tried; give others with --data")
        return self._record(calls, answers)

    def with_spreads(self, record: Record) -> Record:
        """A model runs on each set of kernels, and a float one also on inputs with other last bits."""
        calls, kernels, others = list(map(self.to_source, record.inputs)), [record.outputs], []
        if self.source.has_quantized_kernels:
            kernels += self._variants(calls, ["optimised", "reference"])
            others += self._variants(calls, ["ideal", *["unrounded"] * self.source.options.dequantize])
        else:
            kernels += self._variants(
                [{x: _nudged(value) for x, value in call.items()} for call in calls], ["default"]
            )
            if self.source.stored.format in ("tensorflow", "keras"):
                kernels += self._variants(calls, ["onednn", "eigen"])
        pairs = [
            *((_KERNEL_GAPS, *pair) for pair in itertools.combinations(kernels, 2)),
            *((_FLOAT_KERNEL_GAPS, record.outputs, other) for other in others),
        ]

        def spread(name: str) -> float:
            gaps = (k * largest_gap((x[name] for x in a), (x[name] for x in b)) for k, a, b in pairs)
            return max(gaps, default=0.0)

        return replace(record, spreads={port.name: spread(port.name) for port in self.outputs})

    def _variants(self, calls: Sequence[Values], variants: Sequence[str]) -> list[Sequence[Values]]:
        """One that cannot run the model widens nothing."""
        answers: list[Sequence[Values]] = []
        for variant in variants:
            with suppress(ConversionError):
                answers.append(self._answers(calls, variant))
        return answers


def _nudged(x: Array) -> Array:
    """Whole numbers stay, since they may be indices or counts."""
    if x.dtype != FLOAT32:
        return x
    change = np.random.default_rng(0).uniform(-_NUDGE, _NUDGE, x.shape)
    return np.where(x == np.rint(x), x, x * (1 + change)).astype(x.dtype)
