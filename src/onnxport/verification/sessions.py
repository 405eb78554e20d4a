"""Runs ONNX files, whole or between any of their values."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import onnx

from onnxport.base.errors import UsageError
from onnxport.conversion.session import EXTENSIONS_DOMAIN, open_session
from onnxport.formats.protobuf import parse
from onnxport.graph.dtypes import STRING, Array
from onnxport.graph.mapping import map_file
from onnxport.translation.state import NEXT
from onnxport.verification.measures import as_array

# The inputs or the outputs of one call, by name.
Values: TypeAlias = Mapping[str, Array]


class RunError(UsageError):
    """A model was loaded, but fails on the inputs that it was given."""


def read_proto(path: Path) -> onnx.ModelProto:
    """Without its external weights."""
    try:
        proto: onnx.ModelProto = parse(onnx.ModelProto, map_file(path), path.name)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    return proto


class FileSession:
    """`edited` runs in place of the file's own graph, with the same external weights."""

    def __init__(self, path: Path, edited: onnx.ModelProto | None = None, *, optimize: bool = True):
        proto = edited or read_proto(path)
        self._session = open_session(
            edited.SerializeToString() if edited else path,
            extensions=any(entry.domain == EXTENSIONS_DOMAIN for entry in proto.opset_import),
            optimize=optimize,
            weights_folder=path.absolute().parent if edited else None,
        )
        optional = {tensor.name for tensor in proto.graph.initializer}
        # A copy, so that the file's weights can be freed.
        declared = onnx.GraphProto(input=proto.graph.input).input
        self.inputs = {value.name: value.type for value in declared if value.name not in optional}
        self.output_names = [value.name for value in proto.graph.output]
        self.variables = [
            x.name for x in declared if x.name in optional and x.name + NEXT in self.output_names
        ]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            return list(self._session.run(None, dict(inputs)))
        except Exception as error:  # its errors have no base class of their own
            raise RunError(str(error).strip()) from error


def consecutively(
    run: Callable[[Values], Sequence[Any]],
    names: Sequence[str],
    variables: Collection[str],
    calls: Sequence[Values],
) -> Iterator[dict[str, Array]]:
    """The outputs of each call, with each `v.next` fed to the next one's `v`."""
    state: dict[str, Array] = {}
    for call in calls:
        feeds = {name: x.astype(STRING) if x.dtype.kind == "U" else x for name, x in call.items()}
        outputs = dict(zip(names, run(state | feeds), strict=True))
        state = {name: outputs[name + NEXT] for name in variables}
        yield {name: as_array(value) for name, value in outputs.items()}


def between(proto: onnx.ModelProto, inputs: Mapping[str, onnx.TypeProto], outputs: Sequence[str]) -> None:
    """Cut a model down to what computes `outputs`. `inputs` may be inner values, or have new types."""
    graph, needed, kept = proto.graph, set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output).difference(inputs, [""]):
            node.output[:] = [f"{name} (unused)" if name in inputs else name for name in node.output]
            needed.update(_reads(node))
            kept.append(node)
    others = [value for value in graph.input if value.name in needed and value.name not in inputs]
    edited = onnx.GraphProto(
        name=graph.name,
        node=kept[::-1],
        input=[*(onnx.ValueInfoProto(name=name, type=type) for name, type in inputs.items()), *others],
        output=[onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs)],
        initializer=[tensor for tensor in graph.initializer if tensor.name not in inputs],
        sparse_initializer=graph.sparse_initializer,
    )
    graph.CopyFrom(edited)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute):
        yield from (value.name for value in graph.output)
        for inner in graph.node:
            yield from _reads(inner)
