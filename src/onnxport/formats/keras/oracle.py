"""Keras as the judge of a conversion."""

import shutil
import zipfile
from pathlib import Path

from onnxport.formats.keras.config import ANY_KERAS_3, Release
from onnxport.formats.keras.files import weights_beside
from onnxport.formats.keras.loading import Loadable
from onnxport.formats.tensorflow.javascript import JavaScriptOracle
from onnxport.formats.tensorflow.oracle import OnTensorFlow
from onnxport.oracles import Oracle, Subject

_SUFFIXES = {"Keras": ".keras", "Keras HDF5": ".h5", "Keras JSON": ".json"}
_OF_QKERAS = r'"class_name": "Q(?!uantize)[A-Z]'
_OF_OPTIMIZATION = r'"(QuantizeWrapper|PruneLowMagnitude)'


class _Keras(OnTensorFlow):
    framework, packages = "Keras", "tensorflow tf-keras"
    runner = Path(__file__).with_name("runner.py")

    def __init__(self, subject: Subject):
        releases = (node.facts["release"] for node in subject.stored.graph.walk() if "release" in node.facts)
        self._release: Release = next(releases, ANY_KERAS_3)
        self._file = Loadable(_as_named_for_keras(subject), not self._release.since(3))
        self.notes = self._file.notes
        if not self._release.since(2):
            self.packages = f"keras==1.2.2 {'theano' if self._is_theanos else 'tensorflow==1.15.5'}"
        elif self._file.mentions(_OF_QKERAS):
            self.packages += " qkeras"
        if self._file.mentions(r'"(mixed_)?b?float16"'):
            self.idealised = ["float32"]
        super().__init__(subject)

    @property
    def _is_theanos(self) -> bool:
        return self._release.backend == "theano"

    def describe(self, subject: Subject) -> dict[str, object]:
        weights = subject.options.weights
        if subject.stored.description == "Keras JSON":
            weights = weights or weights_beside(subject.path)
        return {
            "path": str(self._file.saved(subject.scratch)),
            "weights": weights and str(weights.absolute()),
            "release": min(self._release.version[0], 3),
            "is_theanos": self._is_theanos,
            "is_channels_first": self._file.mentions('"dim_ordering": "th"'),
            "has_qkeras": self._file.mentions(_OF_QKERAS),
            "has_wrappers": self._file.mentions(_OF_OPTIMIZATION),
        }

    def vary(self, variant: str) -> dict[str, object]:
        if variant not in self.idealised:
            return {}
        scratch = self.subject.scratch
        return {"path": str(self._file.widened(scratch)), "narrow": str(self._file.saved(scratch))}


def _as_named_for_keras(subject: Subject) -> Path:
    """Keras tells the format by the suffix."""
    path, suffix = subject.path, _SUFFIXES[subject.stored.description]
    if suffix == ".keras" and not zipfile.is_zipfile(path):
        return path.parent
    return path if path.suffix == suffix else Path(shutil.copyfile(path, subject.scratch / f"model{suffix}"))


def oracle(subject: Subject) -> Oracle:
    return _Keras(subject) if subject.stored.description in _SUFFIXES else JavaScriptOracle(subject, "layers")
