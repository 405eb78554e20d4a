"""The less common operations of keras.ops."""

import numpy as np
import pytest

from tests.kit.data import floats
from tests.kit.keras import FORMATS, check

X, Y = floats(2, 3, 4), floats(2, 3, 4, seed=1)
SQUARE = floats(2, 3, 3) + 4 * np.eye(3, dtype="float32")


def test_elementwise():
    def build(keras, x, y):
        unary = "cbrt fabs sinc isneginf isposinf signbit real imag conj conjugate fliplr flipud"
        binary = "copysign float_power heaviside logaddexp2 fmax fmin fmod isclose isin allclose"
        ops = keras.ops
        return [
            *(getattr(ops, name)(x) for name in unary.split()),
            *(getattr(ops, name)(x, y) for name in binary.split()),
            ops.isclose(x, y, 0.5, 0.1, True),
            ops.isin(x, x[:, 0], invert=True),
            ops.ldexp(x, np.int32([1, -2, 0, 3])),
            ops.select([x > 0, y > 0], [x, y], 3.0),
            ops.digitize(x, np.float32([-0.5, 0, 1])),
            *(ops.searchsorted(np.float32([-1, 0, 1]), x[:, 0, 0], side) for side in ("left", "right")),
            *(ops.saturate_cast(z, dtype) for z in (x, x * 300) for dtype in ("uint8", "float16")),
        ]

    check(3, build, X, Y)


def test_arrangements():
    def build(keras, x, y):
        ops = keras.ops
        return [
            *(ops.rot90(x, *settings) for settings in [(), (3, (1, 2))]),
            *(ops.vsplit(ops.swapaxes(x, 0, 2), 2), ops.hsplit(x, [1]), ops.dsplit(x, 2)),
            *(ops.array_split(ops.swapaxes(x, 0, 1), 2), ops.array_split(x, 3, 2)),
            *(ops.dstack([x, y]), ops.dstack([x[:, 0], y[:, 0]]), ops.column_stack([x[:, 0], y[:, 0, 0]])),
            *(ops.meshgrid(x[:, 0, 0], y[:, 0, 0], indexing=order) for order in ("xy", "ij")),
            *(ops.diag(x[:, 0], 1), ops.diag(x[:, 0, 0], -1), ops.diagflat(x[:, 0], 1)),
            *(f(x, *settings) for f in (ops.diagonal, ops.trace) for settings in [(), (1, 2, 0)]),
            ops.full((2, 4), ops.sum(x, (0, 1)), "float64"),
            ops.extract_sequences(x, 2, 1),
        ]

    check(3, build, X, Y)


def test_rearrange():
    check(3, lambda keras, x: keras.ops.rearrange(x, "b t (h w) -> (b h) w t", h=2), X, free=())


def test_products_and_ranges():
    def build(keras, x, y):
        ops = keras.ops
        return [
            ops.cross(x[..., :3], y[..., :3]),
            ops.cross(x, y, axis=1),
            ops.cross(x, y, 1, 1, 0),
            *(
                ops.kron(x[:, 0], y[:, 0]),
                ops.inner(x, y),
                ops.vdot(x, y),
                ops.cdist(x, y),
                ops.psnr(x, y, 2.0),
            ),
            *(ops.vander(x[:, 0, 0]), ops.vander(x[:, 0, 0], 3, True)),
            ops.linspace(x, y, 4),
            ops.linspace(x, y, 3, False, axis=1),
            ops.logspace(x, y, 3, base=2),
            ops.trapezoid(x, dx=0.5, axis=1),
        ]

    check(3, build, X, Y)


def test_statistics():
    def build(keras, x):
        ops = keras.ops
        names = "ptp median nanmedian nansum nanprod nanmean nanvar nanstd nanmax nanmin nanargmax nanargmin"
        settings = [{}, {"axis": 2, "keepdims": True}]
        return [
            *(getattr(ops, name)(x, **one) for name in names.split() for one in settings),
            *(f(x, *one) for f in (ops.nancumsum, ops.nancumprod) for one in [(), (1, "float64")]),
            ops.quantile(x, 0.4, 2, "lower"),
            *(ops.percentile(x, 40.0, 2, way) for way in ("lower", "higher", "nearest", "midpoint")),
            ops.percentile(x, np.float32([10, 75]), (0, 2), keepdims=True),
            ops.nanquantile(x, 0.3, 1),
            ops.nanpercentile(x, 30.0),
            ops.nanpercentile(x, 30.0, 1),
        ]

    check(3, build, X)


def test_matrices():
    def build(keras, a, b, positive):
        ops = keras.ops
        u, s, vh = ops.svd(b, full_matrices=False)
        return [
            *(ops.det(a), ops.inv(a), ops.slogdet(a), ops.linalg.matrix_power(a, 3), ops.logdet(positive)),
            *(ops.solve(a, b), ops.solve(a, b[..., 0])),
            *(ops.solve_triangular(a, b, lower) for lower in (False, True)),
            *(ops.cholesky(positive, upper) for upper in (False, True)),
            *(ops.cholesky_inverse(a, upper) for upper in (False, True)),
            *(ops.matmul(*ops.qr(b, mode)) for mode in ("reduced", "complete")),
            *(ops.abs(part) for part in ops.eigh(positive)),
            *(u * s[:, None] @ vh, ops.svd(b, compute_uv=False)),
        ]

    check(3, build, SQUARE, floats(2, 3, 2), SQUARE @ SQUARE.mT, atol=1e-4)


def test_transforms():
    def build(keras, x, y):
        ops = keras.ops
        return [
            *(f((x, y)) for f in (ops.fft, ops.fft2, ops.ifft2, ops.irfft)),
            *(ops.rfft(x), ops.rfft(x, 6), ops.irfft((x, y), 16)),
            *(ops.stft(x, 4, 2, 6), ops.stft(x, 3, 1, 4, "hamming", False), ops.stft(x, 4, 3, 4, None)),
        ]

    check(3, build, floats(2, 3, 10), floats(2, 3, 10, seed=1), atol=1e-4)


def test_indices():
    def build(keras, x, ids):
        ops, places = keras.ops, ids[:, :1] % 2
        return [
            *(getattr(ops, f"segment_{kind}")(x, places[:, 0], 3) for kind in ("sum", "max", "min", "prod")),
            ops.scatter(places, x, (3, 4)),
            *(ops.scatter_update(x, places, x * 2, reduction=way) for way in (None, "add")),
            ops.in_top_k(ids[:, 0], x, 2),
            *(ops.multi_hot(ids, 4), ops.multi_hot(ids, 4, dtype="int32")),
            ops.unravel_index(ids, (2, 2)),
        ]

    check(3, build, floats(2, 4), np.int32([[1, 3, 3], [2, 0, 1]]))


def test_losses():
    def build(keras, target, x):
        ops = keras.ops
        return [
            *(ops.binary_crossentropy(target, x, is_raw) for is_raw in (False, True)),
            *(ops.categorical_crossentropy(target, x, *one) for one in [(), (True, 1)]),
        ]

    check(3, build, floats(2, 3, 4, low=0, high=1), floats(2, 3, 4, low=0.1, high=0.9))


@pytest.mark.parametrize("data_format", FORMATS)
def test_images(data_format):
    def build(keras, x):
        image, layout = keras.ops.image, {"data_format": data_format}
        return [
            *(f(x, **layout) for f in (image.rgb_to_grayscale, image.rgb_to_hsv, image.hsv_to_rgb)),
            image.extract_patches(x, 2, **layout),
            image.extract_patches(x[0], (2, 1), (1, 1), 2, "same", **layout),
            image.pad_images(x, 1, None, None, 2, 6, 8, **layout),
            image.crop_images(x, 1, 0, 1, None, None, 2, **layout),
        ]

    check(3, build, floats(2, 3, 5, 3, low=0, high=1))


ALONE = {
    "adaptive pool": (lambda keras, x: keras.layers.AdaptiveAveragePooling1D(2)(x), X),
    "cholesky": (lambda keras, x: keras.ops.cholesky(x), SQUARE @ SQUARE.mT),
    "cholesky_inverse": (lambda keras, x: keras.ops.cholesky_inverse(x), SQUARE),
    "depth_to_space": (lambda keras, x: keras.ops.nn.depth_to_space(x, 2), floats(2, 2, 2, 4)),
    "space_to_depth": (lambda keras, x: keras.ops.nn.space_to_depth(x, 2), floats(2, 2, 2, 4)),
    "full": (lambda keras, x: keras.ops.full((3, 2), x), floats(2)),
    "hsv_to_rgb": (lambda keras, x: keras.ops.image.hsv_to_rgb(x), floats(2, 2, 2, 3, low=0, high=1)),
    "nancumprod": (lambda keras, x: keras.ops.nancumprod(x, 1), X),
    "nanpercentile": (lambda keras, x: keras.ops.nanpercentile(x, 30.0, 1), X),
    "slice_update": (lambda keras, x: keras.ops.slice_update(x, [0, 1, 0], x[:, :1]), X),
    "crossing": (lambda keras, x: keras.layers.HashedCrossing(9)([x, x]), np.arange(-4, 8)[:, None]),
}


@pytest.mark.parametrize("name", ALONE)
def test_edges_that_other_operations_would_hide(name):
    check(3, *ALONE[name])
