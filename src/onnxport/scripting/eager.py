"""Eager runs. Every tensor is a constant, so the builder folds each operator as it is called."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import Array, is_float
from onnxport.graph.families import RANDOM
from onnxport.graph.types import TensorType
from onnxport.scripting.sessions import Recent, Runner, compiled, fingerprint
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import reapply

_MOST_AXES = 16
_SESSIONS: Recent[Runner] = Recent(64)


def running() -> AbstractContextManager[object]:
    return builder.new_graph(_evaluate, shares=False)


def is_running() -> bool:
    scope = builder.current_scope()
    return scope is not None and scope.parent is None and scope.intercept is _evaluate


def _evaluate(node: Node) -> Sequence[Tensor] | None:
    """What numpy does not fold, onnxruntime computes. A sequence waits for the node that reads it."""
    if not is_running() or not all(isinstance(x.type, TensorType) for x in node.outputs):
        return None
    if node.op in RANDOM and "seed" not in node.attrs:
        # Each new session would draw the same numbers.
        seed = secrets.randbits(24)
        node.attrs = {**node.attrs, "seed": seed if node.op == "Dropout" else float(seed)}
    if node.op not in RANDOM and not node.subgraphs and all(x.is_constant for x in node.dependencies):
        with suppress(UnsupportedError):  # it may run only if more of its operands are known
            return list(map(constant, _run_alone(node)))
    return list(map(constant, run(Graph([], node.outputs), [])))


def _run_alone(node: Node) -> list[Array]:
    """In a session that later calls on other data use again."""
    inputs = {x: parameter(x.type) for x in node.dependencies if _is_data(x)}
    with builder.new_graph():
        graph = Graph(
            list(inputs.values()), reapply(node, [x if x is None else inputs.get(x, x) for x in node.inputs])
        )
    return _SESSIONS.get(fingerprint(graph), lambda: compiled(graph))([x.numpy() for x in inputs])


def _is_data(x: Tensor) -> bool:
    """Short vectors of integers are axes and sizes, which lowering may need to know."""
    return is_float(x.dtype) or x.rank > 1 or x.numpy().size > _MOST_AXES


def run(graph: Graph, arrays: Sequence[object]) -> list[Any]:
    return compiled(graph)(arrays)


def to_numpy(result: object) -> Any:
    """An array that is the caller's to keep and change."""
    if not isinstance(result, Tensor):
        return np.asarray(result) if isinstance(result, int | float) else result
    return np.array(result.numpy()) if result.is_constant else run(Graph([], [result]), [])[0]
