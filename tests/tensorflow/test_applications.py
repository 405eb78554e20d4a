"""The smallest variant of each family in `keras.applications`, as a SavedModel."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts, op_counts
from tests.kit.data import floats
from tests.kit.remote import module
from tests.kit.tensorflow import TENSORFLOW, tf

keras = module("keras")
FAMILIES = """
    ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet
    MobileNetV2 MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception
""".split()


def export(family, folder, x):
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, family)(weights=None, include_top=False, input_shape=x.shape[1:])
    # Untrained layers shrink a signal to nothing, unless each batch norm has its statistics.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(floats(8, *x.shape[1:], low=0, high=255), training=True)
    model.export(folder, verbose=False)
    (y,) = tf.saved_model.load(folder).signatures["serving_default"](tf.constant(x)).values()
    keras.backend.clear_session()
    return y.numpy()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_family(tmp_path, family):
    x = floats(2, 96, 96, 3, low=0, high=255)
    y = TENSORFLOW.call(export, family, str(tmp_path), x)
    assert np.abs(y[0] - y[1]).max() > 0.01 * np.abs(y).max()
    result = assert_converts(tmp_path, [([x], [y])], rtol=1e-3, atol=1e-3 * np.abs(y).max())
    assert op_counts(result.model)["Transpose"] <= (2 if family != "ConvNeXtTiny" else 50)
