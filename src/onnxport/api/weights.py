"""The weights of a loaded model, and the graph that reads them as inputs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.conversion.reading import Reading
from onnxport.graph import nodes
from onnxport.graph.dtypes import FLOAT32, Array
from onnxport.graph.families import RESHAPING
from onnxport.graph.nodes import NotConstantError
from onnxport.graph.weights import Data
from onnxport.graph.weights import load as load_data
from onnxport.scripting.parameters import Cell, read_only
from onnxport.scripting.sessions import Recent
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import inline
from onnxport.tensor.simplify import source_through
from onnxport.translation.weights import Weights

# The frameworks' names for the statistics of a batch normalization.
_STATISTIC = re.compile(r"(moving|running)_(mean|var)")
# The inputs of an operator that hold statistics or settings, and nothing that is learnt.
_NOT_LEARNT = {
    "BatchNormalization": (3, 4),
    "Clip": (1, 2),
    "DequantizeLinear": (1,),
    "Pow": (1,),
    "QuantizeLinear": (1,),
    "Resize": (1, 2),
}


class Copies:
    """Brings constants into memory, each once: a function outlives its file, which may be overwritten."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Data, Array]] = {}

    def of(self, data: Data) -> Array:
        if id(data) not in self._made:
            is_safe = isinstance(data, np.ndarray) and data.flags.owndata and not data.flags.writeable
            array = load_data(data)
            self._made[id(data)] = data, array if is_safe else read_only(np.array(array, order="C"))
        return self._made[id(data)][1]

    def within(self, model: Model) -> Model:
        for value in model.graph.users:
            if value.data is not None:
                value.move_to(self.of(value.data))
        return replace(model, defaults={name: self.of(data) for name, data in model.defaults.items()})


class OpenModel:
    """A model whose weights are further inputs."""

    def __init__(self, reading: Reading, copies: Copies):
        self._model, weights = _translated(reading)
        self._model = _with_wide_weights(self._model, weights)
        read = self._model.graph.users
        self._inputs = {
            Cell(name, copies.of(data)): x
            for name, x in weights.inputs.items()
            if x in read and (data := weights.values[name].data) is not None
        }
        self._model = copies.within(self._model)
        self._opened: Recent[Model] = Recent(2)
        self.weights = {cell.name: cell for cell in self._inputs}
        self.parameters = self._learnt(reading.stored.untrained)

    def _learnt(self, untrained: Collection[str]) -> Mapping[str, Cell]:
        settings = {
            source_through(x, "Cast", *RESHAPING)
            for node in self._model.graph.walk()
            for x in map(node.input, _NOT_LEARNT.get(node.op, ()))
            if x is not None
        }
        return {
            cell.name: cell
            for cell, x in self._inputs.items()
            if not (x in settings or cell.name in untrained or _STATISTIC.search(cell.name))
        }

    def with_inputs(self, cells: Sequence[Cell]) -> Model:
        """The model with these weights as its last inputs, and the first values of the others folded in."""
        return self._opened.get(tuple(cells), lambda: self._folded(cells))

    def _folded(self, cells: Sequence[Cell]) -> Model:
        graph, chosen = self._model.graph, set(cells)
        weights: list[Tensor] = [x if cell in chosen else _named(cell, x) for cell, x in self._inputs.items()]
        with builder.new_graph():
            whole = Graph([*graph.inputs, *self._inputs.values()], graph.outputs)
            outputs = inline(whole, [*graph.inputs, *weights])
        inputs = [*graph.inputs, *(self._inputs[cell] for cell in cells)]
        return Copies().within(replace(self._model, graph=Graph(inputs, outputs)))


def _named(cell: Cell, like: Tensor) -> Tensor:
    value = constant(cell.array)
    value.label = like.label
    return value


def _with_wide_weights(model: Model, weights: Weights) -> Model:
    """A weight that is narrow only in the file becomes float32, where a gradient fits and a step counts."""
    users, own = model.graph.users, list(weights.inputs.values())
    narrow = [
        name
        for name, x in weights.inputs.items()
        if x.dtype.itemsize < FLOAT32.itemsize
        and all(node and node.op == "Cast" and node.output.dtype == FLOAT32 for node in users.get(x, [None]))
    ]
    if not narrow:
        return model
    with builder.new_graph():
        for name in narrow:
            weights.values[name] = wide = weights.values[name].astype(FLOAT32)
            weights.inputs[name] = parameter(wide.type, name)
        outputs = inline(Graph(own, model.graph.outputs), list(weights.inputs.values()))
    return replace(model, graph=Graph(model.graph.inputs, outputs))


def _translated(reading: Reading) -> tuple[Model, Weights]:
    """A weight that some rule must know the value of stays a constant."""
    kept: set[str] = set()
    while True:
        weights = Weights(kept)
        try:
            # The first translation has said all that there is to say.
            with collecting(Diagnostics(reading.options.strict)):
                return reading.translate(differentiable=True, weights=weights), weights
        except NotConstantError as error:
            sources = nodes.Graph([], [error.value]).used
            needed = {name for name, x in weights.inputs.items() if x in sources}
            if not needed:
                raise
            kept |= needed
