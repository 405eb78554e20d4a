"""TensorFlow: SavedModels, frozen graphs, checkpoints and TensorFlow.js graph models."""

from pathlib import Path

from onnxport.formats.format import TEXT_START, VARINT, Format, Found, Glimpse, Saved, lazily, packages_of

# Protobufs have no magic, so they go by their first fields.
_SAVED_MODEL = rb"\x08\x01\x12" + VARINT + rb"[\x0a\x12\x1a\x22\x2a\x3a]"
_UNVERSIONED = rb"\x12" + VARINT + rb"\x0a" + VARINT + rb"[\x12\x22]"  # as TensorFlow Hub saved them
_GRAPH = rb"\x0a" + VARINT + rb"(\x0a" + VARINT + rb"[\w.]|\x12" + VARINT + rb"\x0a)"
_FIRST_FIELDS = rb"node|library|versions|meta_graphs|meta_info_def|saved_model_schema_version"
TEXT_PROTO = TEXT_START + rb"(?P<field>" + _FIRST_FIELDS + rb")\s*[:{]"
_GRAPH_MODEL = TEXT_START + rb'\{.*"(modelTopology|weightsManifest)"\s*:'


class TensorFlow(Format):
    name = "tensorflow"
    title = "TensorFlow"
    options = frozenset({"signature", "tag", "weights", "saver"})
    live_models = "a tf.function"
    companions = r"\.index|\.data-\d+-of-\d+|\.ckpt(-\d+)?|\.bin|^checkpoint|^fingerprint\.pb"

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    survey = lazily("survey.survey")
    contents = lazily("contents.TensorFlowContents")
    oracle = lazily("oracle.oracle")

    def recognises(self, file: Glimpse) -> bool:
        return file.begins(_SAVED_MODEL, _UNVERSIONED, _GRAPH, TEXT_PROTO, _GRAPH_MODEL)

    def with_weights(self, graph: Path, named: Path) -> Found | None:
        from onnxport.formats.tensorflow.reader import with_weights

        return with_weights(Found(self, graph), named)

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        if "tensorflow" not in packages_of(model) or not callable(model):
            return None
        from onnxport.formats.tensorflow.live import save_function

        return save_function(model, folder, signature)
