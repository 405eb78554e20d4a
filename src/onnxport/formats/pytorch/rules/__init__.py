"""ATen's operators, the higher ones and torchvision's. Importing a module enters its rules.

A rule takes an operator's leading tensors by position and its other arguments by ATen's names, so one serves
all the overloads. It may ask for `dtype`, the type of its first result, which the program records.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.pytorch.rules import (  # noqa: F401
    activations,
    backward,
    complex,
    control,
    creation,
    elementwise,
    factors,
    fourier,
    images,
    indexing,
    layers,
    linear,
    losses,
    movement,
    normalisation,
    ordering,
    quantization,
    random,
    reductions,
    special,
    windows,
)
from onnxport.formats.pytorch.rules.table import ALONG, PROMOTED, RULES, SHAPED, cast, require, widened
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import DType
from onnxport.graph.types import TensorType
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, constant
from onnxport.translation.source import SourceNode

__all__ = ["RULES", "around"]

complex.extend_rules()


def around(node: SourceNode, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """Spares the rules from knowing of type promotion, complex numbers, scalars' axes and empty results."""
    types: list[TensorType | None] = node.facts.get("result_types", [])
    if types and all(type and is_static(type.dims) and 0 in type.dims for type in types):
        return [_empty(type) for type in types if type]
    if node.op in ALONG and operands and getattr(operands[0], "dims", None) == ():
        rule = partial(_on_vectors, rule, types)
    if node.op in SHAPED and complex.is_among(operands[:1]):
        operands = [complex.paired(operands[0]).real, *operands[1:]]
    if complex.is_among([*operands, node.facts.get("dtype")]):
        require(complex.is_taken_by(node.op), "for complex numbers")
        results = rule(complex.paired(operands))
    elif node.op in PROMOTED:
        dtype = _computed_type(node.facts["dtype"], operands)
        results = rule([None if x is None else cast(x, dtype) for x in operands])
    else:
        results = rule(operands)
    return [*map(_as_declared, results, types), *results[len(types) :]]


def _empty(type: TensorType) -> Tensor | Complex:
    array = np.empty([size for size in type.dims or () if isinstance(size, int)], type.dtype)
    return Complex.of(array) if type.dtype.kind == "c" else constant(array)


def _computed_type(dtype: DType, operands: list[Any]) -> DType:
    """PyTorch does not round a scalar to half precision before it computes with it."""
    wide = widened(dtype)
    if wide == dtype:
        return dtype
    is_exact = [
        x.dtype == dtype if isinstance(x, Tensor) else x is None or float(cast(x, dtype)) == x
        for x in operands
    ]
    return dtype if all(is_exact) else wide


def _on_vectors(
    rule: Callable[[list[Any]], list[Any]], types: list[TensorType | None], operands: list[Any]
) -> list[Any]:
    results = zip(rule([_reshaped(operands[0], [1]), *operands[1:]]), types, strict=False)
    return [_reshaped(y, []) if type and type.dims == () else y for y, type in results]


def _reshaped(x: Tensor | Complex, shape: list[int]) -> Tensor | Complex:
    return x.map(lambda part: part.reshape(shape)) if isinstance(x, Complex) else x.reshape(shape)


def _as_declared(result: Any, type: TensorType | None) -> Any:
    """A result of another shape than PyTorch's would be a wrong one."""
    if type is None or type.dims is None or result is None:
        return result
    if isinstance(result, Complex):
        require(type.dtype.kind == "c", "for complex numbers")
        parts = TensorType(np.finfo(type.dtype).dtype, type.dims)
        return result.map(lambda part: _as_declared(part, parts))
    result = cast(result, type.dtype)
    if result.dims == type.dims:
        return result
    result.assume(type.dims)
    sizes = zip(result.ranked_dims, type.dims, strict=False)
    if result.rank != len(type.dims) or any(
        isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes
    ):
        raise UnsupportedError(f"its result would be {result.type}, where the program has {type}")
    return result
