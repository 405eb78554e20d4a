"""Gradients of branches and loops. These rules give one for each `active` value that the node reads."""

import functools
from collections.abc import Sequence

from onnxport.autodiff.reverse import is_differentiable, pullback
from onnxport.autodiff.table import differentiates
from onnxport.base.errors import UnsupportedError
from onnxport.tensor import Step, Tensor, cond, constant, full_like, loop, op
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import inline

Seeds = Sequence[Tensor | None]


def _run(graph: Graph, captured: Sequence[Tensor], *arguments: Tensor) -> list[Tensor]:
    """A subgraph on its inputs, and then on other values in place of those that it captures."""
    return inline(Graph([*graph.inputs, *captured], graph.outputs, graph.scope), arguments)


@differentiates("If")
def branch(
    _: Tensor | None, condition: Tensor, *, seeds: Seeds, active: Sequence[Tensor], node: Node
) -> list[Tensor]:
    def through(name: str) -> list[Tensor]:
        return pullback(functools.partial(_run, node.attrs[name], active), active, seeds)

    return cond(condition, lambda: through("then_branch"), lambda: through("else_branch"))


@differentiates("Loop")
def repeat(
    *_: Tensor | None, body: Graph, seeds: Seeds, active: Sequence[Tensor], node: Node
) -> list[Tensor]:
    """The loop runs again to record what each turn starts with, and a second one goes back through those."""
    starts = [node[index] for index in range(2, len(node.inputs))]
    if any(x.dims is None for x in body.inputs):
        raise UnsupportedError(
            "Loop has no gradient where it carries a sequence, or a tensor whose rank varies"
        )
    count, history = _recorded(node, body, starts)
    moving = [index for index, x in enumerate(starts) if is_differentiable(x)]

    def back(turn: Tensor, *carried: Tensor) -> Step:
        index = count - 1 - turn
        state = [op.Gather(rows, index).reshape(x.shape) for rows, x in zip(history, starts, strict=True)]

        def forward(*values: Tensor) -> list[Tensor]:
            varied = dict(zip(moving, values, strict=False))
            inputs = [index, constant(True), *(varied.get(i, x) for i, x in enumerate(state))]
            results = _run(body, active, *inputs, *values[len(moving) :])[1:]
            return [results[i] for i in moving] + results[len(starts) :]

        scanned = [None if seed is None else op.Gather(seed, index) for seed in seeds[len(starts) :]]
        found = pullback(forward, [*(state[i] for i in moving), *active], [*carried[: len(moving)], *scanned])
        return Step([*found[: len(moving)], *map(op.Add, carried[len(moving) :], found[len(moving) :])])

    last = [full_like(starts[i], 0) if (seed := seeds[i]) is None else seed for i in moving]
    results = loop(back, [*last, *(full_like(x, 0) for x in active)], trips=count)
    totals = dict(zip(active, results[len(moving) :], strict=True))
    for index, g in zip(moving, results, strict=False):
        if starts[index] in totals:
            totals[starts[index]] += g
    return list(totals.values())


def _recorded(node: Node, body: Graph, starts: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    def turn(index: Tensor, count: Tensor, *carried: Tensor) -> Step:
        again, *results = _run(body, [], index, constant(True), *carried)
        return Step([count + 1, *results[: len(carried)]], carried, again)

    count, *results = loop(turn, [0, *starts], trips=node.input(0), proceed=node[1])
    return count, results[len(starts) :]
