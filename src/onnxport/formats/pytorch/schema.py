"""The small unions of a program's JSON: element types, sizes, tensors' metadata and literal arguments."""

import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.documents import require
from onnxport.formats.pytorch import forms
from onnxport.graph.dtypes import DType, from_onnx_name
from onnxport.graph.types import TensorType, tensor_type

Json: TypeAlias = dict[str, Any]

# By its number in the schema, each type's name in PyTorch and in ONNX.
ELEMENTS = {
    1: ("uint8", "uint8"),
    2: ("int8", "int8"),
    3: ("int16", "int16"),
    4: ("int32", "int32"),
    5: ("int64", "int64"),
    6: ("float16", "float16"),
    7: ("float32", "float"),
    8: ("float64", "double"),
    10: ("complex64", "complex64"),
    11: ("complex128", "complex128"),
    12: ("bool", "bool"),
    13: ("bfloat16", "bfloat16"),
    28: ("uint16", "uint16"),
    29: ("float8_e4m3fn", "float8e4m3fn"),
    30: ("float8_e5m2", "float8e5m2"),
    31: ("float8_e4m3fnuz", "float8e4m3fnuz"),
    32: ("float8_e5m2fnuz", "float8e5m2fnuz"),
    33: ("float8_e8m0fnu", "float8e8m0"),
    34: ("uint32", "uint32"),
    35: ("uint64", "uint64"),
}
_STRIDED = 7
# The forms that `dynamic_shapes` allows an input's size, once the symbol and the numbers are bare.
_ATOM = re.compile(r"Symbol\('(\w+)'[^()]*\)|Integer\((-?\d+)\)")
_PRODUCT = re.compile(r"Mul\((\d+), ([a-z]\w*)\)")
_SUM = re.compile(r"Add\(([\w*]+), (-?)(\d+)\)")


class Layout(NamedTuple):
    """Where a tensor's elements were in its storage, for the example that the program was traced with."""

    sizes: list[int]
    strides: list[int]
    offset: int


def chosen(union: Json) -> tuple[str, Any]:
    """Which of its forms a union has, and the content."""
    if len(union) != 1:
        raise InvalidModelError(f"the program is damaged: one choice is expected among {sorted(union)}")
    ((kind, content),) = union.items()
    require(content, forms.CHOICES.get(kind, object), f"an entry {kind!r}")
    return kind, content


def element_type(code: int) -> DType:
    if code not in ELEMENTS:
        raise UnsupportedError(f"ONNX has no element type for PyTorch's number {code!r}")
    return from_onnx_name(ELEMENTS[code][1])


def type_of(meta: Json) -> TensorType:
    require(meta, forms.TENSOR, "a tensor's description")
    if len(meta["sizes"]) != len(meta["strides"]):
        raise InvalidModelError("the program is damaged: a tensor has not one stride for each size")
    if meta.get("layout", _STRIDED) != _STRIDED:
        raise UnsupportedError("the program has a sparse tensor; export it with dense ones")
    return tensor_type(element_type(meta["dtype"]), map(_dim, meta["sizes"]))


def _dim(size: Json) -> int | str | None:
    """An expression is never evaluated: the graph computes every size that it needs."""
    if "as_int" in size:
        return _integer(size["as_int"])
    name = _ATOM.sub(lambda atom: atom[1] or atom[2], size["as_expr"]["expr_str"])
    name = _SUM.sub(lambda sum: f"{sum[1]} {sum[2] or '+'} {sum[3]}", _PRODUCT.sub(r"\1*\2", name))
    return None if "(" in name else name


def layout_of(meta: Json) -> Layout | None:
    """None if it depends on the data, of which tracing had no example."""
    numbers = [*meta["sizes"], *meta["strides"], meta["storage_offset"]]
    hints = [number if "as_int" in number else number["as_expr"]["hint"] for number in numbers]
    if None in hints:
        return None
    *known, offset = (_integer(hint["as_int"]) for hint in hints)
    return Layout(known[: len(meta["sizes"])], known[len(meta["sizes"]) :], offset)


def _integer(number: object) -> int:
    if not (isinstance(number, int) and -(2**63) <= number < 2**63):
        raise InvalidModelError(f"the program is damaged: {reprlib.repr(number)} is no int64")
    return number


def _real(number: float | str) -> float:
    """The infinities and NaN are written as strings."""
    try:
        return float(number)
    except (ValueError, OverflowError) as error:
        raise InvalidModelError(f"the program is damaged: {reprlib.repr(number)} is no float") from error


def _each(convert: Callable[[Any], object]) -> Callable[[Any], object]:
    return lambda items: list(map(convert, items))


LITERALS: dict[str, Callable[[Any], object]] = {
    "as_none": lambda _: None,
    "as_int": _integer,
    "as_float": _real,
    "as_bool": bool,
    "as_string": str,
    "as_operator": str,
    "as_ints": _each(_integer),
    "as_floats": _each(_real),
    "as_bools": _each(bool),
    "as_strings": _each(str),
    "as_int_lists": _each(_each(_integer)),
    "as_float_lists": _each(_each(_real)),
    "as_complex": lambda number: np.array(complex(_real(number["real"]), _real(number["imag"]))),
    "as_scalar_type": element_type,
    "as_memory_format": int,
    "as_layout": int,
    "as_device": lambda device: str(device["type"]),
}
