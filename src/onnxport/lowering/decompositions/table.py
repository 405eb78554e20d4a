"""Registers decompositions. One is written like a rule: inputs by position, attributes by keyword."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node

# Gives a node's results, or None if it does not apply to this node.
Decomposition: TypeAlias = Callable[[Node], Sequence[Tensor] | None]
Function = TypeVar("Function", bound=Callable[..., Any])


class Decompositions:
    def __init__(self) -> None:
        self._by_op: dict[str, list[Decomposition]] = {}

    def of(self, op: str) -> Sequence[Decomposition]:
        return self._by_op.get(op, ())

    def include(self, other: "Decompositions") -> None:
        for op, decompositions in other._by_op.items():
            self._by_op.setdefault(op, []).extend(decompositions)

    def decomposes(
        self, *ops: str, when: Callable[[Node], bool] = lambda _: True
    ) -> Callable[[Function], Function]:
        """The function gets the attributes that it names, and the node itself if it names `node`."""

        def register(function: Function) -> Function:
            for op in ops:
                self._by_op.setdefault(op, []).append(_on_nodes(function, when))
            return function

        return register


def _on_nodes(
    function: Callable[..., Tensor | Sequence[Tensor] | None], applies: Callable[[Node], bool]
) -> Decomposition:
    wanted = inspect.signature(function).parameters

    def decompose(node: Node) -> Sequence[Tensor] | None:
        if not applies(node):
            return None
        offered = {**node.attrs, "node": node}
        result = function(*node.inputs, **{name: offered[name] for name in wanted if name in offered})
        if result is None:
            return None
        results = [result] if isinstance(result, Tensor) else result[: len(node.outputs)]
        return results if len(results) == len(node.outputs) else None

    return decompose


TABLE = Decompositions()
decomposes = TABLE.decomposes
