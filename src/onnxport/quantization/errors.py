"""What rounding costs: each layer by itself, and a whole model's outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from onnxport.graph.dtypes import Array, is_float
from onnxport.oracles import Values
from onnxport.quantization.layers import Layer
from onnxport.quantization.schemes import WeightsOnly
from onnxport.quantization.weights import rounding_error
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, builder, stack
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, inline, reapply


def layer_errors(
    model: Model, scheme: WeightsOnly, layers: Sequence[Layer], calls: Sequence[Values]
) -> dict[Layer, float]:
    """Each layer's own error. That of its weights stands in where no run can show its result."""
    squares = _averaged(model, scheme, layers, calls, _sums_of_squares)
    return {x: _share(*squares[x]) if x in squares else rounding_error(x, scheme.rounded(x)) for x in layers}


def mean_shifts(
    model: Model, scheme: WeightsOnly, layers: Sequence[Layer], calls: Sequence[Values]
) -> dict[Layer, Array]:
    """How far rounding moves the mean of each channel, for the layers that have a bias to make up for it."""
    biased = [layer for layer in layers if layer.node.op in ("Conv", "Gemm")]
    return _averaged(model, scheme, biased, calls, _channel_means)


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


def output_error(gots: Sequence[Array], wants: Sequence[Array]) -> float:
    """Of labels and the like, it is the share that differ."""
    if list(map(np.shape, gots)) != list(map(np.shape, wants)):
        return math.inf
    got, want = (np.concatenate([np.ravel(x) for x in side]) for side in (gots, wants))
    if not is_float(want.dtype):
        return float(np.mean(got != want)) if want.size else 0.0
    finite = np.isfinite(want)
    got, want = got[finite].astype(np.float64), want[finite].astype(np.float64)
    return _share(np.square(got - want).sum(), np.square(want).sum())


def _share(error: float, whole: float) -> float:
    """From two sums of squares."""
    share = math.sqrt(error / whole) if whole else math.inf if error else 0.0
    return math.inf if math.isnan(share) else share
