"""What a TensorFlow file says of itself, for `inspect`."""

from dataclasses import replace
from pathlib import Path

from onnxport.formats.documents import parse_json
from onnxport.formats.format import Survey, shown
from onnxport.formats.tensorflow import files, schema
from onnxport.formats.tensorflow.reader import is_json
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions


def survey(path: Path, options: ReadOptions) -> Survey:
    data = map_file(path)
    if is_json(path):
        document = parse_json(data, str(path))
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
    survey = Survey(version and f"TensorFlow {version}", signatures, tags)
    if (
        files.INIT_OP not in meta.signature_def
        or (key := shown(signatures, options.signature)) not in signatures
    ):
        return survey
    chosen = meta.signature_def[key]
    return replace(survey, traced=(tuple(sorted(chosen.inputs)), tuple(sorted(chosen.outputs))))
