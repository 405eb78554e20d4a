"""Eager runs. Every tensor is a constant, so the builder folds each operator as it is called."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from onnxport.graph.families import RANDOM
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, constant
from onnxport.tensor.nodes import Graph, Model, Node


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
    return list(map(constant, run(Graph([], node.outputs), [])))


def run(graph: Graph, arrays: Sequence[Any]) -> list[Any]:
    from onnxport.conversion.session import Session

    inputs = {f"input_{index}": array for index, array in enumerate(arrays)}
    outputs = [f"output_{index}" for index in range(len(graph.outputs))]
    return Session(Model(graph, list(inputs), outputs)).run(inputs)


def to_numpy(result: Any) -> Any:
    """An array that is the caller's to keep and change."""
    if not isinstance(result, Tensor):
        return np.asarray(result) if isinstance(result, int | float) else result
    return np.array(result.numpy()) if result.is_constant else run(Graph([], [result]), [])[0]
