"""The elements of shape tensors, followed symbolically.

This is what lets `Reshape(x, Concat(Shape(x)[:1], [-1]))` keep the batch size of `x`, and turns
the fixed sizes of a partly dynamic shape into constants.
"""

from collections.abc import Callable

import numpy as np

from onnxport.graph.dims import Dim, Symbol, product, quotient
from onnxport.graph.dtypes import INT32, INT64
from onnxport.graph.families import RESHAPING
from onnxport.graph.nodes import Contents, Node, Value
from onnxport.graph.types import Type

_LONGEST = 64


def elements(value: Value) -> Contents | None:
    """What is known of each element of a short integer scalar or vector."""
    if value.contents is not None:
        return value.contents
    count = _count(value.type)
    if count is None:
        return None
    return (None,) * count if value.known is None else tuple(value.known.ravel().tolist())


def may_have_contents(type: Type) -> bool:
    return _count(type) is not None


def _count(type: Type) -> int | None:
    dims = type.dims
    if dims is None or len(dims) > 1 or type.dtype not in (INT32, INT64):
        return None
    count = dims[0] if dims else 1
    return count if isinstance(count, int) and count <= _LONGEST else None


def infer_contents(node: Node) -> Contents | None:
    """Of a node whose result may have any."""
    if node.op in ("Shape", "Size"):
        dims = node[0].dims
        if dims is None:
            return None
        return (product(dims),) if node.op == "Size" else dims[node.attrs["start"] : node.attrs.get("end")]
    operands = [elements(value) for value in node.dependencies]
    known = [operand for operand in operands if operand is not None]
    return _propagate(node, *known) if known and len(known) == len(operands) else None


def _propagate(node: Node, first: Contents, *rest: Contents) -> Contents | None:
    if node.op in RESHAPING:
        return first
    if node.op in _ARITHMETIC and len(rest) == 1:
        pairs = np.broadcast(np.array(first, object), np.array(rest[0], object))
        return tuple(None if a is None or b is None else _ARITHMETIC[node.op](a, b) for a, b in pairs)
    constant = all(value.known is not None for value in node.dependencies[1:])
    match node.op:
        case "Cast":
            return tuple(None if isinstance(e, int) and abs(e) >= 2**31 else e for e in first)
        case "Concat":
            return sum(rest, first)
        case "Gather" if constant:
            indices = node[1].numpy().ravel().tolist()
            return tuple(first[i] if -len(first) <= i < len(first) else None for i in indices)
        case "Slice" if constant and len(rest[0]) == 1:
            step = 1 if node.input(4) is None else node[4].numpy().item()
            return first[max(node[1].numpy().item(), -len(first)) : node[2].numpy().item() : step]
        case "ReduceProd" if None not in first and _count(node.output.type) == 1:
            return (product(e for e in first if e is not None),)
    return None


def _multiply(a: Dim, b: Dim) -> Dim | None:
    result = product([a, b])
    # A symbol is a size, so it cannot be negative.
    return None if isinstance(result, Symbol) and result.scale < 0 else _fitting(result)


def _add(a: Dim, b: Dim) -> Dim | None:
    if isinstance(a, int) and isinstance(b, int):
        return _fitting(a + b)
    return a if b == 0 else b if a == 0 else None


def _subtract(a: Dim, b: Dim) -> Dim | None:
    return 0 if a == b else _add(a, -b) if isinstance(b, int) else None


def _fitting(dim: Dim) -> Dim | None:
    """Python's integers don't wrap around, so leave alone what might."""
    return dim if isinstance(dim, Symbol) or abs(dim) < 2**31 else None


_ARITHMETIC: dict[str, Callable[[Dim, Dim], Dim | None]] = {
    "Add": _add,
    "Sub": _subtract,
    "Mul": _multiply,
    "Div": quotient,
}
