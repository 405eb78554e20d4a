"""Models as Paddle Inference's optimiser saves them."""

import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.paddle import LEGACY, OPTIMISED, RAW, F, check, edit, is_pir, nn, paddle, raw, save, weight

ACTIVATIONS = "relu relu6 sigmoid tanh gelu swish mish hardswish hardsigmoid".split()


def activated(make):
    results = [make(), *(getattr(F, name)(make()) for name in ACTIVATIONS)]
    # Paddle 3's optimiser crashes on these.
    return results if is_pir() else [*results, F.leaky_relu(make()), make().clip(-0.2, 0.3)]


@pytest.mark.parametrize("dialect", OPTIMISED)
def test_convolutions(dialect):
    def build(x):
        return [*activated(lambda: nn.Conv2D(3, 2, 3)(x)), F.relu(nn.Conv2D(3, 3, 3, padding=1)(x) + x)]

    check(build, floats(2, 3, 5, 4), dialects=dialect)


@pytest.mark.parametrize("dialect", OPTIMISED)
def test_products(dialect):
    def build(x, y):
        chain = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(4, 4), nn.ReLU())))
        return [
            *activated(lambda: nn.Linear(4, 3)(x)),
            chain(x[:, 0]),
            nn.Linear(4, 4)(x).reshape([0, 0, 2, 2]),
            nn.Linear(4, 4)(x) * 3,
            F.leaky_relu(paddle.matmul(x, y, True), 0.3),
            paddle.matmul(x, y, False, True).clip(-0.1, 0.2) * 2,
            paddle.matmul(y, weight(4, 4)) + x,
        ]

    check(build, floats(2, 3, 4), floats(2, 3, 4), dialects=dialect)


@pytest.mark.parametrize("dialect", OPTIMISED)
def test_arithmetic(dialect):
    def build(x, y):
        functions = paddle.add, paddle.subtract, paddle.multiply, paddle.divide
        ends = [lambda z: z.clip(-0.2, 0.3), lambda z: z * 3, lambda z: z.unsqueeze(1)]
        return [end(function(x, y)) for function in functions for end in ends] + [x @ weight(4, 2)]

    check(build, floats(2, 3, 4), floats(3, 4, low=0.5, high=2), dialects=dialect)


def test_attention():
    check(lambda x: nn.MultiHeadAttention(4, 2)(x), floats(2, 3, 4), dialects=OPTIMISED, edges=False)


def test_fused_by_hand():
    def build(x, y):
        outputs = "Out SquaredX SquaredY SquaredXY"
        chain = {"X": x, "W": [weight(3, 3), weight(3, 2)], "Bias": [weight(1, 3), weight(1, 2)]}
        return [
            raw("fusion_squared_mat_sub", {"X": x, "Y": y}, outputs, scalar=0.5)[0],
            raw("fusion_repeated_fc_relu", chain, "Out ReluOut")[0],
        ]

    check(build, floats(2, 3), floats(3, 2), dialects=RAW)


def test_a_convolution_in_the_legacy_spelling(tmp_path):
    """Paddle's API cannot append the fused operator, so a plain one is renamed."""

    def rename(program):
        (convolution,) = (op for op in program.blocks[0].ops if op.type == "conv2d")
        convolution.type = "fused_conv2d"

    x = floats(2, 3, 4, 4)
    model, (outputs,) = save(lambda x: nn.Conv2D(3, 2, 3)(x), [[x]], tmp_path, LEGACY)
    edit(model, rename)
    assert_converts(model, [([x], outputs)])


OTHERS = {
    "volumes": lambda x: F.relu(nn.Conv3D(3, 2, 2)(paddle.stack([x, x], 2))),
    "transposed": lambda x: F.relu(nn.Conv2DTranspose(3, 2, 3, 2)(x)),
    "depthwise": lambda x: F.relu6(nn.Conv2D(3, 3, 3, groups=3)(x)),
    "softplus": lambda x: [F.tanh(F.softplus(x, 2, 3)), F.softplus(x).clip(0.4, 0.9)],
    "transpose": lambda x: [
        x.transpose([0, 2, 1, 3]).reshape([0, 0, 12]),
        x.transpose([1, 0, 2, 3]).unsqueeze(1),
    ],
    "squeeze": lambda x: x[:, :1].squeeze(1).transpose([0, 2, 1]),
    "norm": lambda x: [F.relu(nn.BatchNorm2D(3, use_global_stats=True)(x)), nn.LayerNorm(4)(x)],
    "pools": lambda x: [
        F.max_pool2d(x, 2),
        F.avg_pool2d(x, 2),
        F.interpolate(x, scale_factor=2),
        F.softmax(x),
    ],
}


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("dialect", OPTIMISED)
def test_what_else_the_passes_rewrite(dialect, name):
    # The optimiser fails on a model without weights.
    check(lambda x: [OTHERS[name](x), x @ weight(4, 2)], floats(2, 3, 5, 4), dialects=dialect)
