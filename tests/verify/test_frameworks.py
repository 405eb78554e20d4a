"""Each framework as the oracle: a right model matches, and a planted rule is named."""

import io
import json
import zipfile

import h5py
import numpy as np
import onnx
import pytest

import onnxport
from tests.kit.data import floats
from tests.kit.paddle import LEGACY, PIR, paddle, save, weight
from tests.kit.remote import ROOT, Process
from tests.kit.tensorflow import TENSORFLOW, export, fixed, record, texts, tf
from tests.verify.kit import image_model, planted, verified

PYTHONS = {LEGACY: ["--python", ROOT / ".venv-paddle2" / "bin" / "python"], PIR: []}
KERAS = Process(TF_CPP_MIN_LOG_LEVEL="3")


def test_a_wrong_tflite_rule_is_named(tmp_path):
    found = planted(image_model(tmp_path), tmp_path)
    assert (found["cause"], found["op"], found["name"]) == ("operator", "TANH", "middle")


def paddle_model(folder, dialect):
    def build(x):
        inner = paddle.tanh(paddle.matmul(x, weight(4, 5)))
        return [paddle.nn.functional.softmax(paddle.matmul(inner, weight(5, 3)))]

    return save(build, [[floats(2, 4)], [floats(3, 4)]], folder, dialect)[0]


@pytest.mark.parametrize("dialect", [LEGACY, PIR])
def test_a_wrong_paddle_rule_is_named_and_the_part_after_it_matches(tmp_path, dialect):
    model = paddle_model(tmp_path, dialect)
    found = planted(model, tmp_path, *PYTHONS[dialect])
    assert (found["cause"], found["op"].removeprefix("pd_op.")) == ("operator", "tanh")

    python = PYTHONS[dialect][1] if PYTHONS[dialect] else None
    after = onnxport.convert(
        model, inputs=[found["name"]], rules=tmp_path / "wrong.py", verify=True, python=python
    )
    assert after.verification.framework.startswith("Paddle 2" if dialect == LEGACY else "Paddle 3")


def test_a_speech_model_gets_a_real_sample_rate_and_is_traced_past_its_loop(tmp_path):
    def build():
        v1 = tf.compat.v1
        with tf.Graph().as_default() as graph:
            sound = tf.audio.decode_wav(v1.placeholder("string", [], "wav"), 1, 800)
            power = tf.raw_ops.AudioSpectrogram(input=sound.audio, window_size=256, stride=128)
            x = tf.raw_ops.Mfcc(spectrogram=power, sample_rate=sound.sample_rate) / 20
            was_on = v1.control_flow_v2_enabled()
            v1.disable_control_flow_v2()
            total = tf.while_loop(lambda k, _: k < 3, lambda k, y: (k + 1, y / 2 + x), [0, x])[1]
            if was_on:
                v1.enable_control_flow_v2()
            tf.tanh(total, name="y")
        return graph.as_graph_def().SerializeToString()

    (tmp_path / "speech.pb").write_bytes(TENSORFLOW.call(build))
    found = planted(tmp_path / "speech.pb", tmp_path, "--record", tmp_path / "case.npz")
    assert (found["cause"], found["op"]) == ("operator", "Tanh")
    assert np.load(tmp_path / "case.npz")["0/in/wav:0.sample_rate"] == 16000


def test_a_wrong_tensorflow_rule_is_named_inside_a_function(tmp_path):
    def make():
        root = tf.Module()
        root.weights, root.total = tf.Variable(floats(4, 4)), tf.Variable(floats(4))
        layer = tf.function(lambda x: tf.tanh(x @ root.weights, name="middle") @ root.weights)
        return root, lambda x: {"y": root.total.assign_add(tf.reduce_sum(layer(x), 0))}

    export(make, tmp_path / "model", {"x": floats(2, 4)})
    found = planted(tmp_path / "model", tmp_path)
    assert (found["cause"], found["op"]) == ("operator", "Tanh")
    assert found["name"].endswith("PartitionedCall/middle")

    cut = onnxport.convert(
        tmp_path / "model", inputs=[found["name"]], rules=tmp_path / "wrong.py", verify=True
    )
    assert cut.verification.calls == 4


def test_a_graph_that_writes_a_file_is_not_run(tmp_path):
    target = tmp_path / "written"

    def graph(path):
        with tf.Graph().as_default() as built:
            x = tf.compat.v1.placeholder("float32", [2], "x")
            with tf.control_dependencies([tf.io.write_file(path, "text")]):
                tf.negative(x, "y")
        return built.as_graph_def().SerializeToString()

    with pytest.raises(onnxport.UnsupportedError, match=r"WriteFile .* is not run"):
        onnxport.convert(TENSORFLOW.call(graph, str(target)), outputs=["y"], verify=True)
    assert not target.exists()


def test_a_frozen_graph_with_text_and_a_freed_shape():
    graph, _ = record(
        lambda x, text: [tf.abs(x), tf.strings.join([text, text])], fixed(floats(2, 3)), texts("a")
    )
    result = onnxport.convert(graph, shapes={"x0": ["N", 3]}, verify=True).verification
    assert [output.verdict for output in result.outputs] == ["match", "match"]


def test_a_graph_for_a_gpu_runs_with_its_channels_last():
    def build():
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder("float32", [1, 3, 6, 7], "x")
            y = tf.nn.conv2d(x, floats(2, 3, 3, 4), [1, 1, 1, 2], [[0, 0], [0, 0], [1, 0], [0, 2]], "NCHW")
            tf.nn.max_pool2d(y, [1, 1, 3, 2], [1, 1, 2, 1], "SAME", "NCHW")
        return graph.as_graph_def().SerializeToString()

    assert verified(TENSORFLOW.call(build))


def test_inputs_come_from_tables_and_boundaries_and_turn_dropout_off(tmp_path):
    def build():
        with tf.Graph().as_default() as graph:
            placeholder, lookup = tf.compat.v1.placeholder, tf.lookup
            for keys in (["ash", "elm", "oak"], np.int64([1001, 2002, 3003])):
                table = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(keys, [0, 1, 2]), 3)
                tf.gather(floats(4, 5), table.lookup(placeholder(table.key_dtype, [3])))
            age = tf.raw_ops.Bucketize(input=placeholder("int32", [4]), boundaries=[30.0, 40.0, 50.0, 60.0])
            tf.compat.v1.nn.dropout(tf.gather(floats(5, 6), age), placeholder("float32", [], "kept"))
        return graph.as_graph_def().SerializeToString()

    assert verified(TENSORFLOW.call(build), record=tmp_path / "case.npz")
    assert np.load(tmp_path / "case.npz")["0/in/kept:0"] == 1


def _save_keras(package, path, code=None):
    keras = __import__(package)
    layers = keras.layers
    keras.utils.set_random_seed(0)
    shared = layers.Dense(4, name="shared")
    parts = [keras.Input([4]), layers.Dense(4, name="first"), layers.Activation("tanh", name="middle")]
    x = keras.Input([4], name="x")
    y = shared(keras.Sequential(parts, name="inner")(shared(x) * 3))
    y = layers.Lambda(code, output_shape=(4,), name="code")(y) if code else y
    keras.Model(x, layers.Dense(2, name="y")(y)).save(path)


@pytest.mark.parametrize(("package", "name"), [("keras", "model.keras"), ("tf_keras", "model.h5")])
def test_a_wrong_keras_rule_is_named_inside_a_nested_model(tmp_path, package, name):
    KERAS.call(_save_keras, package, str(tmp_path / name))
    found = planted(tmp_path / name, tmp_path)
    assert (found["cause"], found["op"], found["name"]) == ("operator", "Activation", "inner/middle")

    cut = {"inputs": ["inner/middle"], "outputs": ["shared@1"]}
    after = onnxport.convert(tmp_path / name, rules=tmp_path / "wrong.py", verify=True, **cut)
    assert after.verification.framework.startswith("Keras 3" if package == "keras" else "Keras 2")


def test_a_keras_model_that_holds_code_is_not_loaded(tmp_path):
    KERAS.call(_save_keras, "tf_keras", str(tmp_path / "model.h5"), code=lambda x: abs(x))
    rule = onnxport.rule("keras", "Lambda")(lambda x, **_: abs(x))
    with pytest.raises(
        onnxport.UnsupportedError, match=r"nothing was verified.*\(Lambda\), which is never run"
    ):
        onnxport.convert(tmp_path / "model.h5", rules=rule, verify=True)


@pytest.mark.parametrize(("package", "name"), [("keras", "model.keras"), ("tf_keras", "model.h5")])
def test_a_plain_lambda_runs_as_it_was_read(tmp_path, package, name):
    KERAS.call(_save_keras, package, str(tmp_path / name), code=lambda x: -x[..., ::-1] / 2 - 0.5)
    result = verified(tmp_path / name)
    assert result and "'code' as it was read: (((-x[..., ::-1]) / 2) - 0.5)" in str(result)


def test_a_file_that_keras_2_wrote_on_windows(tmp_path):
    def save(path):
        keras = __import__("tf_keras")
        keras.utils.set_random_seed(0)
        keras.Sequential([keras.Input([4]), keras.layers.Dense(8, "tanh")]).save(path)

    KERAS.call(save, str(tmp_path / "posix.keras"))
    with zipfile.ZipFile(tmp_path / "posix.keras") as old, zipfile.ZipFile(tmp_path / "m.keras", "w") as new:
        weights = io.BytesIO(old.read("model.weights.h5"))
        with h5py.File(weights, "r+") as file:
            file.move("layers/dense", "layers\\dense")
        for name in old.namelist():
            new.writestr(name, weights.getvalue() if name.endswith(".h5") else old.read(name))
    assert verified(tmp_path / "m.keras")


def test_a_float16_model_may_be_as_far_off_as_keras_is_from_its_own_float32(tmp_path):
    def save(path):
        keras = __import__("keras")
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(8, "tanh", dtype="float16") for _ in range(2)]
        keras.Sequential([keras.Input([64]), *layers]).save(path)

    KERAS.call(save, str(tmp_path / "model.keras"))
    assert verified(tmp_path / "model.keras", record=tmp_path / "case.npz")
    (spread,) = json.loads(str(np.load(tmp_path / "case.npz")["about"]))["spreads"].values()
    assert 1e-5 < spread < 1e-2


def test_a_small_fault_in_a_model_of_mixed_precision_shows_in_float32(tmp_path):
    def save(path):
        keras = __import__("keras")
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(8, "tanh", dtype="mixed_float16", bias_initializer="ones") for _ in "ab"]
        keras.Sequential([keras.Input([64]), *layers]).save(path)

    KERAS.call(save, str(tmp_path / "model.keras"))
    model, case = tmp_path / "model.onnx", tmp_path / "case.npz"
    assert onnxport.convert(tmp_path / "model.keras", model, record=case).verification
    proto = onnx.load(model)
    bias = next(x for x in proto.graph.initializer if list(x.dims) == [8])
    bias.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + np.float16(0.005), bias.name)
    )
    onnx.save(proto, model)
    result = onnxport.verify(None, model, expect=case)
    assert result.verdict == "inconclusive" and "as loosely as float16 allows" in str(result)
