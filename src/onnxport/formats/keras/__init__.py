"""Keras: `.keras` and `.h5` files of Keras 2 and 3, and TensorFlow.js layers models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from onnxport.formats.format import TEXT_START, Format, Glimpse, Saved, Survey, packages_of

if TYPE_CHECKING:
    from onnxport.oracles import Oracle, Subject
    from onnxport.translation.options import ReadOptions
    from onnxport.translation.registry import RuleSet
    from onnxport.translation.source import SourceModel

# A file of labels may have a "class_name" too, but no "config" beside it.
_CONFIGURATION = rb'\{((?=.*"class_name"\s*:).*"config"\s*:|.*"layers-model")'


class Keras(Format):
    name = "keras"
    title = "Keras"
    options = frozenset({"weights"})
    live_models = "a Keras model"
    companions = r"^keras_metadata\.pb|^metadata\.json|\.weights\.h5|\.bin"
    whole_weights = r"\.h5|\.bin"

    def recognises(self, file: Glimpse) -> bool:
        if "config.json" in file.zipped:
            return any(name.startswith("model.weights.") for name in file.zipped)
        return file.begins(rb"\x89HDF\r\n\x1a\n", TEXT_START + _CONFIGURATION)

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        from onnxport.formats.keras.reader import read

        return read(path, options)

    @property
    def rules(self) -> RuleSet:
        from onnxport.formats.keras.rules import RULES

        return RULES

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.keras.survey import survey

        return survey(path, options)

    def oracle(self, subject: Subject) -> Oracle:
        from onnxport.formats.keras.oracle import oracle

        return oracle(subject)

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        if packages_of(model).isdisjoint({"keras", "tf_keras"}):
            return None
        from onnxport.formats.keras.live import save

        return save(model, folder, signature)
