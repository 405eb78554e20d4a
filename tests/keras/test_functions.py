"""The operations of keras.ops that take a function, or a complex number."""

import numpy as np
import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.keras import FORMATS, check, in_keras, save

X, Y = floats(3, 5, 2), floats(3, 5, 2, seed=1)


def test_maps():
    def build(keras, x, y):
        ops = keras.ops
        return [
            *(ops.map(function, x) for function in (ops.sin, ops.sum, keras.activations.softsign)),
            ops.map(lambda pair: pair[0] * 2 - pair[1], [x, y]),
            ops.vectorized_map(lambda row: row[1:] / 2, x),
            ops.vectorized_map(ops.abs, y),
        ]

    check(3, build, X, Y)


def test_scans():
    def build(keras, x, y):
        ops = keras.ops
        return [
            ops.scan(lambda total, row: (total / 2 + row, total - row), y[0], x),
            ops.scan(lambda total, row: (total * row, row), y[0], x, reverse=True),
            ops.associative_scan(ops.add, x),
            ops.associative_scan(lambda a, b: a, x, reverse=True, axis=1),
            ops.associative_scan(ops.maximum, y, axis=1),
        ]

    check(3, build, X, Y, free=())
    check(3, lambda keras, x: keras.ops.associative_scan(keras.ops.multiply, x, axis=1), X)


def test_switch():
    def build(keras, index, x, y):
        branches = [keras.ops.add, keras.ops.logaddexp, lambda a, b: a - 2 * b]
        return keras.ops.switch(keras.ops.sum(index), branches, x, y)

    check(3, build, np.int32([1, 0, 0]), X, Y, more=[[np.int32([k, 0, 0]), X, Y] for k in (-1, 0, 2, 5)])


def test_jvp():
    def build(keras, x, y):
        ops = keras.ops
        return [ops.jvp(ops.tanh, (x,), (y,)), ops.jvp(lambda a, b: a * a * b[:, :1], (x, y), (y, x))]

    check(3, build, X, Y)


def test_any_other_function_is_refused(tmp_path):
    save(3, tmp_path / "model.keras", lambda keras, x: keras.ops.map(lambda row: row % 2, x), X)
    with pytest.raises(onnxport.UnsupportedError, match=r"more than arithmetic.*--trace"):
        onnxport.convert(tmp_path / "model.keras")


def test_functions_of_complex_numbers():
    def build(keras, x, y):
        ops = keras.ops
        z, w = ops.polar(x, 3 * y), ops.polar(y, x)
        unary = """
            arccos arccosh arcsin arcsinh arctan arctanh conj cos cosh exp expm1 log log1p negative reciprocal
            rsqrt sigmoid sign sin sinh sqrt square tan tanh
        """
        binary = [getattr(ops, name) for name in "add subtract multiply divide power".split()]
        complexes = [getattr(ops, name)(z) for name in unary.split()]
        complexes += [function(z, other) for function in binary for other in (w, y, 2.0)]
        reals = [getattr(ops, name)(z) for name in "abs angle real imag isreal".split()]
        tests = [function(z, other) for function in (ops.equal, ops.not_equal) for other in (w, z)]
        return [*map(ops.view_as_real, [*complexes, x]), *reals, *tests, ops.cast(z, "float32")]

    check(3, build, X, Y, edges=False, rtol=1e-4, atol=1e-5)


def test_arrangements_and_products_of_complex_numbers():
    def build(keras, x, y):
        ops = keras.ops
        z, w = ops.polar(x, 3 * y), ops.cast(y, "complex64")
        results = [
            *(z[:, 1:], ops.transpose(z), ops.reshape(z, (-1, 2)), ops.roll(z, 1, 1), *ops.split(z, 2, 2)),
            *(ops.sum(z, 1), ops.mean(z), ops.cumsum(z, 1), ops.concatenate([z, w], 1), ops.stack([w, z])),
            *(ops.matmul(z, ops.swapaxes(w * z, 1, 2)), ops.einsum("abc,adc->bd", z, z), ops.outer(z, w)),
            ops.where(x > 0, z, w),
        ]
        return list(map(ops.view_as_real, results))

    check(3, build, X, Y, edges=False)


def test_polar_on_edges():
    check(3, lambda keras, x, y: [keras.ops.view_as_real(z) for z in (keras.ops.polar(x, y), x)], X, Y)


def test_view_as_complex(tmp_path):
    """In a model it runs only on JAX, so the answer is that of the function itself."""

    def power(keras, x):
        z = keras.ops.view_as_complex(x)
        return keras.ops.view_as_real(z * z)

    def saved(keras):
        x = keras.Input(X.shape[1:])
        keras.Model(x, power(keras, x)).save(str(tmp_path / "model.keras"))
        return power(keras, X).numpy()

    answer = in_keras(3, saved)
    assert_converts(tmp_path / "model.keras", [([X], [answer])])


@pytest.mark.parametrize("layout", FORMATS)
def test_elastic_transform(layout):
    def build(keras, x):
        distort = keras.ops.image.elastic_transform
        return [
            distort(x, 2.0, 1.5, seed=3, data_format=layout),
            distort(x, 3.0, 1.0, "nearest", "constant", 2.0, 2**31 + 5, layout),
        ]

    check(3, build, floats(2, 6, 7, 3), atol=1e-4)


def test_elastic_transform_without_a_seed_is_random(tmp_path):
    image = floats(1, 8, 8, 1)
    save(3, tmp_path / "model.keras", lambda keras, x: keras.ops.image.elastic_transform(x, 2.0, 1.0), image)
    result = onnxport.convert(tmp_path / "model.keras")
    assert any("is random" in text for text in result.warnings)
    assert "RandomNormalLike" in {node.op_type for node in result.model.graph.node}
