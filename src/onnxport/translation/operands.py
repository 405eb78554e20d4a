"""Gives a rule each operand in the form that its annotation asks for.

`Tensor`                     a tensor, even where the model has an attribute
`int`, `float`, `bool`, `str`, a `Sequence` or `list` of one, `Array`
                             the value itself: the operand must be a constant
`Size`, `Sizes`              numbers where they are fixed, int64 scalars where they are not
anything else                whatever the model has
"""

from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import INT64, Array
from onnxport.tensor import Size, Tensor, as_tensor, vector

Converter: TypeAlias = Callable[[Any], Any]
_SCALARS = (int, float, bool, str)


def converter_for(annotation: Any) -> Converter:
    options = _options(annotation)
    if options == {int, Tensor}:
        return as_size
    if len(options) != 1:
        return _unchanged
    (annotation,) = options
    if annotation is Tensor:
        return lambda value: as_tensor(value) if isinstance(value, (*_SCALARS, list, np.ndarray)) else value
    if annotation in _SCALARS:
        return _scalar
    if annotation is np.ndarray or annotation == Array:
        return lambda value: value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    if get_origin(annotation) in (Sequence, list):
        items = _options(get_args(annotation)[0])
        if items == {int, Tensor}:
            return as_sizes
        if items <= set(_SCALARS):
            return _scalars
    return _unchanged


def _options(annotation: Any) -> set[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return set(get_args(annotation) if is_union else [annotation]) - {NoneType}


def _unchanged(value: Any) -> Any:
    return value


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        if any(item is None or isinstance(item, dict) for item in value):
            raise InvalidModelError(f"{value!r:.80} is not a list of plain values")
        return list(map(_scalar, value))
    return list(np.ravel(value.numpy() if isinstance(value, Tensor) else value).tolist())


def as_size(value: Any) -> Size:
    if isinstance(value, Tensor) and not value.is_constant:
        return value.astype(INT64).reshape(())
    return int(_scalar(value))


def as_sizes(value: Any) -> list[Size]:
    if isinstance(value, Tensor) and not value.is_constant:
        value = list(vector(value))
    return list(map(as_size, value if isinstance(value, list | tuple) else _scalars(value)))
