"""TFLite Micro's signal library, against TFLite Micro."""

import numpy as np
import pytest

import onnxport
from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.remote import module
from tests.kit.tflite import LITERT, Net, slot

micro = module("tflite_micro.python.tflite_micro.runtime")
TYPE_CODES = {"float32": 0, "int32": 2, "int16": 7}


def _invoke(model, runs, count):
    interpreter, results = micro.Interpreter.from_bytes(model, arena_size=1 << 22), []
    for run in runs:
        for position, x in enumerate(run):
            interpreter.set_input(x, position)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(k)) for k in range(count)])
    return results


def check(name, runs, results, constants=(), defined=lambda *outputs: outputs, skip=(), **options):
    """`defined` has zeros for what TFLite Micro leaves unwritten."""
    net = Net()
    operands = [*map(net.input, runs[0]), *constants]
    model = net.emit(f"Signal{name}", *operands, to=[slot(*x) for x in results], custom=options).build()

    def answers(calls):
        return [list(defined(*outputs)) for outputs in LITERT.call(_invoke, model, calls, len(results))]

    recorded = list(zip(runs, answers(runs), strict=True))
    assert_converts(model, recorded)
    # Each edge follows the same calls, so that none meets the state that another left.
    for variant in edges.variants(runs[0], [False] * len(runs[0]), skip):
        answered = variant._replace(outputs=answers([*runs, variant.inputs])[-1])
        assert_converts(model, recorded, edges=[answered])


def numbers(dtype, *shape, calls=4):
    """Of every magnitude, with the extremes among them."""
    random = np.random.default_rng(0)
    if dtype == "float32":
        return [[floats(*shape, seed=k)] for k in range(calls)]
    limits = np.iinfo(dtype)
    whole = random.integers(limits.min, limits.max, (calls, *shape), dtype, endpoint=True)
    whole[1:] >>= random.integers(0, limits.bits, whole[1:].shape).astype(dtype)
    whole[0].flat[:3] = limits.min, limits.max, 0
    whole[-1].flat[-3::2] = 1 << (limits.bits - 2)  # which halving rounds from a tie
    return [[x] for x in whole]


def test_window():
    weights = np.int16([0, 4096, 32767, -5, 2000, 77])
    check("Window", numbers("int16", 2, 6), [("int16", (2, 6))], [weights], shift=12)


def test_auto_scale():
    rows = [[0] * 5, [1, 0, -1, 0, 0], [300, -301, 5, 0, 9], [32767, 0, 0, 0, 1], [9, 9, 9, 9, -32768]]
    rows += [
        [900, -32768, -700, -60, 3],
        [-32768, -700, -700, 3, 1],
        [5, -32768, -9, -8, -7],
        [-9, -8, 1, 0, 0],
    ]
    check("FftAutoScale", [[np.int16([0, *row])] for row in rows], [("int16", (6,)), ("int32", ())])


@pytest.mark.parametrize(("dtype", "length"), [("int16", 4), ("int16", 512), ("int32", 64), ("float32", 24)])
def test_fourier_transforms(dtype, length):
    options = {"T": TYPE_CODES[dtype], "fft_length": length}
    # The order of a float transform's steps decides what overflows.
    options["skip"] = ["extremes"] if dtype == "float32" else []
    check("Rfft", numbers(dtype, 2, length - 1), [(dtype, (2, length + 2))], **options)
    check("Irfft", numbers(dtype, 2, length + 2), [(dtype, (2, length))], **options)


def test_a_transform_of_integers_needs_a_power_of_two():
    net = Net()
    net.emit("SignalRfft", net.input(np.zeros(12, "int16")), custom={"T": 7, "fft_length": 12})
    with pytest.raises(onnxport.UnsupportedError, match="power of two"):
        onnxport.convert(net.build())


def test_energy():
    inside = np.isin(range(9), range(2, 7))
    options = {"start_index": 2, "end_index": 7, "defined": lambda y: [y * inside]}
    check("Energy", [[np.full(18, -32768, "int16")], *numbers("int16", 18)], [("uint32", (9,))], **options)


def test_filter_bank():
    weights = np.random.default_rng(0).integers(0, 4097, 16).astype("int16")
    bands = [weights, 4096 - weights, *np.int16([[0, 2, 6, 8], [0, 4, 8, 12], [4, 4, 2, 4]])]
    check("FilterBank", numbers("uint32", 12), [("uint64", (3,))], bands, num_channels=3)


def test_square_root():
    roots = [1, 2, 255, 65535, 65536, 3037000499, 4294967295]
    near = np.uint64([n * n + step for n in roots for step in (-n, 1 - n, 0, n, n + 1)])
    runs = [[x, np.array(k % 3, "int32")] for k, (x,) in enumerate([[near], *numbers("uint64", len(near))])]
    check("FilterBankSquareRoot", runs, [("uint32", near.shape)])


@pytest.mark.parametrize("clamping", [False, True])
def test_spectral_subtraction(clamping):
    rates = {"smoothing": 409, "one_minus_smoothing": 15975, "min_signal_remaining": 819}
    rates |= {"alternate_smoothing": 983, "alternate_one_minus_smoothing": 15401}
    bits = {"smoothing_bits": 10, "spectral_subtraction_bits": 14}
    runs, results = numbers("uint32", 41), [("uint32", (41,))] * 2
    check("FilterBankSpectralSubtraction", runs, results, num_channels=41, clamping=clamping, **rates, **bits)


def test_gain_control():
    gains = numbers("int16", 125)[1][0]
    runs = [[x, noise[::-1].copy()] for (x,), (noise,) in zip(*[numbers("uint32", 400)] * 2, strict=True)]
    check("PCAN", runs, [("uint32", (400,))], [gains], snr_shift=6)


@pytest.mark.parametrize(("bits", "scale"), [(0, 1600), (3, 64), (0, 60000)])
def test_logarithm(bits, scale):
    runs = numbers("uint32", 2000)
    check("FilterBankLog", runs, [("int16", (2000,))], input_correction_bits=bits, output_scale=scale)


@pytest.mark.parametrize("length", [0, 3, 7])
def test_delay(length):
    check("Delay", numbers("int16", 2, 5), [("int16", (2, 5))], delay_length=length)


@pytest.mark.parametrize(
    ("size", "count", "prefill"), [(7, 2, True), (7, 1, False), (6, 1, False), (3, 2, False)]
)
def test_framer(size, count, prefill):
    options = {"frame_size": size, "frame_step": 3, "prefill": prefill, "defined": lambda y, ok: [y * ok, ok]}
    check("Framer", numbers("int16", 2, 3 * count), [("int16", (2, count, size)), ("bool", ())], **options)


@pytest.mark.parametrize(("left", "right", "step"), [(1, 0, 1), (2, 1, 2), (0, 2, 3)])
def test_stacker(left, right, step):
    options = {"stacker_left_context": left, "stacker_right_context": right, "stacker_step": step}
    runs, results = numbers("int16", 6, calls=7), [("int16", (6 * (left + right + 1),)), ("bool", ())]
    check("Stacker", runs, results, defined=lambda y, ok: [y * ok, ok], num_channels=6, **options)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_overlap_add(dtype):
    check("OverlapAdd", numbers(dtype, 2, 3, 5), [(dtype, (2, 6))], T=TYPE_CODES[dtype], frame_step=2)


def test_verify_runs_such_a_model_in_tflite_micro():
    net = Net()
    x = net.input(np.zeros(8, "int16"))
    spectrum = net.op("SignalRfft", x, to=slot("int16", (10,)), custom={"T": 7, "fft_length": 8})
    net.emit("SignalDelay", spectrum, to=slot("int16", (10,)), custom={"delay_length": 4})
    assert onnxport.convert(net.build(), verify=True).verification.framework == "TFLite Micro"
