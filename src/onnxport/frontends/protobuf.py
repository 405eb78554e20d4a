"""Message classes from a short table of just the fields that a reader needs.

They live in a private descriptor pool, so they never clash with a framework's own.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from onnxport.errors import InvalidModelError

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(package: str, messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> dict[str, Any]:
    """`{"Block": {"idx": (1, "int32"), "ops": (4, "Op[]")}}`: a field's number and type, [] if it repeats."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spec) in fields.items():
            kind = spec.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == spec else _Field.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }


def parse(message_class: Any, data: bytes | memoryview, what: str) -> Any:
    try:
        return message_class.FromString(data)
    except DecodeError as error:
        raise InvalidModelError(f"{what} is truncated or damaged") from error
