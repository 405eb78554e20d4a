"""What scripts, loaded models and gradients share: they run on arrays, inline on tensors, and export."""

import abc
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from inspect import BoundArguments
from pathlib import Path
from typing import Any

import onnx

from onnxport.base.errors import OpsetError
from onnxport.lowering import lower
from onnxport.passes import optimize
from onnxport.scripting import eager, tracing
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.writer import files
from onnxport.writer.functions import build_function
from onnxport.writer.messages import Skeleton, build_skeleton


class Function(abc.ABC):
    _without: frozenset[str] = frozenset()  # operators that an export decomposes
    _properties: Mapping[str, object] = {}  # fields of an exported ModelProto
    _domain = "this"  # of an exported FunctionProto

    def __init__(self, signature: Signature):
        self.signature = signature
        self.__name__ = signature.owner

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.__name__}{self.signature.python}>"

    @abc.abstractmethod
    def build(self, call: BoundArguments) -> Any:
        """The results, as nodes of the graph that is being built."""

    def _run(self, call: BoundArguments) -> Any:
        """The results of a call on constants. The whole function is traced, and run as one model."""
        tensors = [x for x in leaves(call.arguments) if isinstance(x, Tensor) and x.is_constant]
        inputs = {x: parameter(x.type) for x in tensors}
        call.arguments = mapped(lambda x: inputs.get(x, x) if isinstance(x, Tensor) else x, call.arguments)
        with builder.new_graph():
            results = mapped(tracing.as_result, self.build(call))
        arrays = iter(eager.run(Graph(list(inputs.values()), leaves(results)), [x.numpy() for x in inputs]))
        return mapped(lambda _: constant(next(arrays)), results)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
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
        input_types: Sequence[Any] | Mapping[str, Any] = (),
        output_types: Sequence[Any] = (),
        output_names: Sequence[str] = (),
        attributes: Mapping[str, Any] | None = None,
        opset: int | None = None,
    ) -> onnx.ModelProto:
        """The function as a model.

        `input_types` and `output_types` take the place of annotations, and `attributes` of defaults.
        """
        model = self._trace(input_types, output_types, output_names, attributes or {})
        return onnx.ModelProto.FromString(files.to_bytes(self._skeleton(model, opset)))

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        input_types: Sequence[Any] | Mapping[str, Any] = (),
        output_types: Sequence[Any] = (),
        output_names: Sequence[str] = (),
        attributes: Mapping[str, Any] | None = None,
        opset: int | None = None,
    ) -> None:
        """Write the model of `to_model_proto`. Weights are streamed, so it may be over 2 GB."""
        model = self._trace(input_types, output_types, output_names, attributes or {})
        files.save(self._skeleton(model, opset), Path(path))

    def to_function_proto(
        self,
        *,
        input_types: Sequence[Any] | Mapping[str, Any] = (),
        attributes: Mapping[str, Any] | None = None,
        opset: int | None = None,
        domain: str | None = None,
    ) -> onnx.FunctionProto:
        """The function for any element type and rank that neither `input_types` nor an annotation fixes.

        Its attributes stay attributes, but for those given in `attributes`.
        """
        model, declared = tracing.trace_function(self.signature, self.build, input_types, attributes or {})
        domain = self._domain if domain is None else domain
        return build_function(*self._lowered(model, opset), self.__name__, domain, declared, self.__doc__)

    def _trace(
        self,
        input_types: Sequence[Any] | Mapping[str, Any],
        output_types: Sequence[Any],
        output_names: Sequence[str],
        attributes: Mapping[str, Any],
    ) -> Model:
        def build(call: BoundArguments) -> Any:
            results = self.build(call)
            if not output_types:
                return results
            checked = iter(self.signature.checked_results(call, leaves(results), tuple(output_types)))
            return mapped(lambda _: next(checked), results)

        return tracing.trace_model(
            self.signature, build, input_types, output_names or self._output_names(), attributes
        )

    def _output_names(self) -> Sequence[str]:
        return ()

    def _skeleton(self, model: Model, opset: int | None) -> Skeleton:
        skeleton = build_skeleton(*self._lowered(optimize(model), opset))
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
                return lower(model, pinned, without=self._without)
        return lower(model, opset, without=self._without)
