"""Attention is one node where the opset has it, and otherwise what onnxruntime's optimiser fuses."""

from functools import partial

import numpy as np
import pytest
from onnxruntime.transformers.optimizer import optimize_model

import onnxport
from onnxport.runtimes import HOST
from onnxport.tensor import op
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import floats
from tests.kit.graphs import export, optimised, trace, weights
from tests.passes.kit import assert_unchanged

HEADS, SIZE = 2, 6
WIDTH, SCALE = HEADS * SIZE, SIZE**-0.5
SCORES = {
    "on the scores": lambda q, k: swap(q) @ swap(k).mT * SCALE,
    "as a divisor": lambda q, k: swap(q) @ swap(k).mT / SIZE**0.5,
    "on the queries": lambda q, k: SCALE * swap(q) @ swap(k).mT,
    "before the swap": lambda q, k: swap(q * SCALE) @ swap(k).mT,
    "on both": lambda q, k: (swap(q) * SCALE**0.5) @ (swap(k).mT * SCALE**0.5),
    "einsum": lambda q, k: op.Einsum(k, q * SCALE, equation="aecd,abcd->acbe"),
}


plain = partial(optimised, runtime=HOST)


def swap(x):
    return x.swapaxes(1, 2)


def dense(x, seed):
    return x @ weights(WIDTH, WIDTH, seed=seed) + weights(WIDTH, seed=seed)


def norm(x):
    return op.LayerNormalization(x, weights(WIDTH) + 1, weights(WIDTH, seed=1))


def encoder(scores):
    def build(x, mask=None):
        x = norm(x)
        q, k, v = (op.Reshape(dense(x, seed), [0, 0, HEADS, SIZE]) for seed in range(3))
        logits = scores(q, k)
        if mask is not None:
            logits += (1 - mask.unsqueeze(1).unsqueeze(2).astype("f")) * -10000
        return norm(x + dense(op.Reshape(swap(op.Softmax(logits) @ swap(v)), [0, 0, WIDTH]), 3))

    return build


def assert_fused(model, *arrays):
    expected = run(model, *arrays)
    fused = optimize_model(model, opt_level=0).model
    assert op_counts(fused)["Attention"] == 1
    assert_same(run(fused, *arrays)[0], expected[0])


@pytest.mark.parametrize("scale", SCORES)
@pytest.mark.parametrize("dims", [[2, 5, WIDTH], [None, None, WIDTH]])
def test_onnxruntime_fuses_it_wherever_the_scale_was(scale, dims):
    x = floats(2, 5, WIDTH)
    assert_fused(plain(encoder(SCORES[scale]), x, dims=[dims], opset=18), x)


@pytest.mark.parametrize("scale", SCORES)
@pytest.mark.parametrize("opset", [18, 23])
def test_onnxruntime_fuses_it_with_a_mask(scale, opset):
    x, mask = floats(2, 5, WIDTH), np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    assert_fused(plain(encoder(SCORES[scale]), x, mask, opset=opset), x, mask)


@pytest.mark.parametrize("scores", [*SCORES.values(), lambda q, k: swap(q) @ swap(k).mT * 0.7])
def test_it_is_one_node_from_opset_23(scores):
    counts = op_counts(plain(encoder(scores), floats(2, 5, WIDTH), dims=[[None, None, WIDTH]], opset=23))
    assert counts == {"LayerNormalization": 2, "MatMul": 4, "Add": 5, "Attention": 1}


def test_another_scale_is_not_taken_for_the_standard_one():
    x = floats(2, 5, WIDTH)
    model = plain(encoder(lambda q, k: swap(q) @ swap(k).mT / 7), x, opset=18)
    expected = run(model, x)
    assert_same(run(optimize_model(model, opt_level=0).model, x)[0], expected[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v: ((shares := op.Softmax(q @ k.mT)) @ v, shares),
        lambda q, k, v: op.Softmax(q @ k.mT, axis=2) @ v,
        lambda q, k, v: op.Softmax(q @ k[:1].mT) @ v,
        lambda q, k, v: op.Softmax(q @ k.mT * -0.5) @ v,
        lambda q, k, v: op.Softmax(q @ k.mT * weights(2, 1, 1)) @ v,
        lambda q, k, v: op.Softmax(q @ k.mT / 2 + np.full((5, 1), -np.inf, "f")) @ v,
    ],
)
def test_what_only_looks_like_it_is_left(function):
    arrays = floats(3, 2, 5, 4), floats(3, 2, 7, 4, seed=1), floats(3, 2, 7, 3, seed=2)
    assert op_counts(plain(function, *arrays, opset=23))["Attention"] == 0


def test_keys_and_values_may_differ_in_length_and_size():
    arrays = floats(3, 2, 5, 4), floats(3, 2, 7, 4, seed=1), floats(3, 2, 7, 3, seed=2)
    model = plain(lambda q, k, v: op.Softmax(q @ k.mT) @ v, *arrays, opset=23)
    assert op_counts(model) == {"Attention": 1}


@pytest.mark.parametrize("scores", [SCORES["on both"], lambda q, k: swap(q) @ swap(k).mT * 0.7])
@pytest.mark.parametrize("shape", [(2, 5, WIDTH), (0, 5, WIDTH), (2, 0, WIDTH)])
def test_for_onnxruntime_it_is_its_own_operator_and_the_residual_a_sum(scores, shape):
    model = assert_unchanged(encoder(scores), floats(*shape), dims=[[None, None, WIDTH]])
    assert op_counts(model) == {
        "LayerNormalization": 2,
        "MatMul": 4,
        "Add": 4,
        "Sum": 1,
        "MultiHeadAttention": 1,
    }


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({}, 0),
        ({"target": "openvino"}, 0),
        ({"target": "onnxruntime==1.16"}, 0),
        ({"target": "onnxruntime"}, 1),
        ({"target": "onnxruntime", "opset": 23}, 0),
        ({"target": "onnxruntime", "without": ["Attention"]}, 0),
        ({"target": "onnxruntime", "primitives": True}, 0),
    ],
)
def test_a_file_with_that_operator_converts_again(options, fused):
    x = floats(2, 5, WIDTH)
    tuned = export(trace(encoder(lambda q, k: swap(q) @ swap(k).mT * 0.7), x), optimize=True)
    again = onnxport.convert(tuned.SerializeToString(), **options).model
    assert op_counts(again)["MultiHeadAttention"] == fused
    assert_same(run(again, x)[0], run(tuned, x)[0])


def test_causal_attention_is_not_taken_for_the_plain_kind():
    def attended(x):
        return [op.Attention(x, x, x, q_num_heads=2, kv_num_heads=2, **way) for way in ({}, {"is_causal": 1})]

    x = floats(2, 5, WIDTH)
    model = trace(attended, x)
    tuned = export(model)
    assert op_counts(tuned)["MultiHeadAttention"] == 1
    for got, want in zip(run(tuned, x), run(export(model, opset=23), x), strict=True):
        assert_same(got, want)


def masked(x, mask):
    q, k, v = (swap(op.Reshape(dense(x, seed), [0, 0, HEADS, SIZE])) for seed in range(3))
    return op.Reshape(swap(op.Softmax(q @ k.mT * SCALE + mask) @ v), [0, 0, WIDTH])


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("shape", [(3, 1, 1, 5), (1, HEADS, 5, 5), (5, 5), (3, 1, 5, 1), (5,)])
def test_for_onnxruntime_a_mask_is_only_added_whatever_it_hides(shape, opset):
    x, mask = floats(3, 5, WIDTH), floats(*shape)
    model = assert_unchanged(masked, x, mask, opset=opset)
    assert op_counts(model)["MultiHeadAttention"] == 1
    written_out = onnxport.convert(model.SerializeToString()).model
    assert op_counts(written_out)["Softmax"] == 1
    for hiding in (-np.inf, np.finfo("f").min, np.nan):
        mask[0] = hiding
        assert_same(run(model, x, mask)[0], run(written_out, x, mask)[0])


@pytest.mark.parametrize("shape", [(2, 5, WIDTH), (0, 5, WIDTH), (2, 0, WIDTH)])
def test_layers_share_a_mask_of_any_size(shape):
    def layers(x):
        mask = x[:, None, None, :, 0]
        return masked(masked(x, mask), mask)

    counts = op_counts(assert_unchanged(layers, floats(*shape), dims=[[None, None, WIDTH]]))
    assert (counts["MultiHeadAttention"], counts["Expand"]) == (2, 1)


@pytest.mark.parametrize("dims", [None, [[None, 5, WIDTH], [None, 1, 1, 5]]])
def test_a_mask_that_may_widen_the_batch_stays_written_out(dims):
    model = assert_unchanged(masked, floats(1, 5, WIDTH), floats(3, 1, 1, 5), dims=dims)
    assert op_counts(model)["MultiHeadAttention"] == 0
