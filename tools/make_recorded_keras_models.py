"""Saves and runs the models of tests/keras/recorded, in libraries that the test environment cannot hold.

python tools/make_recorded_keras_models.py keras1    # with keras==1.2.2 and any TensorFlow
python tools/make_recorded_keras_models.py qkeras    # with qkeras==0.9.0 and TF_USE_LEGACY_KERAS=1
"""

import collections.abc
import inspect
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "tests" / "keras" / "recorded"
RANDOM = np.random.default_rng(0)


def record(name, model, *inputs):
    for layer in model.layers:
        weights = [RANDOM.uniform(-0.9, 0.9, w.shape) for w in layer.get_weights()]
        layer.set_weights([*weights[:3], abs(weights[3])] if "BatchNorm" in str(type(layer)) else weights)
    model.save(str(FOLDER / f"{name}.h5"))
    outputs = model.predict(list(inputs))
    arrays = {f"y{k}": y for k, y in enumerate(outputs if isinstance(outputs, list) else [outputs])}
    np.savez_compressed(FOLDER / f"{name}.npz", **{f"x{k}": x for k, x in enumerate(inputs)}, **arrays)


def floats(*shape):
    return RANDOM.uniform(-2, 2, shape).astype("float32")


def keras1():
    # What Keras 1 expects of its Python and its TensorFlow.
    collections.Iterable, inspect.getargspec = collections.abc.Iterable, inspect.getfullargspec
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    from keras import layers, models
    from keras.backend import tensorflow_backend

    tensorflow_backend.tf = tf

    images = models.Sequential(
        [
            layers.ZeroPadding2D((1, 0, 2, 1), dim_ordering="th", input_shape=(2, 9, 8)),
            layers.Convolution2D(3, 3, 2, subsample=(1, 2), border_mode="same", dim_ordering="th"),
            layers.BatchNormalization(axis=1),
            layers.PReLU(),
            layers.Activation("hard_sigmoid"),
            layers.AtrousConvolution2D(2, 2, 2, atrous_rate=(2, 2), bias=False, dim_ordering="th"),
            layers.MaxPooling2D(dim_ordering="th"),
            layers.Cropping2D(((1, 0), (0, 0)), dim_ordering="th"),
            layers.Dropout(0.5),
            layers.Flatten(),
            layers.Dense(2),
        ]
    )
    record("keras1_images", images, floats(2, 2, 9, 8))

    tokens, steps = layers.Input((5,), dtype="int32"), layers.Input((5, 2))
    words = layers.Embedding(6, 3, mask_zero=True)(tokens)
    read = layers.Bidirectional(layers.LSTM(2, unroll=True))(words)
    x = layers.Convolution1D(3, 2, activation="tanh")(layers.ZeroPadding1D(1)(steps))
    x = layers.TimeDistributed(layers.Dense(2))(layers.UpSampling1D(2)(layers.MaxPooling1D(2)(x)))
    a, b = layers.GRU(4, unroll=True)(x), layers.LSTM(4, consume_less="gpu", unroll=True)(x)
    merged = [layers.merge([read, a, b], mode) for mode in ("sum", "mul", "ave", "max", "concat")]
    model = models.Model([tokens, steps], [*merged, layers.merge([a, b], "dot", dot_axes=1)])
    record("keras1_sequences", model, np.int32([[1, 5, 2, 0, 0], [0, 3, 4, 1, 2]]), floats(2, 5, 2))


def qkeras():
    import qkeras as q
    import tf_keras

    x = tf_keras.Input((4, 4, 2))
    bits = q.quantized_bits
    activations = [
        *(
            "quantized_relu(3, 1)",
            "quantized_bits(4, 1, 1)",
            "quantized_bits(1)",
            "quantized_po2(4)",
            "binary",
            "ternary",
        ),
        q.quantized_relu(4, 1, negative_slope=0.25),
        q.quantized_po2(3, 1),
        q.binary(use_01=True, alpha=2),
    ]
    kernels = [bits(4, 1), bits(3, alpha="auto"), q.ternary(), q.ternary("auto"), q.binary()]
    results = [
        *(q.QActivation(activation)(x) for activation in activations),
        *(q.QDense(2, kernel_quantizer=kernel, bias_quantizer=bits(3))(x) for kernel in kernels),
        q.QConv2D(2, 3, kernel_quantizer=bits(4, alpha=1), activation="quantized_relu(5, 2)")(x),
        q.QConv1D(2, 2, kernel_quantizer=bits(4), activation="relu", use_bias=False)(x[:, 0]),
        q.QDepthwiseConv2D(2, depthwise_quantizer=bits(4), bias_quantizer=bits(4))(x),
    ]
    record("qkeras", tf_keras.Model(x, results), floats(2, 4, 4, 2))


if __name__ == "__main__":
    {"keras1": keras1, "qkeras": qkeras}[sys.argv[1]]()
