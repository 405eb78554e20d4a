"""Gives branches, loops and updated parameters the one form that their rules take.

In both spellings a block may assign the variables of the blocks around it. ONNX's subgraphs cannot,
so each such variable becomes a result of the branch, or a value that the loop carries.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from onnxport.formats.paddle.spellings import PIR
from onnxport.graph.dims import is_static
from onnxport.graph.types import TensorType
from onnxport.translation import ranks, state
from onnxport.translation.source import Around, SourceGraph, SourceModel, SourceNode, names_in

MAX_DEPTH = 64  # of blocks within blocks
_SQUEEZES = ("squeeze", "squeeze2")
_RESHAPES = ("reshape", "reshape2", PIR + "reshape")
_READ, _KEEP = "read of a parameter", "update of a parameter"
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
    read = SourceGraph([], body.outputs, body.nodes).captures
    facts = {"body": body, "is_read": [value in read for value in body.inputs]}
    return SourceNode(op, name, [condition, tuple(initial)], [tuple(results)], facts=facts)


def model_of(
    description: str, graph: SourceGraph, types: dict[str, TensorType], around: Around
) -> SourceModel:
    """A model of the outermost block. `types` are those that all its blocks share."""
    graph, variables = _with_state(graph)
    ranks.loosen(graph, types, _squeezes_all(graph), _RESHAPES)
    _free_result_ranks(graph, types)
    return SourceModel(
        "paddle",
        description,
        graph,
        variables=variables,
        around=lambda node, operands, rule: ranks.at_any_rank(
            node, operands, lambda ranked: around(node, ranked, rule)
        ),
        own_rules={_READ: lambda *, name: state.read(name), _KEEP: lambda x, *, name: state.assign(name, x)},
    )


def _with_state(graph: SourceGraph) -> tuple[SourceGraph, dict[str, Any]]:
    """Paddle keeps what a run writes to a parameter. If the next run reads that, it is a variable."""
    updated, kept = set(assigned_in(graph.nodes)).intersection(graph.constants), list[str]()
    while updated and (more := SourceGraph((), [*graph.outputs, *kept], graph.nodes).captures & updated):
        kept += sorted(more)
        updated -= more
    if not kept:
        return graph, {}
    reads = [SourceNode(_READ, name, [], [name], facts={"name": name}) for name in kept]
    writes = [SourceNode(_KEEP, name, [name], [], facts={"name": name}, has_effect=True) for name in kept]
    constants = {name: value for name, value in graph.constants.items() if name not in kept}
    changed = replace(graph, nodes=[*reads, *graph.nodes, *writes], constants=constants)
    return changed, {name: graph.constants[name] for name in kept}


def _squeezes_all(graph: SourceGraph) -> Callable[[SourceNode], bool]:
    """PIR has the axes in an operand, and a legacy program in an attribute."""
    nothing = assigned_in(
        n for n in graph.walk() if n.op == PIR + "full_int_array" and not n.attrs.get("value")
    )

    def test(node: SourceNode) -> bool:
        if node.op == PIR + "squeeze":
            return node.inputs[-1] in nothing
        return node.op in _SQUEEZES and not (node.attrs.get("axis") or node.keywords)

    return test


def _free_result_ranks(graph: SourceGraph, types: dict[str, TensorType]) -> None:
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
        if kind not in (*_SQUEEZES, *_ANY_RANK) or not node.inputs:
            continue
        source, result = str(node.inputs[0]), str(node.outputs[0])
        if source in types and result in types and result not in rank_used and source not in sliced:
            dims = types[source].dims
            if dims is None or (kind in _SQUEEZES and not is_static(dims)):
                node.facts = {**node.facts, "is_result": True}
                types[result] = TensorType(types[result].dtype)
