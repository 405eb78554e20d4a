"""What scripts, loaded models and gradients share: they run on arrays, inline on tensors, and export."""

import abc
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import BoundArguments
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxport.base.errors import OpsetError
from onnxport.runtimes import HOST
from onnxport.scripting import eager, tracing
from onnxport.scripting.annotations import Annotation
from onnxport.scripting.parameters import feeding
from onnxport.scripting.sessions import Recent, Runner, compiled, fingerprint
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.writer import files
from onnxport.writer.functions import build_function
from onnxport.writer.messages import Skeleton, build_skeleton

# Enough for the full and the last batch of a few gradients.
_MOST_SESSIONS = 8


@dataclass(frozen=True)
class Export:
    """What a model is to take and give, where the function does not say."""

    input_types: tracing.Types
    output_types: Sequence[Annotation]
    input_names: Sequence[str]
    output_names: Sequence[str]
    attributes: Mapping[str, object]


def _from_array(value: object) -> object:
    return constant(value) if isinstance(value, np.ndarray) else value


class Function(abc.ABC):
    _without: frozenset[str] = frozenset()  # operators that an export decomposes
    _properties: Mapping[str, object] = {}  # fields of an exported ModelProto
    _metadata: Mapping[str, str] = {}
    _domain = "this"  # of an exported FunctionProto

    def __init__(self, signature: Signature):
        self.signature = signature
        self.__name__ = signature.owner
        self.sessions: Recent[tuple[Any, Runner]] = Recent(_MOST_SESSIONS)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.__name__}{self.signature.python}>"

    @abc.abstractmethod
    def build(self, call: BoundArguments) -> Any:
        """The results, as nodes of the graph that is being built."""

    def outline(self, call: BoundArguments) -> Any:
        """Tensors and plain values that decide what `build` gives, and may be much quicker to build."""
        return self.build(call)

    def _run(self, call: BoundArguments) -> Any:
        """The results of a call on constants. The whole function is run as one model."""
        tensors = [x for x in leaves(call.arguments) if isinstance(x, Tensor) and x.is_constant]
        inputs = {x: parameter(x.type) for x in tensors}
        call.arguments = mapped(lambda x: inputs.get(x, x) if isinstance(x, Tensor) else x, call.arguments)
        with feeding() as feeds:
            with builder.new_graph():
                outline = mapped(_from_array, leaves(self.outline(call)))
            fed = [*inputs.values(), *feeds.values()]

            def compile_whole() -> tuple[Any, Runner]:
                with builder.new_graph():
                    results = mapped(tracing.as_result, self.build(call))
                return mapped(lambda _: None, results), compiled(Graph(fed, leaves(results)))

            # A gradient may depend on a plain argument that the function's own graph does not show.
            plain = repr([x for x in leaves([outline, call.arguments]) if not isinstance(x, Tensor)])
            key = plain, fingerprint(Graph(fed, [x for x in outline if isinstance(x, Tensor)]))
            structure, run = self.sessions.get(key, compile_whole)
        arrays = iter(run([*(x.numpy() for x in inputs), *(cell.array for cell in feeds)]))
        return mapped(lambda _: constant(next(arrays)), structure)

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        """On arrays, gives arrays. Inside another function, becomes part of it."""
        given = leaves([args, keywords])
        for value in given:
            # Tensors with named axes know how to pass through a function.
            if hasattr(value, "__onnxport_call__"):
                return value.__onnxport_call__(self, args, keywords)
        call = self.signature.bind(args, keywords)
        if eager.is_running():
            return self._run(call)
        if builder.current_scope() is not None or any(isinstance(value, Tensor) for value in given):
            return self.build(call)
        return mapped(eager.to_numpy, self._run(call))

    def to_model_proto(
        self,
        *,
        input_types: tracing.Types = (),
        output_types: Sequence[Annotation] = (),
        input_names: Sequence[str] = (),
        output_names: Sequence[str] = (),
        attributes: Mapping[str, object] | None = None,
        opset: int | None = None,
    ) -> onnx.ModelProto:
        """The function as a model.

        `input_types` and `output_types` take the place of annotations, and `attributes` of defaults.
        """
        model = self._trace(Export(input_types, output_types, input_names, output_names, attributes or {}))
        return onnx.ModelProto.FromString(files.to_bytes(self._skeleton(model, opset)))

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        input_types: tracing.Types = (),
        output_types: Sequence[Annotation] = (),
        input_names: Sequence[str] = (),
        output_names: Sequence[str] = (),
        attributes: Mapping[str, object] | None = None,
        opset: int | None = None,
    ) -> None:
        """Write the model of `to_model_proto`. Weights are streamed, so it may be over 2 GB."""
        model = self._trace(Export(input_types, output_types, input_names, output_names, attributes or {}))
        files.save(self._skeleton(model, opset), Path(path))

    def to_function_proto(
        self,
        *,
        input_types: tracing.Types = (),
        attributes: Mapping[str, object] | None = None,
        opset: int | None = None,
        domain: str | None = None,
    ) -> onnx.FunctionProto:
        """The function for any element type and rank that neither `input_types` nor an annotation fixes.

        Its attributes stay attributes, but for those given in `attributes`.
        """
        model, declared = tracing.trace_function(self.signature, self.build, input_types, attributes or {})
        domain = self._domain if domain is None else domain
        return build_function(*self._lowered(model, opset), self.__name__, domain, declared, self.__doc__)

    def _trace(self, export: Export) -> Model:
        def build(call: BoundArguments) -> Any:
            results = self.build(call)
            if not export.output_types:
                return results
            checked = iter(self.signature.checked_results(call, leaves(results), tuple(export.output_types)))
            return mapped(lambda _: next(checked), results)

        output_names = export.output_names or self._output_names()
        model = tracing.trace_model(
            self.signature, build, export.input_types, export.input_names, output_names, export.attributes
        )
        return replace(model, metadata=self._metadata)

    def _output_names(self) -> Sequence[str]:
        return ()

    def _skeleton(self, model: Model, opset: int | None) -> Skeleton:
        skeleton = build_skeleton(*self._lowered(HOST.optimize(model), opset))
        for name, value in self._properties.items():
            setattr(skeleton.proto, name, value)
        files.check(skeleton)
        return skeleton

    def _default_opset(self) -> int | None:
        return None

    def _lowered(self, model: Model, opset: int | None) -> tuple[Model, int]:
        if opset is None and (pinned := self._default_opset()) is not None:
            # Python's own operators, or a function that this one calls, may need a newer one.
            with suppress(OpsetError):
                return HOST.lower(model, pinned, without=self._without)
        return HOST.lower(model, opset, without=self._without)
