"""SavedModels, MetaGraphs with their checkpoints, and frozen GraphDefs, whether binary or text."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.checkpoint import Checkpoint
from onnxport.formats.tensorflow.graphs import Graph, read_graph
from onnxport.formats.tensorflow.model import Signature, Stored
from onnxport.formats.tensorflow.nodes import tensor_name
from onnxport.formats.tensorflow.values import shape_of
from onnxport.graph.dtypes import STRING
from onnxport.translation.options import ReadOptions

_INIT_OP = "__saved_model_init_op"
_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
TEXT = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*([a-z_]+)\s*[:{]")
_TEXT_MESSAGES = {
    b"saved_model_schema_version": "SavedModel",
    b"meta_graphs": "SavedModel",
    b"meta_info_def": "MetaGraph",
}


def as_binary(path: Path, data: memoryview) -> tuple[str, memoryview]:
    """Which message a file holds, and that message serialized."""
    if text := TEXT.match(data):
        message = _TEXT_MESSAGES.get(text[1], "Graph")
        return message, _from_text(path, message)
    return _binary_message(data), data


def read_stored(path: Path, data: memoryview, options: ReadOptions) -> Stored:
    message, data = as_binary(path, data)
    if message == "SavedModel":
        return _saved_model(path, data, options)
    if message == "MetaGraph":
        return _meta_graph("TensorFlow checkpoint", path, data, path.with_suffix(""), path.parent, options)
    return _graph_def(path, data, options)


def _binary_message(data: memoryview) -> str:
    """A GraphDef starts with a node, whose second field is an operator's name."""
    if bytes(data[:1]) == b"\x08":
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
        "TensorFlow GraphDef", graph, path.parent, [path], version_of(data), setup=table_setup(graph)
    )
    if options.weights is not None:
        _restore(stored, schema.CLASSES["Saver"](), options.weights)
    return stored


def version_of(graph: memoryview) -> int:
    versions = schema.select(graph, "Graph", "versions")
    return max((schema.parse("Versions", data).producer for data in versions), default=0)


def table_setup(graph: Graph) -> list[str]:
    """The nodes that fill tables, other than from a checkpoint."""

    def is_restored(names: Sequence[str]) -> bool:
        return any((node := graph.find(name)) is not None and node.op == "RestoreV2" for name in names)

    fills = [node for node in graph.nodes if node.op.startswith(("InitializeTable", "LookupTableImport"))]
    return [node.marks[0] for node in fills if not is_restored(node.inputs)]


def _saved_model(path: Path, data: memoryview, options: ReadOptions) -> Stored:
    graphs = {
        frozenset(
            bytes(tag).decode() for tag in schema.select(graph, "MetaGraph", "meta_info_def", "tags")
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
    prefix, assets = path.parent / "variables" / "variables", path.parent / "assets"
    return _meta_graph("TensorFlow SavedModel", path, graphs[tags], prefix, assets, options)


def _meta_graph(
    description: str, path: Path, data: memoryview, prefix: Path, assets: Path, options: ReadOptions
) -> Stored:
    meta = schema.parse_without(data, "MetaGraph", "graph_def")
    graph_def = next(schema.select(data, "MetaGraph", "graph_def"), None)
    if graph_def is None:
        raise InvalidModelError(f"{path} holds no graph")
    signatures = {key: value for key, value in meta.signature_def.items() if not key.startswith("__")}
    if _INIT_OP in meta.signature_def and not (signatures or options.outputs):
        raise UsageError("the SavedModel has no signature; save it again with `signatures=`")
    setup = [info.name for info in meta.signature_def[_INIT_OP].outputs.values()]
    setup += [name for key in _SETUP_COLLECTIONS for name in meta.collection_def[key].node_list.value]
    packed = meta.collection_def["saved_model_assets"].any_list.value
    listed = [*meta.asset_file_def, *(schema.parse("Asset", item.value) for item in packed)]
    stored = Stored(
        description,
        read_graph(graph_def),
        assets,
        [path, *assets.glob("*")] if assets != path.parent else [path],
        version_of(graph_def),
        select_signature(signatures, options),
        [f"^{name.partition(':')[0]}" for name in setup],
        {tensor_name(asset.tensor_info.name): np.array(asset.filename, STRING) for asset in listed},
    )
    _restore(stored, meta.saver_def, options.weights or prefix)
    return stored


def _restore(stored: Stored, saver: Any, location: Path) -> None:
    """Variables get their values as they do in TensorFlow: by running the graph's own restore operator."""
    restore = f"^{(saver.restore_op_name or 'save/restore_all').partition(':')[0]}"
    if stored.graph.find(restore) is None:
        return

    @functools.cache
    def checkpoint() -> Checkpoint:
        return Checkpoint(index_file(location))

    stored.setup = [restore, *stored.setup]
    stored.given = {**stored.given, tensor_name(saver.filename_tensor_name or "save/Const"): checkpoint}
    folder = location if location.is_dir() else location.parent
    stored.files += [*folder.glob("*.index"), *folder.glob("*.data-*-of-*")]


def index_file(location: Path) -> Path:
    """From a checkpoint's prefix, one of its files, or its folder."""
    folder = location if location.is_dir() else location.parent
    index = folder / (re.sub(r"\.(index|data-\d+-of-\d+)$", "", location.name) + ".index")
    if index.is_file():
        return index
    others = list(folder.glob("*.index"))
    if len(others) != 1 or not location.is_dir():
        raise InvalidModelError(f"the model's variables need {index}; if it is elsewhere, give --weights")
    return others[0]


def select_signature(signatures: Mapping[str, Any], options: ReadOptions) -> Signature | None:
    key = options.signature or (next(iter(signatures)) if len(signatures) == 1 else "serving_default")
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
