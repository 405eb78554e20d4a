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

from onnxport.graph.dtypes import Array
from onnxport.tensor import Tensor, as_tensor
from onnxport.tensor.sizes import as_scalar, as_scalars, as_size, as_sizes

Converter: TypeAlias = Callable[[Any], Any]
_SCALARS = (int, float, bool, str)


def converter_for(annotation: Any) -> Converter | None:
    """None where the operand stays as it is."""
    options = _options(annotation)
    if options == {int, Tensor}:
        return as_size
    if len(options) != 1:
        return None
    (annotation,) = options
    if annotation is Tensor:
        return as_operand
    if annotation in _SCALARS:
        return as_scalar
    if annotation is np.ndarray or annotation == Array:
        return lambda value: value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    if get_origin(annotation) in (Sequence, list):
        items = _options(get_args(annotation)[0])
        if items == {int, Tensor}:
            return as_sizes
        if items <= set(_SCALARS):
            return as_scalars
    return None


def _options(annotation: Any) -> set[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return set(get_args(annotation) if is_union else [annotation]) - {NoneType}


def as_operand(value: Any) -> Any:
    return as_tensor(value) if isinstance(value, (*_SCALARS, list, np.ndarray)) else value
