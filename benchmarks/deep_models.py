"""Writes a deep, thin network in a format, with that format's own framework.

    python benchmarks/deep_models.py FORMAT LAYERS FOLDER

Each layer is four operators: a product, a bias, an activation and a residual sum.
"""

import sys
from pathlib import Path

WIDTH = 8
FILES = {
    "graphdef": "frozen.pb",
    "savedmodel": "saved_model",
    "tflite": "model.tflite",
    "keras": "model.keras",
    "paddle": "model.json",
    "stablehlo": "model.mlir",
    "pytorch": "model.pt2",
}


def weights(layers):
    import numpy as np  # not at the top, since scaling.py measures children, which inherit its memory

    random = np.random.default_rng(0)
    return [
        (random.normal(0, 0.1, (WIDTH, WIDTH)).astype("f"), random.normal(0, 0.1, WIDTH).astype("f"))
        for _ in range(layers)
    ]


def network(x, layers, tanh):
    for kernel, bias in layers:
        x = x + tanh(x @ kernel + bias)
    return x


def traced_by_tensorflow(layers):
    import tensorflow as tf

    function = tf.function(lambda x: network(x, weights(layers), tf.tanh), autograph=False)
    return function.get_concrete_function(tf.TensorSpec([None, WIDTH], name="x"))


def graphdef(layers, path):
    path.write_bytes(traced_by_tensorflow(layers).graph.as_graph_def().SerializeToString())


def savedmodel(layers, path):
    import tensorflow as tf

    tf.saved_model.save(tf.Module(), str(path), traced_by_tensorflow(layers))


def tflite(layers, path):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced_by_tensorflow(layers)], tf.Module())
    path.write_bytes(converter.convert())


def keras(layers, path):
    import keras

    sys.setrecursionlimit(100 * layers)  # Keras walks its graph by recursion
    y = x = keras.Input([WIDTH])
    for _ in range(layers):
        y = keras.layers.Add()([y, keras.layers.Dense(WIDTH, "tanh", bias_initializer="normal")(y)])
    keras.Model(x, y).save(path)


def paddle(layers, path):
    import paddle

    paddle.enable_static()
    y = x = paddle.static.data("x", [-1, WIDTH])
    for _ in range(layers):
        y = y + paddle.tanh(paddle.nn.Linear(WIDTH, WIDTH, bias_attr=paddle.nn.initializer.Normal())(y))
    executor = paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(str(path.with_suffix("")), [x], [y], executor)


def stablehlo(layers, path):
    import jax

    function = jax.jit(lambda x: network(x, weights(layers), jax.numpy.tanh))
    path.write_text(function.lower(jax.numpy.zeros((1, WIDTH))).as_text())


def pytorch(layers, path):
    import torch

    class Network(torch.nn.ModuleList):
        def forward(self, x):
            for layer in self:
                x = x + layer(x).tanh()
            return x

    model = Network(torch.nn.Linear(WIDTH, WIDTH) for _ in range(layers)).eval()
    torch.export.save(torch.export.export(model, (torch.zeros(1, WIDTH),)), path)


if __name__ == "__main__":
    format, layers, folder = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    globals()[format](int(layers), Path(folder, FILES[format]))
