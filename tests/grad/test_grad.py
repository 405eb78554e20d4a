"""`onnxport.grad` on script functions and loaded models."""

import numpy as np
import pytest

import onnxport
from onnxport import UnsupportedError, UsageError, grad, op, script
from tests.kit.compare import assert_same
from tests.kit.data import floats
from tests.script.kit import as_model, assert_all_same
from tests.script.test_load import DIGITS

X, W = floats(3, 4, dtype="float64"), floats(4, dtype="float64")


@script
def loss(x, w, scale: float = 1.0):
    return scale * ((x @ w) ** 2).sum(), op.Sin(x)


def test_eagerly_and_as_a_model():
    by_x, by_w = 2 * np.outer(X @ W, W), 2 * X.T @ (X @ W)
    assert_same(grad(loss)(X, W), by_x)
    assert_all_same(grad(loss, ["w", 0])(X, W, scale=0.5), [by_w / 2, by_x / 2])
    assert_all_same(as_model(grad(loss, 1, with_value=True), X, W), [((X @ W) ** 2).sum(), by_w])
    assert_all_same(grad(loss, [0, 1], output=1)(X, W), [np.cos(X), 0 * W])


def test_inside_a_script_and_of_a_gradient():
    @script
    def newton(x, target):
        def error(guess):
            return guess**3 - target

        while abs(error(x)) > 1e-12:
            x = x - error(x) / grad(error)(x)
        return x

    arguments = np.array(1.0), np.array(27.0)
    assert_all_same([newton(*arguments), *as_model(newton, *arguments)], [np.array(3.0)] * 2)
    assert_same(grad(grad(lambda x: op.Tanh(x)))(X), -2 * np.tanh(X) / np.cosh(X) ** 2)
    assert_same(script(lambda x: grad(lambda a, b: a * b)(x, x))(X), X)


def test_through_control_flow():
    @script
    def grown(x, factor):
        while x.sum() < 20:
            x = x * x if x[0] > 2 else x * factor
        return x

    # (x * factor) ** 4, or x itself
    gradient = grad(grown, [0, 1])
    assert_all_same(gradient(np.array([1.5]), np.array(2.0)), [np.array([216.0]), np.array(162.0)])
    assert_all_same(gradient(np.array([30.0]), np.array(2.0)), [np.array([1.0]), np.array(0.0)])


def test_ties_split_the_gradient():
    x = np.float32([1, 3, 3, 3])
    assert_same(grad(lambda x: x.max())(x), np.float32([0, 1, 1, 1]) / 3)
    assert_same(grad(lambda x: op.Min(x, 3))(x), np.float32([1, 0.5, 0.5, 0.5]))
    pooled = grad(lambda x: op.MaxPool(x[None, None], kernel_shape=[3]))
    assert_same(pooled(x), np.float32([0, 5, 5, 2]) / 6)


def test_a_size_that_turns_out_to_be_one():
    assert_all_same(as_model(grad(lambda a, b: a * b), X[:1], X), X.sum(0, keepdims=True))


def test_of_a_loaded_model():
    model = onnxport.load(DIGITS)
    images, direction = floats(2, 16, 16, 1, low=0, high=1), floats(2, 16, 16, 1, seed=1)
    weights, step = floats(10), 1e-4
    score = script(lambda x: op.Log(model(x)) @ weights)
    measured = (score(images + step * direction) - score(images - step * direction)).sum() / (2 * step)
    assert (grad(score)(images) * direction).sum() == pytest.approx(measured, rel=0.02)
    exported = grad(model).to_model_proto()
    assert {node.domain for node in exported.graph.node} == {""}
    assert exported.graph.input[0].name == model.input_names[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: op.Unique(x)[0], "Unique has no gradient"),
        (lambda x: op.Resize(x, None, abs(x[0, :2])), "Resize has no gradient for its input 2"),
        (lambda x: x[0][op.QuantizeLinear(x, 9.0)], "Gather .* dequantize=True"),
    ],
)
def test_an_operator_without_a_gradient_is_named(function, message):
    with pytest.raises(UnsupportedError, match=message):
        grad(function)(X.astype("float32"))


def test_bad_requests():
    with pytest.raises(UsageError, match="no input 'scale'"):
        grad(loss, "scale")
    with pytest.raises(UsageError, match="not int64"):
        grad(loss)(X.astype(int), W)
