"""TFLite Micro's signal library, the front end of its speech models. It computes with integers throughout."""

import numpy as np

from onnxport import ops
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.rules import fixed_fourier
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import FLOAT64, INT16, INT32, INT64, UINT32, UINT64, Array, DType, is_float
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, arange, as_tensor, clip, concat, constant, maximum, minimum, op, where
from onnxport.translation import state

_LOWEST, _HIGHEST = -(1 << 15), (1 << 15) - 1
# A logarithm has 16 bits of fraction, and 128 segments mend the straight line between powers of 2.
_LOG_BITS, _SEGMENT_BITS = 16, 7
_SEGMENT_STARTS = np.arange((1 << _SEGMENT_BITS) + 1) / (1 << _SEGMENT_BITS)
_LOG_TABLE = np.rint((np.log2(1 + _SEGMENT_STARTS) - _SEGMENT_STARTS) * (1 << _LOG_BITS)).astype(INT64)
_LOG_OF_2 = round(np.log(2) * (1 << _LOG_BITS))


def _wrapped(x: Tensor, dtype: DType) -> Tensor:
    """An int64, as it would be had it been computed in a narrower type."""
    return x.astype(dtype).astype(INT64)


def _shifted(x: Tensor, bits: int | Tensor) -> Tensor:
    return ops.right_shift(x, as_tensor(bits, x))


def _bit_length(x: Tensor) -> Tensor:
    return (x.unsqueeze(-1) >= constant([1 << k for k in range(32)])).astype(INT64).sum(-1)


def _leading_bits(x: Tensor, count: int) -> Tensor:
    """Those after the highest one."""
    return _shifted(x * (1 << count), maximum(_bit_length(x) - 1, 0)) % (1 << count)


def _fitted(x: Tensor, length: int) -> Tensor:
    """As rows of that length."""
    rows = x.reshape(-1, x.shape[-1])
    return ops.pad(rows, [(0, 0), (0, length - x.shape[-1])])


def _kept(results: Stored, role: str, shape: list[int], dtype: DType) -> tuple[str, Tensor]:
    """The name and the value of what an operator keeps between calls, which starts as zeros."""
    name = f"{results[0].name}/{role}"
    return name, state.read(name, constant(np.zeros(shape, dtype)))


def _counted(results: Stored) -> Tensor:
    """The number of calls before this one."""
    name, calls = _kept(results, "calls", [], INT64)
    state.assign(name, calls + 1)
    return calls


def _after_history(x: Tensor, length: int, results: Stored) -> Tensor:
    """With so many of the earlier samples before it."""
    if not length:
        return x
    name, history = _kept(results, "history", [*map(int, x.shape[:-1]), length], x.dtype)
    whole = concat([history, x], -1)
    state.assign(name, whole[..., -length:])
    return whole


@rule("SignalDelay")
def delay(x: Tensor, *, delay_length: int, stored_results: Stored) -> Tensor:
    return _after_history(x, delay_length, stored_results)[..., : x.shape[-1]]


@rule("SignalFramer")
def framer(
    x: Tensor, *, frame_size: int, frame_step: int, prefill: bool, stored_results: Stored
) -> tuple[Tensor, Tensor]:
    """The frames, and whether all are whole. One that is not is zeros here, and stale memory there."""
    count, waits = int(x.shape[-1]) // frame_step, 0 if prefill else (frame_size - 1) // frame_step
    samples = _after_history(x, frame_size - frame_step if prefill else waits * frame_step, stored_results)
    frames = op.Gather(samples, arange(count)[:, None] * frame_step + arange(frame_size), axis=-1)
    if not waits:
        return frames, constant(True)
    is_whole = _counted(stored_results) * count + arange(count) >= waits
    return where(is_whole[:, None], frames, 0), is_whole[0]


@rule("SignalStacker")
def stacker(
    x: Tensor,
    *,
    num_channels: int,
    stacker_left_context: int,
    stacker_right_context: int,
    stacker_step: int,
    stored_results: Stored,
) -> tuple[Tensor, Tensor]:
    """The latest frames, and whether they are due. The first frame stands in for those before it."""
    count, calls = stacker_left_context + stacker_right_context + 1, _counted(stored_results)
    name, frames = _kept(stored_results, "history", [count, num_channels], x.dtype)
    frames = where(calls == 0, x, concat([frames[1:], x.unsqueeze(0)]))
    state.assign(name, frames)
    is_due = (calls >= stacker_right_context) & ((calls - stacker_right_context) % stacker_step == 0)
    return where(is_due, frames.flatten(), 0), is_due


@rule("SignalOverlapAdd", ignore=["T"])
def overlap_add(frames: Tensor, *, frame_step: int, stored_results: Stored) -> Tensor:
    def step(kept: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        if is_float(frames.dtype):
            total = kept[0] + rows[0]
        else:
            total = clip(kept[0].astype(INT32) + rows[0].astype(INT32), _LOWEST, _HIGHEST).astype(INT16)
        return [ops.pad(total[:, frame_step:], [(0, 0), (0, frame_step)])], [total[:, :frame_step]]

    *leading, count, size = map(int, frames.shape)
    channels = frames.reshape(-1, count, size)
    name, sums = _kept(stored_results, "sums", [int(channels.shape[0]), size], frames.dtype)
    (sums,), (finished,) = ops.scan(step, [sums], [channels.swapaxes(0, 1)])
    state.assign(name, sums)
    return finished.swapaxes(0, 1).reshape(*leading, count * frame_step)


@rule("SignalWindow")
def window(x: Tensor, weights: Tensor, *, shift: int) -> Tensor:
    products = x.reshape(-1, weights.shape[0]).astype(INT32) * weights.astype(INT32)
    return clip(_shifted(products, shift), _LOWEST, _HIGHEST).astype(INT16).reshape(x.shape)


@rule("SignalFftAutoScale")
def auto_scale(x: Tensor) -> tuple[Tensor, Tensor]:
    """The samples, doubled as often as they can be, and how often that is."""
    samples, places = x.astype(INT64), arange(x.shape[0])
    # The search for the peak overflows at -32768, and starts anew once the samples after it stop rising.
    overflow = where(samples == _LOWEST, places, -1).max()
    is_rising = (samples < 0) & (samples > ops.roll(samples, 1)) & (overflow >= 0)
    is_searched = ops.cumsum(((places > overflow) & ~is_rising).astype(INT64)) > 0
    peak = where(is_searched, abs(samples), 0).max()
    bits = where(peak > 0, 15 - _bit_length(peak), 0)
    return ops.left_shift(samples, bits).astype(INT16), bits.astype(INT32)


@rule("SignalRfft", ignore=["T"])
def rfft(x: Tensor, *, fft_length: int) -> Tensor:
    """The two parts of each bin lie side by side."""
    rows = _fitted(x, fft_length)
    pairs = (
        ops.rfft(rows, [fft_length]).pairs() if is_float(x.dtype) else fixed_fourier.rfft(rows, fft_length)
    )
    return pairs.reshape(*x.shape[:-1], fft_length + 2)


@rule("SignalIrfft", ignore=["T"])
def irfft(x: Tensor, *, fft_length: int) -> Tensor:
    pairs = x.reshape(-1, fft_length // 2 + 1, 2)
    if is_float(x.dtype):
        return ops.irfft(Complex.from_pairs(pairs), [fft_length]).reshape(*x.shape[:-1], fft_length)
    return fixed_fourier.irfft(pairs, fft_length).reshape(*x.shape[:-1], fft_length)


@rule("SignalEnergy")
def energy(spectrum: Tensor, *, start_index: int, end_index: int) -> Tensor:
    """The other bins are zeros here, and stale memory there."""
    parts = spectrum.astype(INT64).reshape(-1, 2)
    squares, bins = parts * parts, arange(parts.shape[0])
    return where((bins >= start_index) & (bins < end_index), squares[:, 0] + squares[:, 1], 0).astype(UINT32)


@rule("SignalFilterBank")
def filter_bank(
    x: Tensor,
    weights: Array,
    unweights: Array,
    first_bins: list[int],
    first_weights: list[int],
    widths: list[int],
    *,
    num_channels: int,
) -> Tensor:
    """A channel has the weighted bins of its own band, and the rest of those in the band below."""
    bank = np.zeros((int(x.shape[0]), num_channels + 2), INT64)
    if min(map(len, (first_bins, first_weights, widths))) <= num_channels:
        raise InvalidModelError(f"it has too few bands for {num_channels} channels")
    for band in range(num_channels + 1):
        start, first, width = first_bins[band], first_weights[band], widths[band]
        if min(start, first, width) < 0 or first + width > min(len(weights), len(unweights)):
            raise InvalidModelError(f"band {band} lies outside its weights")
        inside = bank[start : start + width]  # a band is padded with zero weights, perhaps past the end
        inside[:, band] += weights[first : first + len(inside)]
        inside[:, band + 1] += unweights[first : first + len(inside)]
    return (x.astype(INT64) @ bank[:, 1:-1]).astype(UINT64)


@rule("SignalFilterBankSquareRoot")
def square_root(x: Tensor, scale_bits: Tensor) -> Tensor:
    """The nearest whole root, of half as many bits as the number has."""
    guess = op.Round(op.Sqrt(x.astype(FLOAT64))).astype(INT64)
    excess = (x - guess.astype(UINT64) * guess.astype(UINT64)).astype(INT64)
    root = guess + (excess > guess).astype(INT64) - ((excess <= -guess) & (guess > 0)).astype(INT64)
    largest = where(x.astype(FLOAT64) < 2.0**32, constant((1 << 16) - 1), (1 << 32) - 1)
    return _shifted(minimum(root, largest), scale_bits.reshape(-1)[0].astype(INT64)).astype(UINT32)


@rule("SignalFilterBankSpectralSubtraction")
def spectral_subtraction(
    x: Tensor,
    *,
    num_channels: int,
    smoothing: int,
    one_minus_smoothing: int,
    alternate_smoothing: int,
    alternate_one_minus_smoothing: int,
    smoothing_bits: int,
    min_signal_remaining: int,
    clamping: bool,
    spectral_subtraction_bits: int,
    stored_results: Stored,
) -> tuple[Tensor, Tensor]:
    """The signal without the noise, and that noise, which is a moving average of the signal."""
    name, noise = _kept(stored_results, "noise", [num_channels], INT64)
    signal = _wrapped(x.astype(INT64) * (1 << smoothing_bits), UINT32)
    new = np.resize([smoothing, alternate_smoothing], num_channels)
    old = np.resize([one_minus_smoothing, alternate_one_minus_smoothing], num_channels)
    noise = _wrapped(_shifted(signal * new + noise * old, spectral_subtraction_bits), UINT32)
    taken = minimum(noise, signal)
    noise = taken if clamping else noise
    state.assign(name, noise)
    floor = _wrapped(_shifted(x.astype(INT64) * min_signal_remaining, spectral_subtraction_bits), UINT32)
    return maximum(_shifted(signal - taken, smoothing_bits), floor).astype(UINT32), noise.astype(UINT32)


@rule("SignalPCAN")
def normalised_energy(x: Tensor, noise: Tensor, gains: Tensor, *, snr_shift: int) -> Tensor:
    gain = _gain(noise.astype(INT64), gains.astype(INT64)).astype(UINT32).astype(UINT64)
    ratio = _wrapped(_shifted(x.astype(UINT64) * gain, snr_shift), UINT32)
    # A parabola, which goes on as a line from a ratio of 2. The ratio has 12 bits of fraction, the result 6.
    small = minimum(ratio, 2 << 12)
    return where(ratio < 2 << 12, _shifted(small * small, 20), _shifted(ratio, 6) - 64).astype(UINT32)


def _gain(noise: Tensor, table: Tensor) -> Tensor:
    """The table starts with the gains of 0, 1 and 2. Then each octave has a parabola, in four places."""
    start, fraction = 4 * maximum(_bit_length(noise), 2) - 6, _leading_bits(noise, 10)
    height, slope, bend = (op.Gather(table, start + k) for k in range(3))
    rise = _wrapped((_shifted(bend * fraction, 5) + slope * 32) * fraction + (1 << 14), INT32)
    gain = _wrapped(height + _shifted(rise, 15), INT16)
    return where(noise <= 2, op.Gather(table, minimum(noise, 2)), gain)


@rule("SignalFilterBankLog")
def logarithm(x: Tensor, *, input_correction_bits: int, output_scale: int) -> Tensor:
    x, half = _wrapped(x.astype(INT64) * (1 << input_correction_bits), UINT32), 1 << (_LOG_BITS - 1)
    fraction, width = _leading_bits(x, _LOG_BITS), 1 << (_LOG_BITS - _SEGMENT_BITS)
    low, high = (op.Gather(_LOG_TABLE, fraction // width + k) for k in (0, 1))
    fraction += low + _shifted((high - low) * (fraction % width), _LOG_BITS)
    binary = (_bit_length(x) - 1) * (1 << _LOG_BITS) + fraction
    natural = _shifted(binary * _LOG_OF_2 + half, _LOG_BITS)
    scaled = _shifted(_wrapped(natural * output_scale + half, UINT32), _LOG_BITS)
    return where(x > 1, minimum(scaled, _HIGHEST), 0).astype(INT16)
