"""Replaying a graph through the builder. Every pass is this, with a rewrite for some nodes."""

import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import TypeAlias

from onnxport.graph.nodes import NESTING
from onnxport.graph.types import TensorType
from onnxport.tensor import builder, surrogates
from onnxport.tensor.control import Step, cond, loop
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Graph, Model, Node

Inputs: TypeAlias = Sequence[Tensor | None]
# Given an old node and its inputs in the new graph, the new results, or None to keep the node.
Rewrite: TypeAlias = Callable[[Node, Inputs], Tensor | Sequence[Tensor] | None]
Copies: TypeAlias = dict[Tensor | None, Tensor]
# Those of a node's old outputs that are still needed, and their new values.
_Copied: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor]]


def rebuild(
    model: Model,
    rewrite: Rewrite | None = None,
    intercept: builder.Interceptor | None = None,
    *,
    only: Container[str] | None = None,
    copies: Copies | None = None,
) -> Model:
    """`rewrite` sees each old node once, or `only` those of some operators. `intercept` sees every new one.

    `copies` is filled, as it goes, with what has become of each value that did not stay as it was.
    """
    inputs = model.graph.inputs
    with (
        builder.new_graph(intercept) if intercept else builder.same_graph(model.graph),
        surrogates.kept(False),
    ):
        replay = _Replay(rewrite, only, {} if copies is None else copies, same_inputs=True)
        outputs = replay.run(model.graph, inputs)
    if all(map(operator.is_, outputs, model.graph.outputs)):
        return model  # with all that has been worked out about it
    return replace(model, graph=Graph(inputs, outputs))


def without_surrogates(model: Model) -> Model:
    """A model that will not be differentiated any more."""
    return rebuild(model) if surrogates.OP in model.graph.operators else model


def inline(graph: Graph, arguments: Sequence[Tensor], rewrite: Rewrite | None = None) -> list[Tensor]:
    """The outputs of a graph, built again in the current one from `arguments`."""
    return _Replay(rewrite, None, {}, same_inputs=False).run(graph, arguments)


def reapply(node: Node, inputs: Inputs, **attrs: object) -> tuple[Tensor, ...]:
    """A node without subgraphs again, on other inputs and with some attributes changed."""
    if node.domain is surrogates.DOMAIN:
        return (surrogates.with_gradient_of(*(x for x in inputs if x is not None)),)
    if node.domain is not None:
        return builder.declare(node.op, inputs, node.attrs, [x.type for x in node.outputs], node.domain)
    return builder.apply(node.op, inputs, {**node.attrs, **attrs} if attrs else node.attrs, len(node.outputs))


class _Replay:
    def __init__(self, rewrite: Rewrite | None, only: Container[str] | None, new: Copies, same_inputs: bool):
        self._rewrite, self._only, self._new = rewrite, only, new
        # On other inputs, a size that depends on the data would need a symbol of its own.
        self._same_inputs = same_inputs

    def run(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        new, rewrite, only = self._new, self._rewrite, self._only
        if arguments is not graph.inputs:
            new.update(zip(graph.inputs, arguments, strict=True))
        outer, scope = builder.current_origin(), builder.current_scope() if self._same_inputs else None
        with builder.originating(outer) as current:
            for node in graph.nodes:
                is_same = not new or new.keys().isdisjoint(node.inputs)
                inputs = node.inputs if is_same else tuple(map(new.get, node.inputs, node.inputs))
                current.origin = node.origin or outer
                olds: Sequence[Tensor] = node.outputs
                results = None
                if rewrite and (only is None or node.op in only):
                    results = rewrite(node, inputs)
                if results is not None:
                    results = (results,) if isinstance(results, Tensor) else results
                elif is_same and scope and node.scope is scope and node.form:
                    results = builder.retain(node, scope)
                else:
                    olds, results = self._copy(node, inputs, graph)
                if results is not olds:
                    self._replace(olds, results)
        return [new.get(x, x) for x in graph.outputs]

    def _copy(self, node: Node, inputs: builder.Operands, graph: Graph) -> _Copied:
        if node.op in NESTING and node.domain is None:
            return (self._copy_if if node.op == "If" else self._copy_loop)(node, inputs, graph.used)
        if self._same_inputs and node.domain is None and _are_alike(node.inputs, inputs):
            return node.outputs, builder.repeat(node, inputs)
        return node.outputs, reapply(node, inputs)

    def _replace(self, olds: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Passes on each name, and whatever the source said of the type that inference cannot find."""
        assert len(olds) == len(results)
        for index, old in enumerate(olds):
            if (new := results[index]) is old:
                continue
            self._new[old] = new
            if new.label is None and (new.node is not None or new.data is not None):
                new.label = old.label
            is_other = old.type is not new.type and old.type != new.type
            if is_other and builder.is_local(new) and isinstance(old.type, TensorType):
                new.narrow_to(old.type)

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


def _are_alike(olds: Inputs, news: Inputs) -> bool:
    """Whether inference and folding could learn nothing from the new inputs."""
    for index, old in enumerate(olds):
        new = news[index]
        if new is old or new is None or old is None:
            continue
        has_same_type = old.type is new.type or old.type == new.type
        if new.data is not None or old.contents != new.contents or not has_same_type:
            return False
    return True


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
