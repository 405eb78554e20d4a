"""A model as its framework stored it: what every reader makes, and what the rules are run over."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from onnxport.graph.types import Type
from onnxport.graph.weights import Data

# A tensor's name; several, for an operand that is a list; or None for an absent one.
Reference: TypeAlias = str | tuple[str, ...] | None
# A branch, loop body or function, as a rule receives it: call it to build its nodes.
Body: TypeAlias = Callable[..., list[Any]]
# Stands around every rule: given the node, its operands and the rule, gives the node's results.
Around: TypeAlias = Callable[["SourceNode", list[Any], Callable[[list[Any]], list[Any]]], list[Any]]


@dataclass(slots=True, eq=False)
class SourceNode:
    op: str
    name: str
    inputs: Sequence[Reference]
    outputs: Sequence[Reference]
    # A SourceGraph among these, or a tuple of them, reaches the rule as a Body.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # Operands that go to the rule by keyword, in place of the attribute of that name.
    keywords: Mapping[str, Reference] = field(default_factory=dict)
    # What the reader knows of the node, such as its result types. A rule asks for one by keyword.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Whether it must run even if nothing reads its results, as an assignment must.
    has_effect: bool = False

    @property
    def subgraphs(self) -> list[SourceGraph]:
        graphs: list[SourceGraph] = []
        for value in (*self.attrs.values(), *self.facts.values()):
            if type(value) is SourceGraph:
                graphs.append(value)
            elif type(value) is tuple and value and type(value[0]) is SourceGraph:
                graphs += value
        return graphs


@dataclass(eq=False)
class SourceGraph:
    """Nodes in the order in which they run. A name may be assigned again.

    A subgraph reads by name whatever it does not define from the graph around it.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[SourceNode]
    # Arrays and lazy weights become constant tensors; any other object reaches the rules as it is.
    constants: Mapping[str, Any] = field(default_factory=dict)
    # Needed for the model's inputs. For other tensors it gives the rank where inference cannot.
    types: Mapping[str, Type] = field(default_factory=dict)

    @cached_property
    def subgraphs(self) -> Mapping[SourceNode, Sequence[SourceGraph]]:
        """Of the few nodes that have any."""
        return {node: graphs for node in self.nodes if (graphs := node.subgraphs)}

    @cached_property
    def _liveness(self) -> tuple[list[SourceNode], set[str]]:
        live, needed, nested = set(self.outputs), [], self.subgraphs
        for node in reversed(self.nodes):
            written, subgraphs = names_in(node.outputs), nested.get(node, ())
            if not live.isdisjoint(written) or node.has_effect or any(g.has_effect for g in subgraphs):
                needed.append(node)
                live.difference_update(written)
                live.update(names_in(node.inputs))
                if node.keywords:
                    live.update(names_in(node.keywords.values()))
                for graph in subgraphs:
                    live |= graph.captures
        return needed[::-1], live.difference(self.inputs, self.constants)

    @property
    def live_nodes(self) -> list[SourceNode]:
        """The nodes that the outputs need, so that training and saving never cause a refusal."""
        return self._liveness[0]

    @property
    def captures(self) -> set[str]:
        return self._liveness[1]

    @cached_property
    def has_effect(self) -> bool:
        return any(node.has_effect for node in self.walk())

    def walk(self) -> Iterator[SourceNode]:
        """Every live node, with those of each subgraph once."""
        pending, seen = [self], {self}
        while pending:
            outer = pending.pop()
            yield from outer.live_nodes
            for node in filter(outer.subgraphs.__contains__, outer.live_nodes):
                pending += (graph for graph in dict.fromkeys(outer.subgraphs[node]) if graph not in seen)
                seen.update(outer.subgraphs[node])


@dataclass
class SourceModel:
    format: str
    description: str  # for people: "Paddle PIR", "TensorFlow SavedModel"
    graph: SourceGraph
    # What users call the graph's inputs and outputs, where that is not the tensors' own names.
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    # The variables' values before the first call: given here, or assigned by the initializer.
    variables: Mapping[str, Any] = field(default_factory=dict)
    initializer: SourceGraph | None = None
    around: Around | None = None
    defaults: Mapping[str, Data] = field(default_factory=dict)  # for inputs that may be left out
    # Rules for the operators that the file itself defines, such as its functions.
    own_rules: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()  # all that the model was read from, which no output may replace
    untrained: Collection[str] = ()  # the constants that the framework's training would leave alone
    examples: Mapping[str, Sequence[int]] = field(
        default_factory=dict
    )  # the shapes that inputs were traced with
    advice: str | None = None  # another way out, for the refusal of an unsupported operator


def names_in(references: Iterable[Reference]) -> list[str]:
    names = []
    for reference in references:
        if isinstance(reference, str):
            names.append(reference)
        elif reference is not None:
            names += reference
    return names
