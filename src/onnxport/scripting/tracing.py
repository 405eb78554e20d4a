"""A function as a whole graph: a model's, or the body of an ONNX function."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import BoundArguments
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, STRING, UNKNOWN, Array, is_float
from onnxport.graph.nodes import AttributeReference
from onnxport.graph.types import OptionalType, TensorType, tensor_type
from onnxport.scripting.annotations import Annotation
from onnxport.scripting.expressions import conditional
from onnxport.scripting.signature import REQUIRED, Attribute, Input, Signature
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import Tensor, as_tensor, builder, constant, op, parameter
from onnxport.tensor.core import Number
from onnxport.tensor.nodes import Graph, Model
from onnxport.writer.functions import DeclaredAttribute
from onnxport.writer.names import Names

Build: TypeAlias = Callable[[BoundArguments], Any]
Types: TypeAlias = Sequence[Annotation | None] | Mapping[str, Annotation]

# The function is traced once for each combination of present and absent inputs.
_MOST_OPTIONAL = 6
_STORED = {float: FLOAT32, int: INT64, bool: INT64, str: STRING}
_IN_PYTHON = {float: FLOAT64, int: INT64, bool: BOOL, str: STRING}


class _Optional(NamedTuple):
    """An input that a caller may leave out."""

    name: str
    holder: Tensor
    read: Callable[[], Tensor]
    default: Any


def as_result(value: object) -> Tensor:
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float):
        raise UnsupportedError(f"a result must be a tensor or a number, not {value!r}")
    return as_tensor(value if isinstance(value, Tensor) else np.asarray(value))


def trace_model(
    signature: Signature,
    build: Build,
    input_types: Types,
    input_names: Sequence[str],
    output_names: Sequence[str],
    attributes: Mapping[str, object],
) -> Model:
    """An input with a default is an initializer too, and one that defaults to None is an ONNX optional."""
    arguments = _fixed_attributes(signature, attributes)
    for attribute in signature.attributes:
        if arguments.setdefault(attribute.name, attribute.default) is REQUIRED:
            raise UsageError(
                f"{attribute.name!r} of {signature.owner} has no default; give it in attributes="
            )
    given = _given_types(signature, input_types)
    inputs: dict[str, Tensor] = {}
    defaults, optionals = {}, []
    with builder.new_graph():
        for each, name in zip(signature.inputs, _input_names(signature, input_names), strict=True):
            annotation = _annotation(each, given)
            if each.default is None and annotation is None:
                arguments[each.name] = None
                continue
            type = _model_input_type(signature, each, annotation, list(inputs.values()))
            if each.default is None:
                inputs[name] = holder = parameter(OptionalType(type), name)
                optionals.append(_Optional(each.name, holder, partial(op.OptionalGetElement, holder), None))
                continue
            inputs[name] = arguments[each.name] = parameter(type, name)
            if each.default is not REQUIRED:
                defaults[name] = _default_array(each.default, type)
                if annotation is None and isinstance(each.default, int | float):
                    arguments[each.name] = Number.of(inputs[name])
        results = _with_optionals(signature, build, arguments, optionals)
    names = _output_names(signature, results, output_names, list(inputs))
    return Model(Graph(list(inputs.values()), leaves(results)), list(inputs), names, defaults)


def _model_input_type(
    signature: Signature, each: Input, annotation: Annotation | None, earlier: Sequence[Tensor]
) -> TensorType:
    if annotation is not None and (annotation.bare or annotation.shape is not None):
        return annotation.input_type()
    if each.default is None or each.default is REQUIRED:
        lacking = "a type" if annotation is None else "a rank"
        raise UsageError(
            f"as a model's input, {each.name!r} of {signature.owner} needs {lacking}: "
            'annotate it, or give input_types such as [FLOAT["N", 3]]'
        )
    floats = [x.dtype for x in earlier if is_float(x.dtype)]
    dtype = floats[0] if floats and isinstance(each.default, float) else constant(each.default).dtype
    return tensor_type(dtype if annotation is None else annotation.dtype, np.shape(each.default))


def _default_array(default: object, type: TensorType) -> Array:
    array = constant(default, type.dtype).numpy()
    assert type.dims is not None
    dims = type.dims
    shape = (1,) * (len(dims) - array.ndim) + array.shape
    return np.broadcast_to(array, [d if isinstance(d, int) else s for d, s in zip(dims, shape, strict=False)])


def trace_function(
    signature: Signature, build: Build, input_types: Types, attributes: Mapping[str, object]
) -> tuple[Model, list[DeclaredAttribute]]:
    """A model whose inputs are the function's, and a constant for each attribute."""
    arguments, given = _fixed_attributes(signature, attributes), _given_types(signature, input_types)
    inputs: list[tuple[str, Tensor]] = []
    optionals, declared = [], []
    with builder.new_graph():
        for each in signature.inputs:
            x = parameter(_function_input_type(each, _annotation(each, given)), each.name)
            inputs.append((each.name, x))
            if each.default is REQUIRED:
                arguments[each.name] = x
            else:
                # The same input again, as OptionalHasElement sees it.
                holder = parameter(OptionalType(x.type), each.name)
                read = partial(_guarded, x, like=inputs[0][1])
                optionals.append(_Optional(each.name, holder, read, each.default))
                inputs.append((each.name, holder))
        for attribute in signature.attributes:
            if attribute.name not in arguments:
                stored, arguments[attribute.name] = _attribute_input(signature, attribute)
                default = None if attribute.default is REQUIRED else attribute.converted(attribute.default)
                inputs.append((attribute.name, stored))
                declared.append(DeclaredAttribute(attribute.name, attribute.kind, default))
        results = _with_optionals(signature, build, arguments, optionals)
    names = [name for name, _ in inputs]
    graph = Graph([x for _, x in inputs], leaves(results))
    return Model(graph, names, _output_names(signature, results, (), names)), declared


def _function_input_type(each: Input, annotation: Annotation | None) -> TensorType:
    if annotation is not None:
        return tensor_type(annotation.dtype, annotation.shape)
    is_generic = each.default is None or each.default is REQUIRED or is_float(constant(each.default).dtype)
    return TensorType(UNKNOWN if is_generic else constant(each.default).dtype)


def _guarded(x: Tensor, like: Tensor) -> Tensor:
    """`x`, in such a way that the function stays valid for a caller that leaves `x` out.

    The branch that reads it is still checked then, and only a variadic operator may lack an operand.
    """
    if x.dtype in (BOOL, STRING) or (x.dtype == UNKNOWN and like is x):
        return x
    zero = as_tensor(0, like if x.dtype == UNKNOWN else x.dtype)
    return op.Max(op.Min(zero, x), x)


def _attribute_input(signature: Signature, attribute: Attribute) -> tuple[Tensor, Number]:
    if attribute.default is None:
        raise UnsupportedError(
            f"an ONNX function cannot tell whether its attribute is None; give {attribute.name!r} "
            f"of {signature.owner} another default, or a value in attributes="
        )
    stored = parameter(tensor_type(_STORED[attribute.element], [None] * attribute.is_list), attribute.name)
    reference = AttributeReference(attribute.name, attribute.kind)
    return stored, Number.of(stored.astype(_IN_PYTHON[attribute.element]), reference)


def _with_optionals(
    signature: Signature, build: Build, arguments: Mapping[str, object], optionals: Sequence[_Optional]
) -> Any:
    """Each branch sees a tensor or the default, so the function tests for None as Python does."""
    if len(optionals) > _MOST_OPTIONAL:
        raise UnsupportedError(f"{signature.owner} has more than {_MOST_OPTIONAL} optional inputs")
    if not optionals:
        return mapped(as_result, build(signature.bind_named(arguments)))
    first, *rest = optionals

    def given(value: object) -> Any:
        return _with_optionals(signature, build, {**arguments, first.name: value}, rest)

    return conditional(
        op.OptionalHasElement(first.holder), lambda: given(first.read()), lambda: given(first.default)
    )


def _fixed_attributes(signature: Signature, attributes: Mapping[str, object]) -> dict[str, Any]:
    for name in attributes.keys() - {attribute.name for attribute in signature.attributes}:
        raise UsageError(f"{signature.owner} has no attribute {name!r}")
    return dict(attributes)


def _given_types(signature: Signature, types: Types) -> Mapping[str, Annotation | None]:
    names = [each.name for each in signature.inputs]
    if isinstance(types, Annotation) or len(types) > len(names):
        raise UsageError(f"input_types is a list with a type for each input of {signature.owner}: {names}")
    given = dict(types) if isinstance(types, Mapping) else dict(zip(names, types, strict=False))
    for name, type in given.items():
        if name not in names:
            raise UsageError(f"{signature.owner} has no input {name!r}")
        if type is not None and not isinstance(type, Annotation):
            raise UsageError(f"the type of {name!r} must be one of onnxport.types, not {type!r}")
    return given


def _annotation(each: Input, given: Mapping[str, Annotation | None]) -> Annotation | None:
    return given.get(each.name, each.allowed[0] if len(each.allowed) == 1 else None)


def _input_names(signature: Signature, wanted: Sequence[str]) -> Sequence[str]:
    count = len(signature.inputs)
    if wanted and not len(wanted) == len(set(wanted)) == count:
        raise UsageError(f"{signature.owner} needs {count} different input names, not {list(wanted)}")
    return wanted or list(map(signature.onnx_name, signature.inputs))


def _output_names(
    signature: Signature, results: object, wanted: Sequence[str], inputs: Sequence[str]
) -> list[str]:
    count = len(leaves(results))
    if wanted and len(wanted) != count:
        raise UsageError(f"{signature.owner} needs {count} output names, not {list(wanted)}")
    if not wanted and isinstance(results, dict) and len(results) == count:
        wanted = list(map(str, results))
    numbered = ["output"] if count == 1 else [f"output_{index}" for index in range(count)]
    return list(map(Names(inputs).unique, wanted or numbered))
