"""`load`: a model of any format as a function."""

from __future__ import annotations

import inspect
import keyword
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnxport.api.calls import LoadCall
from onnxport.api.weights import Copies, OpenModel
from onnxport.base.errors import UnsupportedError
from onnxport.base.options import takes
from onnxport.conversion.reading import Bytes, Reading, job_for, read
from onnxport.graph.types import TensorType
from onnxport.graph.weights import load as load_data
from onnxport.runtimes import HOST
from onnxport.scripting import Function, eager
from onnxport.scripting.annotations import annotation_of
from onnxport.scripting.parameters import Cell, Parameters
from onnxport.scripting.sessions import Recent, Runner, compiled
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import mapped
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Model
from onnxport.tensor.rebuild import inline
from onnxport.writer.names import Names


class LoadedModel(Function):
    """Takes its inputs in order or by name, and gives one result or a tuple."""

    def __init__(self, model: Model, name: str, opened: OpenModel | str):
        """`opened` is the model with its weights as inputs, or the reason why it cannot be had so."""
        self._model = model
        self._opened = opened
        self._runners: Recent[Runner] = Recent(1)
        self._metadata = model.metadata
        self.input_names = tuple(model.input_names)
        self.output_names = tuple(model.output_names)
        names = Names()
        inputs = sorted(
            zip(model.input_names, model.graph.inputs, strict=True), key=lambda x: x[0] in model.defaults
        )
        onnx_names = {names.unique(_identifier(name)): name for name, _ in inputs}
        parameters = [self._parameter(own, *each) for own, each in zip(onnx_names, inputs, strict=True)]
        super().__init__(Signature(_identifier(name), inspect.Signature(parameters), onnx_names))

    @property
    def weights(self) -> Parameters:
        """Every weight of floats. Assigning one changes what the model computes and saves."""
        return Parameters.of(self._open().weights)

    @property
    def parameters(self) -> Parameters:
        """The weights that are learnt: not statistics, settings or those of frozen layers."""
        return Parameters.of(self._open().parameters)

    def _open(self) -> OpenModel:
        if isinstance(self._opened, str):
            raise UnsupportedError(f"this model converts only with fixed weights: {self._opened}")
        return self._opened

    def _live_cells(self) -> list[Cell]:
        cells = self._opened.weights.values() if isinstance(self._opened, OpenModel) else ()
        return [cell for cell in cells if cell.is_live]

    def _reading(self, cells: Sequence[Cell]) -> Model:
        return self._open().with_inputs(cells) if cells else self._model

    def _parameter(self, own_name: str, name: str, x: Tensor) -> inspect.Parameter:
        parameter = inspect.Parameter(own_name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        if isinstance(x.type, TensorType):
            parameter = parameter.replace(annotation=annotation_of(x.type))
        defaults = self._model.defaults
        return parameter.replace(default=load_data(defaults[name])) if name in defaults else parameter

    def _inputs(self, call: inspect.BoundArguments) -> dict[str, Any]:
        return {self.signature.onnx_name(each): call.arguments[each.name] for each in self.signature.inputs}

    def build(self, call: inspect.BoundArguments) -> Any:
        inputs = self._inputs(call)
        arguments = map(_conformed, (inputs[name] for name in self.input_names), self._model.graph.inputs)
        cells = self._live_cells()
        return _one_or_all(inline(self._reading(cells).graph, [*arguments, *(x.tensor() for x in cells)]))

    def _run(self, call: inspect.BoundArguments) -> Any:
        inputs, cells = mapped(eager.to_numpy, self._inputs(call)), self._live_cells()
        run = self._runners.get(tuple(cells), lambda: compiled(HOST.optimize(self._reading(cells)).graph))
        arrays = run([*map(inputs.get, self.input_names), *(cell.array for cell in cells)])
        return _one_or_all(mapped(constant, arrays))

    def _output_names(self) -> Sequence[str]:
        return self.output_names


def _conformed(x: Tensor, declared: Tensor) -> Tensor:
    """The model was built for its input's fixed sizes, so a run must fail if `x` has others."""
    if declared.dims is None:
        return x
    if x.dims is not None and all(
        a == b for a, b in zip(x.dims, declared.dims, strict=True) if isinstance(b, int)
    ):
        return x
    return x.reshape(
        [dim if isinstance(dim, int) else x.shape[axis] for axis, dim in enumerate(declared.dims)]
    )


def _one_or_all(results: Sequence[object]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _opened(reading: Reading, copies: Copies) -> OpenModel | str:
    """A model that cannot be trained can still be run."""
    try:
        return OpenModel(reading, copies)
    except Exception as error:  # a user's rule that counts on constant weights may raise anything
        return f"{type(error).__name__}: {error}"


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


@takes(LoadCall)
def load(call: LoadCall) -> LoadedModel:
    """A model as a function: on arrays it runs, and inside a script function it is inlined.

    The keywords are those of `convert` that choose what is read.
    """
    with job_for(call) as job:
        reading = read(job, call.source)
        name = "model" if isinstance(call.source, Bytes) else Path(call.source).stem
        copies = Copies()
        model = copies.within(reading.translate(differentiable=True))
        loaded = LoadedModel(model, name, _opened(reading, copies))
    for message in job.diagnostics.messages:
        warnings.warn(message, stacklevel=3)
    return loaded
