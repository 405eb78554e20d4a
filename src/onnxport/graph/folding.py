"""Constant folding: at once for small results, lazily for weights, and never into a larger file."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.evaluators import EVALUATORS, can_cast
from onnxport.graph.nodes import AttributeReference, Attributes, Node
from onnxport.graph.types import TensorType, Type
from onnxport.graph.weights import SMALL, Data, Weight, load

# A result may outgrow its operands up to this many elements. Past that, the run computes it.
GROWTH_LIMIT = 1 << 16
# A lazy weight replays its history on every load, so a long history is cut short.
_LONGEST_REPLAY = 48


def fold(node: Node, types: Sequence[Type]) -> list[Data] | None:
    if node.op not in EVALUATORS or not all(value is None or value.is_constant for value in node.inputs):
        return None
    if AttributeReference in map(type, node.attrs.values()):
        return None
    if node.op == "Cast" and not can_cast(node[0].dtype, node.attrs["to"]):
        return None
    operands = [None if value is None else value.data for value in node.inputs]
    present = [data for data in operands if data is not None]
    budget = max(GROWTH_LIMIT, sum(data.size for data in present))
    steps = 1 + sum(data.steps for data in present if isinstance(data, Weight))
    results: list[Data] = []
    for index, result in enumerate(types):
        assert isinstance(result, TensorType)
        compute = functools.partial(_evaluate, node.op, operands, node.attrs, index, result.dtype)
        if is_static(result.dims):
            size = math.prod(result.dims)
            if size > budget:
                return None
            if size > SMALL and steps <= _LONGEST_REPLAY:
                results.append(Weight(result.dims, result.dtype, compute, steps))
                continue
        elif node.op != "NonZero" or budget > GROWTH_LIMIT:
            return None
        try:
            results.append(compute())
        except (ArithmeticError, IndexError, TypeError, ValueError):
            # It may sit in a branch that never runs, so the failure is left for the run.
            return None
    return results


def _evaluate(op: str, operands: Sequence[Data | None], attrs: Attributes, index: int, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        result = EVALUATORS[op](*(None if data is None else load(data) for data in operands), **attrs)
        return np.asarray(result[index] if isinstance(result, list) else result).astype(dtype, copy=False)
