"""Gradients of branches and loops. These rules give one for each `active` value that the node reads."""

import functools
from collections.abc import Callable, Sequence

from onnxport.autodiff.reverse import is_differentiable, pullback
from onnxport.autodiff.sequences import added, zeros_like
from onnxport.autodiff.table import differentiates
from onnxport.graph.types import TensorType
from onnxport.tensor import Step, Tensor, cond, constant, loop, op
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
    count, state_at = _recorded(node, body, starts)
    moving = [index for index, x in enumerate(starts) if is_differentiable(x)]

    def back(turn: Tensor, *carried: Tensor) -> Step:
        index = count - 1 - turn
        state = state_at(index)

        def forward(*values: Tensor) -> list[Tensor]:
            varied = dict(zip(moving, values, strict=False))
            inputs = [index, constant(True), *(varied.get(i, x) for i, x in enumerate(state))]
            return _run(body, active, *inputs, *values[len(moving) :])[1:]

        own = dict(zip(moving, carried, strict=False))
        scanned = [None if seed is None else op.Gather(seed, index) for seed in seeds[len(starts) :]]
        found = pullback(
            forward, [*(state[i] for i in moving), *active], [*map(own.get, range(len(starts))), *scanned]
        )
        return Step([*found[: len(moving)], *map(added, carried[len(moving) :], found[len(moving) :])])

    ends = [x if x.type == y.type else y for x, y in zip(starts, node.outputs, strict=False)]
    last = [zeros_like(ends[i]) if (seed := seeds[i]) is None else seed for i in moving]
    results = loop(back, [*last, *map(zeros_like, active)], trips=count)
    totals = dict(zip(active, results[len(moving) :], strict=True))
    for index, g in zip(moving, results, strict=False):
        if starts[index] in totals:
            totals[starts[index]] = added(totals[starts[index]], g)
    return list(totals.values())


def _recorded(
    node: Node, body: Graph, starts: Sequence[Tensor]
) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
    """The number of turns, and what gives the values that one of them starts with.

    A tensor that keeps its shape is stacked, and any other is appended to a sequence. Sequences cannot be
    kept in either way, so where a gradient reads one, the loop runs again as far as that turn.
    """
    types = [x.type for x in body.inputs[2:]]
    tensors = [index for index, type in enumerate(types) if isinstance(type, TensorType)]
    stacked = [index for index in tensors if types[index] == starts[index].type]
    listed = [index for index in tensors if index not in stacked]

    def advance(index: Tensor, *state: Tensor) -> Step:
        again, *results = _run(body, [], index, constant(True), *state)
        return Step(results[: len(state)], proceed=again)

    def record(index: Tensor, count: Tensor, *carried: Tensor) -> Step:
        lists, state = carried[: len(listed)], carried[len(listed) :]
        longer = [op.SequenceInsert(earlier, state[i]) for i, earlier in zip(listed, lists, strict=True)]
        step = advance(index, *state)
        return Step([count + 1, *longer, *step.carried], [state[i] for i in stacked], step.proceed)

    empty = [op.SequenceEmpty(dtype=starts[index].dtype) for index in listed]
    count, *results = loop(record, [0, *empty, *starts], trips=node.input(0), proceed=node[1])

    def state_at(turn: Tensor) -> list[Tensor]:
        state = list(starts) if len(tensors) == len(starts) else loop(advance, starts, trips=turn)
        for index, values in zip(listed, results, strict=False):
            state[index] = op.SequenceAt(values, turn)
        for index, rows in zip(stacked, results[len(listed) + len(starts) :], strict=True):
            state[index] = op.Gather(rows, turn).reshape(starts[index].shape)
        return state

    return count, state_at
