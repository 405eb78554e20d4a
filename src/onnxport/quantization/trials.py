"""Runs a model with some of its layers quantized, against the float one."""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onnxport.base.errors import ConversionError
from onnxport.conversion.options import ConvertOptions
from onnxport.graph.dtypes import Array
from onnxport.oracles import Values
from onnxport.quantization.errors import output_error
from onnxport.quantization.layers import Layer
from onnxport.quantization.report import Quantization
from onnxport.quantization.schemes import WeightsOnly
from onnxport.runtimes import HOST
from onnxport.runtimes.runtime import Runtime
from onnxport.runtimes.session import Session
from onnxport.tensor.nodes import Model

_TIMED_RUNS = 5


@dataclass
class Trials:
    """In each, the first `kept` layers stay in floats."""

    exact: Model
    scheme: WeightsOnly
    ranked: Sequence[Layer]  # the costliest first
    calls: Sequence[Values]
    options: ConvertOptions
    _errors: dict[int, float] = field(default_factory=dict)

    def model(self, kept: int) -> Model:
        return self.scheme.apply(self.exact, self.ranked[kept:])

    def fewest_in_float(self, most_error: float) -> int:
        """By bisection, which ends on a count that was tried even if the error does not fall steadily."""

        def suffices(kept: int) -> bool:
            return self._error(kept, self._session(self.model(kept))) <= most_error

        return 0 if suffices(0) else bisect.bisect_left(range(len(self.ranked)), True, 1, key=suffices)

    def measured(self, kept: int, report: Quantization) -> Quantization:
        session = self._session(self.model(kept))
        report = replace(report, error=self._error(kept, session), runtime=self._runtime.title)
        # In turns, so that a busy machine slows both alike.
        times = [[x.seconds(self.calls[0]) for x in (self._floats, session)] for _ in range(_TIMED_RUNS)]
        float_seconds, seconds = np.min(times, 0).tolist()
        return replace(report, float_seconds=float_seconds, seconds=seconds)

    def _error(self, kept: int, session: Session) -> float:
        """That of the worst output, over all the calls."""
        if kept not in self._errors:
            self._errors[kept] = max(map(output_error, self._outputs(session), self._wanted))
        return self._errors[kept]

    def _outputs(self, session: Session) -> list[Sequence[Array]]:
        """For each output, its value in each call."""
        return list(zip(*map(session.run, self.calls), strict=True))

    def _session(self, model: Model) -> Session:
        return Session(model, self.options.opset, self._runtime)

    @functools.cached_property
    def _runtime(self) -> Runtime:
        """The target, if it runs here."""
        try:
            self.options.runtime.require_version()
        except ConversionError:
            return HOST
        return self.options.runtime

    @functools.cached_property
    def _floats(self) -> Session:
        return self._session(self.exact)

    @functools.cached_property
    def _wanted(self) -> list[Sequence[Array]]:
        return self._outputs(self._floats)
