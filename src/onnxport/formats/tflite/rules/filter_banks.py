"""TFLite Micro's signal library, from a spectrum to a speech model's features. It computes with integers."""

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.rules.fixed_point import (
    HIGHEST,
    bit_length,
    kept,
    leading_bits,
    shifted,
    wrapped,
)
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import FLOAT64, INT16, INT32, INT64, UINT32, UINT64, Array
from onnxport.tensor import Tensor, arange, constant, maximum, minimum, op, where
from onnxport.translation import state

# A logarithm has 16 bits of fraction, and 128 segments mend the straight line between powers of 2.
_LOG_BITS, _SEGMENT_BITS = 16, 7
_SEGMENT_STARTS = np.arange((1 << _SEGMENT_BITS) + 1) / (1 << _SEGMENT_BITS)
_LOG_TABLE = np.rint((np.log2(1 + _SEGMENT_STARTS) - _SEGMENT_STARTS) * (1 << _LOG_BITS)).astype(INT64)
_LOG_OF_2 = round(np.log(2) * (1 << _LOG_BITS))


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
    return shifted(minimum(root, largest), scale_bits.reshape(-1)[0].astype(INT64)).astype(UINT32)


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
    name, noise = kept(stored_results, "noise", [num_channels], INT64)
    signal = wrapped(x.astype(INT64) * (1 << smoothing_bits), UINT32)
    new = np.resize([smoothing, alternate_smoothing], num_channels)
    old = np.resize([one_minus_smoothing, alternate_one_minus_smoothing], num_channels)
    noise = wrapped(shifted(signal * new + noise * old, spectral_subtraction_bits), UINT32)
    taken = minimum(noise, signal)
    noise = taken if clamping else noise
    state.assign(name, noise)
    floor = wrapped(shifted(x.astype(INT64) * min_signal_remaining, spectral_subtraction_bits), UINT32)
    return maximum(shifted(signal - taken, smoothing_bits), floor).astype(UINT32), noise.astype(UINT32)


@rule("SignalPCAN")
def normalised_energy(x: Tensor, noise: Tensor, gains: Tensor, *, snr_shift: int) -> Tensor:
    gain = _gain(noise.astype(INT64), gains.astype(INT64)).astype(UINT32).astype(UINT64)
    ratio = wrapped(shifted(x.astype(UINT64) * gain, snr_shift), UINT32)
    # A parabola, which goes on as a line from a ratio of 2. The ratio has 12 bits of fraction, the result 6.
    small = minimum(ratio, 2 << 12)
    return where(ratio < 2 << 12, shifted(small * small, 20), shifted(ratio, 6) - 64).astype(UINT32)


def _gain(noise: Tensor, table: Tensor) -> Tensor:
    """The table starts with the gains of 0, 1 and 2. Then each octave has a parabola, in four places."""
    start, fraction = 4 * maximum(bit_length(noise), 2) - 6, leading_bits(noise, 10)
    height, slope, bend = (op.Gather(table, start + k) for k in range(3))
    rise = wrapped((shifted(bend * fraction, 5) + slope * 32) * fraction + (1 << 14), INT32)
    gain = wrapped(height + shifted(rise, 15), INT16)
    return where(noise <= 2, op.Gather(table, minimum(noise, 2)), gain)


@rule("SignalFilterBankLog")
def logarithm(x: Tensor, *, input_correction_bits: int, output_scale: int) -> Tensor:
    x, half = wrapped(x.astype(INT64) * (1 << input_correction_bits), UINT32), 1 << (_LOG_BITS - 1)
    fraction, width = leading_bits(x, _LOG_BITS), 1 << (_LOG_BITS - _SEGMENT_BITS)
    low, high = (op.Gather(_LOG_TABLE, fraction // width + k) for k in (0, 1))
    fraction += low + shifted((high - low) * (fraction % width), _LOG_BITS)
    binary = (bit_length(x) - 1) * (1 << _LOG_BITS) + fraction
    natural = shifted(binary * _LOG_OF_2 + half, _LOG_BITS)
    scaled = shifted(wrapped(natural * output_scale + half, UINT32), _LOG_BITS)
    return where(x > 1, minimum(scaled, HIGHEST), 0).astype(INT16)
