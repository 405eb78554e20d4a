"""Which tensors are a graph's results, where neither a signature nor the user says.

In a graph for inference they are what nothing reads. A graph that trains ends in its loss, so there they
are looked for after each last layer, and before the labels come in.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from onnxport.formats.tensorflow.interface import declared_dtype
from onnxport.formats.tensorflow.nodes import FED, PASSING, Node, Wiring, passed_on
from onnxport.graph.dtypes import UNKNOWN

_OF_THE_SHAPE = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_NEVER_OUTPUTS = FED | {"Switch", "RefSwitch", "PlaceholderWithDefault"}
_TOTALS = frozenset({"Sum", "Mean", "L2Loss", "EuclideanNorm"})
_PROBABILITIES = frozenset({"Softmax", "Sigmoid"})
_RESHAPES = PASSING | {"Reshape", "Squeeze", "ExpandDims"}
# What may lie between a last layer and a prediction.
_ENDINGS = _PROBABILITIES | _RESHAPES | {"LogSoftmax", "Tanh", "Relu", "Softplus", "ArgMax"}


class Outputs(NamedTuple):
    tensors: list[str]
    is_sure: bool  # if not, they are only candidates


def likely_outputs(nodes: Sequence[Node], inputs: Collection[str]) -> Outputs:
    wiring = Wiring(nodes)
    gradients = wiring.downstream(filter(_is_in_gradients, nodes))
    updates = [node for node in nodes if node.has_effect and (node in gradients or "Apply" in node.op)]
    # Gradients that update nothing are results, as a saliency map is.
    aside = wiring.downstream(filter(_only_records, nodes)) | (gradients if updates else set())
    sources = list(inputs) or [name for node in nodes if node.op in FED for name in node.outputs]
    computed = wiring.downstream(wiring.reading(sources), _OF_THE_SHAPE) - aside
    read = {wiring.producers.get(name) for node in nodes if node not in aside for name in node.needs}
    leaves = [
        node for node in nodes if node in computed and node not in read and _can_be_output(node, wiring)
    ]
    # A loop has an Exit for each variable, wanted or not, and a moving average is no one's result.
    leaves = [node for node in leaves if node.op != "Exit" and not node.has_effect] or leaves
    if not updates:
        return Outputs(_tensors(leaves), is_sure=True)

    model = _Model(wiring, computed, sources, updates)
    charted = {wiring.producers.get(x) for node in nodes if node.op == "ScalarSummary" for x in node.inputs}
    found = [model.prediction(layer, set(leaves) - charted) for layer in nodes if layer in model.last_layers]
    chosen = {node for prediction, _ in found for node in prediction}
    is_sure = bool(found) and all(is_sure for _, is_sure in found)
    return Outputs(_tensors([node for node in nodes if node in chosen] or leaves), is_sure)


def _is_in_gradients(node: Node) -> bool:
    scopes = node.name.split("/")[:-1]
    return any(scope.rstrip("_0123456789") in ("gradients", "gradient_tape") for scope in scopes)


def _only_records(node: Node) -> bool:
    """What it reads may be a result all the same."""
    return not node.outputs or node.op == "Assign" or "Summary" in node.op


def _can_be_output(node: Node, wiring: Wiring) -> bool:
    source = wiring.producers.get(passed_on(node.outputs[0], wiring.producers.get), node)
    return source.op not in _NEVER_OUTPUTS and declared_dtype(node, 0) is not UNKNOWN


def _tensors(nodes: Iterable[Node]) -> list[str]:
    return [name for node in nodes for name in node.outputs[: 1 if "BatchNorm" in node.op else None]]


class _Model:
    """The part of a training graph that applies the trained weights to the features."""

    def __init__(self, wiring: Wiring, computed: set[Node], sources: Sequence[str], updates: Sequence[Node]):
        self._wiring, self._computed = wiring, computed
        trained = [passed_on(x, wiring.producers.get, PASSING) for node in updates for x in node.inputs[:1]]
        # A total of the weights is a penalty, which is added to the loss.
        weights = wiring.downstream(wiring.reading(trained), _TOTALS | _OF_THE_SHAPE) - computed
        layers = set(wiring.reading([*trained, *_tensors(weights)])) & computed
        before_layers = wiring.upstream(name for layer in layers for name in layer.inputs)
        self.last_layers = {layer for layer in layers if before_layers.isdisjoint(layer.outputs)}
        labels = [name for name in sources if name not in before_layers]
        self._scoring = wiring.downstream(wiring.reading(labels), _OF_THE_SHAPE)

    def prediction(self, layer: Node, leaves: Collection[Node]) -> tuple[set[Node], bool]:
        """What a last layer predicts and True, or else the candidates and False."""
        wiring = self._wiring
        after = (wiring.downstream([layer], _TOTALS | _OF_THE_SHAPE) & self._computed) - self._scoring
        if made_to_be_fetched := after.intersection(leaves):
            return made_to_be_fetched, True
        endings = wiring.downstream([layer], {node.op for node in after} - _ENDINGS - {layer.op}) & after
        probabilities = {node for node in endings if node.op in _PROBABILITIES}
        compared = {node for node in endings if node.op != "ArgMax" and self._meets_labels(node)}
        compared -= {node for node in wiring.reading(_tensors(compared)) if node.op in _RESHAPES}
        for evident in (probabilities, compared, endings or {layer}):
            if len(evident) == 1:
                return evident, True
        return endings, False

    def _meets_labels(self, node: Node) -> bool:
        return any(
            reader in self._scoring
            for reader in self._wiring.reading(node.outputs)
            if reader in self._computed
        )
