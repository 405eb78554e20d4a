"""Builds one benchmark model, with random weights: build_models.py NAME FOLDER."""

import sys
from pathlib import Path

import numpy as np

random = np.random.default_rng(0)


def randomised(values):
    """Fresh layers have equal biases and statistics, which a converter could share or drop."""
    if values.ndim != 1 and values.any():
        return values
    return (values + random.uniform(0, 0.1, values.shape)).astype(values.dtype)


def keras_encoder():
    import keras
    from keras import layers

    def gelu(x):
        return keras.activations.gelu(x, approximate=True)  # tf2onnx cannot convert the exact one's Erfc

    tokens = keras.Input((128,), dtype="int32", name="tokens")
    x = layers.LayerNormalization()(layers.Embedding(30522, 768)(tokens))
    for _ in range(12):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(12, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(768)(layers.Dense(3072, activation=gelu)(x)))
    return keras.Model(tokens, x)


def build_keras(name, folder):
    """As a SavedModel and, for the image models, as a .tflite file too."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras_encoder() if name == "encoder" else getattr(keras.applications, name)(weights=None)
    model.set_weights([randomised(np.asarray(values)) for values in model.get_weights()])
    model.export(str(folder / "saved_model"), verbose=False)
    if name != "encoder":
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved_model"))
        (folder / "model.tflite").write_bytes(converter.convert())


def build_paddle(name, folder):
    import paddle
    from paddle import nn

    paddle.seed(0)
    if name == "paddle_resnet50":
        model, shape = paddle.vision.models.resnet50(), [None, 3, 224, 224]
    else:
        layer = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
        model, shape = nn.TransformerEncoder(layer, 12), [None, 128, 768]
    for values in model.state_dict().values():
        fresh = values.numpy()
        values.set_value(randomised(fresh) if fresh.ndim == 1 else random.permutation(fresh))
    model.eval()
    paddle.jit.save(model, str(folder / "model"), [paddle.static.InputSpec(shape, "float32", "x")])


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    (build_paddle if name.startswith("paddle") else build_keras)(name, folder)
