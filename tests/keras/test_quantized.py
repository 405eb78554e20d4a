"""Quantized and pruned models, and those that Keras 1 and QKeras recorded."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import onnxport
from onnxport.formats.keras.config import release_of
from tests.kit.compare import assert_converts
from tests.kit.data import floats, ints
from tests.kit.keras import both, check, randomize
from tests.kit.remote import module

RECORDED = Path(__file__).parent / "recorded"
tfmot = module("tensorflow_model_optimization")
_INSIDE = "tensorflow_model_optimization.python.core.quantization.keras"
wrappers = module(f"{_INSIDE}.quantize_wrapper")
registry = module(f"{_INSIDE}.default_8bit.default_8bit_quantize_registry")


def recorded_run(name):
    with np.load(RECORDED / f"{name}.npz") as arrays:
        return [[arrays[key] for key in arrays if key.startswith(side)] for side in "xy"]


@pytest.mark.parametrize("name", ["keras1_images", "keras1_sequences", "qkeras"])
def test_recorded_models(name):
    assert_converts(RECORDED / f"{name}.h5", [recorded_run(name)])


def test_keras_1_with_its_architecture_apart(tmp_path):
    with h5py.File(RECORDED / "keras1_images.h5") as file:
        (tmp_path / "model.json").write_text(file.attrs["model_config"])
    assert_converts(
        tmp_path / "model.json", [recorded_run("keras1_images")], weights=RECORDED / "keras1_images.h5"
    )


def test_the_json_of_keras_1_0_has_no_version():
    layer = {"class_name": "Dense", "config": {"output_dim": 2, "W_regularizer": None}}
    assert release_of(None, None, {"class_name": "Sequential", "config": [layer]}).version == (1, 0)


def test_keras_1_on_theano_is_known_by_the_names_of_its_weights(tmp_path):
    path = shutil.copy(RECORDED / "keras1_images.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        for group in file["model_weights"].values():
            for name in list(group):
                group.move(name, name.removesuffix(":0"))
    with pytest.raises(onnxport.UnsupportedError, match="Theano pads"):
        onnxport.convert(path)


@pytest.mark.parametrize("bits", [8, 5])
def test_quantization_aware_training(bits):
    def build(keras, images):
        layers, x = keras.layers, keras.Input((6, 6, 2))
        y = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(3, 3, padding="same")(x)))
        y = layers.Add()([y, layers.DepthwiseConv2D(3, padding="same", activation="relu")(y)])
        y = layers.AveragePooling2D()(layers.Conv2DTranspose(2, 2)(y))
        model = keras.Model(x, layers.Dense(3, "softmax")(layers.Flatten()(y)))
        library = tfmot.quantization.keras
        scheme = library.experimental.default_n_bit.DefaultNBitQuantizeScheme(False, bits, bits + 1)
        annotated = library.quantize_annotate_model(model)
        model = library.quantize_apply(annotated) if bits == 8 else library.quantize_apply(annotated, scheme)
        randomize(model)
        for weight in model.weights:
            if weight.name.endswith(("_min:0", "_max:0")):
                weight.assign((abs(weight) + 0.7) * (-1 if "_min" in weight.name else 1))
        return model

    check(2, build, floats(2, 6, 6, 2))


def test_wrappers_put_on_by_hand():
    def build(keras, x):
        config = registry.Default8BitQuantizeConfig(["kernel"], ["activation"], False)
        layer = wrappers.QuantizeWrapper(keras.layers.Dense(2), config)
        return keras.Model(x, layer(x))

    check(2, build, floats(3, 4))


def test_pruning():
    def build(keras, x):
        layers = keras.layers
        plain = keras.Sequential(
            [keras.Input((5, 4)), layers.Conv1D(3, 2), layers.Flatten(), layers.Dense(2)]
        )
        model = tfmot.sparsity.keras.prune_low_magnitude(plain)
        randomize(model)
        for weight in model.weights:
            if "mask" in weight.name:
                weight.assign(np.float32(weight > 0))
        return model

    check(2, build, floats(2, 5, 4))


CONFIGS = {
    "int8": lambda q: q.Int8QuantizationConfig(),
    "int8 weights": lambda q: q.Int8QuantizationConfig(activation_quantizer=None),
    "int4": lambda q: q.Int4QuantizationConfig(block_size=2),
    "int4 by channel": lambda q: q.Int4QuantizationConfig(
        activation_quantizer=q.AbsMaxQuantizer(), block_size=-1
    ),
    "float8": lambda q: q.Float8QuantizationConfig(),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_quantized_weights(kind):
    def build(keras, ids):
        layers = keras.layers
        dense = [layers.Dense(3, "tanh"), layers.Dense(4, use_bias=False)]
        model = keras.Sequential([keras.Input((4,), dtype="int32"), layers.Embedding(6, 5), *dense])
        randomize(model)
        for layer in dense if kind == "float8" else model.layers:
            layer.quantize(config=CONFIGS[kind](keras.quantizers))
        for layer in dense if kind == "float8" else ():
            layer.inputs_scale.assign(0.003)
            layer.kernel_scale.assign(7.0)
        return model

    check(3, build, ints(2, 4, low=0, high=6, dtype="int32"), edges=False)


@both
def test_hashed_crossing(version):
    def build(keras, words, numbers):
        crossing = keras.layers.HashedCrossing
        return crossing(1000)([words, numbers]), crossing(5, "one_hot")([numbers, words])

    check(
        version,
        build,
        np.array([["a"], [""], ["crossing"]], object),
        np.array([[3], [-1], [0]]),
        warns="extensions",
    )
    check(
        version,
        lambda keras, *pair: keras.layers.HashedCrossing(9)(list(pair)),
        np.array([4, -2]),
        np.array([1, 0]),
    )
