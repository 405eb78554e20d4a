"""A folded weight that is written in bands and tiles has the bytes that onnxruntime computes for it."""

import math

import numpy as np
import pytest

from onnxport import tensor as t
from onnxport.graph import folding, tiles
from onnxport.graph.weights import Weight, take
from onnxport.tensor import op
from onnxport.writer import stream
from tests.kit.data import floats, rng
from tests.kit.graphs import evaluate


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(folding, "SMALL", 2)
    monkeypatch.setattr(stream, "_BAND_BYTES", 256)
    monkeypatch.setattr(tiles, "TILE_ELEMENTS", 12)


def step(x, random):
    axis = int(random.integers(x.rank))
    length, before = x.shape[axis], (slice(None),) * axis
    narrow = [size if random.random() < 0.5 else 1 for size in x.shape][axis:]
    divisor = int(random.choice([n for n in range(1, 9) if x.size % n == 0]))
    steps = [
        lambda: x * random.normal(size=narrow).astype("f"),
        lambda: t.where(x > 0, x, op.Clip(-x, 0.5)),
        lambda: op.Floor(x * 4).astype("i4").astype("f"),
        lambda: x.transpose(random.permutation(x.rank).tolist()),
        lambda: op.Transpose(x),
        lambda: x.reshape(divisor, -1),
        lambda: x.reshape(-1, 1, divisor),
        lambda: x.flatten(axis, min(axis + 1, x.rank - 1)),
        lambda: x.unsqueeze(axis),
        lambda: x[(*before, slice(length // 3, None, int(random.choice([1, 2, -1]))))],
        lambda: op.Split(x, [length // 2, length - length // 2], axis=axis)[1],
        lambda: op.Gather(x, random.integers(-length, length, length), axis=axis),
        lambda: op.Gather(x, random.integers(length, size=(max(length // 2, 1), 1)), axis=axis),
        lambda: op.Gather(x.unsqueeze(axis), -1, axis=axis),
        lambda: t.concat([x, -x[(*before, slice(1))], x], axis),
        lambda: op.CumSum(op.Floor(x), axis),  # computed whole
    ]
    return steps[random.integers(len(steps))]()


def written(data):
    return b"".join(bytes(chunk) for chunk in stream.Stream().chunks(data))


@pytest.mark.parametrize("seed", range(80))
def test_a_weight_is_the_same_in_pieces(seed):
    def chain(x):
        random = rng(seed)
        for _ in range(4):
            x = step(x, random)
        return x

    stored = floats(4, 6, 3, 5)
    folded = chain(t.constant(stored))
    got = np.frombuffer(written(folded.data), "f").reshape(folded.shape)
    np.testing.assert_array_equal(got, evaluate(chain, stored))


def test_an_operand_that_must_be_whole_is_computed_once():
    stored, calls = floats(20, 30), []
    weight = Weight(stored.shape, stored.dtype, lambda: calls.append(1) or stored)
    assert written((t.constant(weight).T * 2).data) == (stored.T * 2).tobytes()
    assert len(calls) == 1


def test_a_stored_weight_is_only_ever_read_in_parts():
    stored, order, sizes = floats(10, 4, 6).astype("f2"), rng(0).permutation(20), []

    def read(region):
        sizes.append(math.prod(map(len, region)))
        return take(stored, region)

    rows = t.constant(Weight(stored.shape, stored.dtype, None, open=lambda: read)).astype("f").flatten(1).T
    expected = stored.astype("f").reshape(10, -1).T
    weight = op.Gather(t.concat([rows, -rows], 1), order, axis=1).data
    assert written(weight) == np.concatenate([expected, -expected], 1)[:, order].tobytes()
    assert max(sizes) <= 2 * tiles.TILE_ELEMENTS


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float64", ">f4"])
def test_a_transposed_weight_of_any_type(dtype, monkeypatch):
    monkeypatch.setattr(stream, "_BAND_BYTES", 1 << 16)
    monkeypatch.setattr(tiles, "TILE_ELEMENTS", 1 << 16)
    stored = (floats(3, 200, 256) > 0 if dtype == "bool" else floats(3, 200, 256)).astype(dtype)
    expected = stored.transpose(2, 0, 1).astype("<f4" if dtype == ">f4" else dtype).tobytes()
    assert written(stored.transpose(2, 0, 1)) == expected
