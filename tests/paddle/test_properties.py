"""Seeded draws of shapes, types and attributes for the main families."""

import numpy as np
import pytest

from tests.kit.data import SPECIAL, rng
from tests.kit.paddle import PIR, F, check, is_pir, nn, paddle

SEEDS = pytest.mark.parametrize("seed", range(12))
DTYPES = ["float32", "float64", "int32", "int64"]


def draw_shape(random, least_rank=0, least_size=1):
    return random.integers(least_size, 5, random.integers(least_rank, 5)).tolist()


def draw(random, shape, dtype, special=True):
    """Floats with NaN and infinities among them, or integers with some that no float64 holds."""
    if dtype.startswith("float"):
        values, unusual = random.uniform(-4, 4, shape), random.choice(SPECIAL, shape)
    else:
        values = random.integers(-9, 10, shape)
        unusual = values * (2**53 + 1 if dtype == "int64" else 2**20 + 1)
    return np.asarray(np.where(random.random(shape) < 0.25 * special, unusual, values), dtype)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


@SEEDS
def test_broadcasting(seed):
    random, dtype = rng("broadcasting", seed), DTYPES[seed % 4]
    shape = draw_shape(random)
    other = [pick(random, size, 1) for size in shape[random.integers(len(shape) + 1) :]]
    x, y = draw(random, shape, dtype), draw(random, other, dtype)
    names = ["add", "subtract", "maximum", "minimum", "equal", "less_than", "greater_equal"]
    if dtype.startswith("int"):
        y = np.where(y == 0, 3, y).astype(dtype)
        names += ["floor_divide", "remainder"]
    else:
        names += ["multiply", "divide"]
    check(lambda x, y: [getattr(paddle, name)(x, y) for name in names], x, y, dynamic=seed % 3 == 0)


@SEEDS
def test_activations(seed):
    random = rng("activations", seed)
    x = draw(random, draw_shape(random, least_rank=2), DTYPES[seed % 2])
    a, b = (random.integers(1, 24, 2) / 8).tolist()

    def build(x):
        plain = [F.sigmoid(x), F.tanh(x), F.silu(x), F.mish(x), F.gelu(x), F.gelu(x, True), F.softsign(x)]
        return [
            *plain,
            F.softplus(x, a, b),
            F.leaky_relu(x, a),
            F.elu(x, a),
            F.selu(x, 1 + a, b),
            x.scale(a, b),
        ]

    check(build, x, rtol=1e-7 if x.dtype == "float64" else None)


@SEEDS
def test_reductions(seed):
    random, dtype = rng("reductions", seed), DTYPES[seed % 4]
    x = draw(random, draw_shape(random, least_rank=1), dtype)
    axes = [
        pick(random, a, a - x.ndim)
        for a in random.permutation(x.ndim)[: random.integers(1, x.ndim + 1)].tolist()
    ]
    keepdim, names = (
        pick(random, True, False),
        ["sum", "max", "min", *(["mean", "prod"] if "float" in dtype else [])],
    )

    def build(x):
        # What Paddle 2's extremes make of NaN depends on where in memory it lies.
        defined = [name for name in names if name not in ("min", "max") or is_pir() or "int" in dtype]
        return [x.cumsum(axes[0]), *(getattr(paddle, name)(x, axes, keepdim=keepdim) for name in defined)]

    check(build, x, dynamic=seed % 3 == 0)


@SEEDS
def test_rearranging(seed):
    random = rng("rearranging", seed)
    x = draw(random, draw_shape(random, least_rank=1), pick(random, *DTYPES))
    order, axis = random.permutation(x.ndim).tolist(), int(random.integers(-x.ndim, x.ndim))
    start, shift = int(random.integers(-x.shape[0], x.shape[0])), int(random.integers(-9, 9))
    window = slice(start, None, pick(random, 1, 2, -1, -3))

    def build(x):
        moved = [x.transpose(order), x.flip(axis), x.roll(shift, axis), x.unsqueeze(axis), x.flatten(axis)]
        return [
            *moved,
            x[window],
            x[start],
            paddle.static.setitem(x + x, window, 2),
            paddle.stack([x, x], axis),
        ]

    check(build, x, dynamic=seed % 2 == 0)


@pytest.mark.parametrize("seed", range(4))
def test_empty_tensors(seed):
    random = rng("empty", seed)
    shape = draw_shape(random, least_rank=2)
    empty = [0, *shape[1:]]

    def build(x):
        shapes = [
            x.transpose(list(range(len(shape)))[::-1]),
            paddle.concat([x, x]),
            x.unsqueeze(1),
            x.flatten(),
        ]
        return [
            x + x,
            x.abs(),
            x > 0,
            x.astype("float64"),
            x.sum(0),
            x.sum(),
            x.cumsum(0),
            x.numel(),
            *shapes,
        ]

    x = np.zeros(empty, DTYPES[seed])
    check(build, x, dialects=PIR)
    check(build, x, also=[[draw(random, shape, DTYPES[seed], special=False)]], dialects=PIR)


@SEEDS
def test_products(seed):
    random, dtype = rng("products", seed), DTYPES[seed % 2]
    rows, inner, columns, batch = random.integers(1, 5, 4).tolist()
    flip_x, flip_y = pick(random, True, False), pick(random, True, False)
    x_shape = pick(random, [inner], [batch, *([inner, rows] if flip_x else [rows, inner])])
    y_shape = [*pick(random, [], [1], [2, batch]), *([columns, inner] if flip_y else [inner, columns])]
    x, y = draw(random, x_shape, dtype), draw(random, y_shape, dtype)
    # Paddle broadcasts an empty batch against a batch of 1 to 1.
    check(lambda x, y: paddle.matmul(x, y, flip_x, flip_y), x, y, skip=["empty"])


@SEEDS
def test_windows(seed):
    random = rng("windows", seed)
    window, strides, dilations = (random.integers(1, high, 2).tolist() for high in (4, 4, 3))
    padding = pick(random, "SAME", random.integers(0, 3, 2).tolist(), random.integers(0, 3, 4).tolist())
    layout, groups, ceil_mode = pick(random, "NCHW", "NHWC"), pick(random, 1, 2, 4), pick(random, True, False)
    bins = random.integers(1, 8, 2).tolist()

    def build(x):
        kinds = (nn.Conv2D, nn.Conv2DTranspose)
        common = {"padding": padding, "data_format": layout}
        convolved = [
            kind(4, 4, window, strides, dilation=dilations, groups=groups, **common)(x) for kind in kinds
        ]
        pooled = [
            F.avg_pool2d(x, window, strides, ceil_mode=ceil_mode, exclusive=e, **common)
            for e in (True, False)
        ]
        largest = F.max_pool2d(x, window, strides, ceil_mode=ceil_mode, **common)
        return [*convolved, *pooled, largest, F.adaptive_avg_pool2d(x, bins, layout)]

    def image():
        sizes = random.integers(6, 12, 2).tolist()
        return draw(random, [2, 4, *sizes] if layout == "NCHW" else [2, *sizes, 4], "float32", special=False)

    check(build, image(), also=[[image()]] * (seed % 2))
