"""The gradient of a loaded model is the one that its framework takes."""

import numpy as np
import pytest

import onnxport
from onnxport import UnsupportedError, grad
from tests.kit import paddle as paddle_kit
from tests.kit.compare import assert_same, run
from tests.kit.data import floats
from tests.kit.tensorflow import raw, record, tf

X = floats(3, 5)


def loaded(build):
    def with_gradient(x):
        y = build(x)
        return y, tf.gradients(y, x)[0]

    graph, [(_, answers)] = record(with_gradient, X)
    return onnxport.load(graph, inputs=["x0"], outputs=["y0"]), answers


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x * tf.stop_gradient(tf.sin(x)),
        lambda x: tf.square(x + tf.stop_gradient(tf.round(x) - x)),
        lambda x: tf.cond(x[0, 0] < 9, lambda: x * tf.stop_gradient(x), lambda: x),
        lambda x: x * tf.quantization.fake_quant_with_min_max_args(x, -1.1, 2),
        lambda x: tf.quantization.fake_quant_with_min_max_vars(x, x[0, 0] / 9 - 1, 2.0, num_bits=4),
        lambda x: x * raw.QuantizeAndDequantizeV2(input=x, input_min=-1.0, input_max=2.0, range_given=True),
        lambda x: x * raw.QuantizeAndDequantizeV4(input=x, input_min=-1.0, input_max=2.0, range_given=True),
    ],
)
def test_tensorflow_stops_and_passes_gradients(build):
    model, (y, gradient) = loaded(build)
    assert_same(model(X), y)
    assert_same(grad(model)(X), gradient)
    assert_same(run(grad(model).to_model_proto(), X)[0], gradient)
    assert {node.domain for node in model.to_model_proto().graph.node} == {""}


def test_a_custom_gradient_is_not_replaced_by_the_plain_one():
    model, (y, _) = loaded(lambda x: tf.custom_gradient(lambda x: (tf.sin(x), lambda g: 7 * g))(x))
    assert_same(model(X), y)
    with pytest.raises(UnsupportedError, match="CustomGradient has no gradient"):
        grad(model)(X)


def test_paddle_detaches(tmp_path):
    path, _ = paddle_kit.save(lambda x: [x * x.detach()], [[X]], tmp_path, paddle_kit.PIR)
    assert_same(grad(onnxport.load(path))(X), np.array(X))
