"""The user's choice of inputs, outputs and shapes, applied to a model of any format."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from onnxport.base.diagnostics import Diagnostics, collecting, notify
from onnxport.base.errors import ConversionError, UsageError
from onnxport.graph.dims import Symbol
from onnxport.graph.types import TensorType, Type, innermost, tensor_type
from onnxport.translation.options import ReadOptions, Shape
from onnxport.translation.refitting import refitted
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode, names_in
from onnxport.translation.translate import translate


def cut(model: SourceModel, options: ReadOptions, rules: RuleSet) -> SourceModel:
    """The part of a model that lies between the chosen tensors. An input that it still needs stays."""
    if options.inputs or options.outputs:
        model = _between(model, options, rules)
    shapes = {**_batched(model, options), **options.shapes}
    return refitted(model, _reshaped(model, shapes), rules) if shapes else model


def _batched(model: SourceModel, options: ReadOptions) -> dict[str, Shape]:
    """The batch is a first axis that is free, or else one of size 1. `--shape` goes over it."""
    if options.batch is None:
        return {}
    inputs = _named(model.input_names, model.graph.inputs)
    types = {name: model.graph.types.get(x) for name, x in inputs.items() if name not in model.defaults}
    shapes = {name: type.dims for name, type in types.items() if isinstance(type, TensorType) and type.dims}
    free = {name: dims for name, dims in shapes.items() if isinstance(dims[0], Symbol)}
    batched = free or {
        name: dims for name, dims in shapes.items() if dims[0] in (1, options.batch) and dims[1:]
    }
    if not batched:
        raise UsageError("no input has a first axis that is free or of size 1; give the shapes with --shape")
    return {
        name: [options.batch, *(dim if isinstance(dim, int) else dim.name for dim in dims[1:])]
        for name, dims in batched.items()
    }


def find_name(name: str, known: Collection[str], what: str) -> str:
    """The name as the model spells it, where `:0` is optional."""
    for spelling in (name, f"{name}:0"):
        if spelling in known:
            return spelling
    raise unknown_name(name, known, what)


def unknown_name(name: str, known: Iterable[str], what: str) -> UsageError:
    names = list(known)
    # Users seldom know the scopes that lead a name.
    by_ending = {_ending(other): other for other in names}
    nearest = (
        difflib.get_close_matches(name, names, cutoff=0.9)
        or [by_ending[ending] for ending in difflib.get_close_matches(_ending(name), by_ending, cutoff=0.7)]
        or difflib.get_close_matches(name, names)
    )
    if nearest:
        hint = f"did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = f"it has {', '.join(map(repr, names[:8])) or 'none'}{', ...' * (len(names) > 8)}"
    return UsageError(f"the model has no {what} {name!r}; {hint}")


def _ending(name: str) -> str:
    return name.rpartition("/")[2].removesuffix(":0")


def inferred_type(model: SourceModel, tensor: str, rules: RuleSet) -> Type | None:
    """A tensor's type, found by converting what comes before it. None if that cannot be done."""
    nodes = [replace(node, has_effect=False) for node in model.graph.nodes]
    upstream = replace(model, graph=replace(model.graph, nodes=nodes, outputs=[tensor]), output_names=None)
    try:
        with collecting(Diagnostics(strict=False)):
            return translate(upstream, rules).graph.outputs[0].type
    except ConversionError:
        return None


def _between(model: SourceModel, options: ReadOptions, rules: RuleSet) -> SourceModel:
    graph = model.graph
    own_inputs = _named(model.input_names, graph.inputs)
    own_outputs = _named(model.output_names, graph.outputs)
    written = [name for node in graph.nodes for name in names_in(node.outputs)]
    tensors = {name: name for name in [*graph.inputs, *written, *graph.constants]}
    inputs = _chosen(options.inputs, tensors | own_outputs | own_inputs, "--inputs")
    outputs = _chosen(options.outputs, tensors | own_inputs | own_outputs, "--outputs") or own_outputs

    inner = set(inputs.values()) - set(graph.inputs)
    types = {**graph.types, **{name: _type_of(model, name, rules) for name in inner}}
    nodes = [_without_results(node, inner) for node in graph.nodes]
    constants = {name: value for name, value in graph.constants.items() if name not in inner}
    remainder = SourceGraph([], list(outputs.values()), nodes, constants)
    _refuse_earlier_values(graph.nodes, remainder, inner)

    needed = remainder.captures - set(inputs.values())
    others = {name: tensor for name, tensor in own_inputs.items() if tensor in needed}
    if inputs and others:
        notify(f"the outputs also need {', '.join(map(repr, others))}, which --inputs does not name")
    inputs |= others
    if not inputs and len(own_inputs) == 1 and innermost(types[graph.inputs[0]]).dims is not None:
        inputs = own_inputs  # its callers feed it, and a runtime refuses a feed that it does not know
    graph = SourceGraph(list(inputs.values()), remainder.outputs, nodes, constants, types)
    return replace(model, graph=graph, input_names=list(inputs), output_names=list(outputs))


def _named(names: Sequence[str] | None, tensors: Sequence[str]) -> dict[str, str]:
    return dict(zip(names or tensors, tensors, strict=True))


def _chosen(names: Sequence[str], tensors: Mapping[str, str], flag: str) -> dict[str, str]:
    found = [find_name(name, tensors, "tensor") for name in names]
    chosen = {name: tensors[name] for name in found}
    if len(set(chosen.values()) if flag == "--inputs" else chosen) < len(names):
        raise UsageError(f"{flag} names a tensor twice")
    return chosen


def _type_of(model: SourceModel, tensor: str, rules: RuleSet) -> Type:
    declared = model.graph.types.get(tensor)
    if isinstance(declared, TensorType) and declared.dims is not None:
        return declared
    found = inferred_type(model, tensor, rules) or declared
    if found is None:
        raise UsageError(f"{tensor!r} cannot be an input, since the model does not tell its type")
    return found


def _without_results(node: SourceNode, tensors: Collection[str]) -> SourceNode:
    """A node that no longer gives these tensors their values."""

    def masked(reference: Reference) -> Reference:
        if isinstance(reference, tuple):
            return tuple(f"{name} (unused)" if name in tensors else name for name in reference)
        return None if reference in tensors else reference

    if any(name in tensors for name in names_in(node.outputs)):
        return replace(node, outputs=list(map(masked, node.outputs)))
    return node


def _refuse_earlier_values(
    original: Sequence[SourceNode], remainder: SourceGraph, inner: Collection[str]
) -> None:
    """A name that is assigned again stands for its last value, so nothing may need one before that."""
    live, assigned_later = set(remainder.live_nodes), set[str]()
    for before, node in zip(reversed(original), reversed(remainder.nodes), strict=True):
        assigned_later.update(name for name in names_in(before.outputs) if name in inner)
        if node in live:
            read = {*names_in(node.inputs), *names_in(node.keywords.values())}
            for name in assigned_later & read.union(*(graph.captures for graph in node.subgraphs)):
                raise UsageError(f"{name!r} cannot be an input, since the model assigns it more than once")


def _reshaped(model: SourceModel, shapes: Mapping[str, Sequence[int | str | None]]) -> SourceModel:
    inputs, types = _named(model.input_names, model.graph.inputs), dict(model.graph.types)
    tensors = {tensor: tensor for tensor in inputs.values()} | inputs
    for name, dims in shapes.items():
        tensor = tensors[find_name(name, tensors, "input")]
        declared = types[tensor]
        if not isinstance(declared, TensorType):
            raise UsageError(f"input {name!r} is a {declared}, which has no shape")
        if declared.dims is not None and len(declared.dims) != len(dims):
            raise UsageError(f"input {name!r} is {declared}, so its shape cannot have {len(dims)} dims")
        types[tensor] = tensor_type(declared.dtype, dims)
    return replace(model, graph=replace(model.graph, types=types))
