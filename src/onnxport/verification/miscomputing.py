"""Finds the first node of an ONNX file that a runtime gets wrong, with our own runtime as the judge."""

import bisect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from onnxport.base.errors import ConversionError
from onnxport.graph.dtypes import FLOAT32, Array, to_onnx
from onnxport.oracles import Values
from onnxport.oracles.sessions import FileSession, between, read_proto, values_read
from onnxport.runtimes import HOST
from onnxport.runtimes.runtime import Runtime
from onnxport.verification.measures import Limits, compare

# Integer kernels round in ways of their own.
_QUANTIZED_SHARE = 0.1


class Culprit(NamedTuple):
    op: str
    name: str
    trouble: str

    def __str__(self) -> str:
        return f"{self.op} {self.name!r}, {self.trouble}"


def first_miscomputed(path: Path, runtime: Runtime, call: Values, limits: Limits) -> Culprit | None:
    """Runs ever shorter beginnings of the model, so that the runtime's optimiser sees each node in place."""
    proto = read_proto(path)
    nodes = proto.graph.node
    is_quantized = any(node.op_type == "QuantizeLinear" for node in nodes)

    def trouble_with_first(count: int) -> str | None:
        names = _passed_on(proto.graph, count)
        try:
            wanted = _run(path, HOST.literal, _giving(proto, names), call)
        except ConversionError:
            return None
        # Every runtime can give floats.
        wanted = {name: x.astype(FLOAT32) for name, x in wanted.items() if x.dtype.kind in "biuf"}
        try:
            results = _run(path, runtime, _as_floats(_giving(proto, list(wanted)), wanted), call)
        except ConversionError as error:
            return f"on which it fails: {error}"
        for (name, want), got in zip(wanted.items(), results.values(), strict=True):
            tolerance = limits.tolerance(FLOAT32)
            allowed = tolerance.scaled(_QUANTIZED_SHARE / tolerance.share) if is_quantized else tolerance
            found = compare(name, [got], [want], allowed)
            if found.verdict == "mismatch":
                return f"whose result {found.remark or f'is off by {found.absolute:.3g}'}"
        return None

    if not (nodes and trouble_with_first(len(nodes))):
        return None
    index = bisect.bisect_left(range(1, len(nodes)), True, key=lambda count: bool(trouble_with_first(count)))
    return Culprit(nodes[index].op_type, nodes[index].name, trouble_with_first(index + 1) or "")


def _passed_on(graph: onnx.GraphProto, count: int) -> list[str]:
    """The values of the first nodes that the others, or the model's user, read."""
    read = {name for node in graph.node[count:] for name in values_read(node)}
    read.update(value.name for value in graph.output)
    return [name for node in graph.node[:count] for name in node.output if name and name in read]


def _giving(proto: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    edited = onnx.ModelProto()
    edited.CopyFrom(proto)
    between(edited, {}, names)
    read = {name for node in edited.graph.node for name in values_read(node)}
    kept = [tensor for tensor in edited.graph.initializer if tensor.name in read]
    edited.graph.ClearField("initializer")
    edited.graph.initializer.extend(kept)
    return edited


def _as_floats(proto: onnx.ModelProto, values: Mapping[str, Array]) -> onnx.ModelProto:
    for output in proto.graph.output:
        name, to = f"{output.name} as floats", to_onnx(FLOAT32)
        proto.graph.node.append(onnx.helper.make_node("Cast", [output.name], [name], to=to))
        output.CopyFrom(onnx.helper.make_tensor_value_info(name, to, np.shape(values[output.name])))
    return proto


def _run(path: Path, runtime: Runtime, proto: onnx.ModelProto, call: Values) -> dict[str, Array]:
    if not proto.graph.output:
        return {}
    session = FileSession(path, runtime, proto)
    (outputs,) = session.run([{name: x for name, x in call.items() if name in session.inputs}])
    return outputs
