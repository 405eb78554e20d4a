"""Fourier transforms, and the audio features of speech models."""

import math
from functools import partial

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.ops import fourier
from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, constant, maximum, op, where

_MOST_WEIGHTS = 1 << 24

for _suffix, _axes in (("", 1), ("2D", 2), ("3D", 3)):
    same_as({f"FFT{_suffix}": partial(fourier.fft, axes=_axes)})
    same_as({f"IFFT{_suffix}": partial(fourier.fft, axes=_axes, inverse=True)})


@rule("RFFT", "RFFT2D", "RFFT3D", ignore=["Tcomplex"])
def rfft(x: Tensor, lengths: Sizes) -> Complex:
    return fourier.rfft(x, lengths)


@rule("IRFFT", "IRFFT2D", "IRFFT3D", ignore=["Treal"])
def irfft(x: Complex, lengths: Sizes) -> Tensor:
    return fourier.irfft(x, lengths)


@rule("AudioSpectrogram")
def spectrogram(audio: Tensor, *, window_size: int, stride: int, magnitude_squared: bool) -> Tensor:
    """From [samples, channels] to [channels, frames, bins], through a Hann window."""
    if not 2 <= window_size <= _MOST_WEIGHTS or stride < 1:
        raise InvalidModelError(f"a window of {window_size} and a stride of {stride} make no frames")
    audio = audio.assume([None, None]).T
    frames = op.Gather(
        audio, arange(0, audio.shape[1] - window_size + 1, stride)[:, None] + arange(window_size), axis=1
    )
    # The kernel works in float64, and the quiet bins, whose logarithm follows, need that.
    window = np.hanning(window_size + 1)[:-1]
    power = fourier.rfft(frames * window, [1 << (window_size - 1).bit_length()]).squared_magnitude()
    power = power.astype(FLOAT32)
    return power if magnitude_squared else op.Sqrt(power)


@rule("Mfcc")
def mfcc(
    power: Tensor,
    sample_rate: Size,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Tensor:
    bins, channels = int(power.shape[-1]), filterbank_channel_count
    if not (
        bins > 1 and 0 < dct_coefficient_count <= channels and channels * max(bins, channels) <= _MOST_WEIGHTS
    ):
        raise InvalidModelError(
            f"{bins} bins and {channels} channels make no {dct_coefficient_count} coefficients"
        )
    bin_width = as_tensor(sample_rate).astype(FLOAT64) / (2 * (bins - 1))
    filters = _mel_filters(bins, bin_width, lower_frequency_limit, upper_frequency_limit, channels)
    angles = np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count)) * np.pi / channels
    cosines = np.cos(angles) * np.sqrt(2 / channels)
    sizes = where((filters > 0).any(1), op.Sqrt(power), 0)  # a bin outside the limits is never read
    energies = op.MatMul(sizes, filters.astype(FLOAT32))
    coefficients = op.MatMul(op.Log(maximum(energies, 1e-12)), cosines.astype(FLOAT32))
    # Where the spectrum ends below the upper limit, the kernel logs an error and gives zeros.
    return where(upper_frequency_limit / bin_width < bins, coefficients, 0)


def _mel_filters(bins: int, bin_width: Tensor, lowest: float, highest: float, channels: int) -> Tensor:
    """Triangles that are evenly spaced on the mel scale, as a [bins, channels] matrix."""
    positions = constant(np.arange(bins)[:, None], FLOAT64)
    low, high = math.log1p(lowest / 700), math.log1p(highest / 700)
    places = (op.Log(1 + positions * bin_width / 700) - low) * ((channels + 1) / (high - low))
    used = (positions >= op.Floor(1.5 + lowest / bin_width)) & (positions <= highest / bin_width)
    return where(used, maximum(1 - abs(places - np.arange(1.0, channels + 1)), 0), 0)
