"""How large a tensor's elements can be in any run. It spares the nodes that deal with an infinity.

A normalisation bounds its result whatever it is given, and so do the dense layers that follow it.
"""

import math
from collections.abc import Callable

import numpy as np
from ml_dtypes import finfo

from onnxport.graph.dims import Dims, is_static
from onnxport.graph.dtypes import bit_width, is_float
from onnxport.graph.shapes import reduced_axes
from onnxport.graph.tiles import tiles
from onnxport.ops.foresight import PICKING
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all, producer

_NO_LARGER = PICKING | {"Abs", "Cast", "Gelu", "HardSwish", "Neg", "Relu"}  # than their first operand
_WITHIN_ONE = frozenset({"Cos", "HardSigmoid", "Sigmoid", "Sin", "Softmax", "Tanh"})
_DEEPEST = 48
_MOST_ELEMENTS = 2.0**63


def largest_magnitude(x: Tensor) -> float:
    """Infinity if nothing bounds it. It may still hold NaN."""
    found: dict[Tensor, float] = {}

    def largest(value: Tensor | None, depth: int) -> float:
        if value is None:
            return 0
        if value not in found:
            size = measured(value, depth) if depth else math.inf
            found[value] = size if size <= _largest_finite(value) else math.inf
        return found[value]

    def measured(value: Tensor, depth: int) -> float:
        if not is_float(value.dtype):
            return _largest_finite(value)
        if value.data is not None:
            return float(np.max([abs(tile).max() for tile in tiles(value.data)], initial=0))
        if value.node is None or value.node.domain is not None or value.dims is None:
            return math.inf
        return _of_result(value.node, lambda operand: largest(operand, depth - 1))

    return largest(x, _DEEPEST)


def _largest_finite(x: Tensor) -> float:
    if not is_float(x.dtype):
        return 2.0 ** bit_width(x.dtype)
    return float(finfo(x.dtype).max)  # type: ignore[no-untyped-call]


def _of_result(node: Node, largest: Callable[[Tensor | None], float]) -> float:
    def product(count: float, a: Tensor | None, b: Tensor) -> float:
        """Weights are read only if they decide it."""
        first = count * (1 if a is None else largest(a))
        return first * largest(b) if first < math.inf else first

    if node.op in _WITHIN_ONE:
        return 1
    if node.op in _NO_LARGER:
        return largest(node[0])
    if (count := _count_under_root(node)) is not None:
        return math.sqrt(count)
    match node.op:
        case "Add" | "Sub":
            return sum(map(largest, node.inputs))
        case "Concat" | "Where":
            return max(map(largest, node.inputs))
        case "ConstantOfShape":
            return float(np.abs(node.attrs.get("value", 0)).max())
        case "Mul":
            return product(1, node[0], node[1])
        case "MatMul":
            return product(_count(node[0].ranked_dims[-1:]), node[0], node[1])
        case "Conv":
            return product(_count(node[1].ranked_dims[1:]), node[0], node[1]) + largest(node.input(2))
        case "LayerNormalization" | "InstanceNormalization" if node.attrs["epsilon"] > 0:
            count = _count(node[0].ranked_dims[node.attrs.get("axis", 2) :])
            return product(math.sqrt(count), None, node[1]) + largest(node.input(2))
    return math.inf


def _count(dims: Dims) -> float:
    return math.prod(dims) if is_static(dims) else _MOST_ELEMENTS


def _count_under_root(node: Node) -> float | None:
    """For `x / Sqrt(mean(x * x) + epsilon)`, the number of elements in each mean."""
    inverse = producer(node[1], "Reciprocal") if node.op == "Mul" else None
    root = producer(inverse[0] if inverse else node[1] if node.op == "Div" else None, "Sqrt")
    total = root and producer(root[0], "Add")
    mean = total and producer(total[0], "ReduceMean")
    if not (total and mean and mean.attrs["keepdims"] and total[1].known is not None):
        return None
    square, axes = producer(mean[0], "Mul", "Pow"), reduced_axes(mean)
    if square is None or axes is None or not (total[1].known > 0).all():
        return None
    is_square = square[1] is square[0] if square.op == "Mul" else is_all(square[1], 2)
    if not is_square or _unwidened(square[0]) is not _unwidened(node[0]):
        return None
    return _count(tuple(square[0].ranked_dims[axis] for axis in axes))


def _unwidened(x: Tensor) -> Tensor:
    cast = producer(x, "Cast")
    return cast[0] if cast and is_float(cast[0].dtype) and cast[0].dtype.itemsize < x.dtype.itemsize else x
