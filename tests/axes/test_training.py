"""Variables, derivatives and optimisers."""

import numpy as np
import pytest

from onnxport import UsageError
from onnxport import axes as ax
from tests.kit.compare import assert_same, session
from tests.kit.data import floats
from tests.script.kit import assert_all_same

N, F = ax.make_axis(name="N"), ax.make_axis(4, "F")
DATA, START = floats(6, 4), floats(4)


def test_assignments_are_simultaneous_and_last():
    a, b = ax.variable(initial_value=1), ax.variable([F], 1)
    step = ax.executor([a, ax.assign(a, ax.mean(b)), ax.assign(b, a + b)])
    assert [step()[0] for _ in range(6)] == [1, 1, 2, 3, 5, 8]
    assert ax.executor(a)() == a.value == 13
    with pytest.raises(UsageError, match="assigned twice"):
        ax.executor([ax.assign(a, 1), ax.assign(a, 2)])
    with pytest.raises(UsageError, match="cannot remove axis F"):
        ax.assign(a, b)


def test_derivatives():
    x, scale = ax.placeholder([N, F]), ax.constant(START, [F])
    turned = ax.axes_with_order(x, [F, N])
    y = x * turned * ax.stop_gradient(x) * scale
    results = [
        ax.deriv(y, x),
        ax.deriv(y, turned),
        ax.deriv(y, scale, error=x),
        ax.deriv(ax.deriv(x**3, x), x),
    ]
    want = [2 * DATA**2 * START, (DATA**2 * START).T, (DATA**4).sum(0), 6 * DATA]
    assert_all_same(ax.executor(results, x)(DATA), want)


def test_clipping():
    x = ax.constant(START, [F])
    assert ax.clip_gradient_value(x) is ax.clip_weight_value(x, None, 0) is ax.clip_gradient_norm(x) is x
    clipped = [ax.clip_gradient_value(x, -1), ax.clip_weight_value(x, 1), ax.clip_weight_value(x, -1, 0)]
    assert_all_same(ax.executor(clipped)(), [START.clip(-1, 1), START.clip(-1, 1), START.clip(0, 1)])
    scaled = [
        *ax.clip_gradient_norm([x, x], 1),
        ax.clip_gradient_norm(x, 100),
        ax.clip_gradient_norm(0 * x, 1),
    ]
    unit = START / np.linalg.norm([START, START])
    assert_all_same(ax.executor(scaled)(), [unit, unit, START, 0 * START])


def sgd(g, state, step):
    state["v"] = 0.9 * state.get("v", 0) + g
    return state["v"]


def adam(g, state, step):
    state["m"], state["v"] = 0.9 * state.get("m", 0) + 0.1 * g, 0.999 * state.get("v", 0) + 0.001 * g * g
    return state["m"] / (1 - 0.9**step) / (np.sqrt(state["v"] / (1 - 0.999**step)) + 1e-8)


CLIPS = {
    "gradient_clip_norm": 3,
    "gradient_clip_value": 2,
    "weight_clip_value": 1.5,
    "min_value_override": -1,
}


@pytest.mark.parametrize("clips", [{}, CLIPS])
@pytest.mark.parametrize("direction", [sgd, adam])
def test_optimisers_in_an_executor_and_as_a_model(direction, clips):
    x, w = ax.placeholder([N, F], name="x"), ax.variable([F], START, name="w")
    frozen = ax.variable(initial_value=1, trainable=False)
    cost = ax.mean(ax.square(ax.dot(x, w) - frozen)).named("cost")
    optimiser = ax.SGD(0.05, momentum=0.9, **clips) if direction is sgd else ax.Adam(0.05, **clips)
    train = ax.executor([cost, optimiser(cost)], x)
    runtime, carried = session(train.to_model_proto()), {}
    names = [value.name for value in runtime.get_outputs()]

    weights, state = START, {}
    for step in range(1, 6):
        errors = DATA @ weights - 1
        g = 2 * errors @ DATA / len(DATA)
        if clips:
            g = (g * min(1, 3 / np.linalg.norm(g))).clip(-2, 2)
        weights = weights - 0.05 * direction(g, state, step)
        weights = weights.clip(-1, 1.5) if clips else weights

        assert_same(train(DATA)[0], (errors**2).mean())
        assert_same(w.value, weights)
        outputs = dict(zip(names, runtime.run(None, {"x": DATA, **carried}), strict=True))
        carried = {name.removesuffix(".next"): value for name, value in outputs.items() if name != "cost"}
        assert_same(carried["w"], weights)
