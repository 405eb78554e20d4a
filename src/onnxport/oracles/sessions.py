"""Runs ONNX files, whole or between any of their values."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.graph.dtypes import STRING, Array
from onnxport.oracles import RunError, Values, as_array
from onnxport.runtimes.runtime import Runtime, RunValue
from onnxport.runtimes.session import loading_in
from onnxport.translation.state import NEXT
from onnxport.writer.state import load_state


def read_proto(path: Path) -> onnx.ModelProto:
    """Without its external weights."""
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except DecodeError as error:
        raise InvalidModelError(f"{path} is damaged, or is no ONNX model") from error
    return proto


class FileSession:
    """`edited` runs in place of the file's own graph, with the same external weights.

    `parsed` is that own graph, from a caller that has read it already.
    """

    def __init__(
        self,
        path: Path,
        runtime: Runtime,
        edited: onnx.ModelProto | None = None,
        *,
        parsed: onnx.ModelProto | None = None,
    ):
        proto = edited or parsed or read_proto(path)
        taken = {value.name for value in proto.graph.input}
        stored = {tensor.name for tensor in proto.graph.initializer}
        self._first_state = {name: x for name, x in load_state(path).items() if name in taken - stored}
        stored.update(self._first_state)
        # A copy, so that the file's weights can be freed.
        declared = onnx.GraphProto(input=proto.graph.input).input
        self.inputs = {value.name: value.type for value in declared if value.name not in stored}
        self.optional_inputs = [value.name for value in declared if value.name in stored]
        self.output_names = [value.name for value in proto.graph.output]
        self.variables = [name for name in self.optional_inputs if name + NEXT in self.output_names]
        with loading_in(runtime):
            self._run = runtime.load_message(edited, path.absolute().parent) if edited else runtime.load(path)

    def run(self, calls: Sequence[Values]) -> Iterator[dict[str, Array]]:
        """The outputs of consecutive calls, from the initial state."""
        return consecutively(self._run_once, self.output_names, self.variables, calls)

    def _run_once(self, inputs: Mapping[str, RunValue]) -> Sequence[RunValue]:
        try:
            return self._run({**self._first_state, **inputs})
        except Exception as error:  # a runtime's errors have no base class of their own
            raise RunError(str(error).strip()) from error


def consecutively(
    run: Callable[[Mapping[str, RunValue]], Sequence[RunValue]],
    names: Sequence[str],
    variables: Collection[str],
    calls: Sequence[Values],
) -> Iterator[dict[str, Array]]:
    """The outputs of each call, with each `v.next` fed to the next one's `v`."""
    state: dict[str, RunValue] = {}
    for call in calls:
        feeds = {name: x.astype(STRING) if x.dtype.kind == "U" else x for name, x in call.items()}
        outputs = dict(zip(names, run({**state, **feeds}), strict=True))
        state = {name: outputs[name + NEXT] for name in variables}
        yield {name: as_array(value) for name, value in outputs.items()}


def between(proto: onnx.ModelProto, inputs: Mapping[str, onnx.TypeProto], outputs: Sequence[str]) -> None:
    """Cut a model down to what computes `outputs`. `inputs` may be inner values, or have new types."""
    graph, needed, kept = proto.graph, set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output).difference(inputs, [""]):
            node.output[:] = [f"{name} (unused)" if name in inputs else name for name in node.output]
            needed.update(values_read(node))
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


def values_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute):
        yield from (value.name for value in graph.output)
        for inner in graph.node:
            yield from values_read(inner)
