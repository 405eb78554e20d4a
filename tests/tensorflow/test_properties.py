"""Seeded random cases, many to a graph."""

import numpy as np
import pytest

from tests.kit.data import floats, ints, rng
from tests.kit.tensorflow import check, raw, tf

seeds = pytest.mark.parametrize("seed", range(3))


def random_index(random, shape):
    def bound(size):
        return None if random.random() < 0.3 else int(random.integers(-size - 2, size + 3))

    items = [
        int(random.integers(-size, size))
        if random.random() < 0.25
        else slice(bound(size), bound(size), int(random.choice([-3, -2, -1, 1, 1, 2])))
        for size in shape
    ]
    start, end = sorted(random.integers(0, len(shape) + 1, 2))
    items = [*items[:start], ..., *items[end:]] if random.random() < 0.5 else items[: max(end, 1)]
    for _ in range(random.integers(3)):
        items.insert(random.integers(len(items) + 1), None)
    return tuple(items)


@seeds
def test_slicing(seed):
    random, shape = rng("slicing", seed), (4, 1, 5, 3)
    indices = [random_index(random, shape) for _ in range(25)]

    def build(x, zero):
        def computed(item):
            if isinstance(item, slice):
                return slice(*map(computed, (item.start, item.stop, item.step)))
            return item + zero if isinstance(item, int) else item

        return [x[index] for index in indices] + [x[tuple(map(computed, index))] for index in indices[:6]]

    check(build, floats(*shape), np.int32(0))


@seeds
def test_broadcasting(seed):
    random = rng("broadcasting", seed)
    shapes = [
        [size if random.random() < 0.6 else 1 for size in (2, 3, 4, 2)][random.integers(5) :]
        for _ in range(5)
    ]

    def build(*xs):
        pairs = [(a, b) for k, a in enumerate(xs) for b in xs[:k]]
        return [f for a, b in pairs for f in (a - b, tf.maximum(a, b), tf.where(a > b, xs[0], b))]

    check(build, *(floats(*shape, seed=k) for k, shape in enumerate(shapes)))


@seeds
def test_padding(seed):
    random = rng("padding", seed)
    sizes = random.integers(7, 12, 2).tolist()
    margins = random.integers(0, 7, (4, 2, 2)).tolist()
    windows = [
        (*random.integers(1, 5, (2, 2)).tolist(), str(random.choice(["SAME", "VALID"]))) for _ in range(6)
    ]

    def build(x):
        results = [
            tf.pad(x, [[0, 0], *m, [0, 0]], mode)
            for m in margins
            for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")
        ]
        for window, steps, padding in windows:
            kernel = floats(*window, 2, 2, low=-1, high=1)
            results += [
                tf.nn.max_pool2d(x, window, steps, padding),
                tf.nn.avg_pool2d(x, window, steps, padding),
            ]
            results += [
                tf.nn.conv2d(x, kernel, steps, padding),
                tf.nn.conv2d(x, kernel, 1, "SAME", dilations=steps),
            ]
            results.append(tf.nn.conv2d_transpose(results[-2], kernel, tf.shape(x), steps, padding))
        return results

    check(build, floats(1, *sizes, 2), atol=1e-4)


@seeds
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_reductions(seed, dtype):
    random = rng("reductions", seed)
    shape = [(3, 1, 4, 2), (2, 5, 3), (3, 0, 2)][seed]
    choices = [
        (
            [
                axis - len(shape) * int(random.integers(2))
                for axis in random.permutation(len(shape))[: random.integers(1, 4)].tolist()
            ],
            bool(random.integers(2)),
        )
        for _ in range(5)
    ]

    def build(x):
        reductions = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min]
        reductions += [tf.reduce_mean] if dtype == "float32" or 0 not in shape else []
        return [
            [f(x, *choice) for f in reductions]
            + [tf.reduce_any(x > 1, *choice), tf.reduce_all(x > -1, *choice)]
            for choice in choices
        ]

    check(build, floats(*shape).astype(dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64", "uint32", "uint64"])
def test_integer_arithmetic_over_the_whole_range(dtype):
    limits = np.iinfo(dtype)
    x = np.append(
        rng(dtype).integers(limits.min + 1, limits.max, 60, dtype), np.array([0, limits.max], dtype)
    )
    y = np.concatenate([x[:30][::-1], ints(32, low=max(limits.min, -9), dtype=dtype)])
    names = [
        "AddV2",
        "Sub",
        "Mul",
        "FloorDiv",
        "FloorMod",
        "TruncateDiv",
        "Maximum",
        "Minimum",
        "Less",
        "Equal",
    ]
    check(
        lambda a, b: [getattr(raw, name)(x=a, y=b) for name in names], x, np.where(y == 0, 1, y).astype(dtype)
    )
