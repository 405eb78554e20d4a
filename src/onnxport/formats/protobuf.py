"""Message classes for just the fields that a reader needs, and a scan that finds fields without a copy.

The classes live in a private descriptor pool, so they never clash with a framework's own.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from onnxport.base.errors import InvalidModelError

_Field = descriptor_pb2.FieldDescriptorProto
_FIXED_WIDTHS = {1: 8, 5: 4}
_VARINT, _DELIMITED = 0, 2
_DAMAGED = "the model is truncated or damaged"


def message_classes(
    package: str,
    messages: Mapping[str, Mapping[str, tuple[int, str]]],
    enums: Mapping[str, Mapping[str, int]] | None = None,
) -> dict[str, Any]:
    """`{"Block": {"idx": (1, "int32"), "ops": (4, "Op[]")}}`: a field's number and type.

    A type ends in [] if it repeats, and in {} for a map from strings. Only text and JSON need `enums`.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package)
    for enum_name, numbers in (enums or {}).items():
        values = [{"name": name, "number": number} for name, number in numbers.items()]
        file.enum_type.add(name=enum_name, value=values)

    def add_field(message: Any, name: str, number: int, spec: str) -> None:
        kind = spec.rstrip("[]{}")
        label = _Field.LABEL_OPTIONAL if kind == spec else _Field.LABEL_REPEATED
        field = message.field.add(name=name, number=number, label=label)
        if spec.endswith("{}"):
            entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
            entry.options.map_entry = True
            add_field(entry, "key", 1, "string")
            add_field(entry, "value", 2, kind)
            field.type_name = entry.name
        elif kind in messages or kind in (enums or ()):
            field.type_name = f".{package}.{kind}"
        else:
            field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")

    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spec) in fields.items():
            add_field(message, name, number, spec)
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


def require_text(*strings: str | bytes) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for string in strings:
        if type(string) is bytes:
            raise InvalidModelError("the model is damaged: it has a name that is not text")


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """A number, and the position after it."""
    number = shift = 0
    for byte in data[position : position + 10]:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position + shift // 7
    raise InvalidModelError(_DAMAGED)


def fields(data: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, where its payload starts and where it ends."""
    end, size = 0, len(data)
    while (start := end) < size:
        tag, payload = (data[start], start + 1) if data[start] < 0x80 else read_varint(data, start)
        if tag & 7 == _DELIMITED:
            is_short = payload < size and data[payload] < 0x80
            length, payload = (data[payload], payload + 1) if is_short else read_varint(data, payload)
            end = payload + length
        elif tag & 7 == _VARINT:
            end = read_varint(data, payload)[1]
        else:
            end = payload + _FIXED_WIDTHS.get(tag & 7, size)
        if end > size:
            raise InvalidModelError(_DAMAGED)
        yield tag >> 3, start, payload, end
