"""What onnxruntime lacks or miscomputes, against numpy and ONNX's reference evaluator."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnxport.tensor import op, pad, where
from onnxport.writer.messages import build_skeleton
from tests.kit.compare import assert_same
from tests.kit.data import bools, floats, ints, special
from tests.kit.graphs import evaluate, trace

FUNCTIONS = {
    "Acos": np.arccos, "Acosh": np.arccosh, "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan,
    "Atanh": np.arctanh, "Cosh": np.cosh, "Erf": np.vectorize(math.erf), "Expm1": np.expm1,
    "Log1p": np.log1p, "Sinh": np.sinh, "Tan": np.tan, "Softplus": lambda x: np.logaddexp(x, 0),
    "Round": np.rint, "Sign": np.sign, "IsInf": np.isinf,
}  # fmt: skip


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64_keeps_its_precision(name, opset):
    x = np.concatenate(
        [floats(200, low=-7, high=7, dtype="float64") ** 3 / 49, special("float64"), [1e-200, 700]]
    )
    with np.errstate(all="ignore"):
        assert_same(evaluate(getattr(op, name), x, opset=opset), FUNCTIONS[name](x), 1e-13, 0)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("opset", [11, 18])
def test_int64_keeps_every_bit(opset, dynamic):
    def compute(x, e):
        return (
            x.sum(),
            x.sum(0, keepdims=True),
            (x // 2**30).prod(1),
            (x // 2**40) ** e,
            (x // 2**41) ** 3,
            x % 1000,
        )

    x, e = ints(3, 2, low=-(2**60), high=2**60), ints(3, 2, high=4)
    for got, want in zip(evaluate(compute, x, e, opset=opset, dynamic=dynamic), compute(x, e), strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_every_integer_type(dtype, opset):
    def ours(a, b, mask):
        return (
            where(mask, a, b),
            op.Max(a, b),
            -a,
            a & b,
            a | b,
            a ^ b,
            ~a,
            a << 3,
            a >> 2,
            pad(a, [(1, 0)]),
            a <= b,
        )

    a, b, mask = (
        ints(9, low=-(2**62), high=2**62).astype(dtype),
        ints(9, low=-99, high=99).astype(dtype),
        bools(9),
    )
    theirs = (
        np.where(mask, a, b),
        np.maximum(a, b),
        -a,
        a & b,
        a | b,
        a ^ b,
        ~a,
        a << 3,
        a >> 2,
        np.pad(a, (1, 0)),
        a <= b,
    )
    for got, want in zip(evaluate(ours, a, b, mask, opset=opset), theirs, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding_wider_than_the_input(mode):
    x = floats(2, 3)
    assert_same(evaluate(lambda x: pad(x, [(0, 1), (7, 4)], mode), x), np.pad(x, [(0, 1), (7, 4)], mode))


def weights(*shape):
    return floats(*shape, low=-1, high=1, dtype="float64")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: op.AveragePool(x, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]),
        lambda x: op.AveragePool(
            x, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER", count_include_pad=1
        ),
        lambda x: op.Resize(x, None, None, [2, 3, 8, 4], mode="linear"),
        lambda x: op.Resize(x, None, [1.0, 1.0, 2.0, 4.0], mode="cubic"),
        lambda x: op.LSTM(x[0], weights(1, 8, 6), weights(1, 8, 2), weights(1, 16), hidden_size=2)[0],
        lambda x: op.GRU(x[0], weights(1, 6, 6), weights(1, 6, 2), weights(1, 12), hidden_size=2)[0],
        lambda x: op.InstanceNormalization(x, weights(3), weights(3)),
        lambda x: op.Elu(x, alpha=0.5),
    ],
)
def test_float64_layers(function, dynamic):
    x = floats(2, 3, 5, 6, dtype="float64")
    skeleton = build_skeleton(trace(function, x), 29)
    assert_same(
        evaluate(function, x, dynamic=dynamic),
        ReferenceEvaluator(skeleton.proto).run(None, {"x0": x})[0],
        1e-7,
        1e-7,
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 3, 2, 4), (2, 5, 2, 4)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ii,j->ji", [(3, 3), (2,)]),
        ("ab,bc,cd->a", [(2, 3), (3, 4), (4, 2)]),
        ("i,i", [(3,), (3,)]),
        ("ab->", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes, dynamic):
    xs = [floats(*shape) for shape in shapes]
    got = evaluate(lambda *xs: op.Einsum(*xs, equation=equation), *xs, opset=11, dynamic=dynamic)
    assert_same(got, np.einsum(equation, *xs), atol=1e-4)


@pytest.mark.parametrize("opset", [11, 18, 23])
def test_any_and_all_of_nothing(opset):
    got = evaluate(lambda x: [x.any(0), x.all(0)], np.zeros((0, 2), bool), opset=opset, dynamic=True)
    assert [y.tolist() for y in got] == [[False, False], [True, True]]


def reference(function, x):
    return ReferenceEvaluator(build_skeleton(trace(function, x), 29).proto).run(None, {"x0": x})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("perm", [(0, 2, 3, 1), (0, 3, 1, 2)])
def test_a_resize_between_transposes_loads(mode, perm):
    def build(x):
        y = op.Relu(x.transpose(perm))[:, 1:]
        return op.Resize(y, None, [1.0, 1.0, 2.0, 0.5], mode=mode).transpose(np.argsort(perm).tolist())

    x = floats(2, 4, 6, 4)
    assert_same(evaluate(build, x), reference(build, x)[0])


def test_a_batch_norm_after_a_reshaped_product_that_is_also_an_output():
    def build(x):
        y = (x @ floats(3, 4)).reshape(2, 4, 1, 1)
        return y, op.Tanh(op.BatchNormalization(y, *(floats(4, low=0.5, high=1, seed=s) for s in range(4))))

    x = floats(2, 3)
    for got, want in zip(evaluate(build, x), reference(build, x), strict=True):
        assert_same(got, want)
