import pytest

from tests.kit.data import floats
from tests.kit.paddle import BOTH, PADDLE3, check, nn, paddle

pytestmark = pytest.mark.slow

# The smallest variant of each class in `paddle.vision.models`, and an image size that it takes.
VISION = {
    "AlexNet": ("alexnet", 224),
    "DenseNet": ("densenet121", 64),
    "GoogLeNet": ("googlenet", 224),
    "InceptionV3": ("inception_v3", 224),
    "LeNet": ("LeNet", 28),
    "MobileNetV1": ("mobilenet_v1", 64),
    "MobileNetV2": ("mobilenet_v2", 64),
    "MobileNetV3Large": ("mobilenet_v3_large", 64),
    "MobileNetV3Small": ("mobilenet_v3_small", 64),
    "ResNet": ("resnet18", 64),
    "ShuffleNetV2": ("shufflenet_v2_x0_25", 64),
    "SqueezeNet": ("squeezenet1_1", 64),
    "VGG": ("vgg11", 64),
}


def test_every_architecture_is_listed():
    assert PADDLE3.call(lambda: {name for name in paddle.vision.models.__all__ if name[0].isupper()}) == set(
        VISION
    )


@pytest.mark.parametrize("dialect", BOTH)
@pytest.mark.parametrize(("variant", "size"), [*VISION.values(), ("resnext50_32x4d", 64)])
def test_vision_models(variant, size, dialect):
    def make():
        model = getattr(paddle.vision.models, variant)()
        # With their initial statistics the deep networks give zeros, or overflow.
        with paddle.no_grad():
            for layer in model.sublayers():
                if hasattr(layer, "_variance"):
                    layer._momentum = 0.0
            model(paddle.to_tensor(floats(4, *shape, seed=1)))
        return model

    shape = (1 if variant == "LeNet" else 3, size, size)
    check(
        make,
        floats(2, *shape),
        also=[[floats(1, *shape)]],
        dialects=dialect,
        traced=True,
        rtol=1e-3,
        atol=1e-3,
    )


@pytest.mark.parametrize("dialect", BOTH)
def test_transformer(dialect):
    first = [floats(2, 5, 16), floats(2, 4, 16), floats(2, 1, 5, 5), floats(2, 1, 4, 4)]
    second = [floats(1, 3, 16), floats(1, 6, 16), floats(1, 1, 3, 3), floats(1, 1, 6, 6)]
    check(
        lambda: nn.Transformer(16, 2, 2, 2, 32),
        *first,
        also=[second],
        dialects=dialect,
        traced=True,
        atol=1e-4,
    )
