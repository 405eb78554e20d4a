"""Sorting by any comparator, and taking the first few. Equal elements always keep their order."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.arithmetic import compare, select
from onnxport.formats.stablehlo.rules.broadcasts import is_iota
from onnxport.formats.stablehlo.rules.movement import along
from onnxport.formats.stablehlo.rules.regions import Tensors, only, predicate, tracing
from onnxport.formats.stablehlo.rules.table import TAKING_COMPLEX, Number, Regions, require, rule, rule_in
from onnxport.graph.dtypes import BOOL, FLOAT64, INT32, is_float
from onnxport.ops.carried import flattened, rebuilt
from onnxport.ops.classification import is_negative_nan
from onnxport.tensor import (
    Size,
    Step,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    clip,
    constant,
    loop,
    op,
    vector,
    where,
)
from onnxport.tensor.sizes import as_size
from onnxport.translation.source import Body

# Whether each element of some tensors goes before that of others.
_Before = Callable[[Tensors, Tensors], Tensor]

# A float64 of these sizes lies beyond every narrower float, or between it and zero.
_HUGE, _TINY = 1e300, 1e-300
_MOST_KEYS = 8

# A bitonic network for any length. Each stage pairs the positions that differ in some bits, and is needed
# only if there are more elements than the half of the blocks that it merges.
_HALVES, _PAIRINGS = np.array(
    [
        (2**level, bits)
        for level in range(31)
        for bits in (2 ** (level + 1) - 1, *(2 ** np.arange(level)[::-1]))
    ]
).T.copy()


@rule_in(TAKING_COMPLEX, op="stablehlo.sort")
def sort(*operands: Number, dimension: int = -1, regions: Regions) -> list[Number]:
    require(bool(operands), "it has nothing to sort")
    return _first(operands, only(regions), dimension, None)


@rule(
    "ApproxTopK",
    ignore=["aggregate_to_topk", "is_fallback", "recall_target", "reduction_input_size_override", "top_k"],
)
def approximate_top_k(
    x: Tensor, positions: Tensor, *initial: Tensor, reduction_dim: int, regions: Regions, result: Shaped
) -> list[Number]:
    """Only a TPU approximates."""
    require(len(result.dims) == x.rank, "its result must have the operand's rank")
    return _first([x, positions], only(regions), reduction_dim, result.dims[x.axis(reduction_dim)])


@rule(
    "stablehlo.dynamic_approx_top_k",
    ignore=["aggregate_to_topk", "is_fallback", "recall_target", "reduction_input_size_override"],
)
def dynamic_approximate_top_k(
    x: Tensor,
    positions: Tensor,
    _lowest: Tensor,
    _none: Tensor,
    k: Size,
    *,
    reduction_dim: int,
    regions: Regions,
) -> list[Number]:
    return _first([x, positions], only(regions), reduction_dim, k)


@rule("chlo.top_k", "mhlo.topk", "stablehlo.dynamic_top_k", ignore=["is_stable"])
def top_k(x: Tensor, k: Size, *, largest: bool = True) -> list[Tensor]:
    axis = x.axis(-1)
    order = _order_by_keys(_keys(x, is_total=True), axis, as_size(k), descending=largest)
    return [op.GatherElements(x, order, axis=axis), order.astype(INT32)]


def _first(values: Sequence[Number], comparator: Body, axis: int, count: Size | None) -> list[Number]:
    xs = flattened(values)
    require(len({x.rank for x in xs}) == 1, "its operands must have one shape")
    axis = xs[0].axis(axis)
    count = xs[0].shape[axis] if count is None else count

    def before(firsts: Tensors, seconds: Tensors) -> Tensor:
        paired = zip(rebuilt(values, firsts), rebuilt(values, seconds), strict=True)
        return predicate(comparator, *itertools.chain.from_iterable(paired))

    if found := _keys_compared(before, xs):
        order = _order_by_keys(found[0], axis, count, descending=found[1])
    else:
        order = along(_order_by_network(before, xs, axis), axis, slice(count))
    return rebuilt(
        values,
        [order.astype(x.dtype) if is_iota(x, axis) else op.GatherElements(x, order, axis=axis) for x in xs],
    )


def _keys_compared(before: _Before, xs: Tensors) -> tuple[list[Tensor], bool] | None:
    """The keys of a comparator that goes by the leading operands in turn, and whether it descends."""
    forms = itertools.product(
        range(1, min(len(xs), _MOST_KEYS) + 1), ("LT", "GT"), ("CANONICAL", "TOTALORDER", "FLOAT")
    )
    with tracing(xs) as (firsts, seconds):
        answer = before(firsts, seconds)
        found = next((form for form in forms if answer is _in_turn(firsts, seconds, *form)), None)
    if found is None:
        return None
    count, direction, ordering = found
    return [key for x in xs[:count] for key in _keys(x, ordering == "TOTALORDER")], direction == "GT"


def _in_turn(firsts: Tensors, seconds: Tensors, count: int, direction: str, ordering: str) -> Tensor:
    """The comparator as JAX writes it, which first makes the two zeros one, and all NaNs one."""

    def canonical(x: Tensor) -> Tensor:
        if ordering != "CANONICAL" or not is_float(x.dtype):
            return x
        zero = constant(0, x.dtype)
        return select(x != x, constant(math.nan, x.dtype), select(x == zero, zero, x))

    holds = functools.partial(compare, compare_type="FLOAT" if ordering == "FLOAT" else "TOTALORDER")
    *leading, last = ((canonical(a), canonical(b)) for a, b in zip(firsts[:count], seconds, strict=False))
    answer = holds(*last, comparison_direction=direction)
    for pair in reversed(leading):
        answer = holds(*pair, comparison_direction=direction) | (
            holds(*pair, comparison_direction="EQ") & answer
        )
    return answer


def _keys(x: Tensor, is_total: bool) -> list[Tensor]:
    """Without NaN, which ONNX gives no place, and in the same order as `x` with NaN above all.

    The total order heeds the sign of a zero, and that of a NaN.
    """
    if not is_float(x.dtype):
        return [x.astype(INT32) if x.dtype == BOOL else x]
    is_lowest = is_negative_nan(x) if is_total else None

    def for_nan(top: Tensor) -> Tensor:
        return top if is_lowest is None else where(is_lowest, -top, top)

    if x.dtype == FLOAT64:
        signs = [(~ops.signbit(x)).astype(INT32)] if is_total else []
        return [for_nan(op.IsNaN(x).astype(INT32)), where(op.IsNaN(x), 0, x), *signs]
    wide = x.astype(FLOAT64)
    key = clip(wide, -_HUGE, _HUGE)
    key = key + clip(1 / wide, -_TINY, _TINY) if is_total else key
    return [where(op.IsNaN(x), for_nan(constant(math.inf, FLOAT64)), key)]


def _order_by_keys(keys: Tensors, axis: int, count: Size, *, descending: bool) -> Tensor:
    """TopK is stable, so sorting by the last key first leaves the ties of each in the order of the next."""
    order = None
    for number, key in reversed(list(enumerate(keys))):
        arranged = key if order is None else op.GatherElements(key, order, axis=axis)
        _, best = op.TopK(
            arranged, vector(key.shape[axis] if number else count), axis=axis, largest=descending
        )
        order = best if order is None else op.GatherElements(order, best, axis=axis)
    assert order is not None
    return order


def _order_by_network(before: _Before, xs: Tensors, axis: int) -> Tensor:
    shape, size = xs[0].shape, xs[0].shape[axis]
    positions, trailing = arange(size), range(1, len(shape) - axis)

    def exchange(stage: Tensor, order: Tensor) -> Step:
        partners = positions ^ op.Gather(_PAIRINGS, stage)
        partners = where(partners < size, partners, positions)
        other = op.Gather(order, partners, axis=axis)
        is_first = (positions < partners).unsqueeze(trailing)
        early, late = where(is_first, order, other), where(is_first, other, order)
        earlies, lates = ([op.GatherElements(x, side, axis=axis) for x in xs] for side in (early, late))
        swaps = before(lates, earlies) | (~before(earlies, lates) & (late < early))
        return Step([where(swaps, other, order)])

    stages = (constant(_HALVES) < as_tensor(size)).sum()
    (order,) = loop(exchange, [broadcast_to(positions.unsqueeze(trailing), shape)], trips=stages)
    return order.reshape(shape)
