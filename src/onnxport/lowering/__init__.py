"""Adapts a graph to a target opset, and to the kernels that onnxruntime really has."""

from collections.abc import Iterable

from onnxport.diagnostics import Diagnostics, collecting, notify, report_progress
from onnxport.errors import OpsetError, UsageError
from onnxport.graph.nodes import Model
from onnxport.graph.schemas import OPSET
from onnxport.lowering.legalize import Legalizer
from onnxport.tensor.rebuild import rebuild

LOWEST_OPSET = 7
DEFAULT_OPSET = 18


def lower(model: Model, opset: int | None = None, *, without: Iterable[str] = ()) -> tuple[Model, int]:
    """A model whose every node the opset can spell, and that opset. Only the default is ever raised."""
    if opset is not None and not LOWEST_OPSET <= opset <= OPSET:
        raise UsageError(f"the opset must be from {LOWEST_OPSET} to {OPSET}, not {opset}")
    report_progress("Lowering")
    target, banned = opset or DEFAULT_OPSET, frozenset(without)
    try:
        return _lower_to(model, target, banned), target
    except OpsetError as error:
        needed = next((v for v in range(target + 1, OPSET + 1) if _lowers_to(model, v, banned)), None)
        if needed is None:
            raise
        if opset is not None:
            raise OpsetError(f"{error}; the lowest opset above {opset} that works is {needed}") from error
        notify(f"the opset is {needed}, not {target}: {error}")
    return _lower_to(model, needed, banned), needed


def _lower_to(model: Model, opset: int, banned: frozenset[str]) -> Model:
    legalizer = Legalizer(opset, banned)
    if not any(map(legalizer.obstacle, model.graph.walk())):
        return model
    lowered = rebuild(model, intercept=legalizer)
    legalizer.report(lowered.graph)
    return lowered


def _lowers_to(model: Model, opset: int, banned: frozenset[str]) -> bool:
    try:
        with collecting(Diagnostics()):
            _lower_to(model, opset, banned)
    except OpsetError:
        return False
    return True
