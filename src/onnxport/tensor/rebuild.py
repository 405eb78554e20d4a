"""Replaying a graph through the builder. Every pass is this, with a rewrite for some nodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from onnxport.graph.nodes import Graph, Model, Node
from onnxport.graph.types import TensorType, refine
from onnxport.tensor import builder
from onnxport.tensor.control import Step, cond, loop
from onnxport.tensor.core import Tensor

Inputs: TypeAlias = Sequence[Tensor | None]
# Given an old node and its inputs in the new graph, the new results, or None to keep the node.
Rewrite: TypeAlias = Callable[[Node, Inputs], Tensor | Sequence[Tensor] | None]


def rebuild(
    model: Model, rewrite: Rewrite | None = None, intercept: builder.Interceptor | None = None
) -> Model:
    """`rewrite` sees each old node once; `intercept` sees every node that the new graph gets."""
    inputs = model.graph.inputs
    with builder.new_graph(intercept):
        return replace(model, graph=Graph(inputs, inline(model.graph, inputs, rewrite)))


def inline(graph: Graph, arguments: Sequence[Tensor], rewrite: Rewrite | None = None) -> list[Tensor]:
    """The outputs of a graph, built again in the current one from `arguments`."""
    return _Replay(rewrite).run(graph, arguments)


def reapply(node: Node, inputs: Inputs, **attrs: object) -> tuple[Tensor, ...]:
    """A node without subgraphs again, on other inputs and with some attributes changed."""
    if node.domain is not None:
        return builder.declare(node.op, inputs, node.attrs, [x.type for x in node.outputs], node.domain)
    return builder.apply(node.op, inputs, {**node.attrs, **attrs}, len(node.outputs))


class _Replay:
    def __init__(self, rewrite: Rewrite | None):
        self._rewrite = rewrite
        self._new: dict[Tensor, Tensor] = {}

    def run(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        new = self._new
        new.update(zip(graph.inputs, arguments, strict=True))
        for node in graph.nodes:
            inputs = [None if x is None else new.get(x, x) for x in node.inputs]
            with builder.originating(node.origin or builder.current_origin()):
                results = self._rewrite(node, inputs) if self._rewrite else None
                if results is None:
                    results = self._copy(node, inputs)
            for old, result in zip(
                node.outputs, [results] if isinstance(results, Tensor) else results, strict=True
            ):
                new[old] = result
                _inherit(old, result)
        return [new.get(x, x) for x in graph.outputs]

    def _copy(self, node: Node, inputs: Inputs) -> Sequence[Tensor]:
        if node.domain is not None or node.op not in ("If", "Loop"):
            return reapply(node, inputs)
        operands = [x for x in inputs if x is not None]
        if node.op == "If":
            then, otherwise = node.attrs["then_branch"], node.attrs["else_branch"]
            return cond(operands[0], lambda: self.run(then, []), lambda: self.run(otherwise, []))
        proceed, *initial = operands[inputs[0] is not None :]

        def turn(index: Tensor, *carried: Tensor) -> Step:
            body = node.attrs["body"]
            again, *results = self.run(body, [index, body.inputs[1], *carried])
            return Step(results[: len(carried)], results[len(carried) :], again)

        return loop(turn, initial, trips=inputs[0], proceed=proceed)


def _inherit(old: Tensor, new: Tensor) -> None:
    """Pass on the name, and whatever the source said of the type that inference cannot find."""
    if new.label is None and (new.node is not None or new.is_constant):
        new.label = old.label
    differs = old.type != new.type and builder.is_local(new)
    if differs and isinstance(old.type, TensorType) and isinstance(new.type, TensorType):
        new.type = refine(new.type, old.type)
