"""Replaying a graph through the builder. Every pass is this, with a rewrite for some nodes."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from onnxport.graph.nodes import NESTING
from onnxport.graph.types import TensorType, refine
from onnxport.tensor import builder, surrogates
from onnxport.tensor.control import Step, cond, loop
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Graph, Model, Node

Inputs: TypeAlias = Sequence[Tensor | None]
# Given an old node and its inputs in the new graph, the new results, or None to keep the node.
Rewrite: TypeAlias = Callable[[Node, Inputs], Tensor | Sequence[Tensor] | None]
# Those of a node's old outputs that are still needed, and their new values.
_Copied: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor]]


def rebuild(
    model: Model, rewrite: Rewrite | None = None, intercept: builder.Interceptor | None = None
) -> Model:
    """`rewrite` sees each old node once; `intercept` sees every node that the new graph gets."""
    inputs = model.graph.inputs
    with (
        builder.new_graph(intercept) if intercept else builder.same_graph(model.graph),
        surrogates.kept(False),
    ):
        outputs = _Replay(rewrite, same_inputs=True).run(model.graph, inputs)
    if all(map(operator.is_, outputs, model.graph.outputs)):
        return model  # with all that has been worked out about it
    return replace(model, graph=Graph(inputs, outputs))


def without_surrogates(model: Model) -> Model:
    """A model that will not be differentiated any more."""
    return rebuild(model) if any(node.domain is surrogates.DOMAIN for node in model.graph.walk()) else model


def inline(graph: Graph, arguments: Sequence[Tensor], rewrite: Rewrite | None = None) -> list[Tensor]:
    """The outputs of a graph, built again in the current one from `arguments`."""
    return _Replay(rewrite).run(graph, arguments)


def reapply(node: Node, inputs: Inputs, **attrs: object) -> tuple[Tensor, ...]:
    """A node without subgraphs again, on other inputs and with some attributes changed."""
    if node.domain is surrogates.DOMAIN:
        return (surrogates.with_gradient_of(*(x for x in inputs if x is not None)),)
    if node.domain is not None:
        return builder.declare(node.op, inputs, node.attrs, [x.type for x in node.outputs], node.domain)
    return builder.apply(node.op, inputs, {**node.attrs, **attrs} if attrs else node.attrs, len(node.outputs))


class _Replay:
    def __init__(self, rewrite: Rewrite | None, same_inputs: bool = False):
        # On other inputs, a size that depends on the data would need a symbol of its own.
        self._same_inputs = same_inputs
        self._rewrite = rewrite
        self._new: dict[Tensor | None, Tensor] = {}

    def run(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        new, outer = self._new, builder.current_origin()
        new.update(zip(graph.inputs, arguments, strict=True))
        with builder.originating(outer):
            for node in graph.nodes:
                builder.set_origin(node.origin or outer)
                for old, result in zip(*self._copy(node, graph), strict=True):
                    new[old] = result
                    if result is not old:
                        _inherit(old, result)
        return [new.get(x, x) for x in graph.outputs]

    def _copy(self, node: Node, graph: Graph) -> _Copied:
        inputs: Inputs = list(map(self._new.get, node.inputs, node.inputs))
        if self._rewrite and (results := self._rewrite(node, inputs)) is not None:
            return node.outputs, [results] if isinstance(results, Tensor) else results
        if node.domain is None and node.op in NESTING:
            return (self._copy_if if node.op == "If" else self._copy_loop)(node, inputs, graph.used)
        is_alike = self._same_inputs and not node.domain and all(map(_is_alike, node.inputs, inputs))
        return node.outputs, (builder.repeat if is_alike else reapply)(node, inputs)

    def _copy_if(self, node: Node, inputs: Inputs, used: set[Tensor]) -> _Copied:
        kept = [index for index, output in enumerate(node.outputs) if output in used]
        then, otherwise = (_giving(node.attrs[name], kept) for name in ("then_branch", "else_branch"))
        assert inputs[0] is not None
        results = cond(inputs[0], lambda: self.run(then, []), lambda: self.run(otherwise, []))
        return [node.outputs[index] for index in kept], results

    def _copy_loop(self, node: Node, inputs: Inputs, used: set[Tensor]) -> _Copied:
        proceed, *initial = (x for x in inputs[1:] if x is not None)
        kept, body = _live_part(node, used)
        live = [index for index in kept if index < len(initial)]

        def turn(count: Tensor, *carried: Tensor) -> Step:
            arguments = [count, *body.inputs[1:]]
            for index, value in zip(live, carried, strict=True):
                arguments[2 + index] = value
            again, *results = self.run(body, arguments)
            return Step(results[: len(live)], results[len(live) :], again)

        results = loop(turn, [initial[index] for index in live], trips=inputs[0], proceed=proceed)
        return [node.outputs[index] for index in kept], results


def _is_alike(old: Tensor | None, new: Tensor | None) -> bool:
    """Whether inference and folding could learn nothing new from an input."""
    if old is new or old is None or new is None:
        return old is new
    return (
        new.data is None and (old.type is new.type or old.type == new.type) and old.contents == new.contents
    )


def _giving(graph: Graph, indices: Sequence[int]) -> Graph:
    """The graph with only some of its outputs."""
    if len(indices) == len(graph.outputs):
        return graph
    return Graph(graph.inputs, [graph.outputs[index] for index in indices], graph.scope)


def _live_part(loop: Node, used: set[Tensor]) -> tuple[list[int], Graph]:
    """The results that are read, after the loop or by its next turn, and the body that gives just those."""
    kept = {index for index, output in enumerate(loop.outputs) if output in used}
    while True:
        body = _giving(loop.attrs["body"], [0, *(1 + index for index in sorted(kept))])
        needed = kept | {index for index, carried in enumerate(body.inputs[2:]) if carried in body.used}
        if needed == kept:
            return sorted(kept), body
        kept = needed


def _inherit(old: Tensor, new: Tensor) -> None:
    """Pass on the name, and whatever the source said of the type that inference cannot find."""
    if new.label is None and (new.node is not None or new.is_constant):
        new.label = old.label
    differs = old.type is not new.type and old.type != new.type and builder.is_local(new)
    if differs and isinstance(old.type, TensorType) and isinstance(new.type, TensorType):
        new.type = refine(new.type, old.type)
