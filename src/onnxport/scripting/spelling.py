"""Values as Python source. Whatever text a model holds stays inside a literal, and is ASCII."""

import builtins
import keyword
import math
import re
from collections.abc import Iterable

import numpy as np
from onnx import AttributeProto, TypeProto, helper

from onnxport.graph.dtypes import STRING, Array, DType
from onnxport.graph.encoding import tensor_array
from onnxport.graph.protos import type_proto
from onnxport.graph.types import Type
from onnxport.scripting.annotations import annotation

_LONGEST_NAME = 32
_PLAIN_KINDS = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)


def identifier(text: str) -> str:
    """The end of a name says most about it."""
    words = re.findall(r"[A-Za-z0-9]+", text.removesuffix(":0")) or ["x"]
    while len(words) > 1 and len("_".join(words)) > _LONGEST_NAME:
        words.pop(0)
    name = "_".join(words)[-_LONGEST_NAME:]
    if name[0].isdigit():
        return f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or hasattr(builtins, name) else name


def is_numpys_own(dtype: DType) -> bool:
    return dtype.type.__module__ == "numpy"


def type_name(dtype: DType) -> str:
    """Its name in `onnxport.types`."""
    return repr(annotation(dtype, None, bare=True))


def literal(value: object) -> str:
    """A number, a text or a list of them. A numpy float gets the fewest digits that its type needs."""
    if isinstance(value, np.ndarray):
        return literal(value[()] if value.ndim == 0 else list(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, np.generic):
        return literal(float(str(value)) if isinstance(value, np.floating) else value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"inf": "np.inf", "-inf": "-np.inf", "nan": "np.nan"}[repr(value)]
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    text = ascii(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text


def array(value: Array) -> str:
    if value.dtype == STRING:
        dtype = "object"
    else:
        dtype = literal(value.dtype.name) if is_numpys_own(value.dtype) else f"{type_name(value.dtype)}.dtype"
    return (
        f"np.array({literal(value)}, {dtype})" if value.size else f"np.zeros({literal(value.shape)}, {dtype})"
    )


def attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return array(value)
    if isinstance(value, Type):
        return attribute(type_proto(value))
    if isinstance(value, AttributeProto):
        if value.type == AttributeProto.TENSOR:
            return array(tensor_array(value.t))
        if value.type in _PLAIN_KINDS or value.floats or value.ints or value.strings:
            return literal(helper.get_attribute_value(value))
    if isinstance(value, AttributeProto | TypeProto):
        return f"onnx.{type(value).__name__}.FromString({value.SerializeToString()!r})"
    return literal(value)


def keyword_argument(name: str, source: str) -> str:
    is_spellable = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={source}" if is_spellable else f"**{{{literal(name)}: {source}}}"


def dictionary(items: Iterable[tuple[str, str]]) -> str:
    """From keys and the source of their values."""
    return f"{{{', '.join(f'{literal(key)}: {source}' for key, source in items)}}}"
