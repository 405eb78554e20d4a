"""From a graph and what its file says about it, to the source model that the user asked for."""

import itertools
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.diagnostics import Diagnostics, accepts_differences, collecting, notify
from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError, UsageError
from onnxport.base.text import table
from onnxport.formats.tensorflow import interface, serving
from onnxport.formats.tensorflow.graphs import Graph
from onnxport.formats.tensorflow.nodes import (
    FED,
    PASSING,
    Node,
    Region,
    Wiring,
    passed_on,
    producers,
    tensor_name,
)
from onnxport.formats.tensorflow.outputs import likely_outputs
from onnxport.formats.tensorflow.rules import RULES, around
from onnxport.formats.tensorflow.sources import source_graph
from onnxport.formats.tensorflow.values import Shape
from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import STRING, UNKNOWN
from onnxport.graph.types import TensorType, tensor_type
from onnxport.translation import cutting
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode

# Up to this version of GraphDef, a Placeholder's empty shape could also mean an unknown one.
_LAST_AMBIGUOUS_VERSION = 21


class Signature(NamedTuple):
    """Tensors by the names that users know them by."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    shapes: Mapping[str, Shape]  # of the inputs, by tensor


@dataclass
class Stored:
    description: str
    graph: Graph
    assets: Path  # the folder in which vocabularies are
    files: list[Path]
    version: int = 0
    signature: Signature | None = None
    # What loading the model runs, and the values that it gives to some tensors.
    setup: Sequence[str] = ()
    given: Mapping[str, Any] = field(default_factory=dict)


def source_model(stored: Stored, options: ReadOptions) -> SourceModel:
    own = stored.signature or Signature({}, {}, {})
    inputs = _chosen(stored.graph, options.inputs, {**own.outputs, **own.inputs})
    outputs = _chosen(stored.graph, options.outputs, {**own.inputs, **own.outputs}) or dict(own.outputs)
    if not outputs:
        outputs = {name: name for name in _default_outputs(stored.graph, inputs.values())}
    model = _between(stored, inputs, outputs, options)
    if not (inputs or stored.signature):
        # A graph's only input stays even where the outputs do not read it, as when any model is cut.
        placeholders = [f"{node.name}:0" for node in stored.graph.nodes if node.op == "Placeholder"]
        if not model.input_names and len(placeholders) == 1:
            with suppress(ConversionError):
                model = _between(stored, dict(zip(placeholders, placeholders, strict=True)), outputs, options)
        notify(f"took {_listed(model.input_names or ())} as inputs; choose others with --inputs")
    return model


def _default_outputs(graph: Graph, inputs: Collection[str]) -> list[str]:
    tensors, is_sure = likely_outputs(graph.nodes, inputs)
    if not tensors:
        raise UsageError("no tensor stands out as the graph's result; name some with --outputs")
    doubt = "the graph is made for training, and does not show which tensor is its prediction"
    if not (is_sure or accepts_differences()):
        flags = [
            [f"  --outputs {shlex.quote(name)}", node.op] for name in tensors if (node := graph.find(name))
        ]
        raise UsageError(f"{doubt}; add one of these, or several with commas between:", *table(flags))
    taken = f"took {_listed(tensors)} as outputs; choose others with --outputs"
    notify(taken if is_sure else f"{doubt}, so it {taken}")
    return tensors


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"


def _chosen(graph: Graph, names: Sequence[str], keys: Mapping[str, str]) -> dict[str, str]:
    chosen = {}
    for name in names:
        if name in keys:
            chosen[name] = keys[name]
        elif not name.startswith("^") and graph.find(tensor := tensor_name(name)):
            chosen[tensor] = tensor
        else:
            graph.reached(keys.values())  # so that the tensors inside calls are among the candidates
            raise cutting.unknown_name(name, [*keys, *graph.tensor_names()], "tensor")
    return chosen


def _between(
    stored: Stored, chosen: Mapping[str, str], outputs: Mapping[str, str], options: ReadOptions
) -> SourceModel:
    own, results = stored.signature or Signature({}, {}, {}), list(outputs.values())
    fed = {*chosen.values(), *own.inputs.values(), *stored.given}
    keys = {tensor: key for key, tensor in [*own.inputs.items(), *chosen.items()]}
    decoded = serving.decoded_inputs(stored.graph.reached(results, fed), fed, keys)
    fed |= decoded.keys()
    region = stored.graph.region([], results, outer=fed)
    # A node that is needed for one result must not overwrite another that is fed.
    region = region._replace(nodes=[_without_outputs(node, fed) for node in region.nodes])
    graph = source_graph(region)

    asked = [*chosen.values(), *(() if options.inputs or options.outputs else own.inputs.values())]
    replaced = {each.source for each in decoded.values()} - graph.captures
    needed = [x for x in [*own.inputs.values(), *stored.graph.tensor_names()] if x in graph.captures]
    needed = [x for x in needed if x not in stored.given]
    keys |= {tensor: each.name for tensor, each in decoded.items()}
    inputs = {keys.get(x, x): x for x in [*asked, *needed] if x not in replaced}

    shaped = {spelling for name in options.shapes for spelling in (name, tensor_name(name))}
    between = Wiring(stored.graph.reached(results, fed))
    declarations = {
        x: decoded[x].type
        if x in decoded
        else _input_type(stored, x, between, not shaped.isdisjoint([name, x]))
        for name, x in inputs.items()
    }
    _announce([each for x, each in decoded.items() if x in declarations], keys)
    for name, tensor in inputs.items():
        if declarations[tensor].dtype == STRING and (images := serving.with_images(region, tensor)):
            region, declarations[tensor] = images.region, images.type(declarations[tensor])
            graph = source_graph(region)
            notify(
                f"ONNX cannot decode an image, so {name!r} takes the pixels that {images.decoder.op} gives"
            )
    types, unpacking = dict(graph.types), []
    for name, tensor in inputs.items():
        declared = declarations[tensor]
        if declared.dtype.kind == "c":
            dims = None if declared.dims is None else (*declared.dims, 2)
            declared = TensorType(np.finfo(declared.dtype).dtype, dims)
            unpacking.append(SourceNode("_Arg", name, [tensor], [tensor]))
        types[tensor] = declared
    packing = [SourceNode("_Retval", name, [tensor], [tensor]) for name, tensor in outputs.items()]
    constants = {name: value for name, value in stored.given.items() if name not in inputs.values()}
    graph = SourceGraph(
        list(inputs.values()), results, [*unpacking, *graph.nodes, *packing], constants, types
    )
    return SourceModel(
        "tensorflow",
        stored.description,
        graph,
        list(inputs),
        list(outputs),
        initializer=_initializer(stored, graph),
        around=around(stored.assets),
        files=stored.files,
    )


def _announce(decoded: Sequence[serving.Decoded], names: Mapping[str, str]) -> None:
    for (source, decoder), group in itertools.groupby(decoded, lambda each: (each.source, each.decoder)):
        name, taken = names.get(source, source), _listed([each.name for each in group])
        notify(f"ONNX cannot decode {name!r}, so the model takes what {decoder} gives: {taken}")


def _without_outputs(node: Node, fed: set[str]) -> Node:
    if fed.isdisjoint(node.outputs):
        return node
    return replace(node, outputs=[f"{name} (unused)" if name in fed else name for name in node.outputs])


def _input_type(stored: Stored, tensor: str, between: Wiring, is_shaped: bool) -> TensorType:
    """As the file declares it, or else as what makes it implies, or else as what reads it does."""
    node = stored.graph.find(tensor)
    if node is None or tensor not in node.outputs:
        raise InvalidModelError(f"the signature names {tensor!r}, which the graph lacks")
    position, source = node.outputs.index(tensor), stored.graph.find(node.inputs[0]) if node.inputs else None
    dtype, shape = interface.declared_dtype(node, position), interface.declared_shape(node, position, source)
    signed = stored.signature.shapes if stored.signature else {}
    shape = signed.get(tensor) if shape is None else shape
    may_be_scalar = shape == () and node.op == "Placeholder" and stored.version <= _LAST_AMBIGUOUS_VERSION
    if may_be_scalar:
        shape = None
    if node.op not in FED and tensor not in signed and (dtype is None or shape is None):
        found = _computed_type(stored, tensor)
        if found is not None and (dtype is None or dtype == found.dtype):
            dtype, shape = found.dtype, None if found.dims is None else _sizes(found.dims)
    dtype = interface.implied_dtype(tensor, between) if dtype is None else dtype
    if dtype is None or dtype == UNKNOWN:
        raise UnsupportedError(f"{tensor!r} cannot be an input, since it is not a tensor of a known type")
    if is_shaped:  # only a placeholder's declaration binds the user
        return tensor_type(dtype, shape if "Placeholder" in node.op else None)
    if shape is None:
        rank = interface.implied_rank(tensor, node, between)
        if may_be_scalar and not rank:
            return tensor_type(dtype, ())
        if rank is not None:
            notify(f"{tensor!r} has no declared shape, and is taken to have rank {rank}; set it with --shape")
            shape = (-1,) * rank
    return tensor_type(dtype, shape)


def _computed_type(stored: Stored, tensor: str) -> TensorType | None:
    with collecting(Diagnostics(strict=False)), suppress(ConversionError):
        upstream = _between(stored, {}, {tensor: tensor}, ReadOptions(outputs=[tensor]))
        found = cutting.inferred_type(upstream, tensor, RULES)
        return found if isinstance(found, TensorType) else None
    return None


def _sizes(dims: Dims) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) else -1 for dim in dims)


def _initializer(stored: Stored, graph: SourceGraph) -> SourceGraph | None:
    """The part of loading the model that concerns the variables and tables which `graph` uses."""
    used = {node.facts.get("resource") for node in graph.walk()} - {None}
    if not (used and stored.setup):
        return None
    nodes = stored.graph.region([], [], stored.setup, stored.given).nodes
    index, needed, kept = producers(nodes), set[str](), []
    for node in reversed(nodes):
        if not (node.has_effect or needed.intersection(node.outputs)):
            continue
        sources = (index.get(passed_on(name, index.get, PASSING)) for name in node.needs if name[0] != "^")
        touched = {source.resource for source in sources if source is not None} - {None}
        if touched & used or needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.needs)
            used |= touched
    return replace(source_graph(Region([], [], kept[::-1])), constants=stored.given)
