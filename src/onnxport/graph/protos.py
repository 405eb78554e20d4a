"""Types and attributes as ONNX's messages, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, TypeProto, helper

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import from_onnx, to_onnx
from onnxport.graph.encoding import tensor_array, tensor_proto
from onnxport.graph.nodes import AttributeReference
from onnxport.graph.types import OptionalType, SequenceType, Type, tensor_type


def type_proto(type: Type, name: Callable[[Symbol], str | None] = lambda _: None) -> TypeProto:
    """`name` gives a symbol's name in the message, or None to leave that dim unknown."""
    if isinstance(type, SequenceType):
        return helper.make_sequence_type_proto(type_proto(type.element))
    if isinstance(type, OptionalType):
        return helper.make_optional_type_proto(type_proto(type.element, name))
    dims = None if type.dims is None else [d if isinstance(d, int) else name(d) for d in type.dims]
    return helper.make_tensor_type_proto(to_onnx(type.dtype), dims)


def type_from_proto(proto: TypeProto, symbol: Callable[[str], Symbol | str | None] = str) -> Type:
    match proto.WhichOneof("value"):
        case "sequence_type":
            return SequenceType(type_from_proto(proto.sequence_type.elem_type, symbol))
        case "optional_type":
            return OptionalType(type_from_proto(proto.optional_type.elem_type, symbol))
        case "tensor_type" | None:
            tensor = proto.tensor_type
            dims = [
                dim.dim_value
                if dim.HasField("dim_value")
                else symbol(dim.dim_param)
                if dim.dim_param
                else None
                for dim in tensor.shape.dim
            ]
            return tensor_type(from_onnx(tensor.elem_type), dims if tensor.HasField("shape") else None)
        case other:
            raise UnsupportedError(f"values of ONNX's {other} are not supported")


def attribute_proto(name: str, value: Any, kind: int | None = None) -> AttributeProto:
    if isinstance(value, AttributeProto):
        return value
    if isinstance(value, AttributeReference):
        return AttributeProto(name=name, ref_attr_name=value.name, type=value.kind)  # type: ignore[arg-type]
    if isinstance(value, np.ndarray):
        value = tensor_proto(value)
    elif isinstance(value, Type):
        value = type_proto(value)
    return helper.make_attribute(name, value, attr_type=kind)


def attribute_value(proto: AttributeProto) -> Any:
    if proto.type == AttributeProto.INTS:  # by far the commonest, and its elements need no second look
        return tuple(proto.ints)
    return plain(helper.get_attribute_value(proto))


def plain(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(plain, value))
        case TensorProto():
            return tensor_array(value)
        case TypeProto():
            return type_from_proto(value)
        case bytes():
            # Foreign operators keep whole files in string attributes.
            return value.decode() if value.isascii() else value
    return value


def place_outside(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
