"""The operators that `paddle.grad` leaves in a program."""

import numpy as np

from tests.kit.data import floats
from tests.kit.edges import KINDS
from tests.kit.paddle import PIR, C, F, check, paddle, weight

X = floats(2, 3, 4, low=0.2, high=1.5)


def gradients(functions, order, seed_of):
    """The gradient of each function's result, weighted by an input so that it has edges too."""

    def build(*inputs):
        for x in inputs:
            x.stop_gradient = False
        results = []
        for function in functions(*inputs):
            ys = [function()]
            for _ in range(order):
                seeds = [seed_of(y, inputs[-1]) for y in ys]
                ys = [g for g in paddle.static.gradients(ys, list(inputs[:-1]), seeds) if g is not None]
            results += ys
        return results

    return build


def seed_like(y, numbers):
    return (
        numbers.flatten()[: y.numel()]
        .reshape(paddle.shape(y) if -1 in y.shape else y.shape)
        .astype(y.dtype)
        .detach()
    )


def check_gradients(functions, *arrays, order=1, **options):
    check(
        gradients(functions, order, seed_like),
        *arrays,
        floats(2, 75),
        dialects=PIR,
        skip=["empty"],
        **options,
    )
    # Paddle cannot slice an empty batch, so for that the weights are whole or left out.
    build, others = gradients(functions, order, whole_seed), [kind for kind in KINDS if kind != "empty"]
    check(build, *arrays, floats(*X.shape), dialects=PIR, skip=others, **options)


def whole_seed(y, numbers):
    return numbers if (y.shape, y.dtype) == (numbers.shape, numbers.dtype) else paddle.ones_like(y)


def applied(functions, *arguments):
    return [lambda function=function: function(*arguments) for function in functions]


def test_elementwise():
    def functions(x, _):
        plain = "sin cos log square erf tanh exp sqrt reciprocal abs".split()
        layers = "gelu softplus swish silu sigmoid relu leaky_relu softmax log_softmax".split()
        others = [
            lambda x: (x + 1).rsqrt(),
            lambda x: x**3,
            lambda x: C.pow(x, 2.5),
            lambda x: x.astype("float64"),
            lambda x: F.gelu(x, True),
        ]
        return applied([*(getattr(paddle, f) for f in plain), *(getattr(F, f) for f in layers), *others], x)

    check_gradients(functions, X)


def test_binary():
    def functions(x, rows, _):
        y = rows.sum(0)
        return [
            *applied([paddle.add, paddle.subtract, paddle.multiply, paddle.divide], x, y),
            lambda: paddle.matmul(x, y, transpose_y=True),
            lambda: paddle.bmm(x, x.transpose([0, 2, 1])),
            lambda: F.linear(x, y.T, y[:, 0]),
            lambda: paddle.where(x > 1, x, x * y),
            lambda: F.layer_norm(x, 4, y[0], y[1]),
            lambda: F.conv2d(x[:, None], y[:, None, None, :2], padding=1),
        ]

    check_gradients(functions, X, floats(2, 3, 4, low=0.5, high=2), atol=1e-4)


def test_a_quotient():
    check(gradients(lambda x, y, _: [lambda: x / y], 1, whole_seed), X, X + 1, X - 1, dialects=PIR)


def test_movement_and_totals():
    def functions(x, _):
        rows = paddle.to_tensor([2, 0, 2])
        return [
            lambda: x.sum(1, keepdim=True),
            lambda: x.mean([0, 2]),
            lambda: x.max(1),
            lambda: x.min(),
            lambda: x.cumsum(1),
            lambda: x[:, 1, 1:],
            lambda: x[:, ::2],
            lambda: x[:, :1].expand([-1, 3, 4]),
            lambda: x.tile([1, 2, 1]),
            lambda: paddle.concat([x, x], 1),
            lambda: paddle.stack([x, x], 1),
            lambda: F.pad(x, [0, 0, 1, 0, 0, 2]),
            lambda: x.reshape([0, 2, 6]),
            lambda: x.flatten(1),
            lambda: x.unsqueeze(1).squeeze(1),
            lambda: x.transpose([2, 0, 1]),
            lambda: x.split(2, 2)[1],
            lambda: x.split([1, 2], 1)[1],
            lambda: paddle.gather(x, rows, 1),
            lambda: paddle.index_select(x, rows, 2),
            lambda: paddle.gather_nd(x, paddle.to_tensor([[1, 2], [1, 2]])),
            lambda: C.take_along_axis(x, paddle.ones_like(x, "int64"), 2),
        ]

    check_gradients(functions, X)


def test_second_order():
    def functions(x, y, _):
        unary = [paddle.tanh, F.sigmoid, paddle.sin, paddle.cos, paddle.log, paddle.square]
        return [
            *applied([*unary, lambda x: C.pow(x, 3.0)], x),
            lambda: x * y,
            lambda: paddle.matmul(x, y, transpose_y=True),
            lambda: (x + y).sin(),
            lambda: (x - y).sin(),
        ]

    check_gradients(functions, X, floats(2, 1, 4), order=2, atol=1e-4)


def test_a_force_with_a_dynamic_batch():
    def build(x):
        x.stop_gradient = False
        energy = paddle.tanh((x[:, :2] * x[:, 2:]) @ weight(2, 4) + weight(4)).sum()
        return paddle.static.gradients(energy, x)

    check(build, floats(4, 3), also=[[floats(1, 3)]], dialects=PIR)


def test_more_on_an_empty_batch():
    def check_one(function, *arrays, order=1):
        build = gradients(lambda *xs: [lambda: function(*xs)], order, whole_seed)
        check(build, *arrays, dialects=PIR, skip=[kind for kind in KINDS if kind != "empty"])

    images, squares = floats(2, 1, 3, 3), floats(2, 3, 3)
    check_one(lambda x, _: F.conv2d(x, weight(1, 1, 3, 3), padding=1), images, images + 1)
    check_one(lambda x, _: x.transpose([0, 2, 1]) + x.sin(), squares, squares + 1)
    check_one(lambda x, y, _: x @ y, squares, squares - 1, squares + 1, order=2)
    check_one(lambda x, at: paddle.gather_nd(x, at), squares, np.array([[1], [0]]))
