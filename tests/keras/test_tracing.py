"""Models that hold code, traced by Keras itself."""

import runpy
import sys

import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.keras import answers, in_keras, randomize, save, tf

X = floats(2, 5, 4)
CLASSES = """
import keras


class Gated(keras.Model):
    def __init__(self, **others):
        super().__init__(**others)
        self.inner = keras.layers.Dense(4)

    def call(self, x):
        return {"gated": x * keras.ops.sigmoid(self.inner(x))}
"""


def test_a_subclassed_model(tmp_path):
    def record(keras, folder):
        model = runpy.run_path(f"{folder}/classes.py")["Gated"]()
        model(X)
        randomize(model)
        model.save(f"{folder}/model.keras")
        return answers(model, [[X[:1]]])[0]

    (tmp_path / "classes.py").write_text(CLASSES)
    runs = [({"input": X[:1]}, {"gated": in_keras(3, record, str(tmp_path))[0]})]
    with pytest.raises(onnxport.UnsupportedError, match="--custom-objects"):
        onnxport.convert(tmp_path / "model.keras")
    assert_converts(tmp_path / "model.keras", runs, custom_objects=tmp_path / "classes.py")


def test_a_lambda_of_keras_2(tmp_path):
    def build(keras, x, y):
        return keras.layers.Dense(2, name="out")(
            keras.layers.Lambda(lambda pair: pair[0] / 2 - pair[1])([x, y])
        )

    ((_, outputs),) = save(2, tmp_path / "model.h5", build, X, X + 1)
    runs = [({"x0": X, "x1": X + 1}, {"out": outputs[0]})]
    assert_converts(tmp_path / "model.h5", runs, trace=sys.executable)
    with pytest.raises(onnxport.UsageError, match="cannot run"):
        onnxport.convert(tmp_path / "model.h5", trace=tmp_path / "no python")
    (tmp_path / "broken.py").write_text("\nraise KeyError('mine')")
    with pytest.raises(onnxport.UsageError, match=r"KeyError \(line 2 of"):
        onnxport.convert(tmp_path / "model.h5", custom_objects=tmp_path / "broken.py")


def test_an_export_with_live_augmentation_gets_a_notice(tmp_path):
    def export(keras, folder):
        x = keras.Input((4, 4, 3))
        flip = keras.layers.RandomFlip()
        archive = keras.export.ExportArchive()
        archive.track(keras.Sequential([x, flip]))
        archive.add_endpoint("serve", lambda y: flip(y, training=True), [tf.TensorSpec((1, 4, 4, 3))])
        archive.write_out(folder, verbose=False)

    in_keras(3, export, str(tmp_path))
    assert any("augmentation 'random_flip" in notice for notice in onnxport.convert(tmp_path).warnings)
