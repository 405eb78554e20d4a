"""Adapts a graph to a target opset, and to the kernels that onnxruntime really has."""

from collections.abc import Iterable
from dataclasses import replace

from onnxport.diagnostics import Diagnostics, collecting, notify, report_progress
from onnxport.errors import OpsetError, UsageError
from onnxport.graph.nodes import Graph, Model
from onnxport.graph.schemas import OPSET, find_schema
from onnxport.graph.types import OptionalType, SequenceType
from onnxport.lowering.legalize import Legalizer
from onnxport.lowering.target import Target
from onnxport.tensor.rebuild import rebuild, without_surrogates

LOWEST_OPSET = 7
DEFAULT_OPSET = 18


def lower(
    model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
) -> tuple[Model, int]:
    """A model whose every node the opset can spell, and that opset. Only the default is ever raised."""
    if opset is not None and not LOWEST_OPSET <= opset <= OPSET:
        raise UsageError(f"the opset must be from {LOWEST_OPSET} to {OPSET}, not {opset}")
    target = Target(opset or DEFAULT_OPSET, frozenset(without), primitives)
    if unknown := sorted(name for name in target.without if not find_schema(name)):
        raise UsageError(f"ONNX has no operator {unknown[0]!r} to do without")
    report_progress("Lowering")
    model = without_surrogates(model)
    try:
        return _lower_to(model, target), target.opset
    except OpsetError as error:
        # Newer opsets express more, but onnxruntime lacks the newest version of a few operators.
        others = [
            *range(target.opset + 1, OPSET + 1),
            *range(target.opset - 1 if opset else 0, LOWEST_OPSET - 1, -1),
        ]
        needed = next((v for v in others if _lowers_to(model, replace(target, opset=v))), None)
        if needed is None:
            raise
        if opset is not None:
            which = "lowest" if needed > opset else "highest"
            refusal = OpsetError(f"{error}; the {which} opset that works is {needed}")
            refusal.working_opset = needed
            raise refusal from error
        notify(f"the opset is {needed}, not {target.opset}: {error}")
    return _lower_to(model, replace(target, opset=needed)), needed


def _lower_to(model: Model, target: Target) -> Model:
    legalizer = Legalizer(target)
    if any(map(legalizer.obstacle, model.graph.walk())):
        model = rebuild(model, intercept=legalizer)
        legalizer.report(model.graph)
    _check_copies(model.graph, target.opset)
    return model


def _check_copies(main: Graph, opset: int) -> None:
    """An output that its graph does not compute is written as an Identity, which once took only tensors."""
    for graph in [main, *(graph for node in main.walk() for graph in node.subgraphs)]:
        for value in graph.outputs:
            needed = {SequenceType: 14, OptionalType: 16}.get(type(value.type), LOWEST_OPSET)
            if opset < needed and value.node not in graph.nodes:
                raise OpsetError(f"opset {opset} cannot pass on a {value.type}")


def _lowers_to(model: Model, target: Target) -> bool:
    try:
        with collecting(Diagnostics(strict=False)):
            _lower_to(model, target)
    except OpsetError:
        return False
    return True
