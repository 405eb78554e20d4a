"""Tensors whose rank only a run can tell, as after a squeeze of every size that happens to be 1.

A file declares the rank that they have when no dynamic size is 1. That is not believed. Most rules need no
rank, and one that does gets a branch for each that is possible.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import ConversionError, UnsupportedError
from onnxport.graph.types import TensorType, Type
from onnxport.tensor import Tensor, builder, cond, op
from onnxport.translation.source import Reference, SourceGraph, SourceNode, names_in

Rule: TypeAlias = Callable[[list[Any]], list[Any]]
_FACT = "possible ranks"


def loosen(
    graph: SourceGraph,
    types: dict[str, Any],
    squeezes_all: Callable[[SourceNode], bool],
    reshapes: Collection[str],
) -> None:
    """Take the declared rank from all that follows such a squeeze, up to one of the operators `reshapes`."""
    possible: dict[str, range] = {}

    def ranks_of(reference: Reference) -> Any:
        return (
            list(map(ranks_of, reference)) if isinstance(reference, tuple) else possible.get(reference or "")
        )

    def visit(nodes: Sequence[SourceNode]) -> None:
        for node in nodes:
            for inner in node.subgraphs:
                visit(inner.nodes)
            read = [*names_in(node.inputs), *(name for inner in node.subgraphs for name in inner.outputs)]
            missing = max((len(possible[name]) - 1 for name in read if name in possible), default=0)
            if missing:
                node.facts = {**node.facts, _FACT: list(map(ranks_of, node.inputs))}
            if squeezes_all(node):
                missing += sum(not isinstance(size, int) for size in _dims(types.get(read[0])) or ())
            for name in names_in(node.outputs) if missing and node.op not in reshapes else ():
                if (dims := _dims(types.get(name))) is not None:
                    possible[name] = range(max(len(dims) - missing, 0), len(dims) + 1)
                    types[name] = TensorType(types[name].dtype)

    if any(map(squeezes_all, graph.walk())):
        visit(graph.nodes)


def _dims(type: Type | None) -> Sequence[Any] | None:
    return type.dims if isinstance(type, TensorType) else None


def at_any_rank(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    """Stands around every rule."""
    loose = _loose(operands, node.facts[_FACT]) if _FACT in node.facts else []
    if not loose or _succeeds(lambda: rule(operands)):
        return rule(operands)
    (x, ranks), *_ = loose

    def at(rank: int) -> list[Any]:
        ranked = op.Reshape(x, op.Shape(x).reshape(rank), allowzero=1).assume([None] * rank)
        return at_any_rank(node, _replaced(operands, x, ranked), rule)

    def among(rank: int, *others: int) -> list[Any]:
        if not others:
            return at(rank)
        return cond(op.Size(op.Shape(x)) == rank, lambda: _tensors(at(rank)), lambda: among(*others))

    # At a rank that the rule cannot take, the framework fails too.
    return among(*([rank for rank in ranks if _succeeds(lambda: at(rank))] or ranks[-1:]))  # noqa: B023


def _loose(value: Any, ranks: Any) -> list[tuple[Tensor, range]]:
    if isinstance(value, list) and isinstance(ranks, list):
        return [pair for item, own in zip(value, ranks, strict=False) for pair in _loose(item, own)]
    return [(value, ranks)] if isinstance(value, Tensor) and value.dims is None and ranks else []


def _replaced(value: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return new if value is old else value


def _tensors(results: list[Any]) -> list[Tensor]:
    if not all(isinstance(result, Tensor) for result in results):
        raise UnsupportedError("the rank of its operand depends on which sizes are 1; fix them with --shape")
    return results


def _succeeds(build: Callable[[], object]) -> bool:
    try:
        with builder.new_subgraph():  # nothing reads these nodes
            build()
    except ConversionError:
        return False
    return True
