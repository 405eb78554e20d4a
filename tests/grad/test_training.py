"""Training a loaded model, against Keras's own steps."""

from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxport
from onnxport import UsageError, grad, op, script, training
from onnxport.training import Parameters, cross_entropy
from onnxport.types import FLOAT, INT64
from tests.kit.compare import assert_same, run, session
from tests.kit.data import floats, ints
from tests.kit.keras import in_keras, randomize, tf

IMAGES, LABELS = floats(20, 8, 10, 10, 2), ints(20, 8, high=4)
OPTIMIZERS = [
    ("SGD", {"learning_rate": 0.05}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "global_clipnorm": 0.5}),
    ("Adam", {}),
    ("Adam", {"learning_rate": 0.01, "weight_decay": 0.1}),
]


def train_in_keras(keras, folder):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input(IMAGES.shape[2:], name="images"),
            layers.Conv2D(4, 3, padding="same", activation="relu", name="first"),
            layers.BatchNormalization(trainable=False, name="norm"),
            layers.MaxPooling2D(),
            layers.Conv2D(6, 3, strides=2, activation="relu", name="second"),
            layers.Flatten(),
            layers.Dense(4, activation="softmax", name="head"),
        ],
        name="cnn",
    )
    randomize(model)
    model.save(folder / "cnn.keras")
    model.export(str(folder / "saved"), verbose=False)
    (folder / "cnn.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved")).convert()
    )
    start, results = model.get_weights(), []
    for name, settings in OPTIMIZERS:
        model.set_weights(start)
        model.compile(getattr(keras.optimizers, name)(**settings), "sparse_categorical_crossentropy")
        losses = []
        for batch in zip(IMAGES, LABELS, strict=True):
            model.reset_metrics()
            losses.append(model.train_on_batch(*batch))
        weights = {w.path.removeprefix("cnn/"): w.numpy() for w in model.trainable_weights}
        results.append((np.float32(losses), weights, model(IMAGES[0]).numpy()))
    return results


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    return folder, in_keras(3, train_in_keras, folder)


def loss_of(model):
    def loss(images: FLOAT[None, 10, 10, 2], labels: INT64[None]):
        return cross_entropy(model(images), labels)

    return loss


def optimizer(index):
    name, settings = OPTIMIZERS[index]
    return getattr(training, name)(**settings)


def assert_trained(losses, weights, wanted):
    assert_same(np.float32(losses), wanted[0], rtol=1e-5, atol=0)
    assert weights.keys() == wanted[1].keys()
    for name, value in wanted[1].items():
        assert_same(weights[name], value, rtol=0, atol=1e-5, name=name)


@pytest.mark.parametrize("index", range(len(OPTIMIZERS)))
def test_twenty_steps_are_those_of_keras(trained, index, tmp_path):
    folder, results = trained
    model = onnxport.load(folder / "cnn.keras")
    step = optimizer(index).minimize(loss_of(model), model.parameters)
    assert_trained(list(map(step, IMAGES, LABELS)), model.parameters, results[index])
    model.save(tmp_path / "tuned.onnx")
    assert_same(model(IMAGES[0]), results[index][2])
    assert_same(run(onnx.load(tmp_path / "tuned.onnx"), IMAGES[0])[0], results[index][2])


def test_a_plain_loop_loads_one_session(trained):
    folder, results = trained
    model, adam, losses = onnxport.load(folder / "cnn.keras"), optimizer(2), []
    loss = loss_of(model)
    with mock.patch.object(onnxruntime, "InferenceSession", wraps=onnxruntime.InferenceSession) as opened:
        for batch in zip(IMAGES, LABELS, strict=True):
            value, gradients = grad(loss, model.parameters, with_value=True)(*batch)
            adam.update(model.parameters, gradients)
            losses.append(value)
    assert opened.call_count == 1
    assert_trained(losses, model.parameters, results[2])


def test_an_exported_step_trains_by_itself(trained):
    folder, results = trained
    model = onnxport.load(folder / "cnn.keras")
    runtime = session(optimizer(2).minimize(loss_of(model), model.parameters).to_model_proto())
    names, state, losses = [y.name.removesuffix(".next") for y in runtime.get_outputs()], {}, []
    for images, labels in zip(IMAGES, LABELS, strict=True):
        state = dict(
            zip(names, runtime.run(None, {"images": images, "labels": labels, **state}), strict=True)
        )
        losses.append(state.pop("loss"))
    assert_trained(losses, {name: state[name] for name in model.parameters}, results[2])


@pytest.mark.parametrize("file", ["saved", "cnn.tflite", "cnn.onnx"])
def test_other_formats_have_parameters_too(trained, file):
    """They fold or unfreeze the normalization, so only the last layer's gradient is the same in all."""
    folder, _ = trained
    onnxport.convert(folder / "cnn.keras", folder / "cnn.onnx")
    biases = []
    for model in map(onnxport.load, [folder / "cnn.keras", folder / file]):
        assert not any("moving" in name for name in model.parameters)
        found = grad(loss_of(model), model.parameters)(IMAGES[0], LABELS[0])
        biases.append([g for g in found.values() if g.shape == (4,)][-1])
    assert_same(*biases)


def test_a_selection_leaves_the_rest_alone(trained):
    model = onnxport.load(trained[0] / "cnn.keras")
    before, extra = dict(model.weights), Parameters({"temperature": 1.0})
    chosen = model.parameters.matching("head/*") | extra
    training.SGD(0.1).minimize(lambda x: (model(x) ** extra["temperature"])[:, 0].sum(), chosen)(IMAGES[0])
    changed = [name for name, value in model.weights.items() if not np.array_equal(value, before[name])]
    assert changed == ["head/kernel", "head/bias"]
    assert extra["temperature"] > 1
    assert "norm/moving_mean" in model.weights


def test_mistakes_are_named():
    weights = Parameters({"w": np.ones(3, "float32")})
    with pytest.raises(UsageError, match=r"no parameter matches 'v\*'"):
        weights.matching("v*")
    with pytest.raises(UsageError, match=r"'w' is float32\[3\], and cannot be given a float64\[2\]"):
        weights["w"] = np.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        weights["w"][0] = 2


@pytest.mark.parametrize("size", [3, 5000])
def test_a_kept_session_follows_what_the_function_reads(size):
    scale, settings, x = floats(size), {"power": 2}, floats(size, seed=1)
    gradient = grad(lambda x: scale * x ** settings["power"])
    assert_same(gradient(x), 2 * scale * x)
    scale *= 3
    assert_same(gradient(x), 2 * scale * x)
    settings["power"] = 3
    assert_same(gradient(x), 3 * scale * x * x)


def test_a_number_that_folds_away_still_counts():
    gradient = grad(lambda x, a: x * (a * a), "a")
    assert [gradient(np.float32(1), a) for a in (2.0, -2.0)] == [4, -4]


def test_an_eager_run_keeps_its_sessions():
    convolved = script(lambda x, w: op.Conv(x, w, pads=[1, 1]))
    convolved(floats(1, 2, 5), floats(3, 2, 3))
    with mock.patch.object(onnxruntime, "InferenceSession", side_effect=AssertionError):
        assert not convolved(floats(1, 2, 5), np.zeros((3, 2, 3), "float32")).any()


def test_straight_through_quantization():
    """The gradient passes inside the range, through whatever moves the integers meanwhile."""

    def rounded(x):
        steps = op.MaxPool(
            op.QuantizeLinear(x, 0.5, np.int8(3)).reshape(1, 1, -1), kernel_shape=[2], strides=[2]
        )
        return 3 * op.DequantizeLinear(steps, 0.5, np.int8(3))

    assert grad(rounded)(np.float32([0.3, 9, 70, 1, -2.2, -80])).tolist() == [0, 3, 0, 0, 3, 0]


@pytest.mark.parametrize("kernel", ["QLinearMatMul", "QLinearConv", "MatMulInteger"])
def test_integer_kernels_have_the_gradient_of_their_floats(kernel):
    w, zero = ints(3, 4, high=9, dtype="uint8"), np.uint8(128)

    def product(x):
        steps, scales = op.QuantizeLinear(x, 0.1, zero), (0.1, zero, w, 0.25, np.uint8(4), 1.0, zero)
        if kernel == "MatMulInteger":
            steps, scale, own_zero = op.DynamicQuantizeLinear(x)
            return op.MatMulInteger(steps, w, own_zero, np.uint8(4)).astype("float32") * scale * 0.25
        if kernel == "QLinearConv":
            y = op.QLinearConv(steps[..., None], *scales[:2], w.T[..., None], *scales[3:])
        else:
            y = op.QLinearMatMul(steps, *scales)
        return op.DequantizeLinear(y, 1.0, zero)

    assert_same(grad(product)(floats(2, 3)), np.tile((np.float32(w) - 4).sum(1) / 4, (2, 1)))


def test_dropout_in_training():
    def dropped(x):
        return op.Dropout(x, 0.25, True)

    y, gradient = grad(dropped, with_value=True)(np.ones(100, "float32"))
    assert_same(gradient, y)
    assert 0 < np.count_nonzero(y) < 100


def test_which_constants_are_parameters(tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18]> g (float[1, 1, 2] x) => (float[1, 1, 4] y)
        <float[3] scales = {1, 1, 2}, float half = {0.5}> {
            wide = Cast<to = 1>(narrow)  a = Mul(x, wide)  b = Mul(a, half)  y = Resize(b, "", scales) }"""
    proto = onnx.parser.parse_model(text)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float16([1, 2]), "narrow"))
    onnx.save(proto, tmp_path / "model.onnx")
    model = onnxport.load(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    assert (list(model.weights), list(model.parameters)) == (["narrow", "scales"], ["narrow"])
    assert_same(grad(model, model.parameters)(np.float32([[[1e6, 3]]]))["narrow"], np.float32([1e6, 3]))


def test_a_weight_that_a_rule_reads_stays_a_constant(trained):
    @onnxport.rule("keras", "Dense", ignore=["activation", "units", "use_bias"])
    def dense(x, kernel, bias):
        return x @ kernel + (2 * bias).numpy()

    model = onnxport.load(trained[0] / "cnn.keras", rules=dense, strict=False)
    assert list(model.parameters.matching("head/*")) == ["head/kernel"]


def test_a_model_that_cannot_be_trained_still_runs(trained):
    @onnxport.rule("keras", "Dense", ignore=["activation", "units", "use_bias"])
    def dense(x, kernel, bias):
        return op.Softmax(x @ kernel + bias.known.copy())

    model = onnxport.load(trained[0] / "cnn.keras", rules=dense, strict=False)
    assert_same(model(IMAGES[0]), onnxport.load(trained[0] / "cnn.keras")(IMAGES[0]))
    with pytest.raises(onnxport.UnsupportedError, match="only with fixed weights: AttributeError"):
        list(model.parameters)
