"""Keras 3's Fourier transforms, which take and give a complex number as its two parts."""

import math
from collections.abc import Callable

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.table import rule
from onnxport.ops.fourier import overlap_add
from onnxport.tensor import Tensor, arange, op, pad


def _fourier(axes: int, inverse: bool) -> Callable[..., tuple[Tensor, Tensor]]:
    def transform(parts: list[Tensor]) -> tuple[Tensor, Tensor]:
        y = ops.fft(ops.Complex(*parts), axes, inverse=inverse)
        return y.real, y.imag

    return transform


rule("ops.FFT")(_fourier(1, False))
rule("ops.FFT2")(_fourier(2, False))
rule("ops.IFFT2")(_fourier(2, True))


@rule("ops.RFFT")
def rfft(x: Tensor, *, fft_length: int | None = None) -> tuple[Tensor, Tensor]:
    y = ops.rfft(x, [fft_length or x.shape[-1]])
    return y.real, y.imag


@rule("ops.IRFFT")
def irfft(parts: list[Tensor], *, fft_length: int | None = None) -> Tensor:
    return ops.irfft(ops.Complex(*parts), [fft_length or 2 * (parts[0].shape[-1] - 1)])


@rule("ops.ExtractSequences")
def frames(x: Tensor, *, sequence_length: int, sequence_stride: int) -> Tensor:
    starts = arange(0, x.shape[-1] - sequence_length + 1, sequence_stride)
    return op.Gather(x, starts.unsqueeze(1) + arange(sequence_length), axis=-1)


@rule("ops.STFT")
def stft(
    x: Tensor,
    *,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    center: bool,
    window: object = None,
) -> tuple[Tensor, Tensor]:
    if center:
        x = pad(x, [*[(0, 0)] * (x.rank - 1), (fft_length // 2,) * 2], mode="reflect")
    pieces = frames(x, sequence_length=fft_length, sequence_stride=sequence_stride)
    return rfft(pieces * _window(window, sequence_length, fft_length, x))


def _window(name: object, length: int, fft_length: int, like: Tensor) -> Tensor:
    """In the middle of a frame."""
    if name not in (None, "hann", "hamming"):
        raise UnsupportedError("its window is neither 'hann' nor 'hamming'")
    before, steps = (fft_length - length) // 2, arange(length).astype(like.dtype)
    base = {"hann": 0.5, "hamming": 0.54, None: 1.0}[name]
    # TensorFlow's window is periodic only at an even length.
    weights = base - (1 - base) * op.Cos(steps * (2 * math.pi / max(length - length % 2, 1)))
    return pad(weights, [(before, fft_length - length - before)])


@rule("ops.ISTFT")
def istft(
    parts: list[Tensor],
    *,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    center: bool,
    length: int | None = None,
    window: object = None,
) -> Tensor:
    pieces = irfft(parts, fft_length=fft_length)
    if window is not None:
        # Each sample is divided by the squares of the weights in the frames that overlap there.
        weights = _window(window, sequence_length, fft_length, pieces)
        overlaps = pad(weights * weights, [(0, -fft_length % sequence_stride)]).reshape(-1, sequence_stride)
        pieces *= weights / overlaps.sum(0)[arange(fft_length) % sequence_stride]
    y = overlap_add(pieces, fft_length, sequence_stride)
    start = fft_length // 2 if center else 0
    return y[..., start : y.shape[-1] - start if length is None else start + length]
