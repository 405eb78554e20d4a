"""Layers that a model calls with `training=True`, which holds at inference too."""

import pytest

from onnxport import UnsupportedError
from tests.kit.data import floats
from tests.kit.keras import both, check

RANDOM = "training=True is random"


def statistics(keras, y):
    """The mean and mean square of each item, and how alike its neighbours are along each axis."""
    layers = keras.layers
    pairs = [(y, y), (y[:, 1:], y[:, :-1]), (y[..., 1:], y[..., :-1])]
    terms = [y, *(layers.Multiply()(list(pair)) for pair in pairs)]
    return [layers.GlobalAveragePooling1D()(layers.Reshape((-1, 1))(term)) for term in terms]


@both
@pytest.mark.parametrize("training", [True, 1])
def test_noise_has_the_distribution_of_keras(version, training):
    def build(keras, x):
        layers = keras.layers
        made = [layers.Dropout(0.3), layers.Dropout(0.3, (None, 1, None)), layers.AlphaDropout(0.3)]
        made += [layers.GaussianDropout(0.3), layers.GaussianNoise(0.7), layers.SpatialDropout1D(0.3)]
        results = [layer(x, training=training) for layer in made]
        if version == 3:  # Keras 2 saves neither setting
            images = layers.Reshape((-1, 3, 2))(x)
            results.append(layers.AlphaDropout(0.3, (1, 1, 20000))(x, training=training))
            results.append(layers.SpatialDropout2D(0.3, "channels_first")(images, training=training))
        return [statistics(keras, y) for y in results]

    check(version, build, floats(1, 3, 20000, low=0.9, high=1), atol=0.08, warns=RANDOM, edges=False)


@both
def test_batch_normalization_takes_each_batchs_statistics_unless_frozen(version):
    def build(keras, x):
        norm = keras.layers.BatchNormalization
        return [layer(x, training=True) for layer in (norm(), norm(1, scale=False), norm(trainable=False))]

    check(version, build, floats(3, 4, 5), more=[[floats(2, 4, 5)]])


@both
def test_a_model_passes_training_on_to_the_calls_that_do_not_say_otherwise(version):
    def build(keras, x):
        norm, a = keras.layers.BatchNormalization, keras.Input((4, 5))
        inner = keras.Model(a, [norm()(a), norm()(a, training=False)])
        others = [keras.Sequential([keras.Input((4, 5)), norm()]), keras.layers.TimeDistributed(norm())]
        return [model(x, training=True) for model in (inner, *others[: 4 - version])]

    check(version, build, floats(3, 4, 5))


@both
def test_in_keras_3_training_lasts_for_the_later_calls(version):
    def build(keras, x):
        norm = keras.layers.BatchNormalization
        return norm()(norm()(x)), norm()(norm()(norm()(x), training=True)), norm()(x)

    check(version, build, floats(3, 4), edges=False)


def test_stochastic_depth_drops_whole_items():
    def build(keras, x):
        y = keras.src.applications.convnext.StochasticDepth(0.3)(x, training=True)
        return keras.ops.mean(y[:, 0] * y[:, 1])

    check(3, build, floats(20000, 2, low=0.9, high=1), atol=0.08, warns=RANDOM, edges=False, free=())
    check(3, lambda keras, x: keras.src.applications.convnext.StochasticDepth(0.3)(x), floats(2, 3))


@both
@pytest.mark.parametrize(
    ("name", "settings"), [("RandomRotation", {"factor": 0.1}), ("ConvLSTM1D", {"dropout": 0.5})]
)
def test_training_that_no_rule_repeats_is_refused(version, name, settings):
    def build(keras, x):
        sizes = {"filters": 2, "kernel_size": 1} if "LSTM" in name else {}
        return getattr(keras.layers, name)(**settings, **sizes)(x, training=True)

    with pytest.raises(UnsupportedError, match="training=True"):
        check(version, build, floats(2, 3, 3, 3), edges=False)
