"""Tensor against numpy."""

import operator

import numpy as np
import pytest

from onnxport import InvalidModelError
from onnxport import tensor as t
from onnxport.tensor import op
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import bools, floats, ints, rng
from tests.kit.graphs import evaluate, export, trace

both_shapes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def random_index(random, shape):
    def bound():
        return None if random.random() < 0.3 else int(random.integers(-7, 8))

    def item(size):
        kind = random.integers(6)
        if kind == 0:
            return int(random.integers(-size, size))
        if kind == 1:
            return random.integers(-size, size, 2)
        return slice(bound(), bound(), [None, 1, 2, -1, -3][random.integers(5)])

    items = [item(size) for size in shape]
    start, count = random.integers(len(items) + 1), random.integers(1, 3)
    if random.random() < 0.5:
        items[start : start + count] = [...]
    for _ in range(random.integers(3)):
        items.insert(random.integers(len(items) + 1), None)
    return tuple(items)


@both_shapes
@pytest.mark.parametrize("seed", range(20))
def test_indexing(seed, dynamic):
    x, random = floats(3, 4, 5, 2), rng(seed)
    indices = [random_index(random, x.shape) for _ in range(10)]
    results = evaluate(lambda x: [x[index] for index in indices], x, dynamic=dynamic)
    for index, got in zip(indices, results, strict=True):
        assert_same(got, x[index], name=str(index))


@both_shapes
def test_indexing_with_masks_and_computed_bounds(dynamic):
    def pick(x, mask, i):
        return x[mask], x[:, mask[0]], x[i:], x[::i], x[i::i], x[..., i], x[:i:-1]

    for i in (2, -2, -4):
        arrays = floats(3, 4, 5), bools(3, 4), np.array(i)
        for got, want in zip(evaluate(pick, *arrays, dynamic=dynamic), pick(*arrays), strict=True):
            assert_same(got, want)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "float32", "float64"])
@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod lt le gt ge eq ne".split())
def test_binary_operators(name, dtype):
    a = np.array([7, -7, 7, -7, 6, 0, -128, 1]).astype(dtype)
    b = np.array([2, 2, -2, -2, 3, 5, 3, 1]).astype(dtype)

    def apply(a, b):
        function = getattr(operator, name)
        return function(a, b), function(a, 3), function(100, b), function(a, 0.5)

    for got, want in zip(evaluate(apply, a, b), apply(a, b), strict=True):
        assert_same(got, want)


def test_a_literal_is_never_truncated():
    with pytest.raises(InvalidModelError, match=r"0\.5 is not a value of type int64"):
        trace(lambda x: op.Mul(x, 0.5), ints(2))


def test_a_float64_literal_keeps_its_precision():
    assert evaluate(lambda x: x * 0.1, np.ones(1)) == 0.1


@both_shapes
def test_dividing_by_a_size_keeps_the_type(dynamic):
    x = floats(4, 2)
    assert_same(evaluate(lambda x: x / x.shape[0], x, dynamic=dynamic), x / 4)


@both_shapes
def test_functions(dynamic):
    def ours(x):
        n = x.shape[0]
        return (
            t.stack([x, x + 1], -1), t.concat([x, x], 1), t.split(x, [1, -1], 2)[1], t.arange(n),
            t.pad(x, [(0, 1), (n, 0), (0, 0)], value=2), t.full([n, 2], 1.5), x.flatten(0, 1),
            t.clip(x, -1, x[0]), x.sum((0, -1)), x.mean(1, True), (x > 0).any(0), x.moveaxis(0, -1),
        )  # fmt: skip

    x = floats(2, 3, 4)
    theirs = (
        np.stack([x, x + 1], -1), np.concatenate([x, x], 1), x[..., 1:], np.arange(2),
        np.pad(x, [(0, 1), (2, 0), (0, 0)], constant_values=2), np.full([2, 2], 1.5, "f"),
        x.reshape(6, 4), np.clip(x, -1, x[0]), x.sum((0, -1)), x.mean(1, keepdims=True),
        (x > 0).any(0), np.moveaxis(x, 0, -1),
    )  # fmt: skip
    for got, want in zip(evaluate(ours, x, dynamic=dynamic), theirs, strict=True):
        assert_same(got, want)


def test_a_reshape_by_computed_sizes_keeps_its_symbols_and_needs_no_arithmetic():
    def split_heads(x):
        x = op.Relu(x).assume([None, None, 32])
        return x.reshape(x.shape[0], x.shape[1], 4, -1)

    model = trace(split_heads, floats(2, 3, 32), dynamic=True)
    assert model.graph.outputs[0].dims == (*model.graph.inputs[0].dims[:2], 4, 8)
    assert op_counts(export(model)) == {"Relu": 1, "Reshape": 1}


def test_equal_nodes_are_shared_but_random_ones_are_not():
    def build(x):
        return op.Exp(x + 1) * op.Exp(x + 1), op.RandomUniformLike(x) - op.RandomUniformLike(x)

    counts = op_counts(export(trace(build, floats(3))))
    assert (counts["Exp"], counts["Add"], counts["RandomUniformLike"]) == (1, 1, 2)


def test_a_branch_runs_only_when_taken():
    def pick(x, i):
        return t.cond(i < x.shape[0], lambda: [x[i], x[:1]], lambda: [0.0, x])

    model, x = export(trace(pick, floats(3), np.array(0))), floats(3)
    assert [y.tolist() for y in run(model, x, np.array(1))] == [x[1], [x[0]]]
    assert [y.tolist() for y in run(model, x, np.array(9))] == [0, x.tolist()]


def test_a_loop_widens_what_grows_and_drops_what_never_changes():
    def grow(x, n):
        return t.while_loop(
            lambda i, y, z: i < n, lambda i, y, z: [i + 1, t.concat([y, z * 2]), z], [0, x, x]
        )

    x = floats(1, 2)
    model = trace(grow, x, np.array(0))
    assert model.graph.outputs[2] is model.graph.inputs[0]
    for n in (0, 3):
        assert_same(run(export(model, optimize=True), x, np.array(n))[1], np.concatenate([x] + [x * 2] * n))


@both_shapes
@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse, dynamic):
    def totals(x):
        def step(state, rows):
            return [state[0] + rows[0]], [state[0] + rows[0]]

        return t.scan(step, [t.full_like(x[0], 0)], [x], reverse=reverse)[1]

    x, order = floats(4, 3), slice(None, None, -1 if reverse else 1)
    assert_same(evaluate(totals, x, dynamic=dynamic), x[order].cumsum(0)[order])
