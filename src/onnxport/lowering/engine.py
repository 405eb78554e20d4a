"""What lowering must know of a runtime: the kernels that it lacks, and the nodes that it gets wrong."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from onnxport.base.contexts import holding
from onnxport.graph.schemas import OPSET
from onnxport.lowering.decompositions.table import Decompositions, Function
from onnxport.lowering.kernels import Kernels
from onnxport.tensor.nodes import Node

Fault: TypeAlias = Callable[[Node], bool]
_mended: ContextVar[frozenset[Fault]] = ContextVar("mended", default=frozenset())


class Faults:
    """Nodes that a runtime accepts and gets wrong, or fails on in a run. Each is decomposed instead."""

    def __init__(self, *shared: "Faults") -> None:
        self._by_op: dict[str, list[Fault]] = {}
        # Decompositions that make sense only for this runtime. They are tried before the common ones.
        self.workarounds = Decompositions()
        for other in shared:
            self.workarounds.include(other.workarounds)
            for op, faults in other._by_op.items():
                self._by_op.setdefault(op, []).extend(faults)

    def of(self, *ops: str) -> Callable[[Fault], Fault]:
        def register(fault: Fault) -> Fault:
            for op in ops:
                self._by_op.setdefault(op, []).append(fault)
            return fault

        return register

    def around(self, fault: Fault) -> Callable[[Function], Function]:
        """Register the way round one fault. It is written like any decomposition."""
        ops = (op for op, faults in self._by_op.items() if fault in faults)
        return self.workarounds.decomposes(*ops, when=fault)

    def mending(self, fault: Fault) -> Callable[[Function], Function]:
        """The same, for one that only prepares the node's operands. The fault does not strike it again."""

        def register(function: Function) -> Function:
            @functools.wraps(function)
            def sparing(*operands: object, **attrs: object) -> object:
                with holding(_mended, _mended.get() | {fault}):
                    return function(*operands, **attrs)

            self.around(fault)(sparing)
            return function

        return register

    def strike(self, node: Node) -> Fault | None:
        """The first that does."""
        faults = self._by_op.get(node.op)
        return next((x for x in faults if x(node) and x not in _mended.get()), None) if faults else None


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
