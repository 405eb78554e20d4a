"""Replaces each node that the target cannot run, as it is built, by nodes that it can."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from onnxport.base.diagnostics import notify, warn
from onnxport.base.errors import OpsetError, UnsupportedError
from onnxport.graph.dtypes import dtype_name
from onnxport.graph.types import TensorType
from onnxport.lowering import retyping
from onnxport.lowering.decompositions import decompositions_of
from onnxport.lowering.engine import Fault
from onnxport.lowering.spelling import spell
from onnxport.lowering.target import PRIMITIVES, Target
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Node

# Decompositions that lead to each other may add an axis each time round.
_HIGHEST_RANK = 16


class Obstacle(NamedTuple):
    reason: str
    type_variables: tuple[str, ...] = ()  # those whose element type is the trouble
    tolerable: bool = False  # whether the node may stay if nothing can replace it
    fault: Fault | None = None  # so that the way round one may lead to another


class Legalizer:
    """An interceptor. What it builds comes through it again, so replacements need not be legal."""

    def __init__(self, target: Target):
        self._target = target
        self._opset = target.opset
        self._kernels, self._faults = target.engine.kernels, target.engine.faults
        self._in_progress: set[Hashable] = set()
        self._inexact: dict[Tensor, str] = {}
        self._refused: dict[Node, str] = {}

    def obstacle(self, node: Node) -> Obstacle | None:
        name = self._target.engine.name
        if node.domain is not None:
            is_lacking = node.domain.name in self._target.engine.lacking_domains
            return Obstacle(f"{name} has no {node.domain.name}.{node.op}") if is_lacking else None
        if node.op in self._target.without:
            return Obstacle(f"{node.op} is excluded, and cannot be decomposed here")
        try:
            spelt = spell(node, self._opset).op
        except OpsetError as error:
            return Obstacle(str(error))
        if not self._kernels.of(spelt, self._opset):
            return Obstacle(f"{name} has no {spelt} at opset {self._opset}")
        if lacking := self._kernels.lacking_types(node, spelt, self._opset):
            names = " and ".join(map(dtype_name, dict.fromkeys(lacking.values())))
            names += (
                "" if all(isinstance(x.type, TensorType) for x in node.outputs) else " sequences or optionals"
            )
            return Obstacle(f"{spelt} cannot run on {names} at opset {self._opset}", tuple(lacking))
        if (form := self._kernels.lacking_form(node)) is not None:
            return Obstacle(f"{name} cannot run {node.op} with {' and '.join(form) or 'its defaults'}")
        if fault := self._faults.strike(node):
            return Obstacle(f"{name} miscomputes or fails on this {node.op}", fault=fault)
        if self._target.primitives and node.op not in PRIMITIVES:
            return Obstacle(f"{node.op} is not a primitive", tolerable=True)
        return None

    def __call__(self, node: Node) -> Sequence[Tensor] | None:
        obstacle = self.obstacle(node)
        if obstacle is None:
            return None
        # A decomposition that comes back to where it began has failed.
        key = node.op, obstacle, *(None if x.dims is None else x.rank for x in node.dependencies)
        is_runaway = bool(self._in_progress) and (node.output.known_rank or 0) > _HIGHEST_RANK
        if key not in self._in_progress and node.domain is None and not is_runaway:
            self._in_progress.add(key)
            try:
                results = self._replacement(node, obstacle)
            finally:
                self._in_progress.remove(key)
            if results is not None or obstacle.tolerable:
                return results
        if self._in_progress:
            raise OpsetError(obstacle.reason)
        # It stays for now, so that the refusal can name all the others too.
        self._refused[node] = obstacle.reason
        return None

    def _replacement(self, node: Node, obstacle: Obstacle) -> Sequence[Tensor] | None:
        for attempt in self._attempts(node, obstacle):
            # Decompositions need ranks and constants that a node may lack, and legal parts.
            with suppress(UnsupportedError):
                if (results := attempt()) is not None:
                    return results
        return None

    def _attempts(self, node: Node, obstacle: Obstacle) -> Iterator[Callable[[], Sequence[Tensor] | None]]:
        """The exact ways first."""

        def runs(dtypes: retyping.Retyping) -> bool:
            return not self._kernels.lacking_types(node, spell(node, self._opset).op, self._opset, dtypes)

        for dtypes in filter(runs, retyping.exact(node, obstacle.type_variables)):
            yield partial(retyping.computed_in, node, dtypes)
        for decomposition in (*self._faults.workarounds.of(node.op), *decompositions_of(node.op)):
            yield partial(decomposition, node)
        # A part of a decomposition is never approximated, since the next one to be tried may be exact.
        if self._target.approximates and len(self._in_progress) == 1:
            for dtypes in filter(runs, retyping.inexact(node, obstacle.type_variables)):
                yield partial(self._approximate, node, dtypes, obstacle)

    def _approximate(self, node: Node, dtypes: retyping.Retyping, obstacle: Obstacle) -> Sequence[Tensor]:
        results = retyping.computed_in(node, dtypes)
        message = (
            f"{obstacle.reason}, and is only approximated in {' and '.join(map(dtype_name, dtypes.values()))}"
        )
        self._inexact.update(dict.fromkeys(results, f"{node.origin}: {message}" if node.origin else message))
        return results

    def report(self, graph: Graph) -> None:
        """Refuse a finished graph, or warn of its approximations. Abandoned attempts don't count."""
        first_of_each: dict[str, Node] = {}
        for node in filter(self._refused.__contains__, graph.walk()):
            first_of_each.setdefault(self._refused[node], node)
        if first_of_each:
            raise OpsetError(*(f"{x.origin}: {why}" if x.origin else why for why, x in first_of_each.items()))
        for value, message in self._inexact.items():
            source = value.node[0] if value.node and value.node.op == "Cast" else value
            if source in graph.users:
                warn(message)
        remaining = {node.op for node in graph.walk() if node.domain is None} - PRIMITIVES
        if self._target.primitives and remaining:
            notify(f"these operators cannot be lowered to primitives: {', '.join(sorted(remaining))}")
