import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.paddle import LEGACY, RAW, RESAVED, UNBOUNDED, C, check, is_pir, paddle, raw

X, SCALE = floats(3, 4, 2, 2), np.array([2.0], "float32")


def linear(op, x, scale, axis, bits=8, rounding=0, observing=False):
    scale = paddle.assign(np.array(scale, "float32"))
    zero, top = paddle.zeros_like(scale), 2 ** (bits - 1) - 1
    if is_pir():
        return getattr(C, op)(
            x, scale, zero, zero + 1, zero + 1, axis, bits, -top - 1, top, rounding, True, observing
        )[0]
    inputs = {"X": x, "Scale": scale, "ZeroPoint": zero}
    return raw(
        op, inputs, "Y", quant_axis=axis, bit_length=bits, round_type=rounding, only_observer=observing
    )


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_quantize_linear(axis, bits):
    def build(x):
        scale = [2.0] if axis < 0 else [2.0, 0.7, 3.5]
        integers = [linear("quantize_linear", x, scale, axis, bits, rounding) for rounding in (0, 1)]
        observed = linear("quantize_linear", x, [2.0], -1, bits, observing=True)
        return [*integers, observed]

    counts = op_counts(check(build, floats(3, 3, 4), skip=["empty"]).model)
    assert ("QuantizeLinear" in counts) == (bits == 8)


@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_dequantize_linear(axis):
    def build(x):
        scale = [2.0] if axis < 0 else [2.0, 0.7, 3.5]
        sources = [linear("quantize_linear", x, scale, axis), x]
        return [linear("dequantize_linear", source, scale, axis) for source in sources]

    counts = op_counts(check(build, floats(3, 3, 4), dialects=(LEGACY, RESAVED), skip=["empty"]).model)
    assert (counts["QuantizeLinear"], counts["DequantizeLinear"], counts["Cast"]) == (1, 1, 0)


def test_dequantizing_four_bits_or_only_observing():
    def build(x):
        return [linear("dequantize_linear", x, [2.0], -1, 4, observing=flag) for flag in (False, True)]

    check(build, np.round(X), dialects=LEGACY)


def test_quantized_weights_are_stored_as_int8():
    def build(x):
        x = linear("dequantize_linear", linear("quantize_linear", x, [2.5], -1), [2.5], -1)
        return x @ linear("dequantize_linear", paddle.assign(np.round(floats(4, 3) * 20)), [0.5, 1, 2], 1)

    model = check(build, floats(2, 4), dialects=(LEGACY, RESAVED)).model
    assert any(list(w.dims) == [4, 3] and w.data_type == w.INT8 for w in model.graph.initializer)


def with_stored_scale(op, x, axis):
    """In inference the operator reads the scale that training left in its own result."""
    scale = paddle.static.create_global_var([x.shape[axis]], 1.5, "float32", persistable=True)
    x, out = x.clip(-1.5, 1.5) + scale.sum() * 0, x.block.create_var(dtype=x.dtype)
    x.block.append_op(
        type=op,
        inputs={"X": x},
        outputs={"Out": out, "OutScale": scale},
        attrs={"quant_axis": axis, "round_type": axis, "bit_length": 4 + 4 * axis},
    )
    return [out]


@pytest.mark.parametrize("kind", ["quantize", "quantize_dequantize"])
def test_fake_quantizers(kind):
    whole, by_channel = f"fake_{kind}_abs_max", f"fake_channel_wise_{kind}_abs_max"
    moving, ranged = f"fake_{kind}_moving_average_abs_max", "fake_quantize_range_abs_max"

    def build(x, scale):
        channels = [with_stored_scale(by_channel, x, axis) for axis in (0, 1)]
        learnt = [
            raw(op, {"X": x, "InScale": scale}, "Out OutScale", is_test=True, round_type=1)
            for op in (moving, ranged)
        ]
        return [
            raw(whole, {"X": x}, "Out OutScale", round_type=1),
            *(results[0] for results in channels + learnt),
        ]

    check(
        build, X, SCALE, dialects=(LEGACY, RESAVED), skip=[*UNBOUNDED, "empty"]
    )  # which would stay in the stored scale


def test_fake_dequantizers():
    def build(x, channels, scale):
        op = "fake_channel_wise_dequantize_max_abs"
        single = raw(op, {"X": x, "Scales": [channels]}, quant_bits=[8], quant_axis=1)
        double = raw(op, {"X": x, "Scales": [channels, scale]}, quant_bits=[8, 4])
        observed = raw("moving_average_abs_max_scale", {"X": x}, "Out OutScale", is_test=True)[0]
        return [
            raw("fake_dequantize_max_abs", {"X": x, "Scale": scale}, max_range=127.0),
            single,
            double,
            observed,
        ]

    check(build, np.round(X * 40), floats(4, low=1), SCALE, dialects=RAW, skip=["empty"])


@pytest.mark.parametrize("rounding", [0, 1])
def test_halves_round_as_in_paddle_in_weights_and_at_other_widths(rounding):
    halves = np.arange(-6.5, 7, dtype="float32")

    def build(x):
        weights = [
            linear("quantize_linear", paddle.assign(halves * s / 127), [s], -1, 8, rounding)
            for s in (127, 0.3, 5)
        ]
        return [linear("quantize_linear", x, [7.0], -1, 4, rounding), *(x * 0 + w for w in weights)]

    check(build, halves, dialects=LEGACY, edges=False)
