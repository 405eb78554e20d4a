"""Spectrograms."""

import math

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.convolution import Sliding, is_channels_last
from onnxport.formats.keras.rules.table import as_float, rule
from onnxport.graph.dtypes import Array
from onnxport.ops.fourier import rfft
from onnxport.tensor import Tensor, arange, concat, maximum, op, pad

_EPSILON = 1e-7
_WINDOWS = {"hann": 0.5, "hamming": 0.54}  # each one's constant term


@rule("MelSpectrogram")
def mel_spectrogram(
    x: Tensor,
    *,
    policy: str | None,
    fft_length: int,
    sequence_stride: int,
    sequence_length: int | None = None,
    window: str | None = None,
    sampling_rate: float,
    num_mel_bins: int,
    min_freq: float,
    max_freq: float | None = None,
    power_to_db: bool,
    top_db: float,
    mag_exp: float,
    min_power: float,
    ref_power: float,
) -> Tensor:
    x = pad(as_float(x, policy), [*[(0, 0)] * (x.rank - 1), (fft_length // 2,) * 2], "reflect")
    starts = arange(0, x.shape[-1] - fft_length + 1, sequence_stride)
    frames = op.Gather(x, starts[:, None] + arange(fft_length), axis=-1)
    if window is not None:
        frames *= _window(window, sequence_length or fft_length, fft_length).astype(x.dtype)
    spectrum = rfft(frames, [fft_length])
    power = (spectrum.real * spectrum.real + spectrum.imag * spectrum.imag) ** (mag_exp / 2)
    hertz = np.linspace(0, sampling_rate / 2, fft_length // 2 + 1)
    y = power @ _mel_bands(hertz, min_freq, max_freq or sampling_rate / 2, num_mel_bins).astype(x.dtype)
    if power_to_db:
        y = op.Log(maximum(y, min_power)) * (10 / math.log(10)) - 10 * math.log10(
            max(abs(ref_power), min_power)
        )
        y = maximum(y, ops.amax(y) - top_db)
    return y.mT


def _window(name: str, length: int, padded_length: int) -> Array:
    if not isinstance(name, str) or name not in _WINDOWS:
        raise UnsupportedError("only the windows 'hann' and 'hamming' are supported")
    period = length - length % 2  # TensorFlow's periodic window is a symmetric one if its length is odd
    window = _WINDOWS[name] - (1 - _WINDOWS[name]) * np.cos(2 * np.pi * np.arange(length) / period)
    before = (padded_length - length) // 2
    return np.pad(window, (before, padded_length - length - before))


def _mel_bands(hertz: Array, lowest: float, highest: float, count: int) -> Array:
    """Triangles that are evenly spaced on the mel scale, as a [frequencies, count] matrix."""
    mels, low, high = (np.log1p(value / 700) for value in (hertz, lowest, highest))
    places = (mels - low) / (high - low) * (count + 1)
    bands: Array = np.maximum(1 - abs(places[:, None] - np.arange(1, count + 1)), 0)
    return bands


@rule("STFTSpectrogram", ignore=["fft_length", "window", "periodic", "scaling"])
def stft_spectrogram(
    x: Tensor,
    *kernels: Tensor,
    mode: str,
    frame_length: int,
    frame_step: int | None = None,
    padding: str = "valid",
    expand_dims: bool = False,
    data_format: str | None = None,
) -> Tensor:
    """The transform's real and imaginary parts are convolutions, with weights that may have been trained."""
    last = is_channels_last(data_format)
    sliding = Sliding(frame_step or frame_length // 2 or 1, padding, data_format="channels_first")
    signals = (x.swapaxes(1, 2) if last else x).unsqueeze(2)
    y = _spectrum(
        [sliding.convolve(signals, kernel) for kernel in kernels], mode
    )  # [batch, channels, bins, time]
    if expand_dims:
        return y.transpose(0, 3, 2, 1) if last else y.mT
    return y.flatten(1, 2).mT if last else y.flatten(1, 2)


def _spectrum(parts: list[Tensor], mode: str) -> Tensor:
    if mode in ("real", "imag", "stft"):
        return concat(parts, 2)
    real, imaginary = parts
    if mode == "angle":
        return ops.arctan2(imaginary, real)
    power = real * real + imaginary * imaginary
    if mode == "psd":
        return power + pad(power[:, :, 1:-1], [(0, 0), (0, 0), (1, 1), (0, 0)])
    magnitude = op.Sqrt(maximum(power, _EPSILON))
    return magnitude if mode == "magnitude" else op.Log(magnitude)
