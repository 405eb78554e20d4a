"""Discrete Fourier transforms over the last axes."""

import math

import numpy as np

from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Sizes, Tensor, arange, concat, op, pad, where

_LONGEST_BY_PRODUCTS = 2048
_LONGEST_BY_TABLE = 128


def fft(x: Complex, axes: int = 1, *, inverse: bool = False) -> Complex:
    """Over the last `axes` axes. The inverse divides by the number of elements."""
    return Complex.from_pairs(_transform(x.pairs(), range(x.rank - axes, x.rank), inverse))


def rfft(x: Tensor, lengths: Sizes) -> Complex:
    """The last axes are first cropped or padded to `lengths`; the last keeps only its first half."""
    x, last = _fitted(x, lengths), x.rank - 1
    length = lengths[-1]
    if isinstance(length, int) and length <= _LONGEST_BY_PRODUCTS and (width := _factor(length)) > 1:
        spectrum = _by_products(x, length // width, width)
    elif isinstance(length, int) and length <= _LONGEST_BY_TABLE:
        spectrum = _by_table(x, length)
    else:
        spectrum = op.DFT(x.unsqueeze(-1), None, last, onesided=True)
    spectrum.assume([*x.ranked_dims[:-1], _fixed(length // 2 + 1), 2])
    # The first bin and Nyquist's are real. Rounding noise there would make their angle either pi or -pi.
    is_real = arange(length // 2 + 1) * 2 % length == 0
    spectrum = where(is_real[:, None] & [False, True], 0, spectrum)
    return Complex.from_pairs(_transform(spectrum, range(x.rank - len(lengths), last), False))


def irfft(x: Complex, lengths: Sizes) -> Tensor:
    """The real signal whose `rfft` is `x`. `lengths` are the result's."""
    length, last = lengths[-1], x.rank - 1
    half = x.map(lambda part: _fitted(part, [*lengths[:-1], length // 2 + 1]))
    if len(lengths) > 1:
        half = Complex.from_pairs(_transform(half.pairs(), range(x.rank - len(lengths), last), True))
    mirrored = half.conj().map(lambda part: part[..., 1 : (length + 1) // 2][..., ::-1])
    whole = concat([half.pairs(), mirrored.pairs()], last)
    return _transform(whole, range(last, last + 1), True)[..., 0]


def overlap_add(frames: Tensor, width: int, hop: int) -> Tensor:
    """From [..., count, width] to signals, in which each frame starts `hop` after the one before."""
    *leading, count, _ = frames.shape
    total = width + hop * (count - 1)
    columns = frames.reshape(math.prod(leading), count, width).mT
    return op.Col2Im(columns, [1, total], [1, width], strides=[1, hop]).reshape(*leading, total)


def _factor(length: int) -> int:
    """The largest that is no more than its square root."""
    return max((factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0), default=1)


def _by_table(x: Tensor, length: int) -> Tensor:
    """The definition. For a prime length, onnxruntime's DFT loses a digit to it."""
    kept = length // 2 + 1
    table = np.exp(-2j * np.pi * (np.outer(range(length), range(kept)) % length) / length)
    return (x @ table.view(np.float64).astype(x.dtype)).reshape([*x.shape[:-1], kept, 2])


def _by_products(x: Tensor, height: int, width: int) -> Tensor:
    """One step of Cooley-Tukey: a transform down the columns of a frame, then one along each row.

    For the frames of audio models, two small matrix products are several times faster than DFT.
    """
    length, kept = height * width, width // 2 + 1
    down = np.exp(-2j * np.pi * np.outer(range(height), range(height)) / height)
    frequencies = np.arange(height)[:, None, None] + height * np.arange(kept)
    along = np.exp(-2j * np.pi * np.arange(width)[:, None] * frequencies / length)
    # Each complex factor becomes the real ones that act on the two parts.
    first = np.stack([down.real, down.imag], 1).reshape(2 * height, height).astype(x.dtype)
    second = np.concatenate([along, 1j * along], 1).view(np.float64).astype(x.dtype)
    columns = (first @ x.reshape(-1, height, width)).reshape(-1, height, 2 * width)
    rows = (columns.swapaxes(0, 1) @ second).reshape(height, -1, kept, 2)
    spectrum: Tensor = rows.transpose(1, 2, 0, 3).reshape([*x.shape[:-1], kept * height, 2])
    return spectrum[..., : length // 2 + 1, :]


def _transform(pairs: Tensor, axes: range, inverse: bool) -> Tensor:
    for axis in axes:
        dims = pairs.ranked_dims
        if dims[axis] != 1:
            pairs = op.DFT(pairs, None, axis, inverse=inverse).assume(dims)
    return pairs


def _fitted(x: Tensor, lengths: Sizes) -> Tensor:
    leading = x.rank - len(lengths)
    changes = [(0, length - size) for length, size in zip(lengths, x.shape[leading:], strict=True)]
    return pad(x, [(0, 0)] * leading + changes).assume([None] * leading + list(map(_fixed, lengths)))


def _fixed(size: Size) -> int | None:
    return size if isinstance(size, int) else None
