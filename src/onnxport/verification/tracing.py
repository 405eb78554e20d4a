"""Measures each source operator against the framework, alone and after those before it.

Alone, an operator gets the framework's own operands, so its error is its own. One graph holds all
of them so: each result is an output, and those who read it read a new input in its place.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from onnxport.base.errors import ConversionError
from onnxport.graph.dtypes import STRING, Array
from onnxport.graph.types import TensorType
from onnxport.graph.weights import SMALL
from onnxport.oracles import Oracle, Values
from onnxport.oracles.sessions import FileSession, consecutively, read_proto
from onnxport.passes.half import to_float16
from onnxport.runtimes import HOST
from onnxport.runtimes.runtime import Runtime
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.translation.source import Reference, SourceNode, names_in
from onnxport.translation.state import NEXT
from onnxport.translation.translate import translate
from onnxport.verification.measures import Comparison, Limits, Tolerance, compare, describe
from onnxport.verification.sources import Source
from onnxport.verification.witnesses import as_source, exposed
from onnxport.writer.names import label_of

# One operator rounds far less than a whole model does.
_SHARE_FOR_ONE = 0.1


class Probe(NamedTuple):
    node: SourceNode
    value: Tensor

    @property
    def is_known(self) -> bool:
        """A constant, or made of sizes. Rules need those as they are, and they hold no rounding."""
        return self.value.is_constant or self.value.contents is not None


@dataclass(frozen=True)
class Measurement:
    """At one result of one operator."""

    node: SourceNode
    tensor: str
    tolerance: Tolerance  # for the operator alone
    alone: Comparison
    is_far_off: bool  # alone, and even by the tolerance of a whole model
    accumulated: Comparison
    in_file: Comparison | None


@dataclass(frozen=True)
class Trace:
    """One call, measured along the graph."""

    measurements: Sequence[Measurement]
    values: Values  # the framework's, by tensor
    isolated: Model  # every operator alone
    feeds: Values  # for that model


def trace(
    source: Source,
    oracle: Oracle,
    calls: Sequence[Values],
    in_file: Callable[[Collection[str]], Sequence[Values]],
    fp16: bool,
) -> Trace:
    """The first of the calls in which an operator is wrong, or else the last. Their inputs go by tensor."""
    chain, probes = _translate(source, lambda _, __, value: value)
    wanted = _framework_values(source, oracle, calls, probes)
    probes = {name: probe for name, probe in probes.items() if all(name in values for values in wanted)}
    if not probes:
        raise ConversionError(f"{oracle.framework} shows none of the model's inner tensors")
    isolated, stand_ins = _isolate(source, probes, wanted)

    own = [
        {name: source.as_converted(x, call[x]) for x, name in source.input_names.items()} for call in calls
    ]
    fed = [
        call | {name: values[x] for name, x in stand_ins.items()}
        for call, values in zip(own, wanted, strict=True)
    ]
    chain = _showing(source, chain, probes)
    runs = zip(
        wanted,
        fed,
        _run(source, isolated, fed),
        _run(source, to_float16(chain) if fp16 else chain, own),
        in_file(probes),
        strict=True,
    )
    for values, feeds, alone, chained, written in runs:
        measurements = [
            _measure(source, probe, name, values[name], alone[name], chained[name], written.get(name), fp16)
            for name, probe in probes.items()
        ]
        # Constants that are right say nothing of how errors travel.
        measurements = [
            x for x in measurements if not probes[x.tensor].is_known or x.alone.verdict == "mismatch"
        ]
        result = Trace(measurements, values, isolated, feeds)
        if any(measurement.alone.verdict == "mismatch" for measurement in measurements):
            break
    return result


def _framework_values(
    source: Source, oracle: Oracle, calls: Sequence[Values], probes: Mapping[str, Probe]
) -> list[Values]:
    graph = source.stored.graph
    # The framework shows a name's last value, which a dead operator might give it.
    dead = set(graph.nodes).difference(graph.live_nodes)
    hidden = {name for node in dead for name in names_in(node.outputs)}
    constants = {name for name, probe in probes.items() if probe.value.is_constant}
    answers = oracle.trace(calls, [name for name in probes if name not in hidden], constants)
    return [{name: source.as_converted(name, x) for name, x in values.items()} for values in answers]


def _translate(
    source: Source, pass_on: Callable[[SourceNode, str, Tensor], Tensor]
) -> tuple[Model, dict[str, Probe]]:
    """The model, and the last value of each tensor of its main graph. `pass_on` gives what readers get."""
    stored, outermost = source.stored, set(source.stored.graph.live_nodes)
    probes: dict[str, Probe] = {}
    passed: dict[str, Tensor] = {}

    def watch(node: SourceNode, reference: Reference, value: Any) -> Any:
        if isinstance(reference, tuple) and isinstance(value, list | tuple):
            return [watch(node, name, item) for name, item in zip(reference, value, strict=True)]
        if not (
            isinstance(reference, str) and isinstance(value, Tensor) and isinstance(value.type, TensorType)
        ):
            return value
        if passed.get(reference) is not value and reference not in stored.graph.inputs:
            probes.pop(reference, None)
            probes[reference], passed[reference] = Probe(node, value), pass_on(node, reference, value)
        return passed.get(reference, value)

    def around(node: SourceNode, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
        results = rule(operands) if stored.around is None else stored.around(node, operands, rule)
        if node not in outermost:
            return results
        watched = [watch(node, name, value) for name, value in zip(node.outputs, results, strict=False)]
        for name in names_in(node.outputs):
            if name in probes and _is_weight(probes[name].value, operands):
                del probes[name]
        return watched

    return translate(replace(stored, around=around), source.reading.rules), probes


def _is_weight(value: Tensor, operands: Sequence[Any]) -> bool:
    """A large constant that is only read or passed on. The operator that uses it puts it to the test."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    return value.data is not None and value.data.size > SMALL and all(x is value for x in tensors)


def _isolate(
    source: Source, probes: Mapping[str, Probe], wanted: Sequence[Values]
) -> tuple[Model, dict[str, str]]:
    """The model of every operator alone, and the tensor that each of its new inputs stands for."""
    stand_ins: dict[str, Tensor] = {}

    def pass_on(node: SourceNode, tensor: str, value: Tensor) -> Tensor:
        if Probe(node, value).is_known or tensor not in probes or probes[tensor].node is not node:
            return value
        if not all(_fits(values[tensor], value) for values in wanted):
            return value
        stand_ins[tensor] = parameter(value.type, tensor)
        return stand_ins[tensor]

    model, found = _translate(source, pass_on)
    names = {f"{tensor} (operand)": tensor for tensor in stand_ins}
    graph = Graph([*model.graph.inputs, *stand_ins.values()], model.graph.outputs)
    model = replace(model, graph=graph, input_names=[*model.input_names, *names])
    return _showing(source, model, {name: found.get(name, probe) for name, probe in probes.items()}), names


def _fits(array: Array, x: Tensor) -> bool:
    dims = array.shape if x.dims is None else x.dims
    return (
        (STRING if array.dtype.kind == "U" else array.dtype) == x.dtype
        and len(dims) == array.ndim
        and all(dim == size for dim, size in zip(dims, array.shape, strict=True) if isinstance(dim, int))
    )


def _showing(source: Source, model: Model, probes: Mapping[str, Probe]) -> Model:
    """With the probes and the variables as its outputs."""
    own = dict(zip(model.output_names, model.graph.outputs, strict=True))
    outputs = {result_name(name): probe.value for name, probe in probes.items()}
    outputs |= {name + NEXT: own[name + NEXT] for name in source.variables}
    return replace(model, graph=Graph(model.graph.inputs, list(outputs.values())), output_names=list(outputs))


def result_name(tensor: str) -> str:
    return f"{tensor} (result)"


def _run(source: Source, model: Model, calls: Sequence[Values]) -> Iterator[Values]:
    """Without the runtime's rewrites, which are no part of a rule."""
    session = Session(model, runtime=HOST.literal)
    for outputs in consecutively(session.run, model.output_names, source.variables, calls):
        yield {name.removesuffix(result_name("")): value for name, value in outputs.items()}


def file_values(
    path: Path, runtime: Runtime, calls: Sequence[Values], tensors: Collection[str]
) -> list[Values]:
    """Those of the source's tensors that the ONNX file still has by name, in the source's layout."""
    proto = read_proto(path)
    # The model's own outputs may have been edited.
    own = {value.name for value in proto.graph.output}
    made = (name for node in proto.graph.node for name in node.output if name not in own)
    found = {tensor: name for name in made if (tensor := label_of(name).name) in tensors}
    try:
        session = FileSession(path, runtime, exposed(proto, list(found.values())))
        return [
            {x: as_source(name, outputs[name]) for x, name in found.items()} for outputs in session.run(calls)
        ]
    except ConversionError:
        return [{} for _ in calls]


def _measure(
    source: Source,
    probe: Probe,
    tensor: str,
    want: Array,
    alone: Array,
    chained: Array,
    in_file: Array | None,
    fp16: bool,
) -> Measurement:
    step = source.step(tensor, probe.value)
    exact, overall = (Limits(fp16=half).tolerance(want.dtype, step) for half in (False, fp16))
    strict = exact.scaled(_SHARE_FOR_ONE)

    def compared(got: Array, tolerance: Tolerance) -> Comparison:
        # Paddle's releases differ on whether a scalar has the shape [1], which harms no reader.
        return compare(
            tensor, [got.reshape(want.shape) if got.size == want.size == 1 else got], [want], tolerance
        )

    by_itself = compared(alone, strict)
    return Measurement(
        probe.node,
        tensor,
        strict,
        by_itself,
        by_itself.verdict == "mismatch" and compared(alone, exact).verdict == "mismatch",
        compared(chained, overall),
        compared(in_file, overall) if in_file is not None and describe(in_file) == describe(want) else None,
    )
