"""Chooses the layers to quantize, and measures the result against the float model."""

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxport.base.diagnostics import Diagnostics, collecting, notify, report_progress
from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.conversion.options import ConvertOptions
from onnxport.graph.dtypes import Array, bit_width, is_float
from onnxport.graph.protos import type_proto
from onnxport.oracles import Values
from onnxport.quantization.activations import calibrate, quantized_values
from onnxport.quantization.layers import Layer, layers_of
from onnxport.quantization.report import LayerCost, Quantization
from onnxport.quantization.schemes import Static, WeightsOnly
from onnxport.quantization.weights import are_finite, rounding_error
from onnxport.runtimes import HOST
from onnxport.runtimes.runtime import Runtime
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, builder, stack
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, inline, reapply
from onnxport.verification.options import Data
from onnxport.verification.records import load_data

_COSTLIEST_SHOWN = 5
# Ranking the layers runs each twice, and a few calls settle their order.
_CALLS_FOR_RANKING = 4
_CALLS_FOR_SHIFTS = 16
_TIMED_RUNS = 5


class Quantizer:
    """A pass, which leaves its `report` behind."""

    def __init__(self, options: ConvertOptions, data: Sequence[Data]):
        self._options, self._data, self._mode = options, data, options.quantize or ""
        self.report: Quantization | None = None
        if not data and (self._mode == "static" or options.max_error is not None):
            flag = "--max-error" if options.max_error is not None else "--quantize static"
            raise UsageError(f"{flag} needs typical inputs; give them with --data")
        if self._mode == "static" and options.runtime.integers.activations is None:
            raise UsageError(f"{options.runtime.name} would gain nothing by this; use --quantize weights")

    def __call__(self, model: Model) -> Model:
        layers = [layer for layer in layers_of(model.graph) if are_finite(layer.weights)]
        if not layers:
            raise UnsupportedError("the model has no layer with float32 weights to quantize")
        calls = self._calls(model)
        # The trials say what the conversion itself is about to.
        with collecting(Diagnostics(strict=False)):
            scheme = self._scheme(model, layers, calls)
            costs = _costs(model, scheme, layers, calls[:_CALLS_FOR_RANKING])
            ranked = sorted(layers, key=costs.__getitem__, reverse=True)
            trials = _Trials(model, scheme, ranked, calls, self._options)
            kept = 0 if self._options.max_error is None else trials.fewest_in_float(self._options.max_error)
            result = trials.model(kept)
            measured = trials.measured(kept) if calls else {}
        if kept == len(layers):
            notify("no layer can be quantized within --max-error, so the model stays in floats")
        costliest = tuple(LayerCost(x.name, costs[x]) for x in ranked[kept : kept + _COSTLIEST_SHOWN])
        sizes, names = (_weight_bytes(model), _weight_bytes(result)), tuple(x.name for x in ranked[:kept])
        self.report = replace(
            Quantization(self._mode, len(layers) - kept, *sizes, costliest, names), **measured
        )
        return result

    def _calls(self, model: Model) -> list[Values]:
        pairs = zip(model.input_names, model.graph.inputs, strict=True)
        declared = {name: type_proto(x.type) for name, x in pairs if name not in model.defaults}
        return load_data(self._data, declared, model.defaults, splits=True)

    def _scheme(self, model: Model, layers: Sequence[Layer], calls: Sequence[Values]) -> WeightsOnly:
        form = self._options.runtime.integers
        if self._mode != "static" or form.activations is None:
            return WeightsOnly(form, int4=self._mode == "weights-int4")
        report_progress("Calibrating")
        values = quantized_values(model.graph, layers, form)
        scheme = Static(form, calibrate(model, values, calls, form.activations))
        biased = [layer for layer in layers if layer.node.op in ("Conv", "Gemm")]
        scheme.shifts = _averaged(model, scheme, biased, calls[:_CALLS_FOR_SHIFTS], _channel_means)
        return scheme


def _costs(
    model: Model, scheme: WeightsOnly, layers: Sequence[Layer], calls: Sequence[Values]
) -> dict[Layer, float]:
    """Each layer's own error. That of its weights stands in where no run can show its result."""
    squares = _averaged(model, scheme, layers, calls, _sums_of_squares)
    return {x: _share(*squares[x]) if x in squares else rounding_error(x, scheme.rounded(x)) for x in layers}


def _sums_of_squares(error: Tensor, exact: Tensor) -> Tensor:
    return stack([(error * error).sum(), (exact * exact).sum()])


def _channel_means(error: Tensor, _: Tensor) -> Tensor:
    return error.mean([0, *range(2, error.rank)])


def _averaged(
    model: Model,
    scheme: WeightsOnly,
    layers: Sequence[Layer],
    calls: Sequence[Values],
    measure: Callable[[Tensor, Tensor], Tensor],
) -> dict[Layer, Array]:
    """For the main graph's layers, a measure of the error and the exact result, given exact operands."""
    main = set(model.graph.nodes)
    by_node = {layer.node: layer for layer in layers if layer.node in main}
    if not (by_node and calls):
        return {}
    measures: dict[Layer, Tensor] = {}

    def compare(node: Node, inputs: Inputs) -> None:
        if layer := by_node.get(node):
            (exact,) = reapply(node, inputs)
            measures[layer] = measure(scheme.alone(layer, inputs) - exact, exact)

    with builder.new_graph():
        inline(model.graph, model.graph.inputs, compare)
    graph = Graph(model.graph.inputs, list(measures.values()))
    session = Session(
        replace(model, graph=graph, output_names=[f"measure {k}" for k in range(len(measures))])
    )
    by_layer = zip(*map(session.run, calls), strict=True)
    return dict(zip(measures, (np.array(each, np.float64).mean(0) for each in by_layer), strict=True))


def _share(error: float, whole: float) -> float:
    """From two sums of squares."""
    share = math.sqrt(error / whole) if whole else math.inf if error else 0.0
    return math.inf if math.isnan(share) else share


class _Trials:
    """The model with its first so many layers left in floats."""

    def __init__(
        self,
        model: Model,
        scheme: WeightsOnly,
        ranked: Sequence[Layer],
        calls: Sequence[Values],
        options: ConvertOptions,
    ):
        self._exact, self._scheme, self._ranked, self._calls, self._options = (
            model,
            scheme,
            ranked,
            calls,
            options,
        )
        self._errors: dict[int, float] = {len(ranked): 0.0}

    def model(self, kept: int) -> Model:
        return self._scheme.apply(self._exact, self._ranked[kept:])

    def fewest_in_float(self, most_error: float) -> int:
        """By bisection, which ends on a count that was tried even if the error does not fall steadily."""

        def suffices(kept: int) -> bool:
            if kept not in self._errors:
                self._errors[kept] = self._error(self._session(self.model(kept)))
            return self._errors[kept] <= most_error

        return 0 if suffices(0) else bisect.bisect_left(range(len(self._ranked)), True, 1, key=suffices)

    def measured(self, kept: int) -> dict[str, Any]:
        session = self._session(self.model(kept))
        error = self._errors[kept] if kept in self._errors else self._error(session)
        # In turns, so that a busy machine slows both alike.
        times = [[x.seconds(self._calls[0]) for x in (self._floats, session)] for _ in range(_TIMED_RUNS)]
        before, after = np.min(times, 0).tolist()
        return {"error": error, "runtime": self._runtime.title, "float_seconds": before, "seconds": after}

    @functools.cached_property
    def _runtime(self) -> Runtime:
        """The target, if it runs here."""
        try:
            self._options.runtime.require_version()
        except ConversionError:
            return HOST
        return self._options.runtime

    def _session(self, model: Model) -> Session:
        return Session(model, self._options.opset, self._runtime)

    @functools.cached_property
    def _floats(self) -> Session:
        return self._session(self._exact)

    @functools.cached_property
    def _wanted(self) -> list[list[Array]]:
        return list(map(self._floats.run, self._calls))

    def _error(self, session: Session) -> float:
        """That of the worst output, over all the calls."""
        by_output = zip(
            zip(*map(session.run, self._calls), strict=True), zip(*self._wanted, strict=True), strict=True
        )
        return max(_output_error(gots, wants) for gots, wants in by_output)


def _output_error(gots: Sequence[Array], wants: Sequence[Array]) -> float:
    """Of labels and the like, it is the share that differ."""
    if list(map(np.shape, gots)) != list(map(np.shape, wants)):
        return math.inf
    got, want = (np.concatenate([np.ravel(x) for x in side]) for side in (gots, wants))
    if not is_float(want.dtype):
        return float(np.mean(got != want)) if want.size else 0.0
    finite = np.isfinite(want)
    got, want = got[finite].astype(np.float64), want[finite].astype(np.float64)
    return _share(np.square(got - want).sum(), np.square(want).sum())


def _weight_bytes(model: Model) -> int:
    constants = {x.identity: x.data for x in model.graph.users if x.data is not None}
    return sum(data.size * bit_width(data.dtype) // 8 for data in constants.values())
