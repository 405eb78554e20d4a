"""What a model holds, found without writing any ONNX."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from onnxport.base.errors import ConversionError
from onnxport.base.options import PathLike
from onnxport.conversion.reading import Reading, job_for, locate, read_found
from onnxport.formats.contents import Contents, Encoding
from onnxport.formats.format import shown
from onnxport.graph.dtypes import dtype_name
from onnxport.graph.types import TensorType, Type
from onnxport.inspection.fit import Fit
from onnxport.translation.options import ReadOptions
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import SourceModel, names_in
from onnxport.translation.translate import translate


@dataclass(frozen=True)
class End:
    """An input or output. What the model does not tell is None, as is a dynamic dim."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    scale: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        dims = (
            "..." if self.shape is None else ", ".join("?" if dim is None else str(dim) for dim in self.shape)
        )
        encoding = "" if self.scale is None else f", scale {self.scale:.6g}, zero point {self.zero_point}"
        return f"{self.name}: {self.dtype}[{dims}]{encoding}" if self.dtype else self.name


@dataclass(frozen=True)
class Operator:
    name: str
    count: int
    supported: bool


@dataclass(frozen=True)
class InnerTensor:
    name: str
    op: str
    type: str | None


@dataclass(frozen=True)
class Inspection:
    format: str
    version: str
    members: tuple[str, ...]
    member: str | None
    tags: tuple[str, ...]
    signatures: tuple[str, ...]
    signature: str | None
    inputs: Sequence[End]
    outputs: Sequence[End]
    parameters: int
    parameters_by_type: Mapping[str, int]
    quantization: str
    operators: Sequence[Operator]
    tensors: Sequence[InnerTensor] | None
    notes: Sequence[str]
    targets: Sequence[Fit] = ()


def inspect_model(
    source: PathLike, options: ReadOptions, *, with_tensors: bool = False, target: str | None = None
) -> Inspection:
    with job_for(replace(options, strict=False)) as job:
        found = locate(job, source)
        survey = found.format.survey(found.path, options)
        options = replace(
            options,
            signature=shown(survey.signatures, options.signature),
            tag=shown(survey.tags, options.tag),
            member=shown(survey.members, options.member),
        )
        reading = read_found(job, found, options)
        stored, all_rules = reading.stored, reading.rules
        contents = found.format.contents(stored)
        graph, counts, notes = stored.graph, contents.parameters(), list(job.diagnostics.messages)
        types = _types(stored, all_rules)
        inputs = _ends(contents, stored.input_names, graph.inputs, types)
        return Inspection(
            stored.description,
            survey.version,
            survey.members,
            options.member,
            survey.tags,
            survey.signatures,
            options.signature,
            [end for end in inputs if end.name not in stored.defaults],
            _ends(contents, stored.output_names, graph.outputs, types),
            sum(counts.values()),
            counts,
            contents.quantization(),
            _operators(contents, all_rules),
            _tensors(contents, types) if with_tensors else None,
            notes,
            _fits(reading, found.path, target) if target else (),
        )


def _fits(reading: Reading, path: Path, target: str) -> Sequence[Fit]:
    from onnxport.inspection.targets import fits  # which alone needs onnx, the passes and lowering

    return fits(reading, path, target)


def _types(model: SourceModel, rules: RuleSet) -> Mapping[str, Type]:
    """The declared ones. Only if the file leaves an output's out are the rules run, to infer it."""
    graph, inferred = model.graph, {}
    if not all(name in graph.types for name in graph.outputs):
        with suppress(ConversionError):
            results = translate(model, rules).graph.outputs
            inferred = {name: y.type for name, y in zip(graph.outputs, results, strict=False)}
    return {**inferred, **graph.types}


def _ends(
    contents: Contents, names: Sequence[str] | None, tensors: Sequence[str], types: Mapping[str, Type]
) -> list[End]:
    encodings = contents.encodings()
    return [
        _end(name, types.get(x), encodings.get(x)) for name, x in zip(names or tensors, tensors, strict=True)
    ]


def _end(name: str, type: Type | None, encoding: Encoding | None) -> End:
    if not isinstance(type, TensorType):
        return End(name, None if type is None else str(type), None)
    shape = None if type.dims is None else tuple(x if isinstance(x, int) else x.name for x in type.dims)
    end = End(name, dtype_name(type.dtype), shape)
    if encoding is None or type.dtype != encoding.dtype:
        return end
    return replace(end, scale=encoding.scale, zero_point=encoding.zero_point)


def _operators(contents: Contents, rules: RuleSet) -> list[Operator]:
    """Those that the outputs need, the unsupported first, and any unsupported that loading needs."""
    model = contents.model
    known = {*rules.rules, *model.own_rules}
    counts = Counter(node.op for node in model.graph.walk() if node.op not in contents.markers)
    if model.initializer is not None:
        counts.update(node.op for node in model.initializer.walk() if node.op not in known)
    operators = (Operator(op, count, op in known) for op, count in counts.items())
    return sorted(operators, key=lambda x: (x.supported, -x.count, x.name))


def _tensors(contents: Contents, types: Mapping[str, Type]) -> list[InnerTensor]:
    model = contents.model
    makers = dict.fromkeys(model.graph.inputs, "input")
    for node in (node for node in model.graph.live_nodes if node.op not in contents.markers):
        makers |= dict.fromkeys(names_in(node.outputs), node.op)
    return [
        InnerTensor(name, op, str(types[name]) if name in types else None)
        for name, op in makers.items()
        if not name.endswith(" (unused)")
    ]
