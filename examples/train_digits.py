"""Train the example model and save it as digits.tflite. This needs TensorFlow; nothing else here does."""

import tempfile
from pathlib import Path

import keras
import tensorflow as tf
from digits import SIZE, dataset
from keras import layers

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((SIZE, SIZE, 1), name="image"),
        layers.Conv2D(8, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(32, activation="relu", name="features"),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(*dataset(6000), epochs=8, validation_data=dataset(500, seed=1), verbose=2)

with tempfile.TemporaryDirectory() as folder:
    model.export(folder, verbose=False)
    Path(__file__).with_name("digits.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(folder).convert()
    )
