"""Gives branches and loops the one form that their rules take.

In both spellings a block may assign the variables of the blocks around it. ONNX's subgraphs cannot,
so each such variable becomes a result of the branch, or a value that the loop carries.
"""

from collections.abc import Iterable, Sequence

from onnxport.base.diagnostics import warn
from onnxport.formats.paddle.spellings import PIR
from onnxport.graph.dims import is_static
from onnxport.graph.types import TensorType
from onnxport.translation.source import SourceGraph, SourceNode, names_in

MAX_DEPTH = 64  # of blocks within blocks
_SQUEEZES = ("squeeze", "squeeze2")
_ANY_RANK = ("scale", "assign", "cast", "sigmoid", "tanh", "relu", "exp")


def assigned_in(nodes: Iterable[SourceNode]) -> list[str]:
    return list(dict.fromkeys(name for node in nodes for name in names_in(node.outputs)))


def branch_node(
    op: str, name: str, condition: str, then: SourceGraph, otherwise: SourceGraph, results: Sequence[str]
) -> SourceNode:
    return SourceNode(op, name, [condition], [tuple(results)], facts={"branches": (then, otherwise)})


def loop_node(
    op: str, name: str, condition: str, body: SourceGraph, initial: Sequence[str], results: Sequence[str]
) -> SourceNode:
    """`body` takes the carried values, and gives the next condition and then their next values."""
    return SourceNode(op, name, [condition, tuple(initial)], [tuple(results)], facts={"body": body})


def warn_of_state(graph: SourceGraph) -> None:
    """Paddle keeps what a run writes to a parameter for the next run."""
    updated = [name for name in assigned_in(graph.live_nodes) if name in graph.constants]
    read_first = SourceGraph((), graph.outputs, graph.nodes).captures if updated else set()
    for name in sorted(read_first.intersection(updated)):
        warn(f"the model updates its parameter {name!r}, but every run will start from the saved value")


def free_result_ranks(graph: SourceGraph, types: dict[str, TensorType]) -> None:
    """Give the fact `is_result` to each squeeze of dynamic sizes on whose rank no operator depends."""
    nodes = [(node.op.removeprefix(PIR), node) for node in graph.live_nodes]
    rank_used: set[str] = set()
    for kind, node in reversed(nodes):
        if kind not in _ANY_RANK or node.outputs[0] in rank_used:
            rank_used.update(names_in(node.inputs), names_in(node.keywords.values()))
            rank_used.update(*(subgraph.captures for subgraph in node.subgraphs))
    # Indexing by a number is a slice and a squeeze, of a size that is surely one.
    sliced = set(assigned_in(node for kind, node in nodes if kind.endswith("slice")))
    for kind, node in nodes:
        if kind not in (*_SQUEEZES, *_ANY_RANK):
            continue
        source, result = str(node.inputs[0]), str(node.outputs[0])
        if source in types and result in types and result not in rank_used and source not in sliced:
            dims = types[source].dims
            if dims is None or (kind in _SQUEEZES and not is_static(dims)):
                node.facts = {**node.facts, "is_result": True}
                types[result] = TensorType(types[result].dtype)
