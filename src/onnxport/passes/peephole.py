"""Local rewrites, keyed by the operator at which a pattern ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnxport.graph.nodes import Attributes, Graph, Model, Node
from onnxport.tensor import Tensor
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import producer


@dataclass(slots=True)
class Site:
    """An old node, with its inputs as the new graph has them."""

    node: Node
    inputs: Inputs
    graph: Graph
    visited: Mapping[Node, Inputs]  # the same for the nodes before it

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

    def sole(self, index: int, *ops: str) -> Node | None:
        """What makes an input, if only this node reads it, so that merging the two computes nothing twice."""
        made = producer(self.input(index), *ops)
        return made if made and len(made.outputs) == 1 and self.is_only_use(index) else None

    def maker(self, index: int, *ops: str) -> "Site | None":
        """What makes an input in the old graph, where its readers are known."""
        made = producer(self.node.input(index), *ops)
        if made is None or len(made.outputs) > 1 or made.scope is not self.node.scope:
            return None
        return Site(made, self.visited[made], self.graph, self.visited)

    def feeder(self, index: int, *ops: str) -> "Site | None":
        """Its maker, if only this node reads it. Unlike `sole`, this can be followed to any depth."""
        made = self.maker(index, *ops)
        return made if made and self.is_only_use(index) else None

    def is_only_use(self, index: int) -> bool:
        return len(self.graph.users[self.node[index]]) == 1

    def again(self, *inputs: Tensor | None, **attrs: Any) -> Tensor:
        """This node on other leading inputs."""
        return reapply(self.node, [*inputs, *self.inputs[len(inputs) :]], **attrs)[0]


Peephole: TypeAlias = Callable[[Site], Tensor | None]


@dataclass
class Peepholes:
    """A pass. At each node, the first rewrite that applies wins."""

    by_op: dict[str, list[Peephole]] = field(default_factory=dict)

    def at(self, *ops: str) -> Callable[[Peephole], Peephole]:
        def register(peephole: Peephole) -> Peephole:
            for name in ops:
                self.by_op.setdefault(name, []).append(peephole)
            return peephole

        return register

    def __or__(self, later: "Peepholes") -> "Peepholes":
        ops = self.by_op | later.by_op
        return Peepholes({name: self.by_op.get(name, []) + later.by_op.get(name, []) for name in ops})

    def __call__(self, model: Model) -> Model:
        visited: dict[Node, Inputs] = {}

        def rewrite(node: Node, inputs: Inputs) -> Tensor | None:
            visited[node] = inputs
            # A node whose inputs have become constants folds instead.
            if node.domain or len(node.outputs) > 1 or all(x is None or x.is_constant for x in inputs):
                return None
            site = Site(node, inputs, model.graph, visited)
            results = (peephole(site) for peephole in self.by_op.get(node.op, ()))
            return next((result for result in results if result is not None), None)

        return rebuild(model, rewrite) if any(node.op in self.by_op for node in model.graph.walk()) else model
