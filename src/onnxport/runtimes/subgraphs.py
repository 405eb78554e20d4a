"""Builds a Loop or an If again, with a change to the values that go into its subgraphs or come out."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.disguises import copy_of
from onnxport.tensor import Step, Tensor, cond, constant, loop
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import inline, rebuild
from onnxport.tensor.simplify import is_all

Carried: TypeAlias = Sequence[Tensor]
# Called inside a subgraph, it gives what is to be read there in place of some outer values.
Substitutes: TypeAlias = Callable[[], Mapping[Tensor, Tensor]]


def carried_by(node: Node) -> Carried:
    """As its body gets them."""
    body: Graph = node.attrs["body"]
    return body.inputs[2:]


def may_not_turn(node: Node) -> bool:
    trips = node.input(0)
    return not (is_all(node[1], True) and (trips is None or (trips.is_constant and int(trips) > 0)))


def turns_by_data(node: Node) -> bool:
    """Whether the inputs' shapes leave it open if a Loop has any turns."""
    return not all(follows_from_sizes(x) for x in node.inputs[:2] if x is not None)


def replacing(
    model: Model, applies: Callable[[Node], bool], replace: Callable[[Node], Sequence[Tensor] | None]
) -> Model:
    """Each such node once, the inner ones first, though its replacement builds it again."""
    is_replacing = False

    def once(node: Node) -> Sequence[Tensor] | None:
        nonlocal is_replacing
        if is_replacing or not applies(node):
            return None
        is_replacing = True
        results = replace(node)
        is_replacing = False
        return results

    return rebuild(model, intercept=once) if any(map(applies, model.graph.walk())) else model


def built_again(
    node: Node, giving: Callable[[Tensor], Tensor] = lambda y: y, *, reading: Substitutes = dict
) -> list[Tensor]:
    """An If or a Loop. `giving` changes every result of a subgraph."""
    if node.op == "Loop":
        return loop_again(node, giving=giving, reading=reading)

    def results(name: str) -> list[Tensor]:
        return list(map(giving, _inline(node.attrs[name], [], reading())))

    return cond(node[0], lambda: results("then_branch"), lambda: results("else_branch"))


def loop_again(
    node: Node,
    *,
    starting: Callable[[Carried], Carried] = list,
    entering: Callable[[Carried], Carried] = list,
    leaving: Callable[[Tensor, Carried, Carried], Carried] = lambda _turn, _olds, news: news,
    giving: Callable[[Tensor], Tensor] = lambda y: y,
    reading: Substitutes = dict,
) -> list[Tensor]:
    """The first three change the carried values: before the loop, before each turn, and after it.

    `giving` changes every result of a turn.
    """
    count = len(carried_by(node))

    def turn(number: Tensor, *olds: Tensor) -> Step:
        arguments = [number, constant(True), *entering(olds)]
        again, *results = map(giving, _inline(node.attrs["body"], arguments, reading()))
        return Step(leaving(number, olds, results[:count]), results[count:], again)

    starts = starting([node[2 + index] for index in range(count)])
    return loop(turn, starts, trips=node.input(0), proceed=node[1])


def _inline(graph: Graph, arguments: Carried, substitutes: Mapping[Tensor, Tensor]) -> list[Tensor]:
    with_more_inputs = Graph([*graph.inputs, *substitutes], graph.outputs, graph.scope)
    return inline(with_more_inputs, [*arguments, *substitutes.values()])


def copying_what_it_carries(*_: Tensor | None, node: Node) -> list[Tensor]:
    """The way round a turn that spoils a value before it has read it."""
    return loop_again(node, entering=lambda carried: list(map(copy_of, carried)))
