"""Keras as the judge of a conversion."""

import shutil
import zipfile
from pathlib import Path

from onnxport.formats.tensorflow.javascript import JavaScriptOracle
from onnxport.formats.tensorflow.oracle import OnTensorFlow
from onnxport.oracles import Oracle, Subject

_SUFFIXES = {"Keras": ".keras", "Keras HDF5": ".h5", "Keras JSON": ".json"}


class _Keras(OnTensorFlow):
    framework, packages = "Keras", "tensorflow tf-keras"
    runner = Path(__file__).with_name("runner.py")

    def describe(self, subject: Subject) -> dict[str, object]:
        stored, weights, path = subject.stored, subject.options.weights, subject.path
        suffix = _SUFFIXES[stored.description]
        if suffix == ".keras" and not zipfile.is_zipfile(path):
            path = path.parent
        elif path.suffix != suffix:  # by which Keras tells the format
            path = Path(shutil.copyfile(path, subject.scratch / f"model{suffix}"))
        releases = (node.facts["release"] for node in stored.graph.walk() if "release" in node.facts)
        return {
            "path": str(path),
            "weights": weights and str(weights.absolute()),
            "is_keras_2": any(not release.since(3) for release in releases),
        }


def oracle(subject: Subject) -> Oracle:
    return _Keras(subject) if subject.stored.description in _SUFFIXES else JavaScriptOracle(subject, "layers")
