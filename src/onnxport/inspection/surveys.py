"""What a file says of itself: which release wrote it, and the choices that it offers."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from onnxport.formats.protobuf import parse
from onnxport.graph.mapping import map_file
from onnxport.translation.source import ReadOptions, SourceModel


@dataclass(frozen=True)
class Survey:
    version: str = ""
    signatures: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    members: tuple[str, ...] = ()


def shown(names: tuple[str, ...], wanted: str | None) -> str | None:
    """Where `convert` would ask for a choice, the first is shown."""
    usual = (name for name in names if name.removesuffix(".tflite") in ("serving_default", "serve"))
    return wanted or next(usual, next(iter(names), None))


def paddle_version(model: SourceModel) -> str:
    """Paddle's reader finds the release itself, since some rules depend on it."""
    release = next((node.facts["release"] for node in model.graph.nodes if "release" in node.facts), None)
    if release is None:
        return ""
    oldest, newest = (".".join(str(n) if n < 999 else "x" for n in version) for version in release)
    if newest.endswith("x") or oldest == newest:
        return f"Paddle {newest}"
    return f"Paddle {newest} or earlier" if oldest == "0" else f"Paddle {oldest} to {newest}"


def _tflite(path: Path, options: ReadOptions) -> Survey:
    from onnxport.formats.tflite.storage import Storage, members_of

    members = members_of(path)
    storage = Storage(path, shown(members, options.member))
    model = storage.model
    facts = [(model.description or "").rstrip("."), f"schema {model.version}"]
    for entry in model.metadata:
        if entry.name == "min_runtime_version":
            runtime = bytes(storage.buffer(entry.buffer)).rstrip(b"\0").decode(errors="replace")
            facts.append(runtime and f"for runtime {runtime} or later")
    signatures = tuple(entry.signature_key for entry in model.signature_defs)
    return Survey(", ".join(filter(None, facts)), signatures, members=members)


def _tensorflow(path: Path, options: ReadOptions) -> Survey:
    from onnxport.formats.tensorflow import files, schema

    data = map_file(path)
    if bytes(data[:64]).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        document = json.loads(bytes(data))
        writers = (document.get("generatedBy"), document.get("convertedBy"))
        return Survey(", ".join(str(writer) for writer in writers if writer))
    message, data = files.as_binary(path, data)
    if message == "Graph":
        version = files.version_of(data)
        return Survey(f"TensorFlow, GraphDef version {version}" if version else "")
    graphs = schema.select(data, "SavedModel", "meta_graphs") if message == "SavedModel" else [data]
    metas = [schema.parse_without(graph, "MetaGraph", "graph_def") for graph in graphs]
    by_tags = {",".join(sorted(meta.meta_info_def.tags)): meta for meta in metas}
    tags = tuple(filter(None, by_tags))
    wanted = ",".join(sorted(tag.strip() for tag in (shown(tags, options.tag) or "").split(",")))
    if wanted not in by_tags:
        return Survey(tags=tags)
    meta = by_tags[wanted]
    signatures = tuple(sorted(key for key in meta.signature_def if not key.startswith("__")))
    version = meta.meta_info_def.tensorflow_version
    return Survey(version and f"TensorFlow {version}", signatures, tags)


def _keras(path: Path, _: ReadOptions) -> Survey:
    import h5py

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            version = file.attrs.get("keras_version")
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            has_metadata = "metadata.json" in archive.namelist()
            version = has_metadata and json.loads(archive.read("metadata.json")).get("keras_version")
    else:
        metadata = path.with_name("metadata.json")
        document = json.loads((metadata if metadata.is_file() else path).read_bytes())
        version = document.get("modelTopology", document).get("keras_version")
    return Survey(f"Keras {version.decode() if isinstance(version, bytes) else version}" if version else "")


def _onnx(path: Path, _: ReadOptions) -> Survey:
    from onnx import ModelProto

    model = parse(ModelProto, map_file(path), path.name)
    producer = f"{model.producer_name} {model.producer_version}".strip()
    return Survey(", ".join(filter(None, [producer, f"IR version {model.ir_version}"])))


SURVEYS: dict[str, Callable[[Path, ReadOptions], Survey]] = {
    "paddle": lambda *_: Survey(),
    "tflite": _tflite,
    "tensorflow": _tensorflow,
    "keras": _keras,
    "onnx": _onnx,
}
