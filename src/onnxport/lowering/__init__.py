"""Adapts a graph to a target opset, and to the kernels that a runtime really has."""

from collections.abc import Iterable
from dataclasses import replace

from onnxport.base.diagnostics import Diagnostics, accepts_differences, collecting, notify, report_progress
from onnxport.base.errors import OpsetError, UsageError
from onnxport.graph.dtypes import UNKNOWN, dtype_name, onnx_name
from onnxport.graph.installed import require_opset
from onnxport.graph.nodes import NESTING
from onnxport.graph.schemas import OPSET, find_schema
from onnxport.graph.types import OptionalType, SequenceType
from onnxport.lowering.engine import Engine
from onnxport.lowering.legalize import Legalizer
from onnxport.lowering.target import Target
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import rebuild, without_surrogates

LOWEST_OPSET = 7


def lower(
    model: Model,
    engine: Engine,
    opset: int | None = None,
    *,
    without: Iterable[str] = (),
    primitives: bool = False,
) -> tuple[Model, int]:
    """A model whose every node the opset can spell, and that opset. Only the default is ever raised."""
    if opset is not None and not LOWEST_OPSET <= opset <= OPSET:
        raise UsageError(f"the opset must be from {LOWEST_OPSET} to {OPSET}, not {opset}")
    if opset is not None and opset > engine.highest_opset:
        raise UsageError(f"the highest opset for this {engine.name} is {engine.highest_opset}, not {opset}")
    if opset is not None:
        require_opset(opset, f"opset {opset}")
    target = Target(engine, opset or engine.default_opset, frozenset(without), primitives)
    if unknown := sorted(name for name in target.without if not find_schema(name)):
        raise UsageError(f"ONNX has no operator {unknown[0]!r} to do without")
    report_progress("Lowering")
    model = without_surrogates(model)
    try:
        return _lower_to(model, target), target.opset
    except OpsetError as error:
        refusal = error
    # Newer opsets express more, but a runtime may lack the newest version of a few operators.
    older = range(target.opset - 1, LOWEST_OPSET - 1, -1) if opset else ()
    others = [*range(target.opset + 1, engine.highest_opset + 1), *older]
    exact = _first_that_works(model, target, others)
    rough = replace(target, approximates=True)
    if opset is None and exact is not None:
        chosen = replace(target, opset=exact)
    elif _lowers_to(model, rough) and (exact is None or accepts_differences()):
        chosen = rough
    elif (needed := exact or _first_that_works(model, rough, others)) is None:
        raise refusal
    elif opset is None:
        chosen = replace(rough, opset=needed)
    else:
        raise _naming_the_opset(refusal, opset, needed) from refusal
    if chosen.opset != target.opset:
        require_opset(chosen.opset, f"{refusal.args[0]}; opset {chosen.opset} would do, but it")
        notify(f"the opset is {chosen.opset}, not {target.opset}: {refusal.args[0]}")
    return _lower_to(model, chosen), chosen.opset


def _first_that_works(model: Model, target: Target, opsets: Iterable[int]) -> int | None:
    return next((opset for opset in opsets if _lowers_to(model, replace(target, opset=opset))), None)


def _naming_the_opset(error: OpsetError, asked: int, needed: int) -> OpsetError:
    *others, last = error.args
    which = "lowest" if needed > asked else "highest"
    refusal = OpsetError(*others, f"{last}; the {which} opset that works is {needed}")
    refusal.working_opset = needed
    return refusal


def _lower_to(model: Model, target: Target) -> Model:
    legalizer = Legalizer(target)
    if any(map(legalizer.obstacle, model.graph.walk())):
        model = rebuild(model, intercept=legalizer)
        legalizer.report(model.graph)
    _check_copies(model.graph, target.opset)
    _check_interface(model.graph, target)
    return model


def _check_copies(main: Graph, opset: int) -> None:
    """An output that its graph does not compute is written as an Identity, which once took only tensors."""
    for graph in [main, *(graph for node in main.walk() if node.op in NESTING for graph in node.subgraphs)]:
        for value in graph.outputs:
            needed = {SequenceType: 14, OptionalType: 16}.get(type(value.type), LOWEST_OPSET)
            if opset < needed and value.node not in graph.nodes:
                raise OpsetError(f"opset {opset} cannot pass on a {value.type}")


def _check_interface(graph: Graph, target: Target) -> None:
    """The opset or the runtime may lack a type though no node computes with it."""
    identity = find_schema("Identity", opset := target.opset)
    assert identity is not None
    for value in (*graph.inputs, *graph.outputs):
        if value.dtype != UNKNOWN and f"tensor({onnx_name(value.dtype)})" not in identity.inputs[0].types:
            raise OpsetError(f"opset {opset} has no type {dtype_name(value.dtype)}")
        if not target.engine.kernels.passes(value.dtype):
            raise OpsetError(f"{target.engine.name} takes and gives no {dtype_name(value.dtype)}")


def _lowers_to(model: Model, target: Target) -> bool:
    try:
        with collecting(Diagnostics(strict=False)):
            _lower_to(model, target)
    except OpsetError:
        return False
    return True
