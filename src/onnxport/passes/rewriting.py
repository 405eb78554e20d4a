"""Local rewrites: a pattern of operators, then a function that states the conditions and gives the result.

    @MERGE_WINDOWS.rewrite("Pad", "Conv", exact=True)
    def pad_into_conv(pad: Node, conv: Site) -> Tensor | None: ...

A pattern lists operators in the order that data flows, each feeding the first input of the next, with `|`
between alternatives. It matches only nodes whose operands and result have known ranks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from onnxport.graph.dims import Dims
from onnxport.graph.nodes import Attributes
from onnxport.graph.window import Window
from onnxport.passes.facts import Facts
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Copies, Inputs, reapply, rebuild

Function = TypeVar("Function", bound=Callable[..., Tensor | None])


def made_by(value: Tensor | None, *ops: str) -> Node | None:
    """The node that makes a value, if it is one of these operators, has one result and knows its ranks."""
    node = None if value is None else value.node
    return node if node is not None and node.op in ops and _is_matchable(node) else None


def _is_matchable(node: Node) -> bool:
    for x in node.inputs:
        if x is not None and x.dims is None:
            return False
    return node.domain is None and len(node.outputs) == 1 and node.output.dims is not None


def are_constant(values: Iterable[Tensor | None]) -> bool:
    """Absent ones count as constant."""
    for x in values:  # noqa: SIM110  # a generator takes three times as long
        if x is not None and x.data is None:
            return False
    return True


@dataclass(slots=True)
class Site:
    """An old node, with its inputs as the new graph has them."""

    node: Node
    inputs: Inputs
    facts: Facts  # of the old graph
    copies: Copies  # what has become of the values before it

    def __getitem__(self, index: int) -> Tensor:
        value = self.inputs[index]
        assert value is not None
        return value

    def input(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def attrs(self) -> Attributes:
        return self.node.attrs

    @property
    def window(self) -> Window:
        return Window.of(self.node)

    @property
    def result_dims(self) -> Dims:
        return self.node.output.ranked_dims

    @property
    def is_pinned(self) -> bool:
        """Whether the result must keep every bit."""
        return self.node.output in self.facts.pinned

    def sole(self, index: int, *ops: str) -> Node | None:
        """What makes an input, if only this node reads it, so that merging the two computes nothing twice."""
        made = made_by(self.input(index), *ops)
        return made if made and self.is_only_use(index) else None

    def maker(self, index: int, *ops: str) -> Site | None:
        """What makes an input in the old graph, where its readers are known."""
        made = made_by(self.node.input(index), *ops)
        if made is None or made.scope is not self.node.scope:
            return None
        return Site(made, tuple(map(self.copies.get, made.inputs, made.inputs)), self.facts, self.copies)

    def feeder(self, index: int, *ops: str) -> Site | None:
        """Its maker, if only this node reads it. Unlike `sole`, this can be followed to any depth."""
        made = self.maker(index, *ops)
        return made if made and self.is_only_use(index) else None

    def is_only_use(self, index: int) -> bool:
        return self.facts.has_one_reader(self.node[index])

    def again(self, *inputs: Tensor | None, **attrs: object) -> Tensor:
        """This node on other leading inputs."""
        return reapply(self.node, [*inputs, *self.inputs[len(inputs) :]], **attrs)[0]


class Rewrite(NamedTuple):
    function: Callable[..., Tensor | None]
    earlier: list[list[str]]  # the alternatives for each node before the site, the nearest first
    exact: bool
    only_reader: bool
    needs: list[list[str]]  # a graph that has none of some of these alternatives cannot hold the pattern

    def may_follow(self, op: str | None) -> bool:
        return not self.earlier or op in self.earlier[0]

    def at(self, site: Site) -> Tensor | None:
        nodes: list[Node] = []
        for ops in self.earlier:
            if (node := made_by(nodes[0][0] if nodes else site[0], *ops)) is None:
                return None
            nodes.insert(0, node)
        if (self.only_reader and not site.is_only_use(0)) or (not self.exact and site.is_pinned):
            return None
        return self.function(*nodes, site)


@dataclass
class Rewrites:
    """Rewrites that are tried in one walk over a graph. At each node, the first that applies wins."""

    by_op: dict[str, list[Rewrite]] = field(default_factory=dict)

    def rewrite(
        self, *pattern: str, exact: bool = False, only_reader: bool = False, needs: str | None = None
    ) -> Callable[[Function], Function]:
        """The function takes a Node of the new graph for each operator but the last, and then the Site.

        `exact` promises that what the source computed without rounding keeps its bits. Any other rewrite
        is not tried on a pinned value. `only_reader` asks that nothing else reads the site's first input.
        `needs` is an operator that the function looks for itself, without which a graph is not searched.
        """
        last, *earlier = (link.split("|") for link in reversed(pattern))

        def register(function: Function) -> Function:
            for name in last:
                needed = [[name], *earlier, *([needs.split("|")] if needs else [])]
                self.by_op.setdefault(name, []).append(Rewrite(function, earlier, exact, only_reader, needed))
            return function

        return register

    def __or__(self, later: Rewrites) -> Rewrites:
        ops = self.by_op | later.by_op
        return Rewrites({name: self.by_op.get(name, []) + later.by_op.get(name, []) for name in ops})

    def __call__(self, model: Model) -> Model:
        is_absent = model.graph.operators.isdisjoint
        if all(any(map(is_absent, x.needs)) for rewrites in self.by_op.values() for x in rewrites):
            return model
        copies: Copies = {}
        facts = Facts(model.graph)

        @cache
        def candidates(earlier: str | None, op: str) -> list[Rewrite]:
            return [rewrite for rewrite in self.by_op[op] if rewrite.may_follow(earlier)]

        def first_that_applies(node: Node, inputs: Inputs) -> Tensor | None:
            maker = inputs[0].node if inputs and inputs[0] is not None else None
            rewrites = candidates(maker.op if maker else None, node.op)
            # A node whose inputs have become constants folds instead.
            if not rewrites or are_constant(inputs) or not _is_matchable(node):
                return None
            site = Site(node, inputs, facts, copies)
            for rewrite in rewrites:
                if (result := rewrite.at(site)) is not None:
                    return result
            return None

        return rebuild(model, first_that_applies, only=self.by_op, copies=copies)
