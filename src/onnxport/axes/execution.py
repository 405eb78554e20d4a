"""Running and exporting computations."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from onnxport.axes.core import NamedTensor
from onnxport.axes.leaves import Leaf, Placeholder, Variable, check_lengths, leaves_of
from onnxport.axes.training import Assignment
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array
from onnxport.runtimes import HOST
from onnxport.runtimes.session import Session
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import builder, constant
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import inline
from onnxport.translation.state import NEXT
from onnxport.writer import files
from onnxport.writer.messages import Skeleton, build_skeleton
from onnxport.writer.names import Names


class Executor:
    """Takes an array for each placeholder. Gives one for each result, and None for each assignment."""

    def __init__(self, results: object, placeholders: Sequence[Placeholder]):
        self._results = results
        self._outputs: list[NamedTensor] = []
        self._assigned: dict[Variable, NamedTensor] = {}
        for result in leaves(results):
            if isinstance(result, NamedTensor):
                self._outputs.append(result)
            elif not isinstance(result, Assignment):
                raise UsageError(f"an executor computes named tensors and assignments, not {result!r}")
            elif self._assigned.setdefault(result.variable, result.value) is not result.value:
                raise UsageError(f"{result.variable} is assigned twice in one computation")
        if not all(isinstance(x, Placeholder) for x in placeholders) or len(set(placeholders)) < len(
            placeholders
        ):
            raise UsageError("the arguments of an executor are distinct placeholders")
        self._placeholders = placeholders
        used = leaves_of(*(x.tensor for x in [*self._outputs, *self._assigned, *self._assigned.values()]))
        for leaf in used:
            if isinstance(leaf, Placeholder) and leaf not in set(placeholders):
                raise UsageError(f"the results depend on {leaf}, which is not among the arguments")
        self._variables = [leaf for leaf in used if isinstance(leaf, Variable)]
        names = Names()
        self._names: dict[Leaf, str] = {x: names.unique(x.name or "input") for x in placeholders}
        self._names |= {x: names.unique(x.name or "variable") for x in self._variables}
        self._output_names = [names.unique(x.name or "output") for x in self._outputs]

    def _model(self, variables: Sequence[Variable]) -> Model:
        """These variables are inputs, and the others constants."""
        inputs: dict[Leaf, str] = {x: self._names[x] for x in [*self._placeholders, *variables]}
        results = [x.tensor for x in [*self._outputs, *self._assigned.values()]]
        arguments = [
            x.source if x in inputs or not isinstance(x, Variable) else constant(x.value) for x in self._names
        ]
        with builder.new_graph():
            outputs = inline(Graph([x.source for x in self._names], results), arguments)
        output_names = self._output_names + [self._names[x] + NEXT for x in self._assigned]
        return Model(Graph([x.source for x in inputs], outputs), list(inputs.values()), output_names)

    @cached_property
    def _session(self) -> Session:
        return Session(HOST.optimize(self._model(self._variables)))

    def __call__(self, *arrays: ArrayLike) -> Any:
        if len(arrays) != len(self._placeholders):
            raise UsageError(f"the executor takes {len(self._placeholders)} arrays, not {len(arrays)}")
        lengths: dict[str, int] = {}
        inputs = {self._names[x]: x.value for x in self._variables}
        for x, array in zip(self._placeholders, arrays, strict=True):
            inputs[self._names[x]] = _fed(np.asarray(array), x, lengths, self._names[x])
        computed = iter(self._session.run(inputs))
        results = mapped(lambda x: next(computed) if isinstance(x, NamedTensor) else None, self._results)
        for variable, value in zip(self._assigned, computed, strict=True):
            variable.value = value
        return results

    def to_model_proto(self, opset: int | None = None) -> onnx.ModelProto:
        """An assigned variable `v` becomes an input, by default its value now, and an output `v.next`."""
        return onnx.ModelProto.FromString(files.to_bytes(self._skeleton(opset)))

    def save(self, path: str | os.PathLike[str], opset: int | None = None) -> None:
        """Write the model of `to_model_proto`."""
        files.save(self._skeleton(opset), Path(path))

    def _skeleton(self, opset: int | None) -> Skeleton:
        defaults = {self._names[x]: x.value for x in self._assigned}
        model = replace(self._model(list(self._assigned)), defaults=defaults)
        skeleton = build_skeleton(*HOST.lower(HOST.optimize(model), opset))
        files.check(skeleton)
        return skeleton


def _fed(array: Array, x: Placeholder, lengths: dict[str, int], name: str) -> Array:
    check_lengths(array, x.axes, lengths, f"the array for {name!r}")
    if not np.can_cast(array.dtype, x.dtype, "same_kind") and not np.array_equal(
        array.astype(x.dtype), array
    ):
        raise UsageError(f"the array for {name!r} holds {array.dtype} values that {x.dtype} cannot")
    return array.astype(x.dtype, copy=False)


def executor(results: object, *placeholders: Placeholder) -> Executor:
    """A function of arrays for a result, or for lists and dicts of results and assignments."""
    return Executor(results, placeholders)
