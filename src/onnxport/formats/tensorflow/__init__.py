"""TensorFlow: SavedModels, frozen graphs, checkpoints and TensorFlow.js graph models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from onnxport.formats.format import TEXT_START, VARINT, Format, Found, Glimpse, Saved, Survey, packages_of

if TYPE_CHECKING:
    from onnxport.formats.contents import Contents
    from onnxport.oracles import Oracle, Subject
    from onnxport.translation.options import ReadOptions
    from onnxport.translation.registry import RuleSet
    from onnxport.translation.source import SourceModel

# Protobufs have no magic, so they go by their first fields.
_SAVED_MODEL = rb"\x08\x01\x12" + VARINT + rb"\x0a"
_GRAPH = rb"\x0a" + VARINT + rb"(\x0a" + VARINT + rb"[\w.]|\x12" + VARINT + rb"\x0a)"
_FIRST_FIELDS = rb"node|library|versions|meta_graphs|meta_info_def|saved_model_schema_version"
TEXT_PROTO = TEXT_START + rb"(?P<field>" + _FIRST_FIELDS + rb")\s*[:{]"
_GRAPH_MODEL = TEXT_START + rb'\{.*"(modelTopology|weightsManifest)"\s*:'


class TensorFlow(Format):
    name = "tensorflow"
    title = "TensorFlow"
    options = frozenset({"signature", "tag", "weights", "saver"})
    live_models = "a tf.function"
    companions = r"\.index|\.data-\d+-of-\d+|\.bin|^checkpoint|^fingerprint\.pb"

    def recognises(self, file: Glimpse) -> bool:
        return file.begins(_SAVED_MODEL, _GRAPH, TEXT_PROTO, _GRAPH_MODEL)

    def with_weights(self, graph: Path, named: Path) -> Found | None:
        from onnxport.formats.tensorflow.reader import with_weights

        return with_weights(Found(self, graph), named)

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        from onnxport.formats.tensorflow.reader import read

        return read(path, options)

    @property
    def rules(self) -> RuleSet:
        from onnxport.formats.tensorflow.rules import RULES

        return RULES

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.tensorflow.survey import survey

        return survey(path, options)

    def contents(self, model: SourceModel) -> Contents:
        from onnxport.formats.tensorflow.contents import TensorFlowContents

        return TensorFlowContents(model)

    def oracle(self, subject: Subject) -> Oracle:
        from onnxport.formats.tensorflow.oracle import oracle

        return oracle(subject)

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        if "tensorflow" not in packages_of(model) or not callable(model):
            return None
        from onnxport.formats.tensorflow.live import save_function

        return save_function(model, folder, signature)
