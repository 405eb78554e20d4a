"""Optimisation. Each pass rebuilds a model into one that computes the same."""

from collections.abc import Callable

from onnxport.diagnostics import report_progress
from onnxport.graph.nodes import Model
from onnxport.passes.layout import settle_transposes, sink_transposes
from onnxport.passes.quantization import prepare_integer_kernels

_PASSES: list[Callable[[Model], Model]] = [sink_transposes, settle_transposes, prepare_integer_kernels]


def optimize(model: Model) -> Model:
    for index, run in enumerate(_PASSES):
        report_progress("Optimising", index / len(_PASSES))
        model = run(model)
    return model
