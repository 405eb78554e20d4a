"""What lowering must know of a runtime: the kernels that it lacks, and the nodes that it gets wrong."""

from collections.abc import Callable
from typing import TypeAlias

from onnxport.graph.schemas import OPSET
from onnxport.lowering.decompositions.table import Decompositions
from onnxport.lowering.kernels import Kernels
from onnxport.tensor.nodes import Node

Fault: TypeAlias = Callable[[Node], bool]


class Faults:
    """Nodes that a runtime accepts and gets wrong, or fails on in a run. Each is decomposed instead."""

    def __init__(self) -> None:
        self._by_op: dict[str, list[Fault]] = {}
        # Decompositions that make sense only for this runtime. They are tried before the common ones.
        self.workarounds = Decompositions()

    def of(self, *ops: str) -> Callable[[Fault], Fault]:
        def register(fault: Fault) -> Fault:
            for op in ops:
                self._by_op.setdefault(op, []).append(fault)
            return fault

        return register

    def copy(self) -> "Faults":
        """To which another release can add its own."""
        other = Faults()
        other._by_op = {op: list(faults) for op, faults in self._by_op.items()}
        other.workarounds = self.workarounds.copy()
        return other

    def strike(self, node: Node) -> bool:
        return node.op in self._by_op and any(fault(node) for fault in self._by_op[node.op])


class Engine:
    """As it stands, one that runs all that the standard allows."""

    name: str
    default_opset: int = 18
    highest_opset: int = OPSET
    # Other domains pass, since users can add operators of their own to most runtimes.
    lacking_domains: frozenset[str] = frozenset()

    @property
    def kernels(self) -> Kernels:
        return Kernels()

    @property
    def faults(self) -> Faults:
        return Faults()
