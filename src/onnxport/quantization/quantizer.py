"""Chooses the layers to quantize, and measures the result against the float model."""

from collections.abc import Sequence

from onnxport.base.diagnostics import Diagnostics, accepts_differences, collecting, notify, report_progress
from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.conversion.options import ConvertOptions
from onnxport.graph.dtypes import bit_width
from onnxport.graph.protos import type_proto
from onnxport.oracles import Values
from onnxport.quantization.activations import calibrate, quantized_values
from onnxport.quantization.errors import layer_errors, mean_shifts
from onnxport.quantization.layers import FEWEST_WEIGHTS, Layer, layers_of
from onnxport.quantization.report import LayerCost, Quantization
from onnxport.quantization.schemes import Static, WeightsOnly
from onnxport.quantization.trials import Trials
from onnxport.quantization.weights import are_finite
from onnxport.tensor.nodes import Model
from onnxport.verification.options import Data
from onnxport.verification.records import load_data

_COSTLIEST_SHOWN = 5
# Ranking the layers runs each twice, and a few calls settle their order.
_CALLS_FOR_RANKING = 4
_CALLS_FOR_SHIFTS = 16
_OPSET_OF_INT4 = 21


class Quantizer:
    """A pass, which leaves its `report` behind."""

    def __init__(self, options: ConvertOptions, data: Sequence[Data]):
        self._options, self._data, self._mode = options, data, options.quantize or ""
        self.report: Quantization | None = None
        if not data and (self._mode == "static" or options.max_error is not None):
            flag = "--max-error" if options.max_error is not None else "--quantize static"
            raise UsageError(f"{flag} needs typical inputs; give them with --data")
        if self._mode == "weights-int4" and options.runtime.highest_opset < _OPSET_OF_INT4:
            raise UsageError(f"this {options.runtime.name} has no int4; use --quantize weights")
        if self._mode == "static" and options.runtime.integers.activations is None:
            raise UsageError(f"{options.runtime.name} would gain nothing by this; use --quantize weights")

    def __call__(self, model: Model) -> Model:
        layers = [layer for layer in layers_of(model.graph) if are_finite(layer.weights)]
        if not layers:
            raise UnsupportedError(
                f"no convolution, product or table has {FEWEST_WEIGHTS} or more float32 weights to quantize"
            )
        calls = self._calls(model)
        # The trials would say what the conversion itself is about to.
        with collecting(Diagnostics(strict=not accepts_differences())):
            result, self.report = self._quantized(model, layers, calls)
        if not self.report.layers:
            notify("no layer can be quantized within --max-error, so the model stays in floats")
        return result

    def _quantized(
        self, model: Model, layers: Sequence[Layer], calls: Sequence[Values]
    ) -> tuple[Model, Quantization]:
        scheme = self._scheme(model, layers, calls)
        errors = layer_errors(model, scheme, layers, calls[:_CALLS_FOR_RANKING])
        ranked = sorted(layers, key=errors.__getitem__, reverse=True)
        trials = Trials(model, scheme, ranked, calls, self._options)
        kept = 0 if self._options.max_error is None else trials.fewest_in_float(self._options.max_error)
        result = trials.model(kept)
        report = Quantization(
            self._mode,
            layers=len(layers) - kept,
            float_size=_weight_bytes(model),
            size=_weight_bytes(result),
            costliest=tuple(LayerCost(x.name, errors[x]) for x in ranked[kept:][:_COSTLIEST_SHOWN]),
            kept_in_float=tuple(x.name for x in ranked[:kept]),
        )
        return result, trials.measured(kept, report) if calls else report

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
        scheme.shifts = mean_shifts(model, scheme, layers, calls[:_CALLS_FOR_SHIFTS])
        return scheme


def _weight_bytes(model: Model) -> int:
    constants = {x.identity: x.data for x in model.graph.users if x.data is not None}
    return sum(data.size * bit_width(data.dtype) // 8 for data in constants.values())
