"""Registers gradient rules. One takes the result's gradient, the inputs, and attributes by keyword."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from onnxport.graph.dims import Symbol
from onnxport.lowering.decompositions.table import Decompositions
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node

# Given the gradients of a node's outputs, and which of its dependencies need one: a gradient for each
# dependency that it has one for, or None if it does not apply to this node.
Rule: TypeAlias = Callable[[Node, Sequence[Tensor | None], Sequence[Tensor]], Sequence[Tensor | None] | None]
Function = TypeVar("Function", bound=Callable[..., Any])

RULES: dict[str, Rule] = {}
# Forms of an operator that are fit only to be differentiated: far slower than its kernel, or not rounded.
EQUIVALENTS = Decompositions()
equivalent = EQUIVALENTS.decomposes


def differentiates(*ops: str) -> Callable[[Function], Function]:
    """Besides attributes, the function may name the result `y`, the `node`, and `seeds` for every output."""

    def register(function: Function) -> Function:
        wanted = inspect.signature(function).parameters

        def rule(node: Node, seeds: Sequence[Tensor | None], active: Sequence[Tensor]) -> Any:
            offered = {**node.attrs, "y": node.output, "node": node, "seeds": seeds, "active": active}
            keywords = {name: offered[name] for name in wanted if name in offered}
            result = function(seeds[0], *node.inputs, **keywords)
            return [result] if isinstance(result, Tensor) else result

        RULES.update(dict.fromkeys(ops, rule))
        return function

    return register


def unbroadcast(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of `x`, from that of its copies in the shape of `y`."""
    g = g.sum(range(y.rank - x.rank))
    pairs = list(zip(x.ranked_dims, y.ranked_dims[y.rank - x.rank :], strict=True))
    if any(isinstance(own, Symbol) and own != size for own, size in pairs):
        # Only a run can tell whether such a size is 1.
        return g.sum(op.NonZero(op.Shape(x) == 1)[0], keepdims=True)
    return g.sum([axis for axis, (own, size) in enumerate(pairs) if own != size], keepdims=True)
