"""SavedModels, MetaGraphs with their checkpoints, and frozen GraphDefs, whether binary or text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.format import chosen_signature
from onnxport.formats.protobuf import require_text
from onnxport.formats.tensorflow import TEXT_PROTO, objects, restoring, schema
from onnxport.formats.tensorflow.graphs import Graph, read_graph
from onnxport.formats.tensorflow.model import Signature, Stored
from onnxport.formats.tensorflow.nodes import RESTORES, constant_value, producers, tensor_name
from onnxport.formats.tensorflow.rules.tables import FILE_READERS
from onnxport.formats.tensorflow.values import shape_of
from onnxport.graph.dtypes import STRING
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions

INIT_OP = "__saved_model_init_op"
_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
TEXT = re.compile(TEXT_PROTO)
_TEXT_MESSAGES = {
    b"saved_model_schema_version": "SavedModel",
    b"meta_graphs": "SavedModel",
    b"meta_info_def": "MetaGraph",
}


def as_binary(path: Path, data: memoryview) -> tuple[str, memoryview]:
    """Which message a file holds, and that message serialized."""
    if text := TEXT.match(data):
        message = _TEXT_MESSAGES.get(text["field"], "Graph")
        return message, _from_text(path, message)
    return _binary_message(data), data


def read_stored(path: Path, data: memoryview, options: ReadOptions) -> Stored:
    message, data = as_binary(path, data)
    if message == "SavedModel":
        return _saved_model(path, data, options)
    if message == "MetaGraph":
        return _meta_graph("TensorFlow checkpoint", path, data, own_index(path), path.parent, options)
    return _graph_def(path, data, options)


def own_index(meta: Path) -> Path:
    """That of the checkpoint which was saved with a MetaGraph. Its prefix may be empty."""
    return meta.with_name(re.sub(r"(\.[^.]*)?$", ".index", meta.name, count=1))


def _binary_message(data: memoryview) -> str:
    """A GraphDef starts with a node, whose second field is an operator's name."""
    if bytes(data[:1]) in (b"\x08", b"\x12"):
        return "SavedModel"
    op = next(schema.select(data, "Graph", "node", "op"), b"")
    return "Graph" if re.fullmatch(rb"[\w>.-]+", op) else "MetaGraph"


def _from_text(path: Path, message: str) -> memoryview:
    from google.protobuf import text_format

    try:
        text, proto = path.read_text("utf-8-sig"), schema.CLASSES[message]()
        text_format.Parse(text, proto, allow_unknown_field=True, allow_unknown_extension=True)
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise InvalidModelError(f"{path} is truncated or damaged: {str(error)[:200]}") from error
    return memoryview(proto.SerializeToString())


def _graph_def(path: Path, data: memoryview, options: ReadOptions) -> Stored:
    select_signature({}, options)
    graph = read_graph(data)
    stored = Stored(
        "TensorFlow GraphDef",
        graph,
        path.parent,
        [path, *_vocabularies(graph, path.parent)],
        version_of(data),
        setup=table_setup(graph),
    )
    if options.weights is not None:
        _restore(stored, schema.CLASSES["Saver"](), options.weights, options)
    return stored


def _vocabularies(graph: Graph, folder: Path) -> list[Path]:
    """The files beside a graph that its tables are filled from."""
    index = producers(graph.nodes)
    names = (constant_value(node.inputs[1], index) for node in graph.nodes if node.op in FILE_READERS)
    paths = (folder / PureWindowsPath(str(name)).name for name in names if name is not None)
    return [path for path in paths if path.is_file()]


def version_of(graph: memoryview) -> int:
    versions = schema.select(graph, "Graph", "versions")
    return max((schema.parse("Versions", data).producer for data in versions), default=0)


def table_setup(graph: Graph) -> list[str]:
    """The nodes that fill tables, other than from a checkpoint."""

    def is_restored(names: Sequence[str]) -> bool:
        return any((node := graph.find(name)) is not None and node.op in RESTORES for name in names)

    fills = [node for node in graph.nodes if node.op.startswith(("InitializeTable", "LookupTableImport"))]
    return [node.marks[0] for node in fills if not is_restored(node.inputs)]


def _tagged_graph(data: memoryview, options: ReadOptions) -> memoryview:
    """The MetaGraph of a SavedModel that the options choose."""
    graphs = {
        frozenset(
            bytes(tag).decode(errors="replace")
            for tag in schema.select(graph, "MetaGraph", "meta_info_def", "tags")
        ): graph
        for graph in schema.select(data, "SavedModel", "meta_graphs")
    }
    tags = frozenset(tag.strip() for tag in (options.tag or "serve").split(",") if tag.strip())
    if options.tag is None and len(graphs) == 1:
        (tags,) = graphs
    if tags not in graphs:
        choices = " or ".join(repr(",".join(sorted(each))) for each in graphs) or "none"
        raise UsageError(
            f"the SavedModel has no graph tagged {options.tag or 'serve'!r}; --tag can be {choices}"
        )
    return graphs[tags]


def _signatures(meta: Any) -> dict[str, Any]:
    require_text(*meta.signature_def)
    return {key: value for key, value in meta.signature_def.items() if not key.startswith("__")}


def _saved_model(path: Path, data: memoryview, options: ReadOptions) -> Stored:
    prefix, assets = path.parent / "variables" / "variables", path.parent / "assets"
    return _meta_graph("TensorFlow SavedModel", path, _tagged_graph(data, options), prefix, assets, options)


def _meta_graph(
    description: str, path: Path, data: memoryview, prefix: Path, assets: Path, options: ReadOptions
) -> Stored:
    meta = schema.parse_without(data, "MetaGraph", "graph_def")
    graph_def = next(schema.select(data, "MetaGraph", "graph_def"), None)
    if graph_def is None:
        raise InvalidModelError(f"{path} holds no graph")
    signatures = _signatures(meta)
    trace = chosen_trace(data, options)
    setup = [info.name for info in meta.signature_def[INIT_OP].outputs.values()]
    setup += [name for key in _SETUP_COLLECTIONS for name in meta.collection_def[key].node_list.value]
    packed = meta.collection_def["saved_model_assets"].any_list.value
    listed = [*meta.asset_file_def, *(schema.parse("Asset", item.value) for item in packed)]
    graph = read_graph(graph_def)
    stored = Stored(
        description,
        graph,
        assets,
        [path, *(_vocabularies(graph, assets) if assets == path.parent else sorted(assets.glob("*")))],
        version_of(graph_def),
        None if trace else select_signature(signatures, options),
        [f"^{name.partition(':')[0]}" for name in setup],
        {tensor_name(asset.tensor_info.name): np.array(asset.filename, STRING) for asset in listed},
    )
    _restore(stored, meta.saver_def, options.weights or prefix, options)
    if stored.signature and meta.signature_def[INIT_OP].outputs and restoring.has_variables(graph):
        restoring.restore_originals(stored)
    if trace:
        objects.add_call(
            stored, schema.parse_without(data, "ObjectsOfGraph"), trace, options.weights or prefix
        )
    return stored


def chosen_trace(meta_graph: memoryview, options: ReadOptions) -> objects.Trace | None:
    """The function that stands in for a signature, if one must or the user names one."""
    meta = schema.parse_without(meta_graph, "MetaGraph", "graph_def")
    signatures = _signatures(meta)
    is_needed = options.signature not in signatures if options.signature else not signatures
    if not is_needed or INIT_OP not in meta.signature_def:
        return None
    return objects.chosen_trace(
        schema.parse_without(meta_graph, "ObjectsOfGraph").object_graph_def, options.signature
    )


def trace_in(path: Path, options: ReadOptions) -> objects.Trace | None:
    message, data = as_binary(path, map_file(path))
    return chosen_trace(_tagged_graph(data, options), options) if message == "SavedModel" else None


def _restore(stored: Stored, declared: Any, location: Path, options: ReadOptions) -> None:
    """`declared` is the file's word on its Saver."""
    saver = None
    if options.saver is not None:
        saver = restoring.named_saver(stored.graph, options.saver)
    elif declared.restore_op_name:
        restore = f"^{declared.restore_op_name.partition(':')[0]}"
        saver = restoring.Saver(
            restore, declared.filename_tensor_name and tensor_name(declared.filename_tensor_name)
        )
    if restoring.has_variables(stored.graph):
        restoring.restore(stored, location, saver)
    elif options.weights is not None and options.weights.parent.name != "variables":
        raise UsageError(f"{stored.files[0]} is frozen: it has no variable to take from {options.weights}")


def select_signature(signatures: Mapping[str, Any], options: ReadOptions) -> Signature | None:
    key = options.signature or chosen_signature(signatures) or "serving_default"
    if key not in signatures:
        if options.signature is None and (options.outputs or not signatures):
            return None
        choices = ", ".join(map(repr, sorted(signatures))) or "none"
        raise UsageError(f"the model has no signature {key!r}; --signature can be {choices}")
    inputs, outputs = (
        [part for name in sorted(infos) for part in _components(name, infos[name])]
        for infos in (signatures[key].inputs, signatures[key].outputs)
    )
    return Signature(
        {name: tensor for name, tensor, _ in inputs},
        {name: tensor for name, tensor, _ in outputs},
        {tensor: shape for _, tensor, shape in inputs},
    )


def _components(key: str, info: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, tensor and shape of each plain tensor that a sparse or ragged one is made of."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}.{part}", tensor_name(getattr(info.coo_sparse, f"{part}_tensor_name")), None
    elif info.HasField("composite_tensor"):
        for position, component in enumerate(info.composite_tensor.components):
            yield from _components(f"{key}.{position}", component)
    else:
        yield (
            key,
            tensor_name(info.name or key),
            shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None,
        )
