"""Users' rules for custom layers: their names, weights, inner layers and masks."""

import numpy as np
import pytest

import onnxport
from onnxport import op
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.keras import SUFFIXES, both, every_file, save

X = floats(2, 5, 4)
TOKENS = np.array([[3, 1, 0, 0], [0, 2, 0, 4]], "int32")


def encoder(keras, tokens):
    layers = keras.layers

    @keras.utils.register_keras_serializable("Shop")
    class Encoder(layers.Layer):
        def build(self, shape):
            self.supports_masking = True
            self.gain = self.add_weight(name="gain", shape=shape[-1:])
            self.reader = layers.GRU(4, return_sequences=True, name="reader")
            self.heads = layers.MultiHeadAttention(2, 3, name="heads")
            self.norm = layers.BatchNormalization(name="norm")
            self.last = layers.Dense(4, name="last")

        def call(self, x, mask=None):
            y = self.reader(x * self.gain, mask=mask) + 0
            return self.last(self.norm(self.heads(y, y)))

    return layers.SimpleRNN(2)(Encoder()(layers.Embedding(5, 4, mask_zero=True)(tokens)))


def encode(x, *, weights, mask):
    y = weights.layer("GRU", "reader", return_sequences=True)(x * weights["gain"], mask=mask)
    y = weights.layer("BatchNormalization", "norm")(weights.layer("MultiHeadAttention", "heads")(y, y))
    return y @ weights["last/kernel"] + weights["last/bias"]


@every_file
def test_a_rule_takes_weights_by_name_calls_inner_layers_and_passes_a_mask_on(tmp_path, version, suffix):
    runs = save(version, tmp_path / f"model.{suffix}", encoder, TOKENS)
    for name in ("Encoder", "Shop>Encoder"):
        rules = [
            onnxport.rule("keras", name)(lambda x, *, weights, mask: encode(x, weights=weights, mask=mask)),
            onnxport.rule("keras", f"{name}.compute_mask")(lambda x, *, mask: mask),
        ]
        assert_converts(tmp_path / f"model.{suffix}", runs, rules=rules)


def test_a_rule_that_overlooks_a_mask_or_asks_for_a_missing_weight_is_refused(tmp_path):
    save(3, tmp_path / "model.keras", encoder, TOKENS)
    for rule, message in [
        (lambda x, *, weights: x, "let the rule take `mask`"),
        (
            lambda x, *, weights, mask: x * weights["last/gamma"],
            "no weight 'last/gamma', only 0, heads/query/0",
        ),
        (
            lambda x, *, weights, mask: weights.layer("Dense", "norm")(x),
            "a Dense has the weights kernel, bias",
        ),
    ]:
        with pytest.raises(onnxport.ConversionError, match=message):
            onnxport.convert(tmp_path / "model.keras", rules=onnxport.rule("keras", "Encoder")(rule))


@both
def test_a_rule_makes_a_mask(tmp_path, version):
    def build(keras, x):
        class Positive(keras.layers.Layer):
            def call(self, x):
                return x * 2

            def compute_mask(self, x, mask=None):
                return x[:, :, 0] > 0

        return keras.layers.GlobalAveragePooling1D()(Positive()(x))

    path = tmp_path / f"model.{SUFFIXES[version]}"
    rules = [
        onnxport.rule("keras", "Positive")(lambda x: x * 2),
        onnxport.rule("keras", "Positive.compute_mask")(lambda x: x[:, :, 0] > 0),
    ]
    assert_converts(path, save(version, path, build, X), rules=rules)


@every_file
def test_a_custom_activation_takes_a_rule(tmp_path, version, suffix):
    def build(keras, x):
        def bent(x):
            return x * x * x

        return keras.layers.Activation(bent)(keras.layers.Dense(3, bent)(x))

    path = tmp_path / f"model.{suffix}"
    runs = save(version, path, build, X)
    with pytest.raises(onnxport.UnsupportedError, match=r"rule\('keras', 'bent'\)"):
        onnxport.convert(path)
    assert_converts(path, runs, rules=onnxport.rule("keras", "bent")(lambda x: op.Pow(x, 3)))
