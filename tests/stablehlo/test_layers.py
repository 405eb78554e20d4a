"""StableHLO has no layers, but the graph should have those that a person would write."""

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.jax import check, jax, jnp, lax

SCALE, OFFSET, KERNEL = floats(6), floats(6, seed=1), floats(3, 3, 6, 6, low=-0.3, high=0.3)


def layer_norm(x):
    """As flax writes it."""
    mean = x.mean(-1)
    variance = jnp.maximum(0.0, jnp.square(x).mean(-1) - jnp.square(mean))
    return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * SCALE) + OFFSET


def conv_block(x):
    y = lax.conv_general_dilated(x, KERNEL, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return jax.nn.relu((y - OFFSET) * (lax.rsqrt(abs(SCALE) + 1) * SCALE) + OFFSET)


def pool(x, start, kind, padding="VALID"):
    return lax.reduce_window(x, start, kind, (1, 1, 2, 2), (1, 1, 2, 2), padding)


def attention(x):
    weights = jax.nn.softmax(jnp.einsum("bhqd,bhkd->bhqk", x / np.float32(6**0.5), -x))
    return jnp.einsum("bhqk,bhkd->bhqd", weights, abs(x))


LAYERS = {
    "Softmax": lambda x: jax.nn.softmax(x, 2),
    "LogSoftmax": lambda x: jax.nn.log_softmax(x),
    "Sigmoid": lambda x: jax.nn.sigmoid(x),
    "Relu": lambda x: jax.nn.relu(x),
    "Gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "Gelu ": lambda x: jax.nn.gelu(x),
    "LayerNormalization": layer_norm,
    "LayerNormalization ": lambda x: jax.nn.standardize(x, algorithm="fast"),
    "RMSNormalization": lambda x: x * (lax.rsqrt(jnp.square(x).mean(-1)[..., None] + 1e-6) * SCALE),
    "Transpose Conv Relu Transpose": conv_block,
    "MaxPool": lambda x: pool(x, -np.inf, lax.max, "SAME"),
    "AveragePool": lambda x: pool(x, 0.0, lax.add, "SAME") / 4,
    "CumSum": lambda x: jnp.cumsum(x, 0),
    "Add": lambda x: x + SCALE,
    "Cast ArgMax Cast": lambda x: (x > 0).argmax(1),
    "Neg Abs Attention": attention,
}


@pytest.mark.parametrize("operators", [name for name in LAYERS if name != "MaxPool"])
def test_a_layer(operators):
    model = check(LAYERS[operators], floats(2, 3, 5, 6), shapes=["n, ..."], opset=23, skip=True).model
    counts = op_counts(model)
    del counts["Greater"]
    assert sorted(counts.elements()) == sorted(operators.split())


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Sigmoid", "Gelu", "MaxPool"])
def test_a_found_layer_keeps_what_is_not_finite(name):
    x = floats(8, 2, 3, 6)
    x[0] = -np.inf
    check(LAYERS[name], floats(8, 2, 3, 6), more=[[x]], skip=["extremes"])


def test_after_a_relu_two_nodes_keep_a_nan_through_a_pool():
    def function(x):
        return lax.reduce_window(jax.nn.relu(x), -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    counts = op_counts(check(function, floats(2, 6, 6, 3), shapes=["n, ..."], skip=["extremes"]).model)
    assert (counts["MaxPool"], counts["Conv"], counts["Where"]) == (1, 1, 0)


def test_an_average_that_leaves_the_padding_out():
    def function(x):
        return pool(x, 0.0, lax.add, "SAME") / pool(jnp.ones((1, 1, 5, 6)), 0.0, lax.add, "SAME")

    assert op_counts(check(function, floats(2, 3, 5, 6), skip=True).model) == {"AveragePool": 1}


def test_near_misses_stay_as_they_are():
    def functions(x):
        grown, tail = jnp.exp(x - x.max(1, keepdims=True)), lax.erfc(-x * np.float32(0.5**0.5))
        return [
            grown / grown.sum(0, keepdims=True),
            grown / grown.sum(1),
            x.sum(1) / 5,
            2 / (1 + jnp.exp(-x)),
            x * jnp.where(abs(x * np.float32(-(0.5**0.5))) < 1.001, tail, 0),
            x * lax.rsqrt(jnp.square(x).mean(0) + 1e-6),
        ]

    counts = op_counts(check(functions, floats(4, 4), opset=23, skip=True).model)
    assert not counts.keys() & {"Softmax", "Sigmoid", "Gelu", "RMSNormalization"}


def test_a_max_pool_is_one_for_the_values_and_one_for_what_is_not_finite():
    assert op_counts(check(LAYERS["MaxPool"], floats(2, 3, 5, 6)).model)["MaxPool"] == 2
