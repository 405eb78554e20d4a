"""Which runtimes can take a model, and why the others cannot. It goes by their tables, and runs none."""

from collections.abc import Iterator
from pathlib import Path

import onnx

from onnxport import runtimes
from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.base.errors import UnsupportedError
from onnxport.conversion.reading import Reading
from onnxport.inspection.fit import Fit
from onnxport.lowering.legalize import Legalizer
from onnxport.lowering.target import Target
from onnxport.oracles.sessions import read_proto
from onnxport.runtimes.runtime import Runtime
from onnxport.tensor.nodes import Model

EVERY_TARGET = "all"


def fits(reading: Reading, path: Path, target: str) -> list[Fit]:
    chosen = runtimes.RUNTIMES if target == EVERY_TARGET else [runtimes.named(target)]
    model, proto = reading.translate(), read_proto(path) if reading.format.is_runnable else None
    return [_fit(runtime, model, proto) for runtime in chosen]


def _fit(runtime: Runtime, model: Model, proto: onnx.ModelProto | None) -> Fit:
    try:
        with collecting(Diagnostics()):
            runtime.lower(runtime.optimize(model))
    except UnsupportedError as error:
        return Fit(runtime.name, "no", tuple(map(str, error.args)))
    reasons = () if proto is None else tuple(dict.fromkeys(_obstacles(runtime, model, proto)))
    return Fit(runtime.name, "once converted" if reasons or proto is None else "as it is", reasons)


def _obstacles(runtime: Runtime, model: Model, proto: onnx.ModelProto) -> Iterator[str]:
    versions = (entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    opset = max(versions, default=runtime.default_opset)
    if opset > runtime.highest_opset:
        yield f"it is in opset {opset}, and {runtime.name} is known up to {runtime.highest_opset}"
    if model.defaults and not runtime.feeds_defaults:
        yield f"{runtime.name} cannot feed an input that has a default"
    with collecting(Diagnostics(strict=False)):
        needed = [adaptation for adaptation in runtime.adaptations if adaptation.run(model) is not model]
    yield from (f"{runtime.name} {adaptation.reason}" for adaptation in needed)
    # Reading has brought every node to a newer form, which an old opset may be unable to spell again.
    legalizer = Legalizer(Target(runtime, min(max(opset, runtime.default_opset), runtime.highest_opset)))
    yield from (obstacle.reason for node in model.graph.walk() if (obstacle := legalizer.obstacle(node)))
    for node in _nodes(proto.graph):
        given = {attribute.name for attribute in node.attribute}
        for name in sorted(runtime.unknown_defaults(node.op_type) - given):
            yield f"{runtime.name} does not know the default {name} of {node.op_type}"
        if node.op_type in runtime.respelt:
            yield f"{runtime.name} needs {node.op_type} spelt in a way of its own"


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
