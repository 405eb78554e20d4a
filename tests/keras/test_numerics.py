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


IMAGES = floats(2, 5, 6, 3, low=0, high=1)
CORNERS = np.float32([[0, 0], [0, 4], [5, 0], [5, 4]])
LABELS = np.int32([[1, 1, 2], [3, 2, 1]])
TURN = np.float32([0.9, 0.3, 0.2, -0.2, 1.1, 0.4, 0.01, 0])
ONE_BY_ONE = {
    "angle": (lambda ops, x: [ops.angle(x), ops.i0(x), ops.isreal(x), ops.empty_like(x, "int32")], X),
    "nextafter": (lambda ops, x, y: ops.nextafter(x, y), X, Y),
    "gammainc": (lambda ops, a, x: ops.gammainc(a, x), abs(X) * 9, abs(Y) * 30),
    "divisors": (lambda ops, x, y: [ops.gcd(x, y), ops.lcm(x, y)], np.int32(X * 30), np.int32(Y * 9)),
    "geomspace": (lambda ops, x, y: [ops.geomspace(x, y, 3), ops.geomspace(x, y, 4, False)], X, Y),
    "view": (lambda ops, x: [ops.view(x, dtype) for dtype in (None, "int32", "uint8", "int64")], X),
    "argpartition": (lambda ops, x: [ops.argpartition(x, 1), ops.argpartition(x, 0, 1)], X),
    "nonzero": (lambda ops, x: ops.nonzero(x), np.round(X)),
    "bincount": (
        lambda ops, x: [ops.bincount(x), ops.bincount(x[:, 0], minlength=6), ops.bincount(x[0], [0.5, 2, 3])],
        LABELS,
    ),
    "histogram": (lambda ops, x: [ops.histogram(x[:, 0, 0], 3), ops.histogram(x[0, 0], 4, (-1, 1))], X),
    "unique": (
        lambda ops, x: (
            [
                ops.unique(x, is_sorted, True, True, True, axis, size, 7)
                for is_sorted, axis, size in [
                    (True, None, None),
                    (False, None, 9),
                    (True, 1, 2),
                    (False, 0, None),
                ]
            ]
            + [ops.unique(x)]
        ),
        np.float32([[2, 1, 2, 0], [5, 1, 5, 1], [2, 1, 2, 0]]),
    ),
    "cov": (lambda ops, x: [f(y) for f in (ops.cov, ops.corrcoef) for y in (x[0], x[0, 0])], X),
    "correlate": (
        lambda ops, x: [
            ops.correlate(x[0, 0, :a], x[0, 1, :b], mode)
            for mode in ("valid", "same", "full")
            for a, b in [(4, 2), (2, 3)]
        ],
        X,
    ),
    "lu_factor": (lambda ops, x: ops.lu_factor(x[0]), floats(1, 4, 4)),
    "pinv": (lambda ops, x: [ops.linalg.pinv(x), ops.linalg.pinv(x, 0.5)], X),
    "matrix_rank": (lambda ops, x: [ops.linalg.matrix_rank(x), ops.linalg.matrix_rank(x, 1.5)], X),
    "lstsq": (lambda ops, a, b: [ops.lstsq(a[0], b[0]), ops.lstsq(a[0], b[0, :, 0], 0.5)], X, Y),
    "istft": (
        lambda ops, x, y: [
            ops.istft((x, y), *settings)
            for settings in [(6, 2, 6), (5, 4, 6, 7, "hamming"), (6, 3, 6, None, None, False)]
        ],
        X,
        Y,
    ),
    "adaptive": (
        lambda ops, x: [ops.adaptive_average_pool(x, 2), ops.adaptive_max_pool(x, 2, FORMATS[1])],
        IMAGES,
    ),
    "sparse loss": (
        lambda ops, t, x: [ops.sparse_categorical_crossentropy(t, x, raw) for raw in (False, True)],
        LABELS,
        floats(2, 3, 4, low=0.1, high=0.9),
    ),
    "ctc_loss": (
        lambda ops, t, x, n: [ops.ctc_loss(t - k, x, n[:, 0], n[:, 1], 3 * k) for k in (0, 1)],
        LABELS,
        floats(2, 6, 4),
        np.int32([[3, 6], [2, 4]]),
    ),
    "ctc_decode": (
        lambda ops, x, n: [
            ops.ctc_decode(x, n[:, 0], *settings)
            for settings in [(), ("greedy", 1, 1, False, 3), ("beam_search", 4, 2, True, 1)]
        ],
        floats(2, 6, 4),
        np.int32([[6], [4]]),
    ),
    "fold": (
        lambda ops, x: [ops.fold(x, (3, 3), (1, 3), 1, (0, 1), 2), ops.fold(x, (2, 6), (1, 3), 2)],
        floats(2, 6, 4),
    ),
    "coordinates": (
        lambda ops, x, places: [
            ops.image.map_coordinates(x[0], places[0], order, mode, 3)
            for order in (0, 1)
            for mode in ("constant", "nearest", "mirror", "reflect", "wrap")
        ],
        X,
        floats(2, 2, 9, low=-7, high=9),
    ),
    "scaling": (
        lambda ops, x: [
            ops.image.scale_and_translate(
                x, (2, 4, 9, 3), np.float32([0.7, 1.6]), np.float32([0.5, -1]), (1, 2), *how
            )
            for how in [("linear",), ("cubic", False), ("lanczos3",)]
        ],
        IMAGES,
    ),
}


@pytest.mark.parametrize("name", ONE_BY_ONE)
def test_the_rarer_operations(name):
    function, *arrays = ONE_BY_ONE[name]
    free = () if name in ("divisors", "scaling") else (0,)
    opset = 26 if name in ("nextafter", "view") else None
    skip = ["extremes"] if name in ("bincount", "ctc_loss") else []  # they are sizes
    check(
        3,
        lambda keras, *inputs: function(keras.ops, *inputs),
        *arrays,
        free=free,
        skip=skip,
        atol=1e-4,
        opset=opset,
    )


def test_unfold():
    check(
        3,
        lambda keras, x: [keras.ops.unfold(x, 2), keras.ops.unfold(x, (2, 1), 2, 1, (2, 1))],
        IMAGES,
        free=(),
    )


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("kind", ["warps", "filters", "patches"])
def test_more_images(kind, data_format):
    def build(keras, x):
        image, layout = keras.ops.image, {"data_format": data_format}
        if kind == "warps":
            return [
                image.affine_transform(x, TURN, fill_value=2, **layout),
                image.affine_transform(x, TURN, "nearest", "reflect", **layout),
                image.perspective_transform(x, CORNERS, CORNERS * 0.9 + 0.3, "bilinear", 2, **layout),
                image.perspective_transform(x, CORNERS, CORNERS * 0.83 + 0.3, "nearest", **layout),
            ]
        if kind == "filters":
            blurred = image.gaussian_blur(x, (3, 2), (1.0, 0.6), **layout)
            return [
                blurred,
                image.sobel_edges(x, **layout),
                image.ssim(x, x * x, 2.0, 3, 1.0, 0.1, 0.2, **layout),
            ]
        return [
            image.reconstruct_patches(x, 2, **layout),
            image.reconstruct_patches(x, (2, 2), (4, 4), 1, "same", reduction="sum", **layout),
            image.reconstruct_patches(x, (2, 2), None, (1, 2), **layout),
        ]

    check(3, build, floats(2, 4, 4, 4, low=0, high=1), atol=1e-4)
