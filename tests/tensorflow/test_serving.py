"""Signatures that take encoded bytes, and SavedModels that have no signature."""

import numpy as np
import pytest

from onnxport import convert
from onnxport.base.errors import UnsupportedError, UsageError
from tests.kit.compare import assert_converts
from tests.kit.data import floats, ints
from tests.kit.remote import module
from tests.kit.tensorflow import TENSORFLOW, session, texts, tf, v1

keras = module("keras")
PIXELS, X = ints(2, 6, 5, 3, high=256, dtype="uint8"), floats(2, 3)


def served(folder, function, encode):
    """Saves `function`, and gives its answers for what `encode()` gives."""

    def save():
        encoded = tf.convert_to_tensor(encode())
        spec = tf.TensorSpec([None] * encoded.shape.rank, "string", "encoded")
        signature = tf.function(function).get_concrete_function(spec)
        tf.saved_model.save(tf.Module(), str(folder), signature)
        return {key: y.numpy() for key, y in signature(encoded).items()}

    return TENSORFLOW.call(save)


def files():
    return [tf.io.encode_png(image) for image in PIXELS]


def prepared(file, decoder="decode_jpeg"):
    return tf.image.resize(getattr(tf.io, decoder)(file, channels=3), [4, 4]) / 255


def test_one_image(tmp_path):
    answers = served(tmp_path, lambda file: {"y": prepared(file)}, lambda: files()[0])
    result = assert_converts(tmp_path, [({"encoded": PIXELS[0]}, answers)], warns="takes the pixels")
    assert [dim.dim_value for dim in result.model.graph.input[0].type.tensor_type.shape.dim] == [0, 0, 3]


def test_a_batch_of_images_in_base_64(tmp_path):
    def function(strings):
        return {"y": tf.map_fn(prepared, tf.io.decode_base64(strings), fn_output_signature="float32")}

    answers = served(tmp_path, function, lambda: tf.io.encode_base64(files()))
    assert_converts(tmp_path, [({"encoded": PIXELS}, answers)], warns="takes the pixels")


def test_a_batch_of_images_is_verified(tmp_path):
    served(tmp_path, lambda x: {"y": tf.map_fn(prepared, x, fn_output_signature="float32")}, files)
    assert convert(tmp_path, verify=True).verification.verdict == "match"


def test_a_loop_of_tensorflow_1():
    def record():
        v1.disable_control_flow_v2()
        with tf.Graph().as_default() as graph, session() as running:
            strings = v1.placeholder("string", [None], "x")
            y = tf.identity(tf.map_fn(lambda x: prepared(x, "decode_png"), strings, "float32"), "y")
            v1.enable_control_flow_v2()
            return graph.as_graph_def().SerializeToString(), running.run(y, {strings: running.run(files())})

    graph, y = TENSORFLOW.call(record)
    assert_converts(graph, [([PIXELS], [y])], inputs=["x"], outputs=["y"], warns="takes the pixels")


def test_bytes_that_are_also_read_are_refused(tmp_path):
    served(tmp_path, lambda x: {"y": prepared(x), "size": tf.strings.length(x)}, lambda: files()[0])
    with pytest.raises(UnsupportedError, match="DecodeJpeg"):
        convert(tmp_path)


def test_sound(tmp_path):
    def function(file):
        samples, rate = tf.audio.decode_wav(file, 1)
        return {"y": tf.abs(samples) * tf.cast(rate, "float32")}

    samples = ints(9, 1, low=-99, high=99).astype("float32") / 128
    answers = served(tmp_path, function, lambda: tf.audio.encode_wav(samples, 8000))
    inputs = {"encoded": samples, "encoded.sample_rate": np.int32(8000)}
    assert_converts(tmp_path, [(inputs, answers)], warns="takes what DecodeWav gives")


def test_raw_bytes(tmp_path):
    answers = served(
        tmp_path, lambda raw: {"y": -tf.io.decode_raw(raw, "float32")}, lambda: [x.tobytes() for x in X]
    )
    assert_converts(tmp_path, [({"encoded": X}, answers)], warns="takes what DecodeRaw gives")


def test_raw_bytes_in_records(tmp_path):
    def function(records):
        raw = tf.io.parse_example(records, {"image": tf.io.FixedLenFeature([], "string")})["image"]
        return {"y": tf.reshape(tf.cast(tf.io.decode_raw(raw, "uint8"), "float32"), [-1, 6, 5, 3]) / 255}

    def encode():
        records = [tf.train.Example() for _ in PIXELS]
        for record, image in zip(records, PIXELS, strict=True):
            record.features.feature["image"].bytes_list.value.append(image.tobytes())
        return [record.SerializeToString() for record in records]

    runs = [({"image.decoded": PIXELS.reshape(2, -1)}, served(tmp_path, function, encode))]
    assert_converts(tmp_path, runs, warns="takes what DecodeRaw gives")
    assert convert(tmp_path, verify=True).verification.verdict == "match"


def test_examples(tmp_path):
    def function(records):
        features = {
            "size": tf.io.FixedLenFeature([3], "float32"),
            "unread": tf.io.FixedLenFeature([], "int64", 0),
            "word": tf.io.FixedLenFeature([], "string", "none"),
            "ids": tf.io.VarLenFeature("int64"),
            "rows": tf.io.RaggedFeature("int64"),
        }
        x = tf.io.parse_example(records, features)
        return {
            "y": -x["size"],
            "w": x["word"],
            "d": tf.sparse.to_dense(x["ids"]),
            "r": x["rows"].to_tensor(),
        }

    def encode():
        records = [tf.train.Example() for _ in X]
        for record, size, ids in zip(records, X, ([4, 5], [6]), strict=True):
            record.features.feature["size"].float_list.value.extend(size)
            for key in ("ids", "rows"):
                record.features.feature[key].int64_list.value.extend(ids)
        return [record.SerializeToString() for record in records]

    inputs = {
        "size": X,
        "word": texts("none", "none"),
        "ids.indices": np.int64([[0, 0], [0, 1], [1, 0]]),
        "ids.values": np.int64([4, 5, 6]),
        "ids.dense_shape": np.int64([2, 2]),
        "rows.values": np.int64([4, 5, 6]),
        "rows.row_splits": np.int32([0, 2, 3]),
    }
    assert_converts(
        tmp_path, [(inputs, served(tmp_path, function, encode))], warns="what ParseExampleV2 gives"
    )


def test_keras_3_saved_as_a_plain_object(tmp_path):
    def save():
        layers = [keras.Input((3,), name="x"), keras.layers.Dense(4), keras.layers.BatchNormalization()]
        model = keras.Sequential(layers)
        model.set_weights([floats(*w.shape, low=0.5, seed=k) for k, w in enumerate(model.weights)])
        tf.saved_model.save(model, str(tmp_path))
        return model(X).numpy()

    result = assert_converts(tmp_path, [([X], [TENSORFLOW.call(save)])], verify=True)
    assert result.verification.verdict == "match"


def without_signature(folder, *calls):
    def save():
        class Model(tf.Module):
            @tf.function
            def __call__(self, x, training=False):
                y = x @ self.inner.weights + tf.cast(self.table.lookup(tf.constant(2, "int64")), "float32")
                return {"y": y * (2 if training else self.scale), "z": -x}

        root, entries = Model(), tf.lookup.KeyValueTensorInitializer(np.int64([1, 2]), np.int64([5, 7]))
        root.inner, root.table, root.scale = (
            tf.Module(),
            tf.lookup.StaticHashTable(entries, 0),
            tf.constant(3.0),
        )
        root.inner.weights = tf.Variable(floats(3, 4))
        answers = [{key: y.numpy() for key, y in root(*arguments).items()} for arguments in calls]
        tf.saved_model.save(root, str(folder), signatures={})
        return answers

    return TENSORFLOW.call(save)


def test_without_a_signature_the_call_for_inference_is_taken(tmp_path):
    _, answers = without_signature(tmp_path, (X, True), (X, False))
    assert_converts(tmp_path, [({"x": X}, answers)], warns="has no signature")
    assert convert(tmp_path, verify=True).verification.verdict == "match"


def test_several_traces_are_listed_and_chosen(tmp_path):
    answers = without_signature(tmp_path, (X,), (X[:1],))
    with pytest.raises(UsageError, match=r"(?s)--signature __call__/0 .*--signature __call__/1"):
        convert(tmp_path)
    assert_converts(tmp_path, [({"x": X[:1]}, answers[1])], signature="__call__/1")
