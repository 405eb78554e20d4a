"""Tensors and attributes as the plain numbers that they hold, where those are known."""

from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import INT64
from onnxport.tensor.core import Size, Tensor
from onnxport.tensor.literals import vector


def as_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def as_scalars(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        if any(item is None or isinstance(item, dict) for item in value):
            raise InvalidModelError(f"{value!r:.80} is not a list of plain values")
        return list(map(as_scalar, value))
    return list(np.ravel(value.numpy() if isinstance(value, Tensor) else value).tolist())


def as_size(value: Any) -> Size:
    if isinstance(value, Tensor) and not value.is_constant:
        return value.astype(INT64).reshape(())
    return int(as_scalar(value))


def as_sizes(value: Any) -> list[Size]:
    if isinstance(value, Tensor) and not value.is_constant:
        value = list(vector(value))
    return list(map(as_size, value if isinstance(value, list | tuple) else as_scalars(value)))
