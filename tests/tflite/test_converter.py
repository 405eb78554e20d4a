"""Models as TensorFlow's converter writes them."""

import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.remote import Process, module
from tests.kit.tflite import Net, record

TENSORFLOW = Process(TF_CPP_MIN_LOG_LEVEL="3")
tf, keras = module("tensorflow"), module("tf_keras")


def with_flex_operators(function, shape, examples):
    """LiteRT cannot run these, so the answers are TensorFlow's."""
    traced = tf.function(function, input_signature=[tf.TensorSpec(shape)], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced.get_concrete_function()], traced)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    return converter.convert(), [([x], [traced(x).numpy()]) for x in examples]


def patches(x):
    return tf.math.erf(tf.image.extract_patches(x[None, ..., None], [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME"))


def spectrum(x):
    return tf.abs(tf.signal.ifft(tf.signal.rfft(x, [8])))


def running_list(x):
    def step(turn, total, items):
        return turn + 1, tf.tanh(total + x[turn]), items.write(turn, total)

    count = tf.shape(x)[0]
    start = [0, tf.zeros(4), tf.TensorArray(tf.float32, count)]
    return tf.while_loop(lambda turn, *_: turn < count, step, start)[2].stack()


@pytest.mark.parametrize("function", [patches, spectrum, running_list])
def test_flex_operators(function):
    model, runs = TENSORFLOW.call(with_flex_operators, function, [None, 4], [floats(3, 4), floats(5, 4)])
    assert b"Flex" in model
    assert_converts(model, runs)


def test_a_flex_operator_without_a_rule_is_listed():
    net = Net()
    net.emit("FlexPyFunc", net.input(floats(2)), custom=b"")
    with pytest.raises(onnxport.UnsupportedError, match=r"FlexPyFunc \(1x"):
        onnxport.convert(net.build())


def converted(architecture, scheme, examples):
    keras.utils.set_random_seed(0)
    converter = tf.lite.TFLiteConverter.from_keras_model(architecture(keras.layers))
    if scheme != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if scheme == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if scheme in ("int8", "int16"):
        converter.representative_dataset = lambda: ([x] for x in examples)
    if scheme == "int16":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    return converter.convert()


def squeeze_excite(layers):
    x = layers.Input((12, 12, 3))
    y = layers.Conv2D(32, 3, strides=2, activation="swish")(x)
    y = layers.SeparableConv2D(32, 3, padding="same", dilation_rate=2, activation="relu6")(y)
    gate = layers.Dense(32, "sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    y = layers.Concatenate()([layers.Conv2DTranspose(8, 2, 2)(y * gate), layers.UpSampling2D()(y)])
    return keras.Model(x, layers.Dense(5, "tanh")(layers.Flatten()(layers.MaxPool2D()(y))))


def attention(layers):
    x = layers.Input((12, 12, 3))
    y = layers.Dense(48, "gelu")(layers.Reshape((12, 36))(x))
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 24)(y, y))
    return keras.Model(x, layers.Dense(5, "softmax")(y))


def recurrent(layers):
    x = layers.Input((12, 12, 3), batch_size=1)
    y = layers.Bidirectional(layers.LSTM(32, return_sequences=True))(layers.Reshape((12, 36))(x))
    return keras.Model(x, layers.GRU(5)(y))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "scheme", "tolerance"),
    [
        (architecture, scheme, tolerance)
        for architecture in (squeeze_excite, attention, recurrent)
        for scheme, tolerance in {
            "float": 1e-5,
            "float16": 1e-5,
            "dynamic": 0.03,
            "int8": 0.03,
            "int16": 2e-3,
        }.items()
        # LiteRT aborts on the first, and fused integer LSTMs have tests of their own.
        if (architecture, scheme) not in [(attention, "int16"), (recurrent, "int8"), (recurrent, "int16")]
    ],
)
def test_architectures(architecture, scheme, tolerance):
    examples = [floats(1, 12, 12, 3, seed=seed) for seed in range(8)]
    model = TENSORFLOW.call(converted, architecture, scheme, examples)
    assert_converts(model, record(model, [[x] for x in examples[:3]]), atol=tolerance)
