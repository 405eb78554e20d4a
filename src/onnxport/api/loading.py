"""`load`: a model of any format as a function."""

from __future__ import annotations

import inspect
import keyword
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onnxport.api.calls import LoadCall
from onnxport.base.options import takes
from onnxport.conversion.reading import Bytes, job_for, read
from onnxport.conversion.session import Session
from onnxport.graph.dims import Symbol
from onnxport.graph.types import TensorType
from onnxport.graph.weights import load as load_data
from onnxport.passes import optimize
from onnxport.scripting import Function, eager
from onnxport.scripting.annotations import annotation
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import mapped
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Model
from onnxport.tensor.rebuild import inline
from onnxport.writer.names import Names


class LoadedModel(Function):
    """Takes its inputs in order or by name, and gives one result or a tuple."""

    def __init__(self, model: Model, name: str):
        self._model = model
        self.input_names = tuple(model.input_names)
        self.output_names = tuple(model.output_names)
        names = Names()
        inputs = sorted(
            zip(model.input_names, model.graph.inputs, strict=True), key=lambda x: x[0] in model.defaults
        )
        onnx_names = {names.unique(_identifier(name)): name for name, _ in inputs}
        parameters = [self._parameter(own, *each) for own, each in zip(onnx_names, inputs, strict=True)]
        super().__init__(Signature(_identifier(name), inspect.Signature(parameters), onnx_names))

    def _parameter(self, own_name: str, name: str, x: Tensor) -> inspect.Parameter:
        parameter = inspect.Parameter(own_name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        if isinstance(x.type, TensorType):
            shape = [dim.name if isinstance(dim, Symbol) else dim for dim in x.dims or ()]
            parameter = parameter.replace(annotation=annotation(x.dtype, None if x.dims is None else shape))
        defaults = self._model.defaults
        return parameter.replace(default=load_data(defaults[name])) if name in defaults else parameter

    def _inputs(self, call: inspect.BoundArguments) -> dict[str, Any]:
        return {self.signature.onnx_name(each): call.arguments[each.name] for each in self.signature.inputs}

    def build(self, call: inspect.BoundArguments) -> Any:
        inputs = self._inputs(call)
        arguments = map(_conformed, map(inputs.get, self.input_names), self._model.graph.inputs)
        return _one_or_all(inline(self._model.graph, list(arguments)))

    @cached_property
    def _session(self) -> Session:
        return Session(optimize(self._model))

    def _run(self, call: inspect.BoundArguments) -> Any:
        arrays = self._session.run(mapped(eager.to_numpy, self._inputs(call)))
        return _one_or_all(mapped(constant, arrays))

    def _output_names(self) -> Sequence[str]:
        return self.output_names


def _conformed(x: Any, declared: Tensor) -> Any:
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


def _one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _in_memory(model: Model) -> Model:
    """The function outlives this call, and its file may be overwritten meanwhile."""
    for value in model.graph.users:
        if value.data is not None:
            value.data = np.array(value.numpy(), order="C")
    return replace(model, defaults={name: np.array(load_data(data)) for name, data in model.defaults.items()})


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
        loaded = LoadedModel(_in_memory(reading.translate(differentiable=True)), name)
    for message in job.diagnostics.messages:
        warnings.warn(message, stacklevel=3)
    return loaded
