"""Small models of every format and layout, each in a folder of its own."""

import shutil

import onnx

import onnxport
from tests.kit import paddle as paddle_kit
from tests.kit.command import DIGITS
from tests.kit.data import floats
from tests.kit.paddle import F, nn, paddle
from tests.kit.tensorflow import TENSORFLOW, tf, v1

NAMES = "tflite pir legacy saved_model frozen text checkpoint keras h5 onnx".split()


def _paddle_model(x):
    y = F.max_pool2d(F.relu(nn.Conv2D(2, 3, 3, padding=1)(x)), 2)
    y = paddle.static.nn.cond(y.mean() > 0, lambda: y * 2, lambda: y - 1)
    return [F.softmax(nn.Linear(12, 4)(y.flatten(1))), paddle.concat([x[:, :1], x], 1)]


def _write_tensorflow(folder):
    import keras

    layers = [
        keras.Input((4, 4, 2)),
        keras.layers.Conv2D(3, 3, padding="same"),
        keras.layers.Reshape((16, 3)),
    ]
    model = keras.Sequential([*layers, keras.layers.GRU(2), keras.layers.Dense(4, "softmax")])
    model.save(f"{folder}/keras/model.keras")
    model.save(f"{folder}/h5/model.h5")

    def compute(x, weights):
        y = tf.nn.max_pool2d(tf.nn.conv2d(x, weights, 1, "SAME"), 2, 2, "VALID")
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.tanh(y)), (0, y))[1][:, 1:, ::-1]

    holder, shape = tf.Module(), [None, 4, 4, 2]
    holder.weights = tf.Variable(floats(3, 3, 2, 3))
    holder.serve = tf.function(lambda x: compute(x, holder.weights), input_signature=[tf.TensorSpec(shape)])
    tf.saved_model.save(holder, f"{folder}/saved_model", signatures=holder.serve)
    with tf.Graph().as_default() as graph:
        compute(v1.placeholder("float32", shape, "x"), floats(3, 3, 2, 3))
        v1.train.write_graph(graph, f"{folder}/frozen", "model.pb", as_text=False)
        v1.train.write_graph(graph, f"{folder}/text", "model.pbtxt")
    with tf.Graph().as_default(), v1.Session() as session:
        compute(v1.placeholder("float32", shape, "x"), v1.Variable(floats(3, 3, 2, 3)))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, f"{folder}/checkpoint/model.ckpt-7")


def write_samples(folder):
    for name in NAMES:
        (folder / name).mkdir()
    shutil.copy(DIGITS, folder / "tflite" / "model.tflite")
    for dialect in paddle_kit.BOTH:
        paddle_kit.save(_paddle_model, [[floats(2, 2, 4, 4)]], folder / dialect, dialect)
    TENSORFLOW.call(_write_tensorflow, str(folder))
    onnx.save(onnxport.convert(folder / "pir").model, folder / "onnx" / "model.onnx")
