import itertools

import numpy as np
import pytest

import onnxport
from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.tflite import NONE, RELU, RELU6, RELU_N1_TO_1, SIGN_BIT, TANH, Net, const, slot, variable

BATCH, STEPS, FEATURES, UNITS = 2, 4, 3, 5
_seeds = itertools.count()
layouts = pytest.mark.parametrize("time_major", [False, True])


@pytest.fixture(autouse=True)
def _same_weights_in_any_order():
    global _seeds
    _seeds = itertools.count()


def weights(*shape):
    return floats(*shape, low=-0.8, high=0.8, seed=next(_seeds))


def sequence(net, time_major, steps=STEPS):
    return net.input(weights(*((steps, BATCH) if time_major else (BATCH, steps)), FEATURES) * 3)


def gates(*shape, coupled=False):
    return [None if coupled else weights(*shape), *(weights(*shape) for _ in range(3))]


def cell(coupled=False, peepholes=False, projected=False, diagonal=False):
    """An LSTM's 17 weights, and its two states."""
    width = 2 if projected else UNITS
    operands = [
        *gates(UNITS, FEATURES, coupled=coupled),
        *gates(*((UNITS,) if diagonal else (UNITS, width)), coupled=coupled),
        *(gates(UNITS, coupled=coupled)[:3] if peepholes else [None] * 3),
        *gates(UNITS, coupled=coupled),
        *([weights(width, UNITS), weights(width)] if projected else [None] * 2),
    ]
    return operands, [variable(BATCH, width), variable(BATCH, UNITS)]


@layouts
@pytest.mark.parametrize(
    ("parts", "options", "native"),
    [
        ({}, {}, True),
        ({"peepholes": True}, {"fusedActivationFunction": RELU}, True),
        ({}, {"cellClip": 0.3}, False),
        ({}, {"fusedActivationFunction": RELU_N1_TO_1}, False),
        ({"coupled": True, "peepholes": True}, {}, False),
        ({"projected": True}, {"projClip": 0.4}, False),
        ({"diagonal": True}, {"diagonalRecurrentTensors": True}, False),
    ],
)
def test_sequence_lstm(parts, options, native, time_major):
    net, (operands, states) = Net(), cell(**parts)
    options = {"fusedActivationFunction": TANH, "timeMajor": time_major} | options
    x = sequence(net, time_major)
    net.emit("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *operands, *states, UnidirectionalSequenceLSTM=options)
    counts = op_counts(net.check(calls=2, skip=["nan"] * ("projClip" in options)).model)  # a clamp loses NaN
    assert (counts["LSTM"], counts["Loop"]) == (native, not native)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("normalised", [False, True])
def test_one_lstm_step(coupled, normalised):
    net, (operands, states) = Net(), cell(coupled, peepholes=True)
    norms = gates(UNITS, coupled=coupled) if normalised else [None] * 4
    options = {"fusedActivationFunction": TANH, "cellClip": 0.5}
    net.emit("LSTM", net.input(weights(BATCH, FEATURES)), *operands, *states, *norms, LSTM=options)
    assert "Loop" not in op_counts(net.check(calls=3).model)


def test_a_dequantized_state_is_only_the_initial_one():
    net, (operands, states) = Net(), cell()
    for state in states:
        net.op("DEQUANTIZE", weights(*state.shape).astype("float16"), to=state)
    options = {"fusedActivationFunction": TANH}
    net.emit(
        "LSTM", net.input(weights(BATCH, FEATURES)), *operands, *states, *[None] * 4, LSTM=options
    ).check(calls=3)


def test_basic_lstm():
    net, options = Net(), {"fusedActivationFunction": TANH, "kernelType": 1}
    h, c, x = variable(BATCH, UNITS), variable(BATCH, UNITS), net.input(weights(BATCH, FEATURES))
    operands = x, h, weights(4 * UNITS, FEATURES + UNITS), weights(4 * UNITS), c
    net.out(net.op("LSTM", *operands, to=["float32"] * 4, LSTM=options)[:2]).check(calls=3)


# Batch-major with merged outputs, LiteRT reads outside its state and gives other numbers in every run.
@pytest.mark.parametrize(
    ("time_major", "merge", "auxiliary"),
    [
        (False, False, None),
        (True, True, None),
        (False, False, "backward"),
        (True, False, "weighted"),
        (True, True, "backward"),
    ],
)
@pytest.mark.parametrize("cell_clip", [0.0, 0.4])
def test_bidirectional_lstm(cell_clip, merge, auxiliary, time_major):
    net, (forward, forward_states), (backward, backward_states) = Net(), cell(), cell(peepholes=True)
    x, extra = sequence(net, time_major), sequence(net, time_major) if auxiliary else None
    extra_weights = [weights(UNITS, FEATURES) if auxiliary == "weighted" else None for _ in range(8)]
    operands = x, *forward, *backward, *forward_states, *backward_states, extra, *extra_weights
    options = {
        "fusedActivationFunction": TANH,
        "timeMajor": time_major,
        "mergeOutputs": merge,
        "cellClip": cell_clip,
    }
    results = ["float32"] * (1 if merge else 2)
    net.emit("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, to=results, BidirectionalSequenceLSTM=options).check(
        calls=2
    )


def simple_cell():
    return weights(UNITS, FEATURES), weights(UNITS, UNITS), weights(UNITS), variable(BATCH, UNITS)


@layouts
@pytest.mark.parametrize("activation", [NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT])
def test_simple_recurrences(activation, time_major):
    net, fused = Net(), {"fusedActivationFunction": activation}
    x, row, options = (
        sequence(net, time_major),
        net.input(weights(BATCH, FEATURES)),
        fused | {"timeMajor": time_major},
    )
    net.emit("RNN", row, *simple_cell(), RNN=fused)
    net.emit("UNIDIRECTIONAL_SEQUENCE_RNN", x, *simple_cell(), SequenceRNN=options)
    extra = sequence(net, time_major)
    for auxiliary in (
        [None] * 3,
        [extra, None, None],
        [extra, weights(UNITS, FEATURES), weights(UNITS, FEATURES)],
    ):
        operands = x, *simple_cell(), *simple_cell(), *auxiliary
        net.emit(
            "BIDIRECTIONAL_SEQUENCE_RNN", *operands, to=["float32"] * 2, BidirectionalSequenceRNN=options
        )
    operands = row, weights(6, FEATURES), weights(6, 3), weights(3), variable(BATCH, 18)
    net.emit("SVDF", *operands, SVDF=fused | {"rank": 2})
    # Two infinities make a NaN, whose sign is not defined and which a clamp loses.
    net.check(calls=4, skip=() if activation in (NONE, TANH) else ["inf", "-inf"])


def integer_lstm(
    encodings="same", projects=False, cell_scale=2**-12, peepholes=False, coupled=False, steps=STEPS
):
    """The converter makes them differ where a concatenation follows, as in a bidirectional layer."""

    def quantized(values, scale, dtype="int8"):
        return const(np.round(values / scale).astype(dtype), scale=scale)

    net, step = Net(), 1 / 128
    x = net.input((weights(BATCH, *[steps] * (steps > 1), FEATURES) * 127).astype("int8"), scale=step)
    operands = [quantized(w, step) for w in gates(UNITS, FEATURES) + gates(UNITS, UNITS)]
    operands += [quantized(w, 2**-14, "int16") if peepholes else None for w in gates(UNITS)[:3]]
    operands += [quantized(b, step * step, "int32") for b in gates(UNITS)]
    operands += [quantized(weights(UNITS, UNITS), step) if projects else None, None]
    if coupled:
        operands[0] = operands[4] = operands[11] = None
    hidden = state = output = {"scale": step, "zero": 3}
    if encodings == "different":
        hidden, output = {"scale": step * 0.8, "zero": -9}, {"scale": step * 1.5, "zero": 20}
    states = (
        variable(BATCH, UNITS, dtype="int8", **state),
        variable(BATCH, UNITS, dtype="int16", scale=cell_scale),
    )
    net.emit(
        "UNIDIRECTIONAL_SEQUENCE_LSTM" if steps > 1 else "LSTM",
        *[x, *operands, *states, *[None] * 4],
        to=slot("int8", **output),
        intermediates=[slot("int16", scale=2**-12) for _ in range(4)] + [slot("int8", **hidden)],
        **{
            "UnidirectionalSequenceLSTM" if steps > 1 else "LSTM": {
                "fusedActivationFunction": TANH,
                "cellClip": 10.0,
            }
        },
    )
    return net


@pytest.mark.parametrize("projects", [False, True])
@pytest.mark.parametrize("encodings", ["same", "different"])
def test_integer_lstm(encodings, projects):
    integer_lstm(encodings, projects).check(calls=3, atol=2)


def test_one_integer_lstm_step():
    integer_lstm(steps=1).check(calls=3, atol=2)


@pytest.mark.parametrize("peepholes", [False, True])
@pytest.mark.parametrize("exponent", [-20, -17, -16, -15, -9, -8])
def test_integer_lstm_at_any_scale_of_its_cell(exponent, peepholes):
    integer_lstm(cell_scale=2.0**exponent, peepholes=peepholes).check(calls=3, atol=2)


def test_the_integer_lstm_that_litert_leaves_undefined_is_refused():
    with pytest.raises(onnxport.UnsupportedError, match="never wrote"):
        onnxport.convert(integer_lstm(cell_scale=2**-16, coupled=True).build(), strict=True)


def test_integer_svdf():
    net = Net()
    x = net.input((weights(BATCH, FEATURES) * 127).astype("int8"), scale=1 / 128, zero=2)
    features = const((weights(6, FEATURES) * 127).astype("int8"), scale=1 / 128)
    times = const((weights(6, 3) * 2**14).astype("int16"), scale=2**-14)
    bias = const((weights(3) * 2**26).astype("int32"), scale=2**-26)
    operands = x, features, times, bias, variable(BATCH, 18, dtype="int16", scale=2**-12)
    options = {"rank": 2, "fusedActivationFunction": RELU}
    net.emit("SVDF", *operands, to=slot("int8", scale=1 / 64, zero=-5), SVDF=options).check(calls=4, atol=1)
