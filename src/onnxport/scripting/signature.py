"""Which parameters of a function are tensors and which attributes, and the binding of a call to them."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

import numpy as np
from onnx import AttributeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import STRING
from onnxport.scripting.annotations import Annotation, alternatives, annotations_in, checked
from onnxport.scripting.structure import leaves, mapped, rebuilt
from onnxport.tensor import Tensor, as_tensor, constant
from onnxport.tensor.literals import is_weak

REQUIRED = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_KINDS = {
    float: (AttributeProto.FLOAT, AttributeProto.FLOATS),
    int: (AttributeProto.INT, AttributeProto.INTS),
    bool: (AttributeProto.INT, AttributeProto.INTS),
    str: (AttributeProto.STRING, AttributeProto.STRINGS),
}


@dataclass(frozen=True)
class Input:
    name: str
    default: Any
    allowed: Sequence[Annotation]  # empty for any tensor


@dataclass(frozen=True)
class Attribute:
    name: str
    default: Any
    element: type
    is_list: bool

    @property
    def kind(self) -> int:
        return _KINDS[self.element][self.is_list]

    def converted(self, value: object) -> Any:
        """`2` for a float is `2.0`, and a numpy number is a Python one, which has no precision to impose."""
        if isinstance(value, Tensor) and value.is_constant:
            value = value.numpy()
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if self.element is float:
            return mapped(lambda item: float(item) if isinstance(item, int) else item, value)
        return value


class Signature:
    def __init__(self, owner: str, python: inspect.Signature, onnx_names: Mapping[str, str] | None = None):
        """`onnx_names` has the inputs whose names in a model are not those of their parameters."""
        self.owner = owner
        self.python = python
        self.onnx_names = onnx_names or {}
        described = [_describe(p) for p in python.parameters.values() if p.kind not in _VARIADIC]
        self.inputs = [item for item in described if isinstance(item, Input)]
        self.attributes = [item for item in described if isinstance(item, Attribute)]

    def onnx_name(self, parameter: Input) -> str:
        return self.onnx_names.get(parameter.name, parameter.name)

    def bind(self, args: Sequence[object], keywords: Mapping[str, object]) -> inspect.BoundArguments:
        own_names = {name: parameter for parameter, name in self.onnx_names.items()}
        try:
            call = self.python.bind(*args, **{own_names.get(name, name): x for name, x in keywords.items()})
        except TypeError as error:
            raise UsageError(f"{self.owner}: {error}") from error
        call.apply_defaults()
        return self._converted(call)

    def bind_named(self, arguments: Mapping[str, object]) -> inspect.BoundArguments:
        """A call with an argument for each parameter, even for those that take no keyword."""
        call = self.python.bind_partial()
        call.arguments.update(arguments)
        call.apply_defaults()
        return self._converted(call)

    def _converted(self, call: inspect.BoundArguments) -> inspect.BoundArguments:
        arguments, sizes = call.arguments, dict[str, int]()
        for attribute in self.attributes:
            arguments[attribute.name] = attribute.converted(arguments[attribute.name])
        given = [parameter for parameter in self.inputs if arguments[parameter.name] is not None]
        has_type = any(parameter.allowed or not is_weak(arguments[parameter.name]) for parameter in given)
        for parameter in given:
            value = arguments[parameter.name]
            if parameter.allowed:
                subject = f"{self.onnx_name(parameter)!r} of {self.owner}"
                arguments[parameter.name] = checked(value, parameter.allowed, sizes, subject)
            elif _is_numbers(value) and not (has_type and isinstance(value, int | float)):
                arguments[parameter.name] = as_tensor(value)
            else:
                # A plain number stays one, to take the type of whichever tensor it meets.
                arguments[parameter.name] = mapped(_from_array, value)
        for name, declared in self.python.parameters.items():
            if declared.kind is inspect.Parameter.VAR_POSITIONAL:
                arguments[name] = mapped(_from_array, arguments[name])
        return call

    def checked_results(self, call: inspect.BoundArguments, results: object, hint: object = None) -> Any:
        hint = self.python.return_annotation if hint is None else hint
        sizes: dict[str, int] = {}
        for parameter in self.inputs:
            if parameter.allowed and call.arguments[parameter.name] is not None:
                checked(call.arguments[parameter.name], parameter.allowed, sizes, parameter.name)

        def check(value: object, hint: object, subject: str) -> Any:
            if not (allowed := annotations_in(hint)):
                return value
            tensor = checked(value, allowed, sizes, f"{subject} of {self.owner}")
            return tensor.assume(allowed[0].shape) if len(allowed) == 1 and allowed[0].shape else tensor

        hints = hint if isinstance(hint, tuple) else get_args(hint) if get_origin(hint) is tuple else None
        if hints is None or ... in hints:
            return check(results, hint, "the result")
        if not isinstance(results, tuple | list) or len(results) != len(hints):
            raise UsageError(f"{self.owner} must give {len(hints)} results, not {len(leaves(results))}")
        return rebuilt(results, [check(results[i], hint, f"result {i}") for i, hint in enumerate(hints)])


def _describe(parameter: inspect.Parameter) -> Input | Attribute:
    options = alternatives(parameter.annotation)
    if len(options) == 1:
        (hint,) = options
        is_list = get_origin(hint) in (list, tuple, Sequence)
        element = get_args(hint)[0] if is_list and get_args(hint) else hint
        if isinstance(element, type) and element in _KINDS:
            return Attribute(parameter.name, parameter.default, element, is_list)
    return Input(parameter.name, parameter.default, annotations_in(parameter.annotation))


def _is_numbers(value: object) -> bool:
    return not isinstance(value, dict) and all(type(leaf) in (bool, int, float) for leaf in leaves(value))


def _from_array(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return constant(value, STRING if value.dtype.kind in "SU" else value.dtype.newbyteorder("="))
