"""Replaces each node that the target cannot run, as it is built, by nodes that it can."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from onnxport.diagnostics import warn
from onnxport.errors import OpsetError
from onnxport.graph.dtypes import dtype_name
from onnxport.graph.nodes import Graph, Node
from onnxport.lowering import kernels, retyping
from onnxport.lowering.decompositions import decompositions_of
from onnxport.lowering.faults import is_miscomputed
from onnxport.lowering.spelling import spell
from onnxport.tensor import Tensor


class Obstacle(NamedTuple):
    reason: str
    type_variables: tuple[str, ...] = ()  # those whose element type is the trouble


class Legalizer:
    """An interceptor. What it builds comes through it again, so replacements need not be legal."""

    def __init__(self, opset: int, banned: frozenset[str] = frozenset()):
        self._opset = opset
        self._banned = banned
        self._in_progress: set[Hashable] = set()
        self._inexact: dict[Tensor, str] = {}

    def obstacle(self, node: Node) -> Obstacle | None:
        if node.domain is not None:
            return None
        if node.op in self._banned:
            return Obstacle(f"{node.op} is excluded")
        try:
            spelt = spell(node, self._opset).op
        except OpsetError as error:
            return Obstacle(str(error))
        if not kernels.exists(spelt, self._opset):
            return Obstacle(f"onnxruntime has no {spelt} at opset {self._opset}")
        if lacking := kernels.lacking_types(node, spelt, self._opset):
            names = " and ".join(map(dtype_name, lacking.values()))
            return Obstacle(f"{spelt} cannot run on {names} at opset {self._opset}", tuple(lacking))
        return Obstacle(f"onnxruntime miscomputes this {node.op}") if is_miscomputed(node) else None

    def __call__(self, node: Node) -> Sequence[Tensor] | None:
        obstacle = self.obstacle(node)
        if obstacle is None:
            return None
        key = node.op, obstacle
        if key not in self._in_progress:
            self._in_progress.add(key)
            try:
                for attempt in self._attempts(node, obstacle):
                    try:
                        if (results := attempt()) is not None:
                            return results
                    except OpsetError:
                        continue
            finally:
                self._in_progress.remove(key)
        raise OpsetError(f"{node.origin}: {obstacle.reason}" if node.origin else obstacle.reason)

    def _attempts(self, node: Node, obstacle: Obstacle) -> Iterator[Callable[[], Sequence[Tensor] | None]]:
        """The exact ways first."""

        def runs(dtypes: retyping.Retyping) -> bool:
            return not kernels.lacking_types(node, spell(node, self._opset).op, self._opset, dtypes)

        for dtypes in filter(runs, retyping.exact(node, obstacle.type_variables)):
            yield partial(retyping.computed_in, node, dtypes)
        for decomposition in decompositions_of(node.op):
            yield partial(decomposition, node)
        for dtypes in filter(runs, retyping.inexact(node, obstacle.type_variables)):
            yield partial(self._approximate, node, dtypes, obstacle)

    def _approximate(self, node: Node, dtypes: retyping.Retyping, obstacle: Obstacle) -> Sequence[Tensor]:
        results = retyping.computed_in(node, dtypes)
        message = f"{obstacle.reason}, so it is computed in {' and '.join(map(dtype_name, dtypes.values()))}"
        self._inexact.update(dict.fromkeys(results, f"{node.origin}: {message}" if node.origin else message))
        return results

    def report(self, graph: Graph) -> None:
        """Warn of the approximations in a finished graph; those in abandoned attempts don't count."""
        for value, message in self._inexact.items():
            source = value.node[0] if value.node and value.node.op == "Cast" else value
            if source in graph.users:
                warn(message)
