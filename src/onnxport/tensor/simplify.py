"""Rewrites that are always a gain, and so are made as each node is built. None changes a bit of a result."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from onnxport.graph.contents import elements
from onnxport.graph.dims import Dims, Symbol, is_static
from onnxport.graph.dtypes import BOOL, UNKNOWN, DType, is_float
from onnxport.graph.families import RESHAPING
from onnxport.graph.nodes import Contents
from onnxport.graph.shapes import reduced_axes
from onnxport.graph.types import OptionalType
from onnxport.tensor import builder, op
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Node

Simplifier: TypeAlias = Callable[[Node], Tensor | None]
SIMPLIFIERS: dict[str, Simplifier] = {}


def producer(value: Tensor | None, *ops: str) -> Node | None:
    """The node that makes a value, if it is one of these standard operators."""
    node = None if value is None else value.node
    return node if node is not None and node.op in ops and node.domain is None else None


def source_through(value: Tensor, *ops: str) -> Tensor:
    """What a value is made from, going back along the first inputs of any of these operators."""
    while node := producer(value, *ops):
        value = node[0]
    return value


def is_all(value: Tensor | None, number: float) -> bool:
    """Whether a value is a small constant that holds nothing but this number."""
    known = None if value is None else value.known
    # Nearly always the first element settles it.
    return known is not None and (
        not known.size or (known.item(0) == number and bool((known == number).all()))
    )


def _simplifies(*ops: str) -> Callable[[Simplifier], Simplifier]:
    def register(simplifier: Simplifier) -> Simplifier:
        SIMPLIFIERS.update(dict.fromkeys(ops, simplifier))
        return simplifier

    return register


def _has_result_shape(value: Tensor, node: Node) -> bool:
    return value.dims is not None and value.dims == node.output.dims


@_simplifies("Identity")
def _identity(node: Node) -> Tensor:
    return node[0]


@_simplifies("Concat", "Sum", "Max", "Min", "Mean")
def _variadic(node: Node) -> Tensor | None:
    operands = node.dependencies
    if len(operands) == 1:
        return node[0]
    if node.op != "Concat":
        return None
    axis = node.attrs["axis"]
    filled = [x for x in operands if x.dims is None or x.dims[axis] != 0]
    if 0 < len(filled) < len(operands):
        return op.Concat(*filled, axis=axis)
    return _same_sizes(node)


@_simplifies("Expand", "Tile", "Squeeze")
def _when_shape_is_kept(node: Node) -> Tensor | None:
    if _has_result_shape(node[0], node):
        return node[0]
    inner = producer(node[0], "Unsqueeze")
    return inner[0] if node.op == "Squeeze" and inner and _has_result_shape(inner[0], node) else None


@_simplifies("Unsqueeze", "Flatten")
def _undo_reshaping(node: Node) -> Tensor | None:
    if _has_result_shape(node[0], node):
        return node[0]
    inner = producer(node[0], *RESHAPING)
    return inner[0] if inner and _has_result_shape(inner[0], node) else None


@_simplifies("Reshape")
def _reshape(node: Node) -> Tensor | None:
    """A constant shape in place of a computed one, and one Reshape in place of a chain."""
    x, result, sizes = node[0], node.output.dims, elements(node[1])
    if _has_result_shape(x, node):
        return x
    if result is None or sizes is None:
        return None
    inner = producer(x, *RESHAPING)
    for source in (inner[0], x) if inner else (x,):
        if _has_result_shape(source, node):
            return source
        if (shape := _constant_shape(source, result, sizes)) is not None:
            unchanged = source is x and shape == list(sizes) and not node.attrs["allowzero"]
            return None if unchanged else op.Reshape(source, shape)
    if inner and node.attrs["allowzero"]:
        return op.Reshape(inner[0], node[1], allowzero=1)
    return None


def _constant_shape(source: Tensor, result: Dims, sizes: Contents) -> list[int] | None:
    """The result's shape with 0 for each size that `source` has at the same axis, and one -1."""
    if 0 in result:
        return None
    shape = [
        dim if isinstance(dim, int) else 0 if _has_dim(source, axis, dim) else -1
        for axis, dim in enumerate(result)
    ]
    # -1 cannot be worked out beside a size that turns out to be zero, so don't bring that about.
    if shape.count(-1) > 1 or (-1 in shape and 0 in shape and sizes[shape.index(-1)] != -1):
        return None
    return shape


def _has_dim(x: Tensor, axis: int, dim: Symbol) -> bool:
    return x.dims is not None and x.dims[axis : axis + 1] == (dim,)


def transposed(x: Tensor, perm: tuple[int, ...]) -> Tensor:
    """Layouts make so many pairs that cancel that it pays to build no node for them."""
    inner = x.node
    if inner and inner.op == "Transpose" and not inner.domain and _undoes(perm, inner.attrs.get("perm")):
        return inner[0]
    return builder.apply("Transpose", [x], {"perm": perm})[0]


@functools.lru_cache(maxsize=1 << 10)
def _undoes(second: tuple[int, ...], first: object) -> bool:
    return first == inverse(second) and sorted(second) == list(range(len(second)))


@functools.lru_cache(maxsize=1 << 10)
def inverse(perm: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


@functools.lru_cache(maxsize=1 << 10)
def is_in_order(perm: tuple[int, ...]) -> bool:
    return list(perm) == sorted(perm)


@_simplifies("Transpose")
def _transpose(node: Node) -> Tensor | None:
    x, perm = node[0], node.attrs.get("perm")
    if perm is None:
        return None if x.dims is None else x if x.rank < 2 else x.transpose(range(x.rank)[::-1])
    if is_in_order(perm):
        return x
    if x.node is None or x.node.op not in ("Transpose", "DequantizeLinear"):
        return None
    if (inner := producer(x, "Transpose")) and "perm" in inner.attrs:
        return inner[0].transpose([inner.attrs["perm"][axis] for axis in perm])
    if (inner := producer(x, "DequantizeLinear")) and inner[0].is_constant:
        # Quantized weights are transposed as integers, so they stay as small as they were.
        blocked = inner.attrs["block_size"]
        rest = [p.transpose(perm) if blocked else p for p in inner.dependencies[1:]]
        axis = perm.index(inner.attrs["axis"] % len(perm))
        return op.DequantizeLinear(inner[0].transpose(perm), *rest, **{**inner.attrs, "axis": axis})
    return None


@_simplifies("Shape")
def _shape(node: Node) -> Tensor | None:
    """Read the sizes from before a Transpose, which may then have no other use."""
    inner = producer(node[0], "Transpose")
    if inner is None or "perm" not in inner.attrs:
        return None
    return op.Gather(
        op.Shape(inner[0]), list(inner.attrs["perm"][node.attrs["start"] : node.attrs.get("end")])
    )


@_simplifies("Gather")
def _gather(node: Node) -> Tensor | None:
    inner = producer(node[0], "Gather")
    if inner and node[1].known is not None and inner[1].known is not None:
        picks_from_vectors = inner[0].dims is not None and inner[0].rank == inner[1].rank == 1
        if picks_from_vectors:
            return op.Gather(inner[0], op.Gather(inner[1], node[1]))
    return _same_sizes(node)


def _same_sizes(node: Node) -> Tensor | None:
    """An earlier tensor that holds the very sizes which this node puts together again."""
    result = node.output
    if result.contents is None or None in result.contents:
        return None
    earlier = node.dependencies[0]
    while earlier.type != result.type or earlier.contents != result.contents:
        if earlier.node is None or earlier.contents is None:
            return None
        earlier = earlier.node[0]
    return earlier


@_simplifies("Cast")
def _cast(node: Node) -> Tensor | None:
    x, dtype = node[0], node.output.dtype
    if x.dtype == dtype:
        return x
    inner = producer(x, "Cast")
    if inner and _holds(x.dtype, inner[0].dtype):
        if dtype == inner[0].dtype:
            return inner[0]
        # Between floats and integers, what is out of range depends on the type that it comes from.
        if dtype.kind in "biuf" and is_float(x.dtype) == is_float(dtype):
            return op.Cast(inner[0], **node.attrs)
    return _same_sizes(node)


def _holds(wide: DType, narrow: DType) -> bool:
    if wide.kind not in "iuf" or narrow.kind not in "biuf":
        return False
    # numpy calls int64 to float64 safe, though it rounds.
    return narrow == BOOL or (np.can_cast(narrow, wide) and narrow.itemsize < wide.itemsize)


@_simplifies("CastLike")
def _cast_like(node: Node) -> Tensor | None:
    return None if node[1].dtype == UNKNOWN else op.Cast(node[0], to=node[1].dtype, **node.attrs)


_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": True, "Or": False}


@_simplifies(*_NEUTRAL)
def _neutral_operand(node: Node) -> Tensor | None:
    a, b = node[0], node[1]
    if b.known is not None and _leaves_alone(node, a, b):
        return a
    commutes = node.op not in ("Sub", "Div", "Pow")
    return b if a.known is not None and commutes and _leaves_alone(node, b, a) else None


def _leaves_alone(node: Node, kept: Tensor, other: Tensor) -> bool:
    is_neutral = is_all(other, _NEUTRAL[node.op]) and not _loses_minus_zero(node, other)
    return is_neutral and (other.dims == () or _has_result_shape(kept, node))


def _loses_minus_zero(node: Node, operand: Tensor) -> bool:
    """-0 + 0 and -0 - -0 are both 0."""
    if node.op not in ("Add", "Sub") or not is_float(operand.dtype):
        return False
    return bool(np.any(np.signbit(operand.numpy()) == (node.op == "Sub")))


@_simplifies("OptionalHasElement")
def _has_element(node: Node) -> Tensor | None:
    x = node.input(0)
    return (
        None if x is not None and isinstance(x.type, OptionalType) else op.Identity(np.bool_(x is not None))
    )


@_simplifies("OptionalGetElement")
def _get_element(node: Node) -> Tensor | None:
    return None if isinstance(node[0].type, OptionalType) else node[0]


@_simplifies("Not")
def _not(node: Node) -> Tensor | None:
    inner = producer(node[0], "Not")
    return inner[0] if inner else None


@_simplifies("Where")
def _where(node: Node) -> Tensor | None:
    if inner := producer(node[0], "Not"):
        return op.Where(inner[0], node[2], node[1])
    for truth, chosen in ((True, node[1]), (False, node[2])):
        if is_all(node[0], truth) and _has_result_shape(chosen, node):
            return chosen
    return None


@_simplifies("Equal")
def _equal(node: Node) -> Tensor | None:
    """Graphs test sizes against -1 or each other, and the answer is often known."""
    a, b = elements(node[0]), elements(node[1])
    if not a or not b or not is_static(node.output.dims):
        return None
    answers = []
    for x, y in np.broadcast(np.array(a, object), np.array(b, object)):
        negative = any(isinstance(e, int) and e < 0 for e in (x, y))
        if None in (x, y) or (x != y and Symbol in (type(x), type(y)) and not negative):
            return None
        answers.append(x == y)
    return op.Identity(np.reshape(answers, node.output.dims))


@_simplifies("Slice")
def _slice(node: Node) -> Tensor | None:
    steps = node.input(4)
    forwards = steps is None or (steps.known is not None and bool(np.all(steps.known > 0)))
    return node[0] if forwards and _has_result_shape(node[0], node) else None


@_simplifies("Pad")
def _pad(node: Node) -> Tensor | None:
    return node[0] if is_all(node[1], 0) else None


@_simplifies("Clip")
def _clip(node: Node) -> Tensor | None:
    return node[0] if len(node.inputs) == 1 else None


@_simplifies("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def _reduce(node: Node) -> Tensor | None:
    x = node[0]
    axes = None if x.dims is None else reduced_axes(node)
    if x.dims is None or axes is None or any(x.dims[axis] != 1 for axis in axes):
        return None
    return x if node.attrs["keepdims"] else x.squeeze(axes)
