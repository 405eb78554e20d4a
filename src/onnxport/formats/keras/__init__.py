"""Keras: `.keras` and `.h5` files of Keras 2 and 3, and TensorFlow.js layers models."""

from pathlib import Path

from onnxport.formats.format import TEXT_START, Format, Glimpse, Saved, lazily, packages_of

# A file of labels may have a "class_name" too, but no "config" beside it.
_CONFIGURATION = rb'\{((?=.*"class_name"\s*:).*"config"\s*:|.*"layers-model")'
# keras-hub saves these with a backbone.
_BESIDE_A_PRESET = (
    "task.json",
    "preprocessor.json",
    "tokenizer.json",
    "image_converter.json",
    "audio_converter.json",
)


class Keras(Format):
    name = "keras"
    title = "Keras"
    options = frozenset({"weights", "trace", "custom_objects"})
    live_models = "a Keras model"
    companions = r"^keras_metadata\.pb|^metadata\.json|\.weights\.h5|\.bin"
    whole_weights = r"\.h5|\.bin"

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    survey = lazily("survey.survey")
    trace = lazily("tracing.trace")
    oracle = lazily("oracle.oracle")

    def recognises(self, file: Glimpse) -> bool:
        if "config.json" in file.zipped:
            return any(name.startswith("model.weights.") for name in file.zipped)
        if file.path.name in _BESIDE_A_PRESET and file.path.with_name("config.json").is_file():
            return False
        return file.begins(rb"\x89HDF\r\n\x1a\n", TEXT_START + _CONFIGURATION)

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        if packages_of(model).isdisjoint({"keras", "tf_keras"}):
            return None
        from onnxport.formats.keras.live import save

        return save(model, folder, signature)
