"""TensorFlow.js graph models: a GraphDef as JSON, with its constants in shards beside it."""

import base64
import functools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from google.protobuf import json_format

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.paths import inside
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.files import select_signature, table_setup, version_of
from onnxport.formats.tensorflow.graphs import read_graph
from onnxport.formats.tensorflow.model import Stored
from onnxport.formats.tensorflow.nodes import Node
from onnxport.formats.tensorflow.values import full_shape, strings
from onnxport.graph.dtypes import Array, DType
from onnxport.graph.mapping import map_file
from onnxport.graph.weights import SMALL, Data, Weight, view
from onnxport.translation.options import ReadOptions

Reader: TypeAlias = Callable[[DType], Data]  # gives a weight in the type that the graph wants
_SETUP = "initializer/"
_STORED_TYPES = {"bool", "uint8", "uint16", "int32", "float16", "float32", "complex64"}


def parsed(message: str, fields: Mapping[str, object]) -> Any:
    """A message that is given as JSON."""
    try:
        return json_format.ParseDict(dict(fields), schema.CLASSES[message](), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise InvalidModelError(f"the model is damaged: {str(error)[:200]}") from error


def _with_base64(fields: dict[str, object]) -> dict[str, object]:
    """Early converters wrote bytes as lists of numbers."""

    def encoded(value: object) -> object:
        if isinstance(value, list) and value and all(type(code) is int and 0 <= code < 256 for code in value):
            return base64.b64encode(bytes(value)).decode()
        return list(map(encoded, value)) if isinstance(value, list) else value

    return {**fields, "s": encoded(fields["s"])} if "s" in fields else fields


def read_stored(path: Path, options: ReadOptions) -> Stored:
    try:
        document = json.loads(path.read_bytes(), object_hook=_with_base64)
    except ValueError as error:
        raise InvalidModelError(f"{path} is truncated or damaged: {error}") from error
    model = parsed("WebModel", document)
    signature = model.signature if model.HasField("signature") else model.user_defined_metadata.signature
    _join_initializer(model, signature)
    data = memoryview(model.model_topology.SerializeToString())
    weights, files = read_weights(path, document, options)
    graph = read_graph(data, functools.partial(_fill_constants, weights))
    chosen = select_signature({"serving_default": signature} if signature.outputs else {}, options)
    return Stored("TensorFlow.js", graph, path.parent, files, version_of(data), chosen, table_setup(graph))


def _fill_constants(weights: Mapping[str, Reader], nodes: Sequence[Node], function: str | None) -> None:
    """The JSON holds only their shapes, which TensorFlow's rules would read as zeros."""
    for node in (node for node in nodes if node.op == "Const"):
        if function is None:
            name = node.name.removeprefix(_SETUP)
        else:
            name = f"{function}/{node.name.removeprefix(f'{function}/')}"
        if name in weights and "dtype" in node.attrs:
            node.attrs = {**node.attrs, "value": functools.partial(weights[name], node.attrs["dtype"])}
        elif node.attrs["value"]().size:
            raise InvalidModelError(f"the model has no weight for the constant {name!r}")


def read_weights(
    path: Path, model: Mapping[str, object], options: ReadOptions
) -> tuple[dict[str, Reader], list[Path]]:
    """The weights by name, and all the model's files."""
    groups = parsed("WebManifest", {"weightsManifest": model.get("weightsManifest")}).weights_manifest
    shards = _shard_files(path, [name for group in groups for name in group.paths], options.weights)
    weights: dict[str, Reader] = {}
    for group in groups:
        source = _Shards([shards[name] for name in group.paths])
        weights.update(_weights(source, group.weights))
        if source.spare:
            warn(f"the shards hold {source.spare:,} bytes more than {path.name} lists, so they may be stale")
    return weights, [path, *shards.values()]


def _shard_files(model: Path, names: Sequence[str], given: Path | None) -> dict[str, Path]:
    """`given` is their folder, one of them, or a file in the place of the only one."""
    folder = model.parent if given is None else given if given.is_dir() else given.parent
    shards = {name: inside(folder, name, "a weights file") for name in names}
    if given is None or given.is_dir() or given in shards.values():
        return shards
    if len(names) != 1:
        raise UsageError(f"{given} is not one of the {len(names)} shards that {model} lists")
    return {names[0]: given}


def _join_initializer(model: Any, signature: Any) -> None:
    """Makes one graph, in which the model reads its tables from the nodes that fill them."""
    setup, handles = model.model_initializer.node, model.initializer_signature.outputs.values()
    by_id = {info.resource_id: info.name for info in handles if info.HasField("resource_id")}
    tables = {node.name: node.name for node in setup if "HashTable" in node.op}
    for key in [key for key, info in signature.inputs.items() if info.HasField("resource_id")]:
        info = signature.inputs[key]
        tables[info.name.partition(":")[0]] = by_id.get(info.resource_id, info.name)
        del signature.inputs[key]

    def moved(name: str) -> str:
        return f"^{_SETUP}{name[1:]}" if name.startswith("^") else _SETUP + name

    for node in model.model_topology.node:
        if node.name in tables:
            node.CopyFrom(type(node)(name=node.name, op="Identity", input=[moved(tables[node.name])]))
    for node in setup:
        node.name, node.input[:] = moved(node.name), list(map(moved, node.input))
    model.model_topology.node.extend(setup)


class _Shards:
    """Files that hold one run of bytes between them."""

    def __init__(self, paths: Sequence[Path]):
        try:
            self._parts = list(map(map_file, paths))
        except OSError as error:
            raise InvalidModelError(f"the model's weights need {error.filename}: {error.strerror}") from error
        self._position = 0

    @property
    def spare(self) -> int:
        return sum(map(len, self._parts)) - self._position

    def take(self, count: int, name: str) -> list[memoryview]:
        pieces, start = [], self._position
        for part in self._parts:
            if -count < start < len(part):
                pieces.append(part[max(start, 0) : start + count])
            start -= len(part)
        if sum(map(len, pieces)) != count:
            raise InvalidModelError(f"the weights files are truncated: they end before {name!r} does")
        self._position += count
        return pieces


def _weights(shards: _Shards, specs: Sequence[Any]) -> Iterator[tuple[str, Reader]]:
    for spec in specs:
        name, shape, affine = spec.name, full_shape(spec.shape, spec.name), spec.quantization
        if spec.dtype == "string":
            lengths = (
                int.from_bytes(b"".join(shards.take(4, name)), "little") for _ in range(math.prod(shape))
            )
            texts = strings(b"".join(shards.take(length, name)) for length in lengths).reshape(shape)
            yield name, texts.astype
            continue
        if (affine.dtype or spec.dtype) not in _STORED_TYPES:
            raise InvalidModelError(
                f"the weight {name!r} cannot have the type {affine.dtype or spec.dtype!r}"
            )
        kept_as = np.dtype(affine.dtype or spec.dtype)
        if affine.dtype and kept_as.kind != "f" and not (affine.HasField("scale") and affine.HasField("min")):
            raise InvalidModelError(f"the quantized weight {name!r} lacks its scale or its minimum")
        pieces = shards.take(math.prod(shape) * kept_as.itemsize, name)
        yield name, functools.partial(_weight, pieces, kept_as, shape, affine)


def _weight(
    pieces: Sequence[memoryview], kept_as: DType, shape: tuple[int, ...], affine: Any, dtype: DType
) -> Data:
    def compute() -> Array:
        values = view(pieces[0] if len(pieces) == 1 else b"".join(pieces), 0, kept_as, shape, "a weight")
        if affine.HasField("scale"):
            values = values * affine.scale + affine.min
            values = values if dtype.kind == "f" else np.floor(values + 0.5)
        return np.asarray(values).astype(dtype, copy=False)

    return compute() if math.prod(shape) <= SMALL else Weight(shape, dtype, compute)
