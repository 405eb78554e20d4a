"""Constant folding: at once for small results, lazily for weights, and never into a larger file."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.evaluators import EVALUATORS, can_cast
from onnxport.graph.families import RESHAPING
from onnxport.graph.nodes import Attributes, Node, has_references
from onnxport.graph.regions import OPENERS, Evaluate, Folded
from onnxport.graph.types import TensorType, Type
from onnxport.graph.weights import SMALL, Data, Weight, load

# A result may outgrow its operands up to this many elements. Past that, the run computes it.
GROWTH_LIMIT = 1 << 16
# A lazy weight replays its history on every load, so a long history is cut short.
_LONGEST_REPLAY = 48


def fold(node: Node, types: Sequence[Type]) -> list[Data] | None:
    if node.op not in EVALUATORS or not all(value is None or value.is_constant for value in node.inputs):
        return None
    if has_references(node.attrs):
        return None
    if node.op == "Cast" and not can_cast(node[0].dtype, node.attrs["to"]):
        return None
    if node.op in ("Gather", "GatherElements") and not _indices_fit(node):
        return None  # as for any failure below, but a weight would fail only as it is written
    operands = [None if value is None else value.data for value in node.inputs]
    present = [data for data in operands if data is not None]
    budget = max(GROWTH_LIMIT, sum(data.size for data in present))
    steps = 1 + sum(data.steps for data in present if isinstance(data, Weight))
    results: list[Data] = []
    for index, result in enumerate(types):
        assert isinstance(result, TensorType)
        evaluate = partial(_evaluate, node.op, node.attrs, index)
        compute = partial(_whole, evaluate, operands, result.dtype)
        if is_static(result.dims):
            size = math.prod(result.dims)
            if size > budget:
                return None
            if size > SMALL and steps <= _LONGEST_REPLAY and not _is_a_view(node):
                folded = Folded(operands, node.attrs, result.dims, result.dtype, evaluate)
                open = partial(OPENERS[node.op], folded) if node.op in OPENERS else None
                results.append(Weight(result.dims, result.dtype, compute, steps, open))
                continue
        elif node.op != "NonZero" or budget > GROWTH_LIMIT:
            return None
        try:
            results.append(compute())
        except (ArithmeticError, IndexError, TypeError, ValueError):
            # It may sit in a branch that never runs, so the failure is left for the run.
            return None
    return results


def _is_a_view(node: Node) -> bool:
    """Its result costs nothing to make or keep, and is written without a copy."""
    data = node[0].data if node.op in RESHAPING or node.op == "Transpose" else None
    if not isinstance(data, np.ndarray):
        return False
    moved = data.transpose(node.attrs.get("perm")) if node.op == "Transpose" else data
    return bool(moved.flags.c_contiguous)


def _indices_fit(gather: Node) -> bool:
    dims, indices = gather[0].dims, gather[1].numpy()
    assert is_static(dims)
    size = dims[gather.attrs["axis"]]
    return indices.dtype.kind in "iu" and bool(np.all((-size <= indices) & (indices < size)))


def _whole(evaluate: Evaluate, operands: Sequence[Data | None], dtype: DType) -> Array:
    return evaluate(dtype, [None if data is None else load(data) for data in operands])


def _evaluate(op: str, attrs: Attributes, index: int, dtype: DType, arrays: Sequence[Array | None]) -> Array:
    with np.errstate(all="ignore"):
        result = EVALUATORS[op](*arrays, **attrs)
        return np.asarray(result[index] if isinstance(result, list) else result).astype(dtype, copy=False)
