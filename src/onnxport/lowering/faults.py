"""Nodes that onnxruntime accepts and gets wrong, or fails on in a run. Each is decomposed instead."""

from collections.abc import Callable

from onnxport.graph.nodes import Node

_FAULTS: dict[str, Callable[[Node], bool]] = {}


def is_miscomputed(node: Node) -> bool:
    return node.op in _FAULTS and _FAULTS[node.op](node)
