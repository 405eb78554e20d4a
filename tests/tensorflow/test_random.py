"""Stateless operators must give TensorFlow's numbers, and the others its distributions."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts, run
from tests.kit.data import floats
from tests.kit.tensorflow import check, export, fixed, raw, tf

SHAPE, SEED, MANY = fixed([3, 5], "int32"), fixed([-7, 12345], "int32"), fixed([200, 200], "int32")
INEXACT = "not TensorFlow's own"


def statistics(x):
    x = tf.cast(x, "float32")
    return (
        tf.shape(x),
        tf.reduce_mean(x),
        tf.math.reduce_std(x),
        tf.reduce_mean(tf.cast(abs(x) > 1.5, "float32")),
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_stateless_floats(dtype):
    def build(shape, seed):
        first = [
            op(shape=shape, seed=seed, dtype=dtype)
            for op in (raw.StatelessRandomUniform, raw.StatelessRandomNormal)
        ]
        return (
            *first,
            tf.random.stateless_uniform(shape, seed, dtype=dtype),
            tf.random.stateless_normal(shape, seed, dtype=dtype),
        )

    check(build, SHAPE, SEED)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_stateless_integers(dtype):
    def build(shape, seed):
        low, high = tf.constant(-3, dtype), tf.constant(1000, dtype)
        return (
            raw.StatelessRandomUniformInt(shape=shape, seed=seed, minval=low, maxval=high),
            raw.StatelessRandomUniformFullInt(shape=shape, seed=seed, dtype=dtype),
            tf.random.stateless_uniform(shape, seed, low, high, dtype),
            tf.random.stateless_uniform([], seed, None, None, dtype),
            raw.StatelessRandomGetKeyCounterAlg(seed=seed),
            raw.StatelessRandomGetAlg(),
        )

    check(build, SHAPE, SEED)


def test_a_generator_carries_its_state(tmp_path):
    def make():
        root = tf.Module()
        root.generator = tf.random.Generator.from_seed(5, "philox")
        return root, lambda x: {"y": x + root.generator.normal(tf.shape(x))}

    assert_converts(tmp_path, export(make, tmp_path, {"x": floats(5)}, {"x": floats(3)}))


def test_distributions():
    def build(shape, logits):
        draws = [tf.random.uniform(shape, dtype=dtype) for dtype in ("float16", "float32", "float64")]
        draws += [
            tf.random.normal(shape),
            tf.random.truncated_normal(shape),
            tf.random.categorical(logits, 40000),
        ]
        integers = tf.random.uniform(shape, -1, 3, "int32")
        shuffled = tf.random.shuffle(tf.range(40000))
        limits = [
            tf.reduce_min(integers),
            tf.reduce_max(integers),
            tf.reduce_max(draws[0]) < 1,
            tf.sort(shuffled),
        ]
        return [
            *map(statistics, [*draws, integers, shuffled[:10000] / 40000]),
            *limits,
            tf.rank(tf.random.uniform([])),
        ]

    check(build, MANY, np.float32([[0, 1, -np.inf, -1]]), atol=0.05)


def test_stateless_operators_that_only_look_alike():
    def build(shape, seed):
        return [
            statistics(raw.StatelessTruncatedNormal(shape=shape, seed=seed)),
            statistics(tf.random.stateless_truncated_normal(shape, seed)),
            statistics(tf.random.stateless_categorical([[0.0, 1.0, -1.0]], 40000, seed)),
            statistics(tf.random.experimental.stateless_shuffle(tf.range(40000), seed)[:10000] / 40000),
        ]

    check(build, MANY, SEED, atol=0.05, warns=INEXACT)


def test_a_seed_makes_sessions_repeat_and_operators_differ():
    def build(shape):
        a, b = (tf.random.uniform(shape, seed=seed) for seed in (1, 2))
        return tf.reduce_mean(abs(a - b)), tf.reduce_mean(a)

    model = check(build, MANY, atol=0.02, warns=INEXACT).model
    assert run(model, MANY)[1] == run(model, MANY)[1]


@pytest.mark.parametrize("op", ["SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"])
def test_distorted_boxes(op):
    def build(size, boxes):
        def sample(_):
            begin, extent, box = getattr(raw, op)(
                image_size=size, bounding_boxes=boxes, min_object_covered=0.6
            )
            return tf.concat([tf.cast(tf.concat([begin, extent], 0), "float32") / 100, box[0, 0]], 0)

        return tf.reduce_mean(tf.map_fn(sample, tf.range(1500), fn_output_signature="float32"), 0)

    check(build, fixed([80, 100, 3], "int32"), fixed([[[0.1, 0.1, 0.5, 0.4]]], "float32"), atol=0.04)
