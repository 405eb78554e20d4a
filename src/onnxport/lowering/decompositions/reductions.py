"""Reductions, running totals and the operators built on them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float, is_integer
from onnxport.graph.shapes import reduced_axes
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.retyping import precise
from onnxport.ops.arithmetic import logaddexp
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    cond,
    full,
    loop,
    op,
    pad,
    scan,
    unstack,
    where,
)
from onnxport.tensor.nodes import Node

# A product over at most this many elements is written out.
_SHORT = 8


def _like(node: Node, reduction: str, x: Tensor, **changes: int) -> Tensor:
    """Another reduction over the same axes."""
    result: Tensor = op.call(reduction, x, node.input(1), **{**node.attrs, **changes})
    return result


def _known_axes(node: Node) -> Sequence[int] | None:
    return None if node[0].dims is None else reduced_axes(node)


def _kept(node: Node, result: Tensor, axes: Sequence[int]) -> Tensor:
    return result.unsqueeze(axes) if node.attrs["keepdims"] else result


@decomposes("ReduceL1")
def l1(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    return _like(node, "ReduceSum", abs(x))


@decomposes("ReduceSumSquare")
def sum_square(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    return _like(node, "ReduceSum", x * x)


@decomposes("ReduceL2")
def l2(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    total = _like(node, "ReduceSum", x * x)
    return op.Sqrt(total) if is_float(x.dtype) else op.Sqrt(total.astype(np.float64)).astype(x.dtype)


@decomposes("ReduceLogSum")
def log_sum(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    return op.Log(_like(node, "ReduceSum", x))


@decomposes("ReduceLogSumExp")
def log_sum_exp(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    x = precise(x) if is_float(x.dtype) else x.astype(FLOAT64)
    largest = _like(node, "ReduceMax", x, keepdims=1)
    shift = where(abs(largest) < np.inf, largest, 0)
    total = op.Log(_like(node, "ReduceSum", op.Exp(x - shift)))
    return (total + shift.reshape(op.Shape(total))).astype(node.output.dtype)


@decomposes("ReduceMean")
def mean(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    """The mean of no floats is NaN, and that of no integers is 0."""
    total, axes = _like(node, "ReduceSum", precise(x) if is_float(x.dtype) else x), _known_axes(node)
    if axes is None:
        count = op.Div(op.Size(x), op.Max(op.Size(total), 1))
    else:
        count = as_tensor(math.prod(x.shape[axis] for axis in axes))
    count = count if is_float(x.dtype) else op.Max(count, 1)
    return op.Div(total, count.astype(total.dtype)).astype(x.dtype)


@decomposes("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
def over_no_listed_axes(x: Tensor, axes: Tensor | None = None, *, node: Node) -> Tensor | None:
    if axes is None or axes.dims != (0,):
        return None
    return x if node.attrs["noop_with_empty_axes"] else x.reduce(node.op, None, node.attrs["keepdims"])


@decomposes("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
def over_computed_axes(x: Tensor, axes: Tensor | None = None, *, node: Node) -> Tensor | None:
    if axes is None or axes.is_constant or x.dims is None:
        return None
    every = op.Equal(op.Size(axes), 0) & (not node.attrs["noop_with_empty_axes"])
    chosen = (arange(x.rank)[:, None] == axes % max(x.rank, 1)).any(1) | every
    for axis in range(x.rank):
        reduced = functools.partial(x.reduce, node.op, axis, True)
        (x,) = cond(chosen[axis], lambda: [reduced()], lambda: [x])  # noqa: B023  # traced at once
    return x if node.attrs["keepdims"] else x.reshape(op.Shape(x)[~chosen])


@decomposes("ReduceMax", "ReduceMin")
def of_booleans(x: Tensor, *_: Tensor, node: Node) -> Tensor | None:
    if x.dtype != BOOL:
        return None
    if node.op == "ReduceMax":
        return _like(node, "ReduceSum", x.astype(FLOAT32)) > 0
    return _like(node, "ReduceSum", (~x).astype(FLOAT32)) < 1


@decomposes("ReduceMin")
def minimum(x: Tensor, *_: Tensor, node: Node) -> Tensor:
    if is_float(x.dtype):
        return -_like(node, "ReduceMax", -x)
    return ~_like(node, "ReduceMax", ~x)


@decomposes("ReduceSum")
def sum_as_product_with_ones(x: Tensor, *_: Tensor, node: Node) -> Tensor | None:
    if x.dims is None and node.output.dims == ():
        return x.flatten().sum()
    if (axes := _known_axes(node)) is None:
        return None
    for axis in sorted(axes, reverse=True):
        x = (x.moveaxis(axis, -1).unsqueeze(-2) @ full([x.shape[axis], 1], 1, x.dtype)).squeeze([-2, -1])
    return _kept(node, x, axes)


@decomposes("ReduceSum")
def sum_by_digits(x: Tensor, *_: Tensor, node: Node) -> Tensor | None:
    """Of integers of any rank. float64 holds every sum of 16-bit digits."""
    if not is_integer(x.dtype):
        return None
    rest, totals = x.astype(INT64), []
    for shift in range(0, 8 * x.dtype.itemsize, 16):
        digits = rest % 2**16
        totals.append(_like(node, "ReduceSum", digits.astype(FLOAT64)).astype(INT64) * 2**shift)
        rest = op.Div(rest - digits, 2**16)
    total: Tensor = sum(totals[1:], totals[0])
    return total.astype(x.dtype)


@decomposes("ReduceProd")
def product(x: Tensor, *_: Tensor, node: Node) -> Tensor | None:
    if x.dims is None and node.output.dims == ():
        return x.flatten().prod()
    if (axes := _known_axes(node)) is None:
        return None
    for axis in sorted(axes, reverse=True):
        rows = x.moveaxis(axis, 0)
        if isinstance(count := rows.shape[0], int) and 0 < count <= _SHORT:
            x = functools.reduce(op.Mul, unstack(rows))
        else:
            (x,), _unused = scan(
                lambda total, row: ([total[0] * row[0]], []), [full(rows.shape[1:], 1, x.dtype)], [rows]
            )
    return _kept(node, x, axes)


@decomposes("CumSum", "CumProd")
def running_total(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int, node: Node) -> Tensor | None:
    if x.dims is None or not axis.is_constant:
        return None
    rows = x.moveaxis(int(axis), 0)

    def step(total: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        after = total[0] + row[0] if node.op == "CumSum" else total[0] * row[0]
        return [after], total if exclusive else [after]

    start = full(rows.shape[1:], int(node.op == "CumProd"), x.dtype)
    (totals,) = scan(step, [start], [rows], reverse=bool(reverse))[1]
    return totals.reshape(rows.shape).moveaxis(0, int(axis))


@decomposes("LogCumSumExp")
def by_doubling(x: Tensor, *, axis: int) -> Tensor | None:
    """Each step adds the totals that lie as far back as each reaches, so that they reach twice as far."""
    if x.dims is None:
        return None
    totals = precise(x).moveaxis(axis, 0)
    length = totals.shape[0]

    def doubled(totals: Tensor, reach: Size) -> Tensor:
        earlier = pad(totals[:-reach], [(reach, 0), *[(0, 0)] * (x.rank - 1)], value=-math.inf)
        return logaddexp(totals, earlier.assume(totals.ranked_dims))

    def step(_: Tensor, totals: Tensor, reach: Tensor) -> Step:
        return Step([doubled(totals, reach), 2 * reach], proceed=2 * reach < length)

    if isinstance(length, int):
        for power in range(max(length - 1, 0).bit_length()):
            totals = doubled(totals, 1 << power)
    else:
        totals, _ = loop(step, [totals, 1], proceed=length > 1)
    return totals.moveaxis(0, axis).astype(x.dtype)


@decomposes("ArgMax", "ArgMin")
def last_extreme(x: Tensor, *, axis: int, keepdims: int, select_last_index: int, node: Node) -> Tensor | None:
    if not select_last_index:
        return None
    backwards = op.Slice(x, [-1], [-(2**63)], [axis], [-1])
    first: Tensor = op.call(node.op, backwards, axis=axis, keepdims=keepdims)
    return op.Shape(x)[axis] - 1 - first


@decomposes("ArgMin")
def arg_min(x: Tensor, *, node: Node) -> Tensor:
    return op.ArgMax(-x if is_float(x.dtype) else ~x, **node.attrs)


@decomposes("TopK")
def smallest(x: Tensor, k: Tensor, *, axis: int, largest: int, sorted: int) -> Sequence[Tensor] | None:
    if largest:
        return None if sorted else op.TopK(x, k, axis=axis)
    values, indices = op.TopK(-x if is_float(x.dtype) else ~x, k, axis=axis)
    return -values if is_float(x.dtype) else ~values, indices


@decomposes("Softmax", "LogSoftmax", "Hardmax")
def along_last_axis(x: Tensor, *, axis: int, node: Node) -> Tensor | None:
    if x.dims is None or axis == x.rank - 1:
        return None
    result: Tensor = op.call(node.op, x.swapaxes(axis, -1), axis=-1)
    return result.swapaxes(axis, -1)


@decomposes("Softmax")
def softmax(x: Tensor, *, axis: int) -> Tensor:
    grown = op.Exp(x - x.max(axis, keepdims=True))
    return grown / grown.sum(axis, keepdims=True)


@decomposes("LogSoftmax")
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - op.Log(op.Exp(shifted).sum(axis, keepdims=True))


@decomposes("Hardmax")
def hardmax(x: Tensor, *, axis: int) -> Tensor:
    positions = arange(x.shape[axis]).unsqueeze(range(1, x.rank - x.axis(axis)))
    return (op.ArgMax(x, axis=axis) == positions).astype(x.dtype)


@decomposes("Size")
def size(x: Tensor) -> Tensor:
    return op.Shape(x).prod()
