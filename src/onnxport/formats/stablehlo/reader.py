"""From a module, in any of its containers, to a source model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.format import Glimpse
from onnxport.formats.stablehlo import BYTECODE, TEXT, interface
from onnxport.formats.stablehlo.bytecode import read_bytecode
from onnxport.formats.stablehlo.exported import Argument, unwrap
from onnxport.formats.stablehlo.graphs import Inliner, leaves
from onnxport.formats.stablehlo.module import Module, Shaped, Value
from onnxport.formats.stablehlo.rules import around
from onnxport.graph.dtypes import INT32
from onnxport.graph.mapping import map_file
from onnxport.graph.types import TensorType, tensor_type
from onnxport.translation.options import ReadOptions
from onnxport.translation.refitting import refuse_other_sizes
from onnxport.translation.source import SourceModel


class Stored(NamedTuple):
    """A module, with what its container says of how to call it."""

    module: Module
    description: str
    platforms: Sequence[str] = ()
    arguments: Sequence[Argument] | None = None

    @property
    def platform(self) -> int | None:
        """The first argument of a module for several. They agree, but only the CPU's calls have rules."""
        entry = self.module.entry
        if len(self.platforms) < 2 and not (entry.body.arguments and interface.is_platform_index(entry, 0)):
            return None
        return next((k for k, name in enumerate(self.platforms) if name.lower() == "cpu"), 0)


def read(path: Path, options: ReadOptions) -> SourceModel:
    model = source_model(read_module(path))
    for name in model.graph.inputs:
        if isinstance(type := model.graph.types[name], TensorType) and type.dtype.kind == "c":
            raise UnsupportedError(f"input {name!r} is complex, which no ONNX operator computes with")
    refuse_other_sizes(
        model, options.shapes, "export it again, with jax.export.symbolic_shape for the sizes that vary"
    )
    return model


def read_module(path: Path) -> Stored:
    file, data = Glimpse(path), map_file(path)
    if file.begins(BYTECODE):
        return Stored(read_bytecode(data), "StableHLO bytecode")
    if file.begins(TEXT):
        from onnxport.formats.stablehlo.text import read_text

        return Stored(read_text(data), "StableHLO text")
    bytecode, platforms, arguments = unwrap(data)
    return Stored(read_bytecode(bytecode), "JAX export", platforms, arguments)


def source_model(stored: Stored) -> SourceModel:
    return inlined(stored)[0]


def inlined(stored: Stored) -> tuple[SourceModel, Mapping[str, str]]:
    """The model, and where its tensors are in the module."""
    module, inliner = stored.module, Inliner(stored.module)
    entry = module.entry
    parameters, platform = list(entry.body.arguments), []
    if stored.platform is not None:
        platform = [[inliner.constant("platform index", Shaped(INT32), np.array(stored.platform, INT32))]]
        parameters = parameters[1:]
    given = [x for x in parameters if x.type != ()]
    values, names = _with_dropped(given, interface.input_names(module, given), stored.arguments)
    tensors = {
        value: [inliner.tensor(name or f"input_{k}", leaf) for leaf in leaves(value.type)]
        for k, (value, name) in enumerate(zip(values, names, strict=True))
    }
    inputs = [name for value in values for name in tensors[value]]
    arguments = platform + [tensors.get(x, []) for x in parameters]
    inliner.places |= _places("argument", arguments)
    graph, results = inliner.graph(inputs, arguments)
    named = {
        tensors[value][0]: tensor_type(
            type.dtype, [size or name for size, name in zip(type.dims, sizes, strict=True)]
        )
        for value, sizes in interface.size_names(module, given).items()
        for type in leaves(value.type)
        if 0 not in type.dims
    }
    outputs = interface.distinct(
        interface.output_name(entry, k) for k, parts in enumerate(results) for _ in parts
    )
    graph = replace(graph, types={**graph.types, **named})
    model = SourceModel("stablehlo", stored.description, graph, output_names=outputs, around=around)
    return model, _places("result", results) | inliner.places


def _places(kind: str, values: Sequence[Sequence[str]]) -> dict[str, str]:
    return {names[0]: f"{kind} {k}" for k, names in enumerate(values) if len(names) == 1}


def _with_dropped(
    kept: list[Value], names: list[str], arguments: Sequence[Argument] | None
) -> tuple[list[Value], list[str]]:
    """An argument that the module leaves out is still an input, so that callers pass what they did to JAX."""
    if arguments is None:
        return kept, names
    if sum(argument.is_kept for argument in arguments) != len(kept):
        raise InvalidModelError("the exported function and its module differ in their arguments")
    remaining = iter(kept)
    values = [next(remaining) if argument.is_kept else Value(argument.type) for argument in arguments]
    return values, interface.with_dropped(names, arguments)
