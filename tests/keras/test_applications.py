"""keras.applications, with made-up weights."""

import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.keras import both, check
from tests.kit.remote import module

FAMILIES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}
TAKING_RAW_PIXELS = ("ConvNeXt", "EfficientNet", "MobileNetV3")
SOURCES = {2: "tf_keras.src.applications", 3: "keras.src.applications"}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_application(name):
    def build(keras, x):
        model = getattr(keras.applications, name)(
            weights=None, input_tensor=x, classes=10, classifier_activation=None
        )
        # With made-up weights the last layers hardly depend on the first, so some of those are outputs too.
        return [model.output, *(layer.output for layer in model.layers[5 :: len(model.layers) // 5])]

    size = FAMILIES[name]
    low, high = (0, 255) if name.startswith(TAKING_RAW_PIXELS) else (-1, 1)
    result = check(3, build, floats(2, size, size, 3, low=low, high=high), rtol=1e-3, atol=1e-4)
    assert transposes_between_convolutions(result.model.graph) == []
    assert op_counts(result.model)["Conv"] > 10


def transposes_between_convolutions(graph):
    after, before = set(), set()
    for node in graph.node:
        if node.op_type == "Conv" or after.intersection(node.input):
            after.update(node.output)
    for node in reversed(graph.node):
        if node.op_type == "Conv" or before.intersection(node.output):
            before.update(node.input)
    return [
        n.name
        for n in graph.node
        if n.op_type == "Transpose" and n.input[0] in after and n.output[0] in before
    ]


@both
def test_the_layers_that_applications_define(version):
    convnext, inception = (
        module(f"{SOURCES[version]}.{name}") for name in ("convnext", "inception_resnet_v2")
    )
    made = convnext.LayerScale, convnext.StochasticDepth, inception.CustomScaleLayer

    def build(_, x):
        return made[2](0.2)([made[1](0.5)(made[0](0.1, 4)(x)), x])

    check(version, build, floats(2, 3, 4))


def test_a_convnext_block_stays_channels_first():
    def build(keras, x):
        layers = keras.layers
        for center in (True, False):
            y = layers.LayerNormalization(center=center)(layers.Conv2D(4, 3, padding="same")(x))
            x = x + layers.Dense(4)(layers.Dense(8, activation="gelu")(y))
        return layers.Conv2D(2, 1)(x)

    assert transposes_between_convolutions(check(3, build, floats(2, 5, 6, 4)).model.graph) == []
