"""Types and attributes in MLIR's text."""

import binascii
import math
import re
from functools import partial
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.stablehlo import elements
from onnxport.formats.stablehlo.module import Opaque, Shaped, Type
from onnxport.formats.stablehlo.scanner import NAME, NUMBER, Scanner
from onnxport.graph.dtypes import BOOL, Array, DType, bit_width, is_float
from onnxport.graph.mapping import to_read
from onnxport.graph.weights import SMALL, Data, Region, Weight, take

_SIZE = re.compile(rb"(\d{1,19}|\?|\*)x")
_ALIAS = re.compile(rb"[#!][\w$.-]+")
_LISTED = re.compile(rb"[^>]*")
_ELEMENT = re.compile(rb"[^\s,()\[\]]+")
_COMMENT = re.compile(rb"//[^\n]*")
_SCALAR_TYPE = re.compile(rb":\s*(?=(?:[su]?i|b?f|tf)\d|index)")
_FIELD = re.compile(rb"\w+\s*=")
_NEW_TYPE = ("tensor", "tuple", "complex")


class Literals(Scanner):
    def __init__(self, data: memoryview):
        super().__init__(data)
        self.aliases: dict[str, Any] = {}

    def type(self) -> Type:
        if self.sees(b"!"):
            return self._dialect_type()
        if self.sees(b"("):
            self.signature()
            return Opaque("a function")
        name = self.name()
        if name == "tuple":
            return tuple(self.listed(b"<", self.type, b">"))
        if name not in _NEW_TYPE:
            return self._skipped(f"the type {name}") if self.sees(b"<") else elements.element(name)
        self.expect(b"<")
        type = self._tensor_type() if name == "tensor" else elements.complex_of(self.type())
        self.expect(b">")
        return type

    def signature(self) -> list[Type]:
        """The results of `(operands) -> results`."""
        self.listed(b"(", self.type, b")")
        self.expect(b"->")
        return self.result_types()

    def result_types(self) -> list[Type]:
        return self.listed(b"(", self.type, b")") if self.sees(b"(") else [self.type()]

    def _tensor_type(self) -> Type:
        sizes = [size[1] for size in iter(lambda: self.match(_SIZE), None)]
        item = self.type()
        if self.takes(b","):
            self.attribute()  # the bounds of its free sizes
        if b"*" in sizes:
            return Opaque("a tensor of unknown rank")
        return elements.tensor_of([None if size == b"?" else int(size) for size in sizes], item)

    def _dialect_type(self) -> Type:
        name = self.need(_ALIAS, "a type")
        if name == "!quant.uniform":
            return self._quantized()
        if self.sees(b"<"):
            return self._skipped(f"the type {name}")
        known: Type = self.aliases.get(name, Opaque(f"the type {name}"))
        return () if name == "!stablehlo.token" else known

    def _quantized(self) -> Type:
        """`<i8<-127:127>:f32:1, {0.5:3, 0.25}>`, where bounds, axis and zero points are optional."""

        def scale_and_zero() -> tuple[float, int]:
            return float(self._number()), self.integer() if self.takes(b":") else 0

        self.expect(b"<")
        storage, bounds = elements.element(self.name()), []
        if self.takes(b"<"):
            bounds.append(self.integer())
            self.expect(b":")
            bounds.append(self.integer())
            self.expect(b">")
        self.expect(b":")
        expressed, axis = self.type(), abs(self.integer()) if self.takes(b":") else None
        self.expect(b",")
        pairs = [scale_and_zero()] if axis is None else self.listed(b"{", scale_and_zero, b"}")
        self.expect(b">")
        return elements.quantized(
            storage, expressed, [s for s, _ in pairs], [z for _, z in pairs], axis, bounds
        )

    def _skipped(self, description: str) -> Opaque:
        self.skip_brackets()
        return Opaque(description)

    def attribute(self) -> Any:
        """An enum's member and a symbol are strings. A structure is a dict."""
        if self.peek(NUMBER):
            return self._typed_number()
        if self.sees(b'"'):
            return self.string()
        if self.sees(b"["):
            return self.listed(b"[", self.attribute, b"]")
        if self.sees(b"{"):
            return self.dictionary()
        if self.takes(b"@"):
            return self.word()
        if self.sees(b"#"):
            return self._dialect_attribute()
        if self.sees(b"<"):
            return self._skipped("a structure")
        return self._keyword() if self.peek(NAME) else self.type()

    def dictionary(self) -> dict[str, Any]:
        return dict(self.listed(b"{", self._field, b"}"))

    def _field(self) -> tuple[str, Any]:
        return self.word(), self.attribute() if self.takes(b"=") else True

    def _keyword(self) -> Any:
        start, word = self.position, self.name()
        if word in _NEW_TYPE:
            self.move_to(start)
            return self.type()
        if word in ("dense", "dense_resource"):
            self.move_to(start)
            return self.constant()[0]
        if word == "array":
            self.expect(b"<")
            self.type()
            items = self.separated(self.attribute) if self.takes(b":") else []
            self.expect(b">")
            return items
        if word == "loc" or self.sees(b"<"):
            return self._skipped(f"the attribute {word}")
        return {"true": True, "false": False}.get(word, word)

    def _number(self) -> int | float:
        return _parsed(self.need(NUMBER, "a number"))

    def _typed_number(self) -> Any:
        is_pattern, number = self.sees(b"0x"), self._number()
        type = self.type() if self.match(_SCALAR_TYPE) else None
        if isinstance(type, Shaped) and is_float(type.dtype) and is_pattern:
            return float(elements.from_bits(int(number), type.dtype))
        return number

    def _dialect_attribute(self) -> Any:
        name = self.need(_ALIAS, "an attribute")
        if not self.sees(b"<"):
            return self.aliases.get(name, Opaque(f"the attribute {name}"))
        if name not in ("#stablehlo", "#chlo") and not name.endswith(
            (".conv", ".dot", ".gather", ".scatter", "_dot")
        ):
            return self._skipped(f"the attribute {name}")
        self.expect(b"<")
        if self.sees(b"["):
            value: Any = self.convolution_axes()
        elif name in ("#stablehlo", "#chlo"):
            _, value = self.name(), self.name()
        else:
            self.takes(b"raw ")
            value = dict(self.separated(self._field)) if self.peek(_FIELD) else {}
        self.expect(b">")
        return value

    def convolution_axes(self) -> dict[str, Any]:
        """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`"""
        input = self._layout("input", b="batch", f="feature")
        self.expect(b"x")
        kernel = self._layout("kernel", i="input_feature", o="output_feature")
        self.expect(b"->")
        return input | kernel | self._layout("output", b="batch", f="feature")

    def _layout(self, operand: str, **roles: str) -> dict[str, Any]:
        labels = self.listed(b"[", lambda: self.name() if self.peek(NAME) else str(self.integer()), b"]")
        spatial = list(map(str, range(len(labels) - 2)))
        if sorted(labels) != sorted([*roles, *spatial]):
            raise self.error(f"the axes of a convolution's {operand} are not each named once")
        named: dict[str, Any] = {f"{operand}_{role}_dimension": labels.index(x) for x, role in roles.items()}
        return named | {f"{operand}_spatial_dimensions": list(map(labels.index, spatial))}

    def constant(self) -> tuple[Data | Opaque, Type]:
        is_elided = self.takes(b"dense_resource<")
        if not is_elided:
            self.expect(b"dense<")
        digits = self.long_string() if self.sees(b'"0x') else None
        listed = self.match(_LISTED)
        self.expect(b">")
        self.expect(b":")
        if not isinstance(type := self.type(), Shaped) or is_elided:
            return Opaque("a constant whose values the text leaves out or keeps apart"), type
        if digits is not None:
            return _from_digits(digits[2:], type), type
        try:
            return _from_list(_ELEMENT.findall(_COMMENT.sub(b"", listed[0] if listed else b"")), type), type
        except (ValueError, OverflowError) as error:
            raise self.error(
                f"the constant before this is not one of {type.dtype.name}{list(type.dims)}"
            ) from error


def _parsed(number: str | bytes) -> int | float:
    try:
        return int(number, 0)
    except ValueError:
        return float(number)


def _from_list(items: list[bytes], type: Shaped) -> Array:
    shape, dtype = elements.fixed_shape(type), type.dtype
    if dtype.kind == "c":
        values = _floats(items, np.finfo(dtype).dtype).view(dtype)
    elif is_float(dtype):
        values = _floats(items, dtype)
    elif dtype == BOOL:
        values = np.array([item == b"true" or (item != b"false" and int(item) != 0) for item in items], BOOL)
    else:
        # An integer of MLIR's has no sign, so either way of reading its bits may be written.
        patterns = [int(item, 0) % 2 ** bit_width(dtype) for item in items]
        values = np.array(patterns, f"u{dtype.itemsize}").view(dtype)
    return np.broadcast_to(values.reshape(()), shape) if len(values) == 1 else values.reshape(shape)


def _floats(items: list[bytes], dtype: DType) -> Array:
    """One that has no decimal form, such as an infinity, is written as its bits."""
    with np.errstate(over="ignore"):
        values = np.array([0.0 if item.startswith(b"0x") else float(item) for item in items]).astype(dtype)
    for index, item in enumerate(items):
        if item.startswith(b"0x"):
            values[index] = elements.from_bits(int(item, 16), dtype)
    return values


def _from_digits(digits: memoryview, type: Shaped) -> Data:
    """A large one is decoded only as it is written, a band of rows at a time."""
    shape, dtype = elements.fixed_shape(type), type.dtype
    if math.prod(shape) <= SMALL or len(digits) != 2 * dtype.itemsize * math.prod(shape):
        return _decoded(digits, type)
    width = len(digits) // shape[0]

    def read(region: Region) -> Array:
        rows = region[0] if isinstance(region[0], range) else range(shape[0])
        band = _decoded(
            digits[rows.start * width : rows.stop * width], Shaped(dtype, (len(rows), *shape[1:]))
        )
        return take(band, (range(len(rows)), *region[1:]) if rows is region[0] else region)

    return Weight(shape, dtype, partial(_decoded, digits, type), open=lambda: read)


def _decoded(digits: memoryview, type: Shaped) -> Array:
    try:
        return elements.dense(binascii.unhexlify(to_read(np.frombuffer(digits, np.uint8)).data), type)
    except binascii.Error as error:
        raise InvalidModelError("a constant's hexadecimal digits are damaged") from error
