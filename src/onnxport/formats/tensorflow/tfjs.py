"""TensorFlow.js graph models: a GraphDef as JSON, with its constants in shards beside it."""

import base64
import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format

from onnxport.base.errors import InvalidModelError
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

_SETUP = "initializer/"


def serialized(message: str, fields: Mapping[str, Any]) -> memoryview:
    """A message that is given as JSON, in its binary form."""
    try:
        proto = json_format.ParseDict(dict(fields), schema.CLASSES[message](), ignore_unknown_fields=True)
    except json_format.ParseError as error:
        raise InvalidModelError(f"the model is damaged: {str(error)[:200]}") from error
    return memoryview(proto.SerializeToString())


def _with_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """Early converters wrote bytes as lists of numbers."""

    def encoded(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], int):
            return base64.b64encode(bytes(value)).decode()
        return list(map(encoded, value)) if isinstance(value, list) else value

    return {**fields, "s": encoded(fields["s"])} if "s" in fields else fields


def read_stored(path: Path, options: ReadOptions) -> Stored:
    model = json.loads(path.read_bytes(), object_hook=_with_base64)
    signature = model.get("signature") or (model.get("userDefinedMetadata") or {}).get("signature") or {}
    data = serialized("Graph", _with_initializer(model, signature.get("inputs", {})))
    weights, files = read_weights(path, model, options)
    graph = read_graph(data, functools.partial(_fill_constants, weights))
    inputs = {key: info for key, info in signature.get("inputs", {}).items() if "resourceId" not in info}
    proto = schema.parse("Signature", serialized("Signature", {**signature, "inputs": inputs}))
    chosen = select_signature({"serving_default": proto} if proto.outputs else {}, options)
    return Stored("TensorFlow.js", graph, path.parent, files, version_of(data), chosen, table_setup(graph))


def _fill_constants(weights: Mapping[str, Any], nodes: Sequence[Node], function: str | None) -> None:
    """The JSON holds only their shapes, which TensorFlow's rules would read as zeros."""
    for node in (node for node in nodes if node.op == "Const"):
        if function is None:
            name = node.name.removeprefix(_SETUP)
        else:
            name = f"{function}/{node.name.removeprefix(f'{function}/')}"
        if name in weights:
            node.attrs = {**node.attrs, "value": functools.partial(weights[name], node.attrs["dtype"])}
        elif node.attrs["value"]().size:
            raise InvalidModelError(f"the model has no weight for the constant {name!r}")


def read_weights(
    path: Path, model: Mapping[str, Any], options: ReadOptions
) -> tuple[dict[str, Any], list[Path]]:
    """By name, a function from an element type to the weight; and all the model's files."""
    files = [path]
    folder = path.parent if options.weights is None else options.weights
    weights: dict[str, Any] = {}
    for group in model.get("weightsManifest", ()):
        shards = [
            inside(folder if folder.is_dir() else folder.parent, name, "a weights file")
            for name in group["paths"]
        ]
        weights.update(_weights(_Shards(shards), group["weights"]))
        files += shards
    return weights, files


def _with_initializer(model: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """One graph, in which the model reads its tables from the graph that fills them."""
    topology, setup = model["modelTopology"], (model.get("modelInitializer") or {}).get("node", ())
    handles = (model.get("initializerSignature") or {}).get("outputs", {}).values()
    by_id = {info["resourceId"]: info["name"] for info in handles if "resourceId" in info}
    tables = {node["name"]: node["name"] for node in setup if "HashTable" in node["op"]}
    tables |= {
        x["name"].partition(":")[0]: by_id[x["resourceId"]] for x in inputs.values() if "resourceId" in x
    }

    def moved(name: str) -> str:
        return f"^{_SETUP}{name[1:]}" if name.startswith("^") else _SETUP + name

    nodes = [{**n, "name": moved(n["name"]), "input": list(map(moved, n.get("input", ())))} for n in setup]
    for node in topology["node"]:
        table = tables.get(node["name"])
        nodes.append({"name": node["name"], "op": "Identity", "input": [moved(table)]} if table else node)
    return {**topology, "node": nodes}


class _Shards:
    """Files that hold one run of bytes between them."""

    def __init__(self, paths: Sequence[Path]):
        try:
            self._parts = list(map(map_file, paths))
        except OSError as error:
            raise InvalidModelError(f"the model's weights need {error.filename}: {error.strerror}") from error
        self._position = 0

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


def _weights(shards: _Shards, specs: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    for spec in specs:
        name, shape = spec["name"], full_shape(spec["shape"], spec["name"])
        if spec["dtype"] == "string":
            lengths = (
                int.from_bytes(b"".join(shards.take(4, name)), "little") for _ in range(math.prod(shape))
            )
            texts = strings(b"".join(shards.take(length, name)) for length in lengths).reshape(shape)
            yield name, texts.astype
        else:
            quantization = spec.get("quantization") or {}
            kept_as = np.dtype(quantization.get("dtype", spec["dtype"]))
            if quantization and kept_as.kind != "f" and not {"scale", "min"} <= quantization.keys():
                raise InvalidModelError(f"the quantized weight {name!r} lacks its scale or its minimum")
            pieces = shards.take(math.prod(shape) * kept_as.itemsize, name)
            yield name, functools.partial(_weight, pieces, kept_as, shape, quantization)


def _weight(
    pieces: Sequence[memoryview],
    kept_as: DType,
    shape: tuple[int, ...],
    quantization: Mapping[str, Any],
    dtype: DType,
) -> Data:
    def compute() -> Array:
        values = view(pieces[0] if len(pieces) == 1 else b"".join(pieces), 0, kept_as, shape, "a weight")
        if "scale" in quantization:
            values = values * float(quantization["scale"]) + float(quantization["min"])
            values = values if dtype.kind == "f" else np.floor(values + 0.5)
        return np.asarray(values).astype(dtype, copy=False)

    return compute() if math.prod(shape) <= SMALL else Weight(shape, dtype, compute)
