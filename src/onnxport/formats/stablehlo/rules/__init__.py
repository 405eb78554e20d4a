"""StableHLO's operators, CHLO's, and JAX's custom calls. Importing a module enters its rules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnxport.formats.stablehlo.elements import fixed_shape
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules import (  # noqa: F401
    arithmetic,
    bits,
    broadcasts,
    complex,
    control,
    convolution,
    indexing,
    linear,
    movement,
    products,
    quantization,
    random,
    reductions,
    sorting,
    windows,
)
from onnxport.formats.stablehlo.rules.table import ELEMENTWISE, RULES, require
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, constant
from onnxport.translation.source import SourceNode

__all__ = ["RULES", "around"]


def around(node: SourceNode, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """Spares the rules from knowing of broadcasts, complex numbers, quantized types and empty results."""
    types: list[Shaped] = node.facts["result_types"]
    if types and all(0 in type.dims and None not in type.dims for type in types):
        return [_empty(type) for type in types]
    rule = partial(complex.apply, node.op, rule=rule)
    if node.op in ELEMENTWISE:
        alike = node.facts["operand_types"][node.op == "stablehlo.select" :]
        require(
            len(set(map(quantization.computed_type, alike))) < 2, "its operands must have one element type"
        )
        rule = partial(broadcasts.apply, rule=rule)
    results = quantization.apply(node, operands, rule)
    require(len(results) == len(types), f"it has {len(results)} results, not {len(types)}")
    return list(map(_as_declared, results, types))


def _empty(type: Shaped) -> Tensor | Complex:
    array = np.empty(fixed_shape(type), type.dtype)
    return Complex.of(array) if type.dtype.kind == "c" else constant(array)


def _as_declared(result: Any, type: Shaped) -> Any:
    """A scalar's shape is left alone, since a region of scalars may be running on whole tensors."""
    if not isinstance(result, Tensor | Complex):
        return result
    if result.dtype == type.dtype and _fixed_sizes(result) == type.dims:
        return result
    if type.dims:
        result = (
            result.map(lambda x: x.assume(type.dims))
            if isinstance(result, Complex)
            else result.assume(type.dims)
        )
    dims = result.dims if type.dims and result.dims is not None else type.dims
    sizes_agree = len(dims) == len(type.dims) and all(
        found == declared or declared is None or not isinstance(found, int)
        for found, declared in zip(dims, type.dims, strict=True)
    )
    if result.dtype != type.dtype or not sizes_agree:
        require(
            False, f"its result is {result.dtype.name}{list(dims)}, not {type.dtype.name}{list(type.dims)}"
        )
    return result


def _fixed_sizes(x: Tensor | Complex) -> tuple[int | None, ...] | None:
    return None if x.dims is None else tuple(size if isinstance(size, int) else None for size in x.dims)
