"""Programs as users write them, in which TensorFlow's Python chooses the operators."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.remote import module
from tests.kit.tensorflow import check, export, tf, v1


@pytest.mark.parametrize("dataflow", [False, True])
def test_a_detector_s_postprocessing(dataflow):
    def best_of_class(boxes, scores):
        likely = tf.reshape(tf.where(scores > 0.3), [-1])
        boxes, scores = tf.gather(boxes, likely), tf.gather(scores, likely)
        with tf.control_dependencies([v1.assert_equal(tf.shape(boxes)[0], tf.size(scores))]):
            kept = tf.image.non_max_suppression(boxes, scores, tf.minimum(5, tf.size(scores)), 0.4)
        return tf.gather(boxes, kept), tf.gather(scores, kept)

    def one_image(image):
        found = [best_of_class(image[0], image[1][:, label]) for label in range(2)]
        boxes, scores = (tf.concat(column, 0) for column in zip(*found, strict=True))
        count = tf.size(scores)
        boxes = tf.gather(boxes, tf.nn.top_k(scores, count).indices)
        return tf.cond(
            count > 6, lambda: boxes[:6], lambda: tf.concat([boxes, tf.zeros([6 - count, 4])], 0)
        ), count

    def build(*batch):
        return tf.map_fn(one_image, batch, fn_output_signature=("float32", "int32"))

    check(build, floats(3, 9, 4, low=0, high=1), floats(3, 9, 2, low=0, high=1), dataflow=dataflow)


def test_functions_that_are_made_of_several_operators():
    def build(x, n):
        image = x[..., None]
        return [
            tf.argsort(x, 0, "DESCENDING"),
            tf.repeat(x, n, 0),
            tf.meshgrid(x[0], x[1]),
            tf.sequence_mask(n),
            tf.nn.moments(x, [0]),
            tf.eye(tf.shape(x)[0]),
            tf.linspace(0.0, 1.0, n[0] + 2),
            tf.math.confusion_matrix(n, n[::-1]),
            tf.math.reduce_logsumexp(x),
            tf.nn.embedding_lookup(x, n % 3, max_norm=1.0),
            tf.signal.frame(x, 2, 1, pad_end=True),
            tf.signal.dct(x),
            tf.signal.kaiser_window(n[0] + 4),
            tf.image.resize(image, (5, 7), "bicubic", antialias=True),
            tf.image.resize_with_pad(image, 6, 6),
            tf.image.rot90(image, n[0]),
            tf.image.per_image_standardization(image),
            tf.sparse.to_dense(tf.sparse.transpose(tf.sparse.from_dense(x))),
            tf.ragged.boolean_mask(x, x > 0).to_tensor(),
            tf.RaggedTensor.from_tensor(x, n)[:, 1:],
        ]

    check(build, floats(3, 4), np.int32([1, 0, 3]), atol=1e-4)


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_a_stateful_keras_layer(tmp_path, library):
    keras = module(library)

    def make():
        layer = keras.layers.LSTM(4, stateful=True)
        layer(tf.zeros((2, 6, 4)))
        root = tf.Module()
        root.values = [getattr(variable, "_value", variable) for variable in [*layer.weights, *layer.states]]
        return root, lambda x: {"y": layer(tf.ensure_shape(x, (2, 6, 4)))}

    assert_converts(tmp_path, export(make, tmp_path, {"x": floats(2, 6, 4)}, {"x": floats(2, 6, 4, seed=1)}))
